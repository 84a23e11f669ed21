package cloud_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestEveryListAndStringHasALimit(t *testing.T) {
	t.Parallel()
	source := envtest.CRDInstallOptions{Paths: []string{checkout + "/infrastructure/config/crd"}, ErrorIfPathMissing: true}
	require.NoError(t, envtest.ReadCRDFiles(&source))
	require.NotEmpty(t, source.CRDs)
	for _, crd := range source.CRDs {
		assert.Empty(t, unlimited(crd.Spec.Names.Kind+".spec", crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]))
	}
}

// unlimited returns the fields of a schema that have no limit. The strings in a map, or in a type of
// Kubernetes', cannot carry a marker, so a rule on their parent limits them.
func unlimited(path string, schema apiextensionsv1.JSONSchemaProps) (fields []string) {
	limitsItsStrings := slices.ContainsFunc(schema.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
		return strings.Contains(rule.Rule, ".all(") && strings.Contains(rule.Rule, ".size() <= ")
	})
	switch {
	case schema.Type == "string" && schema.MaxLength == nil && len(schema.Enum) == 0,
		schema.Type == "array" && schema.MaxItems == nil,
		schema.AdditionalProperties != nil && (schema.MaxProperties == nil || !limitsItsStrings):
		return []string{path}
	case schema.Type == "array":
		return unlimited(path+"[]", *schema.Items.Schema)
	}
	for name, field := range schema.Properties {
		if field.Type != "string" || !limitsItsStrings {
			fields = append(fields, unlimited(path+"."+name, field)...)
		}
	}
	return fields
}

// createBoth tries a spec as a HetznerCluster and as a template for one.
func createBoth(t *testing.T, namespace string, spec infrav1.HetznerClusterSpec) []error {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "demo"}
	template := &infrav1.HetznerClusterTemplate{ObjectMeta: meta}
	template.Spec.Template.Spec = spec
	return []error{
		env.Client.Create(t.Context(), &infrav1.HetznerCluster{ObjectMeta: meta, Spec: *spec.DeepCopy()}, client.DryRunAll),
		env.Client.Create(t.Context(), template, client.DryRunAll),
	}
}

func TestEndpointHostIsANameOrAnAddress(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	try := func(host string) []error {
		spec := hetznerClusterSpec()
		spec.ControlPlaneEndpoint.Host = host
		return createBoth(t, namespace, spec)
	}
	for _, host := range []string{"", "api", "API.Example.com", "k8s_1.example.com.", "1.2.3.4.example.com", "192.0.2.1", "2001:db8::1"} {
		for _, err := range try(host) {
			assert.NoError(t, err, "%q", host)
		}
	}
	for _, host := range []string{
		"https://api.example.com", "api.example.com:6443", "api.example.com/", "api.example.com\n", "192.0.2.1\r\n", " api.example.com",
		"\uFEFFapi.example.com", "[2001:db8::1]", "192.0.2.1/32", "192.0.2.300", "api..example.com", "*.example.com", "${HOST}",
	} {
		for _, err := range try(host) {
			assert.ErrorContains(t, err, "controlPlaneEndpoint.host", "%q", host)
			assert.ErrorContains(t, err, "a DNS name or an IP address alone", "%q", host)
		}
	}
}

func longestLabels(n int) map[string]string {
	prefix := strings.Repeat(strings.Repeat("p", 62)+".", 4) + "p/"
	labels := map[string]string{}
	for i := range n {
		labels[fmt.Sprintf("%s%063d", prefix, i)] = strings.Repeat("v", 63)
	}
	return labels
}

func TestTooManyLabelsAreRefused(t *testing.T) {
	t.Parallel()
	spec := hetznerClusterSpec()
	spec.HCloudLabels = map[string]string{}
	for i := range 10_000 {
		spec.HCloudLabels[fmt.Sprint("key", i)] = "value"
	}
	for _, err := range createBoth(t, env.Namespace(t), spec) {
		assert.True(t, apierrors.IsInvalid(err), "%v", err)
		assert.ErrorContains(t, err, "hcloudLabels: Too many: 10000: must have at most 256")
	}
}

func TestAsManyLabelsAsAreAllowedWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	before := w.project()
	labels := longestLabels(256)
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.HCloudLabels = labels }))
	m := f.add("worker")
	f.up()
	assert.Subset(t, w.serverOf(t, m).Labels, labels)
	f.down()
	assert.Empty(t, before.Diff(w.project()))
}
