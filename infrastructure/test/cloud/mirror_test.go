package cloud_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// The tests in this file use the one API server as their workload cluster too, so they do not run side by side.

func mirrorNamed(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
}

func (w *world) mirrored(t require.TestingT, name string) map[string]string {
	entries := map[string]string{}
	for key, value := range read(w, t, mirrorNamed(name)).Data {
		entries[key] = string(value)
	}
	return entries
}

// newMirrorWorld is a world that leaves no mirror behind.
func newMirrorWorld(t *testing.T) *world {
	t.Cleanup(func() { // It runs once the manager has stopped.
		for _, name := range []string{"hetzner", "hcloud"} {
			assert.NoError(t, client.IgnoreNotFound(env.Client.Delete(context.WithoutCancel(t.Context()), mirrorNamed(name))))
		}
	})
	return newWorld(t, eventDriven)
}

// withRobotLogin gives a cluster a Secret with a Robot login, and the two fields that decide on its mirror.
func withRobotLogin(skip *bool, initializeNodes bool) func(*fleet) {
	return func(f *fleet) {
		f.hetzner.Spec.SkipCreatingHetznerSecretInWorkloadCluster, f.hetzner.Spec.InitializeNodes = skip, initializeNodes
		f.hetzner.Spec.HetznerSecretRef.Key.HCloudToken = "api-token"
		f.secret.Data = map[string][]byte{"api-token": []byte(hetznersim.DefaultToken + "\n"), "hetzner-robot-user": []byte("user"), "hetzner-robot-password": []byte("pass")}
	}
}

// rotateAndAwaitMirror changes the token, and so shows that the mirror has been gone over since the call began.
func (f *fleet) rotateAndAwaitMirror(letter string) {
	f.t.Helper()
	rotated := strings.Repeat(letter, 64)
	edit(f.world, f.secret, func(s *corev1.Secret) { s.Data["api-token"] = []byte(rotated) })
	f.eventually(func(c *assert.CollectT) { assert.Equal(c, rotated, f.mirrored(c, "hcloud")["token"]) })
}

func TestTokenIsMirroredRotatedAndWithdrawn(t *testing.T) {
	for name, fields := range map[string]func(*fleet){
		"left out, as in CAPH's manifests": withRobotLogin(nil, false),
		"asked for on a default cluster":   withRobotLogin(new(false), true),
	} {
		t.Run(name, func(t *testing.T) {
			w := newMirrorWorld(t)
			f := w.newFleet(fields)
			f.connect()
			w.condition(f.hetzner, infrav1.WorkloadSecretsReadyCondition, clusterv1.ReadyReason)

			p := w.project()
			want := map[string]string{
				"api-token": hetznersim.DefaultToken,
				"network":   strconv.FormatInt(p.Networks[0].ID, 10), "apiserver-host": p.LoadBalancers[0].IPv4.String(), "apiserver-port": "443",
			}
			assert.Equal(t, want, w.mirrored(t, "hetzner"))
			want["token"] = hetznersim.DefaultToken
			assert.Equal(t, want, w.mirrored(t, "hcloud"))

			f.rotateAndAwaitMirror("n")
			f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.SkipCreatingHetznerSecretInWorkloadCluster = new(true) })
			w.gone(mirrorNamed("hetzner"), mirrorNamed("hcloud"))
		})
	}
}

