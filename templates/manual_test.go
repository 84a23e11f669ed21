package templates_test

import (
	"bytes"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	controlplaneadmission "sigs.k8s.io/cluster-api/controlplane/kubeadm/webhooks/admission"
	coreadmission "sigs.k8s.io/cluster-api/core/webhooks/admission"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	poolExample   = regexp.MustCompile("(?s)\n## Add a pool\n.*?```yaml\n(.*?)```")
	machineCounts = regexp.MustCompile(`--control-plane-machine-count (\d+) --worker-machine-count (\d+)`)
)

// assertLines checks the length of a manifest as it is written, and as clusterctl prints it.
func assertLines(t *testing.T, limit int, written []byte, objects []unstructured.Unstructured) {
	t.Helper()
	for i := range objects {
		objects[i].SetNamespace(metav1.NamespaceDefault)
	}
	printed, err := utilyaml.FromUnstructured(objects)
	require.NoError(t, err)
	for form, text := range map[string][]byte{"written": written, "printed": append(printed, '\n')} {
		lines := bytes.Count(text, []byte("\n"))
		t.Logf("%d lines as %s", lines, form)
		assert.LessOrEqual(t, lines, limit, form)
	}
}

func TestTheDefaultManifestIsShort(t *testing.T) {
	assertLines(t, 264, readFile(t, defaultFlavor), generate(t, defaultFlavor, nil))
}

func TestTheManualsSecondPoolIsShortAndComplete(t *testing.T) {
	example := poolExample.FindSubmatch(readFile(t, "../docs/templates.md"))
	require.NotNil(t, example)
	pool, err := utilyaml.ToUnstructured(example[1])
	require.NoError(t, err)
	assertLines(t, 50, example[1], pool)

	require.Len(t, admit[clusterv1.MachineDeployment](t, pool, "MachineDeployment", &coreadmission.MachineDeployment{}), 1)
	all := slices.Concat(generate(t, defaultFlavor, nil), pool)
	assertReferencesResolve(t, all)
	assertPoolsAreChecked(t, all)
	pools := ofKind[clusterv1.MachineDeployment](t, all, "MachineDeployment")
	assert.Equal(t, pools[0].Spec.Template.Spec.Version, pools[1].Spec.Template.Spec.Version)
	for _, object := range pool {
		assert.NoError(t, env.Client.Create(t.Context(), &object, client.DryRunAll, client.FieldValidation("Strict")), object.GetKind())
	}
}

// The worst case is a rollout of the control plane and the pool at once. A remediation adds no server, because
// Cluster API counts a Machine until it is gone, and only then creates its replacement.
func TestTheGuidesFitANewAccount(t *testing.T) {
	const serverLimit = 5
	for _, page := range []string{"../README.md", "../docs/getting-started.md", "../docs/templates.md"} {
		commands := machineCounts.FindAllStringSubmatch(string(readFile(t, page)), -1)
		require.NotEmpty(t, commands, page)
		for _, counts := range commands {
			objects := generate(t, defaultFlavor, map[string]string{"CONTROL_PLANE_MACHINE_COUNT": counts[1], "WORKER_MACHINE_COUNT": counts[2]})
			servers := 0
			for _, kcp := range admit[controlplanev1.KubeadmControlPlane](t, objects, "KubeadmControlPlane", &controlplaneadmission.KubeadmControlPlane{}) {
				servers += withSurge(t, *kcp.Spec.Replicas, kcp.Spec.Rollout.Strategy.RollingUpdate.MaxSurge)
			}
			for _, pool := range admit[clusterv1.MachineDeployment](t, objects, "MachineDeployment", &coreadmission.MachineDeployment{}) {
				servers += withSurge(t, *pool.Spec.Replicas, pool.Spec.Rollout.Strategy.RollingUpdate.MaxSurge)
			}
			assert.LessOrEqual(t, servers, serverLimit, "%s: %s", page, counts[0])
		}
	}
}

func withSurge(t *testing.T, replicas int32, maxSurge *intstr.IntOrString) int {
	t.Helper()
	surge, err := intstr.GetScaledValueFromIntOrPercent(maxSurge, int(replicas), true)
	require.NoError(t, err)
	return int(replicas) + surge
}
