package templates_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	featuregatetesting "k8s.io/component-base/featuregate/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	coreadmission "sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/feature"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/hack/toolchain"
)

func TestTheExampleFleetIsAdmitted(t *testing.T) {
	featuregatetesting.SetFeatureGateDuringTest(t, feature.Gates, feature.ClusterTopology, true)
	kustomize, err := toolchain.Path(t.Context(), toolchain.Kustomize)
	require.NoError(t, err)
	manifest, err := exec.CommandContext(t.Context(), kustomize, "build", "../examples/fleet").Output()
	require.NoError(t, err)
	objects, err := utilyaml.ToUnstructured(manifest)
	require.NoError(t, err)
	for _, object := range objects {
		require.NoError(t, env.Client.Create(t.Context(), &object, client.FieldValidation("Strict")), object.GetKind())
		assert.Equal(t, "disabled", object.GetAnnotations()["kustomize.toolkit.fluxcd.io/prune"])
	}

	class := reconciledClass(t, objects)
	clusters := ofKind[clusterv1.Cluster](t, objects, "Cluster")
	require.Len(t, clusters, 2)
	for _, cluster := range clusters {
		assert.Equal(t, client.ObjectKeyFromObject(class), cluster.GetClassKey())
		assert.Empty(t, coreadmission.ValidateClusterForClusterClass(cluster, class))
		defaulted := cluster.DeepCopy()
		assert.Empty(t, (&coreadmission.Cluster{}).DefaultAndValidateVariables(t.Context(), defaulted, nil, class))
		for i, given := range cluster.Spec.Topology.Variables {
			assert.JSONEq(t, string(given.Value.Raw), string(defaulted.Spec.Topology.Variables[i].Value.Raw), "Git would differ from the cluster")
		}
	}
}