func TestDefaultClusterGetsNoMirror(t *testing.T) {
	w := newMirrorWorld(t)
	own := mirrorNamed("hcloud")
	own.StringData = map[string]string{"token": "the user's own"}
	w.create(own)
	f := w.newFleet(withRobotLogin(nil, true))
	f.up()
	// The controller removes this only once it has looked into the workload cluster.
	editStatus(w, f.hetzner, func(c *infrav1.HetznerCluster) {
		conditions.Set(c, metav1.Condition{Type: infrav1.WorkloadSecretsReadyCondition, Status: metav1.ConditionTrue, Reason: clusterv1.ReadyReason})
	})
	f.connect()
	w.eventually(func(c *assert.CollectT) {
		assert.False(c, conditions.Has(read(w, c, f.hetzner), infrav1.WorkloadSecretsReadyCondition))
	})
	assert.Equal(t, map[string]string{"token": "the user's own"}, w.mirrored(t, "hcloud"))
	absent := mirrorNamed("hetzner")
	assert.True(t, apierrors.IsNotFound(env.Client.Get(t.Context(), client.ObjectKeyFromObject(absent), absent)))
}

func TestExistingMirrorStaysAndFollowsTheToken(t *testing.T) {
	for creator, labels := range map[string]map[string]string{"an earlier release": {infrav1.Prefix + "mirror": "true"}, "CAPH": nil} {
		t.Run(creator, func(t *testing.T) {
			w := newMirrorWorld(t)
			mirror := mirrorNamed("hcloud")
			mirror.Labels, mirror.StringData = labels, map[string]string{"token": hetznersim.DefaultToken, "apiserver-host": "api.invalid", "added": "by the user"}
			w.create(mirror)
			f := w.newFleet(withRobotLogin(nil, true))
			f.connect()
			w.condition(f.hetzner, infrav1.WorkloadSecretsReadyCondition, clusterv1.ReadyReason)
			f.rotateAndAwaitMirror("n")
			assert.Equal(t, "by the user", w.mirrored(t, "hcloud")["added"])
		})
	}
}

func TestRobotLoginIsMirroredOnlyWhereThereAreHosts(t *testing.T) {
	w := newMirrorWorld(t)
	f := w.newFleet(withRobotLogin(nil, false))
	f.connect()
	w.condition(f.hetzner, infrav1.WorkloadSecretsReadyCondition, clusterv1.ReadyReason)
	awaitLogin := func(user, password string) {
		t.Helper()
		w.eventually(func(c *assert.CollectT) {
			own, conventional := w.mirrored(c, "hetzner"), w.mirrored(c, "hcloud")
			assert.Equal(c, []string{user, user, user}, []string{own["hetzner-robot-user"], conventional["hetzner-robot-user"], conventional["robot-user"]})
			assert.Equal(c, []string{password, password, password},
				[]string{own["hetzner-robot-password"], conventional["hetzner-robot-password"], conventional["robot-password"]})
		})
	}
	spec := infrav1.HetznerBareMetalMachineSpec{
		SSHSpec: infrav1.SSHSpec{NoSSHAfterInstallImage: true},
		InstallImage: infrav1.InstallImage{
			Image: infrav1.Image{Path: "/image.tar"}, SwraidLevel: 1, Partitions: []infrav1.Partition{{Mount: "/", FileSystem: "ext4", Size: "all"}},
		},
	}

	machine := &infrav1.HetznerBareMetalMachine{ObjectMeta: metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "metal", Labels: f.cluster.Labels}, Spec: spec}
	w.create(machine)
	awaitLogin("user", "pass")

	// As in a restore, the machine is missing while its Node runs.
	node := f.register(f.cluster.Namespace+"-metal", "", func(n *corev1.Node) { n.Spec.ProviderID = "hrobot://1" })
	require.NoError(t, env.Client.Delete(t.Context(), machine))
	w.gone(machine)
	f.rotateAndAwaitMirror("n")
	awaitLogin("user", "pass")

	require.NoError(t, env.Client.Delete(t.Context(), node))
	f.rotateAndAwaitMirror("o")
	awaitLogin("", "")

	scaledToZero := &infrav1.HetznerBareMetalMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "metal"}}
	scaledToZero.Spec.Template.Spec = spec
	scaledToZero.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind, Name: f.cluster.Name, UID: f.cluster.UID}}
	w.create(scaledToZero)
	awaitLogin("user", "pass")
}
