package templates_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/hack/toolchain"
)

const meshFlavor = "cluster-template-mesh.yaml"

func TestTheMeshFlavorsCoreDNSKnowsTheClusterSet(t *testing.T) {
	// CoreDNSVersion in kubeadm's constants, by minor version of Kubernetes.
	shipped := map[uint]string{37: "1.14.6"}
	spec := ofKind[controlplanev1.KubeadmControlPlane](t, generate(t, meshFlavor, nil), "KubeadmControlPlane")[0].Spec
	tag, minor := version.MustParse(spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag), version.MustParse(spec.Version).Minor()
	assert.True(t, tag.AtLeast(version.MustParse("1.12.2")), tag)
	require.Contains(t, shipped, minor)
	assert.True(t, tag.AtLeast(version.MustParse(shipped[minor])), "%s is older than what kubeadm ships", tag)
}

func TestTheMeshFlavorInstallsAnEnforcer(t *testing.T) {
	pinned, err := toolchain.Version(toolchain.KubeRouter)
	require.NoError(t, err)
	for variable, image := range map[string]string{
		"":                           "docker.io/cloudnativelabs/kube-router:" + pinned, // the version that the lab runs
		"mirror.invalid:5000/kr:2.1": "mirror.invalid:5000/kr:2.1",
	} {
		objects := generate(t, meshFlavor, map[string]string{"POLICY_ENFORCER_IMAGE": variable, "SERVICE_CIDR": "172.20.0.0/16"})
		selector := ofKind[addonsv1.ClusterResourceSet](t, objects, "ClusterResourceSet")[0].Spec.ClusterSelector
		assert.Equal(t, map[string]string{"werft-capi.github.io/policy-enforcer": "demo"}, selector.MatchLabels, "it is for this cluster alone")
		assert.Subset(t, objects[0].GetLabels(), selector.MatchLabels)

		addOn, err := utilyaml.ToUnstructured([]byte(ofKind[corev1.ConfigMap](t, objects, "ConfigMap")[0].Data["policy-enforcer.yaml"]))
		require.NoError(t, err)
		pod := ofKind[appsv1.DaemonSet](t, addOn, "DaemonSet")[0].Spec.Template.Spec
		assert.Equal(t, []corev1.LocalObjectReference{{Name: "werft-registry"}}, pod.ImagePullSecrets)
		container := pod.Containers[0]
		assert.Equal(t, image, container.Image)
		assert.Contains(t, container.Args, "--service-cluster-ip-range=172.20.0.0/16")
		for _, object := range addOn {
			assert.NoError(t, env.Client.Create(t.Context(), &object, client.DryRunAll, client.FieldValidation("Strict")), object.GetKind())
		}
	}
}
