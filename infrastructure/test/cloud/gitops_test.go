package cloud_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/gitops"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/templatetest"
)

const checkout = "../../.."

func newKubectl(t *testing.T) gitops.Kubectl {
	t.Helper()
	home := t.TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, env.KubeConfig, 0o600))
	return func(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, env.ControlPlane.KubectlPath, args...)
		cmd.Env = []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig, "PATH=" + os.Getenv("PATH")}
		cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
		out, err := cmd.Output()
		if err != nil {
			return out, fmt.Errorf("%w: %s", err, &stderr)
		}
		return out, nil
	}
}

// generate renders the template files that match a pattern, each as a cluster of the file's name, and
// creates the Secret that they name.
func (w *world) generate(pattern string) (objects []unstructured.Unstructured) {
	t := w.t
	t.Helper()
	w.create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespaces[0], Name: "hcloud"},
		StringData: map[string]string{"hcloud": hetznersim.DefaultToken},
	})
	files, err := filepath.Glob(filepath.Join(checkout, "templates", pattern))
	require.NoError(t, err)
	for _, file := range files {
		if _, err := os.Readlink(file); err == nil {
			continue // A flavor's second name.
		}
		variables := map[string]string{
			"CLUSTER_NAME": strings.TrimSuffix(filepath.Base(file), ".yaml"),
			"SSH_KEY_NAME": "admin", "HCLOUD_NETWORK_NAME": "backbone", "POD_CIDR": "10.0.128.0/17", "CONTROL_PLANE_MACHINE_COUNT": "1",
		}
		for _, object := range templatetest.Generate(t, file, variables) {
			object.SetNamespace(w.namespaces[0])
			objects = append(objects, object)
		}
	}
	require.NotEmpty(t, objects)
	return objects
}

// takeUp labels the HetznerClusters as Cluster API does, and waits until nothing is left to do for them.
func (w *world) takeUp() []infrav1.HetznerCluster {
	w.t.Helper()
	var clusters infrav1.HetznerClusterList
	require.NoError(w.t, env.Client.List(w.t.Context(), &clusters, client.InNamespace(w.namespaces[0])))
	require.NotEmpty(w.t, clusters.Items)
	for _, cluster := range clusters.Items {
		edit(w, &cluster, func(c *infrav1.HetznerCluster) {
			metav1.SetMetaDataLabel(&c.ObjectMeta, clusterv1.ClusterNameLabel, c.Name)
		})
	}
	for i := range clusters.Items {
		w.eventually(func(c *assert.CollectT) {
			cluster := read(w, c, &clusters.Items[i])
			assert.Equal(c, status.CurrentStatus, kstatus(c, cluster), "%s: %s", cluster.Name, conditionsOf(cluster))
			assert.True(c, cluster.Spec.ControlPlaneEndpoint.Complete() && cluster.Status.MonthlyCost != nil && cluster.Status.Record.TokenDigest != "")
			clusters.Items[i] = *cluster
		})
	}
	w.fullReads(2)
	return clusters.Items
}

func kstatus(t require.TestingT, obj runtime.Object) status.Status {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	require.NoError(t, err)
	result, err := status.Compute(&unstructured.Unstructured{Object: content})
	require.NoError(t, err)
	return result.Status
}

func TestReapplyingEveryFlavorChangesNothing(t *testing.T) {
	t.Parallel()
	_, err := envtest.InstallCRDs(env.Config, envtest.CRDInstallOptions{Paths: []string{checkout + "/bootstrap/config/crd/bases"}, MaxTime: patience})
	require.NoError(t, err)
	for name, first := range map[string]gitops.Mode{"created client-side": gitops.ClientSide, "created server-side": gitops.ServerSide} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, watchful)
			_, backbone, _ := net.ParseCIDR("10.0.0.0/16")
			_, _, err := w.console.Network.Create(t.Context(), hcloud.NetworkCreateOpts{Name: "backbone", IPRange: backbone})
			require.NoError(t, err)
			w.addDefaultRoute()
			repository := gitops.New(newKubectl(t), w.generate("cluster*.yaml"))
			repository.Apply(t, first)
			w.takeUp()

			w.sim.ResetRequests()
			repository.CheckReapply(t, first)
			w.fullReads(2)
			assert.Zero(t, w.writes(""))
		})
	}
}

