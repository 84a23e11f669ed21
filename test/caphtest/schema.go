// Package caphtest stands in for CAPH v1.1.8 in tests of the switch from it: its CRDs, and objects as it
// stores them. None of CAPH's code runs.
package caphtest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/werft-capi/werft/hack/toolchain"
	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// SchemaVariable names the file that holds CAPH's schemas.
const SchemaVariable = "CAPH_SCHEMA"

// Kind is what the file says about one of CAPH's kinds.
type Kind struct {
	CRD          string
	ShortNames   []string
	Spec, Status apiextensionsv1.JSONSchemaProps
}

// Schema returns CAPH's kinds by name, or nil if the file is not at hand.
func Schema(tb testing.TB) map[string]Kind {
	tb.Helper()
	path := os.Getenv(SchemaVariable)
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	require.NoError(tb, err)
	var kinds map[string]Kind
	require.NoError(tb, json.Unmarshal(text, &kinds))
	return kinds
}

func ourCRDs(tb testing.TB) []*apiextensionsv1.CustomResourceDefinition {
	tb.Helper()
	root, err := toolchain.Root()
	require.NoError(tb, err)
	source := envtest.CRDInstallOptions{Paths: []string{filepath.Join(root, "infrastructure/config/crd")}, ErrorIfPathMissing: true}
	require.NoError(tb, envtest.ReadCRDFiles(&source))
	return source.CRDs
}

// CRDs returns CAPH's CRDs. Without the file they take any spec and status, and so store the same objects.
func CRDs(tb testing.TB) []*apiextensionsv1.CustomResourceDefinition {
	tb.Helper()
	schema, crds := Schema(tb), ourCRDs(tb)
	anything := apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	for _, crd := range crds {
		parts := map[string]apiextensionsv1.JSONSchemaProps{"spec": anything, "status": anything}
		if kind, known := schema[crd.Spec.Names.Kind]; known {
			kind.Status.Type = "object" // It is empty for a kind that has none.
			parts["spec"], parts["status"] = kind.Spec, kind.Status
		}
		crd.ObjectMeta = metav1.ObjectMeta{Name: crd.Name, Labels: map[string]string{"cluster.x-k8s.io/v1beta1": "v1beta1"}}
		version := &crd.Spec.Versions[0]
		version.AdditionalPrinterColumns = nil
		version.Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: parts}
	}
	return crds
}

// Beforehand runs store while the API server has CAPH's schemas, and returns once it has ours again. No
// other test may use the API server meanwhile.
func Beforehand(tb testing.TB, c client.WithWatch, store func()) {
	tb.Helper()
	setSchemas(tb, c, CRDs(tb), false)
	defer restore(tb, c)
	store()
}

// restore outlasts the watches that began under CAPH's schemas. The API server ends them only after some
// seconds, and until then they would prune our fields from what a cache gets.
func restore(tb testing.TB, c client.WithWatch) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	var watches []watch.Interface
	for _, kind := range swapped {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(infrav1.GroupVersion.WithKind(kind + "List"))
		if w, err := c.Watch(ctx, list, client.InNamespace(metav1.NamespaceDefault)); assert.NoError(tb, err) {
			watches = append(watches, w)
		}
	}
	setSchemas(tb, c, ourCRDs(tb), true)
	for _, w := range watches {
		for open := true; open; {
			_, open = <-w.ResultChan()
		}
	}
	require.NoError(tb, ctx.Err(), "the API server kept the watches open")
}

// setSchemas leaves the objects as they are stored, as clusterctl does when it finds a CRD installed.
func setSchemas(tb testing.TB, c client.Client, crds []*apiextensionsv1.CustomResourceDefinition, ours bool) {
	tb.Helper()
	for _, crd := range crds {
		if slices.Contains(swapped, crd.Spec.Names.Kind) {
			require.NoError(tb, c.Patch(tb.Context(), crd, client.Merge))
		}
	}
	// The API server takes a moment to follow. Only our schemas refuse an object without a spec for that.
	for _, kind := range swapped {
		require.EventuallyWithT(tb, func(collect *assert.CollectT) {
			probe := &unstructured.Unstructured{}
			probe.SetGroupVersionKind(infrav1.GroupVersion.WithKind(kind))
			probe.SetNamespace(metav1.NamespaceDefault)
			probe.SetName("probe")
			err := c.Create(tb.Context(), probe, client.DryRunAll)
			assert.Equal(collect, ours, err != nil && strings.Contains(err.Error(), "spec: Required"), "%s: %v", kind, err)
		}, patience, 50*time.Millisecond)
	}
}

// swapped are the kinds that Store writes.
var swapped = []string{"HetznerCluster", "HCloudMachine", "HCloudMachineTemplate", "HetznerBareMetalMachine", "HetznerBareMetalHost"}
