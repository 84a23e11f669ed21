package controller

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	bootstrapv1beta1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta1" //nolint:staticcheck // Served through conversion.
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/hack/toolchain"
)

// A field that our CRDs pruned would look like drift to KubeadmControlPlane.
func TestCRDsEqualUpstreams(t *testing.T) {
	t.Parallel()
	root, err := toolchain.Root()
	require.NoError(t, err)
	upstream, err := toolchain.ModuleDir(t.Context(), toolchain.ClusterAPIModule)
	require.NoError(t, err)
	read := func(dir, plural string) apiextensionsv1.CustomResourceDefinitionSpec {
		manifest, err := os.ReadFile(filepath.Join(dir, "config/crd/bases/bootstrap.cluster.x-k8s.io_"+plural+".yaml"))
		require.NoError(t, err)
		var crd apiextensionsv1.CustomResourceDefinition
		require.NoError(t, yaml.UnmarshalStrict(manifest, &crd))
		require.Len(t, crd.Spec.Versions, 2)
		return crd.Spec
	}
	for _, plural := range []string{"kubeadmconfigs", "kubeadmconfigtemplates"} {
		assert.Equal(t, read(filepath.Join(upstream, "bootstrap/kubeadm"), plural), read(filepath.Join(root, "bootstrap"), plural))
	}
}

func TestV1beta1IsServedThroughConversion(t *testing.T) {
	t.Parallel()
	f := &fixture{T: t, api: env.Client, namespace: env.Namespace(t)}
	old := bootstrapv1beta1.KubeadmConfigSpec{JoinConfiguration: &bootstrapv1beta1.JoinConfiguration{
		NodeRegistration: bootstrapv1beta1.NodeRegistrationOptions{KubeletExtraArgs: map[string]string{"cloud-provider": "external"}},
	}}
	f.create(&bootstrapv1beta1.KubeadmConfig{ObjectMeta: f.meta("old"), Spec: old})
	f.create(&bootstrapv1beta1.KubeadmConfigTemplate{ObjectMeta: f.meta("old"), Spec: bootstrapv1beta1.KubeadmConfigTemplateSpec{
		Template: bootstrapv1beta1.KubeadmConfigTemplateResource{Spec: old},
	}})

	want := []bootstrapv1.Arg{{Name: "cloud-provider", Value: new("external")}}
	assert.Equal(t, want, f.config("old").Spec.JoinConfiguration.NodeRegistration.KubeletExtraArgs)
	template := get[bootstrapv1.KubeadmConfigTemplate](f, "old")
	assert.Equal(t, want, template.Spec.Template.Spec.JoinConfiguration.NodeRegistration.KubeletExtraArgs)
	assert.Equal(t, old.JoinConfiguration.NodeRegistration.KubeletExtraArgs,
		get[bootstrapv1beta1.KubeadmConfig](f, "old").Spec.JoinConfiguration.NodeRegistration.KubeletExtraArgs)
}

func TestAdmission(t *testing.T) {
	t.Parallel()
	f := &fixture{T: t, api: env.Client, namespace: env.Namespace(t)}
	for field, spec := range map[string]bootstrapv1.KubeadmConfigSpec{
		"files[1].path": {Files: []bootstrapv1.File{{Path: "/a"}, {Path: "/a"}}},
		"bootCommands":  {Format: bootstrapv1.Ignition, BootCommands: []string{"true"}},
		"users[0]": {Users: []bootstrapv1.User{{
			Name: "ada", Passwd: "x", PasswdFrom: bootstrapv1.PasswdSource{Secret: bootstrapv1.SecretPasswdSource{Name: "a", Key: "b"}},
		}}},
	} {
		assert.ErrorContains(t, f.api.Create(t.Context(), &bootstrapv1.KubeadmConfig{ObjectMeta: f.meta("bad"), Spec: spec}), "spec."+field)
		assert.ErrorContains(t, f.api.Create(t.Context(), &bootstrapv1.KubeadmConfigTemplate{
			ObjectMeta: f.meta("bad"), Spec: bootstrapv1.KubeadmConfigTemplateSpec{Template: bootstrapv1.KubeadmConfigTemplateResource{Spec: spec}},
		}), "spec.template.spec."+field)
	}
}

func TestARefusalQuotesNoValues(t *testing.T) {
	t.Parallel()
	f := &fixture{T: t, api: env.Client, namespace: env.Namespace(t)}
	err := f.api.Create(t.Context(), &bootstrapv1.KubeadmConfig{ObjectMeta: f.meta("bad"), Spec: bootstrapv1.KubeadmConfigSpec{
		Files: []bootstrapv1.File{{Path: "/a"}, {Path: "/a", Content: "hunter2"}},
	}})
	require.ErrorContains(t, err, "hunter2")
	assert.EqualError(t, withoutValues(err), "the API server refuses these fields: spec.files[1].path")
}
