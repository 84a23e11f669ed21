package cloud_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
)

// caphFields is the number of values that a user of CAPH can set, in all eleven kinds. A list or a map of
// plain values is one. A host's spec.status is CAPH's own, and is kept as it is.
const caphFields = 202

// TestEveryFieldOfCAPHIsAccepted has the API server take objects that between them set each field. With
// CAPH's schema at hand, it checks that these are its fields, and that ours have their types and defaults.
func TestEveryFieldOfCAPHIsAccepted(t *testing.T) {
	t.Parallel()
	accepted, namespace := sets.New[string](), env.Namespace(t)
	for _, sent := range caphSamples(t) {
		sent.SetNamespace(namespace)
		stored := sent.DeepCopy()
		require.NoError(t, env.Client.Create(t.Context(), stored, client.DryRunAll, client.FieldValidation("Strict")), sent.GetKind())
		accepted.Insert(assertKept(t, sent.GetKind()+".spec", sent.Object["spec"], stored.Object["spec"])...)
	}
	assert.Equal(t, caphFields, accepted.Len())

	schema := caphtest.Schema(t)
	if schema == nil {
		fmt.Printf("%d spec fields of CAPH are accepted. Set %s to compare them with its schema.\n", accepted.Len(), caphtest.SchemaVariable)
		return
	}
	var compared []string
	for kind, theirs := range schema {
		var crd apiextensionsv1.CustomResourceDefinition
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Name: theirs.CRD}, &crd))
		assert.Equal(t, theirs.ShortNames, crd.Spec.Names.ShortNames)
		compared = append(compared, assertSuperset(t, kind+".spec", crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"], theirs.Spec)...)
	}
	if assert.ElementsMatch(t, compared, accepted.UnsortedList()) && !t.Failed() {
		// Printed, not logged, so that it shows without -v.
		fmt.Printf("All %d spec fields of CAPH's %d kinds are accepted, with its types and defaults.\n", len(compared), len(schema))
	}
}

// caphSamples returns the objects in testdata, and a template for each whose kind has one.
func caphSamples(t *testing.T) []unstructured.Unstructured {
	text, err := os.ReadFile("testdata/caph-fields.yaml")
	require.NoError(t, err)
	samples, err := utilyaml.ToUnstructured(text)
	require.NoError(t, err)
	for _, sample := range slices.Clone(samples) {
		if sample.GetKind() == "HetznerBareMetalHost" {
			continue
		}
		spec, _ := runtime.DeepCopyJSONValue(sample.Object["spec"]).(map[string]any)
		if _, set := spec["providerID"]; set {
			spec["providerID"] = "" // No other makes sense for many machines.
		}
		inner := map[string]any{"spec": spec}
		if !strings.HasSuffix(sample.GetKind(), "Remediation") {
			inner["metadata"] = map[string]any{"labels": map[string]any{"team": "a"}, "annotations": map[string]any{"team": "a"}}
		}
		template := unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"template": inner}}}
		template.SetGroupVersionKind(infrav1.GroupVersion.WithKind(sample.GetKind() + "Template"))
		template.SetName(sample.GetName())
		samples = append(samples, template)
	}
	return samples
}

// assertKept checks that stored has every value that was sent, and returns their fields.
func assertKept(t *testing.T, path string, sent, stored any) (fields []string) {
	t.Helper()
	isMap := slices.ContainsFunc([]string{".labels", ".annotations", ".matchLabels"}, func(name string) bool { return strings.HasSuffix(path, name) })
	if object, ok := sent.(map[string]any); ok && !isMap {
		kept, _ := stored.(map[string]any)
		for name, value := range object {
			fields = append(fields, assertKept(t, path+"."+name, value, kept[name])...)
		}
		return fields
	}
	if list, ok := sent.([]any); ok && len(list) > 0 {
		if _, ofObjects := list[0].(map[string]any); ofObjects {
			kept, _ := stored.([]any)
			require.Len(t, kept, len(list), path)
			for i := range list {
				fields = append(fields, assertKept(t, path+"[]", list[i], kept[i])...)
			}
			return fields
		}
	}
	assert.EqualValues(t, sent, stored, path)
	return []string{path}
}

// assertSuperset compares a part of our schema with CAPH's, and returns the fields in that.
func assertSuperset(t *testing.T, path string, ours, theirs apiextensionsv1.JSONSchemaProps) (fields []string) {
	t.Helper()
	require.Equal(t, theirs.Type, ours.Type, path)
	if path == "HetznerBareMetalHost.spec.status" {
		assert.Equal(t, new(true), ours.XPreserveUnknownFields, path)
		return nil
	}
	assert.Equal(t, theirs.Default, ours.Default, "%s: default", path)
	assert.Subset(t, theirs.Required, ours.Required, "%s: required", path)
	if len(ours.Enum) > 0 {
		for _, rule := range append(theirs.AllOf, theirs) {
			assert.Subset(t, ours.Enum, rule.Enum, "%s: enum", path)
		}
	}
	for name, field := range ours.Properties {
		if _, shared := theirs.Properties[name]; !shared {
			assert.Nil(t, field.Default, "%s.%s: a default would show in every object that CAPH stored", path, name)
		}
	}
	switch {
	case theirs.AdditionalProperties != nil:
		assertSuperset(t, path+"{}", *ours.AdditionalProperties.Schema, *theirs.AdditionalProperties.Schema)
	case theirs.Items != nil:
		if fields = assertSuperset(t, path+"[]", *ours.Items.Schema, *theirs.Items.Schema); theirs.Items.Schema.Type == "object" {
			return fields
		}
	case theirs.Type == "object":
		for _, name := range slices.Sorted(maps.Keys(theirs.Properties)) {
			fields = append(fields, assertSuperset(t, path+"."+name, ours.Properties[name], theirs.Properties[name])...)
		}
		return fields
	}
	return []string{path}
}