func TestAnEmptyHostThatIsWrittenBackIsRefilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	objects := slices.DeleteFunc(w.generate("cluster-template.yaml"), func(object unstructured.Unstructured) bool {
		return object.GetKind() != "Cluster" && object.GetKind() != "HetznerCluster"
	})
	require.NoError(t, unstructured.SetNestedField(objects[1].Object, "", "spec", "controlPlaneEndpoint", "host"))
	repository := gitops.New(newKubectl(t), objects)
	repository.Apply(t, gitops.ClientSide)
	before := w.takeUp()[0]

	w.sim.ResetRequests()
	// Flux and Argo CD force. Without that, the API server reports the conflict over the host.
	forced := append(slices.Clone(gitops.ServerSide), "--force-conflicts")
	for _, mode := range []gitops.Mode{gitops.ClientSide, forced, gitops.ClientSide, forced} {
		repository.Apply(t, mode)
		after := w.takeUp()[0]
		assert.Greater(t, after.Generation, before.Generation)
		assert.Equal(t, before.Spec, after.Spec)
		before = after
	}

	unstructured.RemoveNestedField(objects[1].Object, "spec", "controlPlaneEndpoint", "host")
	repository = gitops.New(newKubectl(t), objects)
	repository.Apply(t, gitops.ClientSide)
	assert.Equal(t, before.Spec, w.takeUp()[0].Spec, "after the line is dropped")
	repository.CheckReapply(t, gitops.ClientSide)
	assert.Zero(t, w.writes(""))
}

// TestNoVersionLooksReadyTooSoon reads every version of the objects as Flux would.
func TestNoVersionLooksReadyTooSoon(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	var watches []watch.Interface
	for _, list := range []client.ObjectList{&infrav1.HetznerClusterList{}, &infrav1.HCloudMachineList{}} {
		require.NoError(t, env.Client.List(t.Context(), list, client.InNamespace(w.namespaces[0])))
		versions, err := env.Client.Watch(t.Context(), list, &client.ListOptions{
			Namespace: w.namespaces[0], Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()},
		})
		require.NoError(t, err)
		defer versions.Stop()
		watches = append(watches, versions)
	}
	f := w.newFleet(everything)
	f.add("cp", controlPlane)
	f.up()
	f.down()

	for _, versions := range watches {
		var seen []status.Status
		for event := range versions.ResultChan() {
			obj, ok := event.Object.(reconcile.Object)
			require.True(t, ok, "%v", event.Object)
			seen = append(seen, kstatus(t, obj))
			if seen[len(seen)-1] == status.CurrentStatus {
				assert.True(t, conditions.IsTrue(obj, clusterv1.ReadyCondition), "%s: %s", obj.GetName(), conditionsOf(obj))
			}
			if event.Type == watch.Deleted {
				break
			}
		}
		require.NotEmpty(t, seen)
		assert.Equal(t, status.InProgressStatus, seen[0])
		assert.Equal(t, status.TerminatingStatus, seen[len(seen)-1])
	}
}

func TestEverySecretInUseIsMarkedForAMove(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	objects := slices.DeleteFunc(w.generate("cluster-template-hybrid.yaml"), func(object unstructured.Unstructured) bool {
		return !slices.Contains([]string{"Cluster", "HetznerCluster", "HetznerBareMetalMachineTemplate"}, object.GetKind())
	})
	require.NoError(t, unstructured.SetNestedField(objects[2].Object, "system-key", "spec", "template", "spec", "sshSpec", "secretRef", "name"))
	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespaces[0], Name: name}}
	}
	w.create(secret("unrelated"), secret("robot-ssh"), &objects[0], &objects[1], &objects[2], secret("system-key"))

	w.eventually(func(c *assert.CollectT) {
		for _, name := range []string{"hcloud", "robot-ssh", "system-key"} {
			assert.Contains(c, read(w, c, secret(name)).Labels, clusterctlv1.ClusterctlMoveLabel, name)
		}
	})
	assert.Empty(t, read(w, t, secret("system-key")).Finalizers)
	assert.Empty(t, read(w, t, secret("unrelated")).Labels)
}
