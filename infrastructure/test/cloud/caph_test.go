package cloud_test

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// TestStatusThatCAPHStoredIsReplacedEvenWhilePaused swaps the CRD's schema under a stored object, as
// switching providers does. It does not run beside other tests.
func TestStatusThatCAPHStoredIsReplacedEvenWhilePaused(t *testing.T) {
	w := newWorld(t, eventDriven)
	w.process.Load().stop()
	f := w.newFleet(func(f *fleet) { f.cluster.Spec.Paused = new(true) })

	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "hetznerclusters." + infrav1.GroupVersion.Group}}
	setStatusSchema := func(schema apiextensionsv1.JSONSchemaProps) {
		edit(w, crd, func(crd *apiextensionsv1.CustomResourceDefinition) {
			crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"] = schema
		})
	}
	ours := read(w, t, crd).Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"]
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(infrav1.GroupVersion.WithKind("HetznerCluster"))
	stored.SetNamespace(f.hetzner.Namespace)
	stored.SetName(f.hetzner.Name)

	setStatusSchema(apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)})
	w.eventually(func(c *assert.CollectT) {
		assert.NoError(c, env.Client.Status().Patch(t.Context(), stored, client.RawPatch(types.MergePatchType, []byte(`{"status":{
			"ready": true, "networkStatus": {"id": 7, "attachedServers": [1]}, "failureDomains": {"fsn1": {"controlPlane": true}},
			"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`))))
	})
	setStatusSchema(ours)
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.Client.Get(t.Context(), client.ObjectKeyFromObject(stored), stored))
		assert.NotContains(c, stored.Object["status"], "ready", "our schema is in force")
	})
	require.True(t, read(w, t, f.hetzner).Status.FailureDomains.StoredAsMap())

	w.start()
	w.condition(f.hetzner, clusterv1.PausedCondition, clusterv1.PausedReason)
	status := read(w, t, f.hetzner).Status
	assert.Len(t, status.Conditions, 1)
	assert.Nil(t, status.FailureDomains)
	assert.EqualValues(t, 7, status.Network.ID, "what status names survives")
}

// TestSpecsAreASupersetOfCAPHs compares the installed CRDs with the schema in the file that CAPH_SCHEMA names.
func TestSpecsAreASupersetOfCAPHs(t *testing.T) {
	t.Parallel()
	path := os.Getenv("CAPH_SCHEMA")
	if path == "" {
		t.Skip("CAPH_SCHEMA names no file")
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var kinds map[string]struct {
		CRD        string
		ShortNames []string
		Spec       apiextensionsv1.JSONSchemaProps
	}
	require.NoError(t, json.Unmarshal(text, &kinds))
	var compared int
	for kind, theirs := range kinds {
		if !strings.HasPrefix(kind, "HCloud") && !strings.HasPrefix(kind, "HetznerCluster") {
			continue
		}
		var crd apiextensionsv1.CustomResourceDefinition
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Name: theirs.CRD}, &crd))
		assert.Equal(t, theirs.ShortNames, crd.Spec.Names.ShortNames)
		assertAccepts(t, kind+".spec", crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"], theirs.Spec)
		compared++
	}
	assert.Equal(t, 6, compared)
}

func assertAccepts(t *testing.T, path string, ours, theirs apiextensionsv1.JSONSchemaProps) {
	t.Helper()
	if !assert.Equal(t, theirs.Type, ours.Type, path) {
		return
	}
	assert.Equal(t, theirs.Default, ours.Default, "%s: default", path)
	assert.Subset(t, theirs.Required, ours.Required, "%s: required", path)
	if len(ours.Enum) > 0 {
		assert.Subset(t, ours.Enum, theirs.Enum, "%s: enum", path)
	}
	if theirs.Items != nil {
		assertAccepts(t, path+"[]", *ours.Items.Schema, *theirs.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(theirs.Properties)) {
		assertAccepts(t, path+"."+name, ours.Properties[name], theirs.Properties[name])
	}
}
