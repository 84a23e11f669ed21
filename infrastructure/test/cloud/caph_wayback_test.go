package cloud_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/hack/toolchain"
	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// documentedStep returns the block of commands in docs/switching.md that has a word, for one namespace.
func documentedStep(t *testing.T, word, namespace string) *exec.Cmd {
	page, err := os.ReadFile(checkout + "/docs/switching.md")
	require.NoError(t, err)
	var blocks []string
	for _, match := range shellBlock.FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(match[1], word) {
			blocks = append(blocks, match[1])
		}
	}
	require.Len(t, blocks, 1, "blocks with %q", word)
	programs, err := toolchain.Kubernetes(t.Context(), toolchain.KubernetesVersion)
	require.NoError(t, err)
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, "kubeconfig"), env.KubeConfig, 0o600))
	confined := strings.NewReplacer("--namespace default", "--namespace "+namespace, "--all-namespaces", "--namespace "+namespace)
	step := exec.CommandContext(t.Context(), "sh", "-ec", confined.Replace(blocks[0]))
	step.Env = []string{"PATH=" + programs + ":" + os.Getenv("PATH"), "HOME=" + home, "KUBECONFIG=" + filepath.Join(home, "kubeconfig")}
	return step
}

func runStep(t *testing.T, word, namespace string) string {
	out, err := documentedStep(t, word, namespace).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestDocumentedWaitEndsDespiteAClusterInReview(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, eventDriven)
	report := func(f *fleet, status metav1.ConditionStatus, reason string) {
		editStatus(w, f.hetzner, func(c *infrav1.HetznerCluster) {
			conditions.Set(c, metav1.Condition{Type: infrav1.AdoptedCondition, Status: status, Reason: reason})
		})
	}
	report(w.draft(w.namespaces[0], "first").apply(), metav1.ConditionFalse, infrav1.NeedsReviewReason)
	late := w.draft(w.namespaces[0], "late").apply()

	step := documentedStep(t, `"Adopted"`, w.namespaces[0])
	pipe, err := step.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, step.Start())
	out := bufio.NewReader(pipe)
	pending, err := out.ReadString('\n')
	require.NoError(t, err)
	assert.Regexp(t, `^late +<none>`, pending)

	report(late, metav1.ConditionTrue, clusterv1.ReadyReason)
	rest, err := io.ReadAll(out)
	require.NoError(t, err)
	require.NoError(t, step.Wait())
	assert.Regexp(t, `first +NeedsReview\nlate +Ready\n$`, string(rest))
}

func TestDocumentedCheckNamesTheHostsInUse(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	for name, spec := range map[string]string{"free": "serverID: 1", "claimed": "serverID: 2, consumerRef: {name: worker}"} {
		host := parseObject(t, namespace, "HetznerBareMetalHost", spec)
		host.SetName(name)
		require.NoError(t, env.Client.Create(t.Context(), host))
	}
	assert.Equal(t, "claimed", runStep(t, "consumerRef", namespace))
}

// TestWayBackToCAPHAndSecondAdoption swaps the CRDs' schemas, so it does not run beside other tests.
func TestWayBackToCAPHAndSecondAdoption(t *testing.T) {
	l := newLegacy(t)
	l.caph.AfterWerft = true
	l.start()
	l.apply(spec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudPlacementGroups = []infrav1.PlacementGroupSpec{{Name: "spread"}}
	}))
	cp := l.add("cp", controlPlane)
	l.settle()
	ownerID := l.ownerID()
	edit(l.world, l.cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = new(true) })
	l.process.Load().stop()

	var crds apiextensionsv1.CustomResourceDefinitionList
	require.NoError(t, env.Client.List(t.Context(), &crds))
	runStep(t, "--subresource=status", l.namespaces[0])
	for _, crd := range crds.Items {
		_, labelled := read(l.world, t, &crd).Labels[clusterv1.GroupVersion.String()]
		_, wasLabelled := crd.Labels[clusterv1.GroupVersion.String()]
		assert.Equal(t, wasLabelled && crd.Spec.Group != infrav1.GroupVersion.Group, labelled, crd.Name)
		edit(l.world, &crd, func(latest *apiextensionsv1.CustomResourceDefinition) { latest.Labels = crd.Labels })
	}

	caphtest.Beforehand(t, env.Client, func() {
		assertCAPHAccepts(t, "HetznerCluster", l.hetzner)
		assertCAPHAccepts(t, "HCloudMachine", cp.hcloud)

		// CAPH finds all of it by its label, and adds a placement group and a machine.
		_, _, err := l.console.PlacementGroup.Create(t.Context(), hcloud.PlacementGroupCreateOpts{Name: "demo-more", Type: "spread", Labels: caphLabels()})
		require.NoError(t, err)
		l.editSpec(func(s *infrav1.HetznerClusterSpec) {
			s.HCloudPlacementGroups = append(s.HCloudPlacementGroups, infrav1.PlacementGroupSpec{Name: "more"})
		})
		l.add("worker", spread)
		l.caph.CloudMachine("worker", l.createServer("worker", infrav1.MachineTypeWorker))
		l.caph.CloudMachine("cp", l.serverOf(t, cp))
		l.caph.Cluster("demo", caphtest.ResourcesOf("demo", l.project()))
	})

	l.sim.ResetRequests()
	l.start()
	l.condition(l.hetzner, clusterv1.PausedCondition, clusterv1.PausedReason)
	require.True(t, conditions.Has(read(l.world, t, l.hetzner), infrav1.AdoptedCondition), "the documented wait would not end")
	l.adopted()
	assert.True(t, conditions.IsTrue(read(l.world, t, cp.hcloud), infrav1.AdoptedCondition))
	assert.Equal(t, ownerID, l.ownerID())
	assert.Equal(t, 2, l.writes("PUT *"), "the labels of what CAPH added")
	l.unpause()
	l.up()
	assert.Equal(t, 2, l.writes(""))
	l.assertNothingIsLeft()
}

// assertCAPHAccepts writes a copy of an object, since an update is not checked where it changes nothing.
func assertCAPHAccepts(t *testing.T, kind string, obj client.Object) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(infrav1.GroupVersion.WithKind(kind))
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), stored))
	copied := &unstructured.Unstructured{Object: map[string]any{"spec": stored.Object["spec"]}}
	copied.SetGroupVersionKind(stored.GroupVersionKind())
	copied.SetNamespace(env.Namespace(t))
	copied.SetName(obj.GetName())
	require.NoError(t, env.Client.Create(t.Context(), copied), kind)
	copied.Object["status"] = stored.Object["status"]
	assert.NoError(t, env.Client.Status().Update(t.Context(), copied), kind)
}
