package monitoring

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestPodMonitorFindsEveryManager(t *testing.T) {
	var monitor struct {
		Spec struct {
			NamespaceSelector   struct{ MatchNames []string }
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct{ Port string }
		}
	}
	require.NoError(t, yaml.Unmarshal(read(t, "podmonitor.yaml"), &monitor))
	for _, provider := range []string{"bootstrap", "infrastructure", "exp"} {
		var kustomization struct{ Namespace string }
		require.NoError(t, yaml.Unmarshal(read(t, "../"+provider+"/config/default/kustomization.yaml"), &kustomization))
		assert.Contains(t, monitor.Spec.NamespaceSelector.MatchNames, kustomization.Namespace)

		documents := strings.Split(string(read(t, "../"+provider+"/config/manager/manager.yaml")), "\n---\n")
		at := slices.IndexFunc(documents, func(document string) bool { return strings.Contains(document, "\nkind: Deployment\n") })
		require.GreaterOrEqual(t, at, 0, provider)
		var deployment appsv1.Deployment
		require.NoError(t, yaml.Unmarshal([]byte(documents[at]), &deployment))
		pod := deployment.Spec.Template
		assert.Subset(t, pod.Labels, monitor.Spec.Selector.MatchLabels, provider)
		assert.Contains(t, pod.Spec.Containers[0].Ports, corev1.ContainerPort{Name: monitor.Spec.PodMetricsEndpoints[0].Port, ContainerPort: 8443}, provider)
	}
}

// The manual also applies this file without kustomize, which would fill the namespace in.
func TestReaderIsBoundInItsNamespace(t *testing.T) {
	documents := strings.Split(string(read(t, "reader.yaml")), "\n---\n")
	var account corev1.ServiceAccount
	var binding rbacv1.ClusterRoleBinding
	require.NoError(t, yaml.UnmarshalStrict([]byte(documents[0]), &account))
	require.NoError(t, yaml.UnmarshalStrict([]byte(documents[len(documents)-1]), &binding))
	require.NotEmpty(t, account.Namespace)
	assert.Equal(t, []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: account.Name, Namespace: account.Namespace}}, binding.Subjects)
}
