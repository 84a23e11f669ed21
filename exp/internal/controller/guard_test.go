package controller_test

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/agentmanifest"
	"github.com/werft-capi/werft/test/testenv"
)

var guardMeta = metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: agentconfig.GuardName}

// playGuards labels a member's Nodes as their guards would.
func playGuards(ctx context.Context, t require.TestingT, workload *testenv.Env) {
	configMap := &corev1.ConfigMap{ObjectMeta: guardMeta}
	err := testenv.Reread(ctx, workload.Client, configMap)
	if apierrors.IsNotFound(err) {
		return
	}
	require.NoError(t, err)
	config, err := agentconfig.FromConfigMap(configMap)
	require.NoError(t, err)
	var nodes corev1.NodeList
	require.NoError(t, workload.Client.List(ctx, &nodes))
	for _, node := range nodes.Items {
		if delete(node.Labels, agentconfig.GuardedLabel); !config.Leaving {
			node.Labels[agentconfig.GuardedLabel] = "true"
		}
		require.NoError(t, workload.Client.Update(ctx, &node))
	}
}

// checkGuardsComeFirst follows a member whose agents are those of a release without guards.
func (w *world) checkGuardsComeFirst(name string, workload *testenv.Env) {
	w.Helper()
	imageOf := func(t require.TestingT, meta metav1.ObjectMeta) string {
		set := &appsv1.DaemonSet{ObjectMeta: meta}
		require.NoError(t, testenv.Reread(w.Context(), workload.Client, set))
		return set.Spec.Template.Spec.Containers[0].Image
	}
	policy := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: agentmanifest.TaintPolicyName}}

	w.eventually(func(c *assert.CollectT) { assert.Equal(c, agentImage, imageOf(c, guardMeta)) })
	assert.Contains(w, w.awaitUnready(w.member(name), meshv1.NodesNotGuardedReason), name+"-control-plane")
	assert.NotEqual(w, agentImage, imageOf(w, agentMeta))
	assert.True(w, apierrors.IsNotFound(testenv.Reread(w.Context(), workload.Client, policy)))

	playGuards(w.Context(), w, workload)
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, agentImage, imageOf(c, agentMeta))
		assert.NoError(c, testenv.Reread(w.Context(), workload.Client, policy))
	})
}

// assertGuardsRemoved checks that the guards of a former member were told to clean up before they were removed.
func assertGuardsRemoved(t *testing.T, workload *testenv.Env) {
	t.Helper()
	var (
		guarded  corev1.NodeList
		policies admissionv1.ValidatingAdmissionPolicyList
	)
	require.NoError(t, workload.Client.List(t.Context(), &guarded, client.HasLabels{agentconfig.GuardedLabel}))
	assert.Empty(t, guarded.Items)
	require.NoError(t, workload.Client.List(t.Context(), &policies))
	assert.Empty(t, policies.Items)
	workload.User(t).AwaitGone(&appsv1.DaemonSet{ObjectMeta: guardMeta}, &corev1.ConfigMap{ObjectMeta: guardMeta})
}

func TestGuardsFollowTheMeshWithoutHeadscale(t *testing.T) {
	w := newWorld(t)
	workload := testenv.New(t, testenv.Options{SkipClusterAPICRDs: true})
	inMember := workload.User(t)
	mesh, east := w.newMesh("mesh"), w.member("east")
	w.Create(mesh)
	cluster, west := w.createCluster("east", "10.1.0.0/16", "mesh"), w.createCluster("west", "10.2.0.0/16", "mesh")
	env.WriteKubeconfig(t, cluster, workload)
	w.markInitialized(cluster)
	w.addNode(workload, "one", "10.1.1.0/24")
	awaitRanges := func(peers, refused []netip.Prefix) {
		t.Helper()
		w.eventually(func(c *assert.CollectT) {
			configMap := &corev1.ConfigMap{ObjectMeta: guardMeta}
			require.NoError(c, inMember.Reread(configMap))
			config, err := agentconfig.FromConfigMap(configMap)
			require.NoError(c, err)
			assert.Equal(c, peers, config.PeerRanges)
			assert.Equal(c, refused, config.Refused())
		})
	}
	awaitRanges(prefixes("10.2.0.0/16"), prefixes("10.2.0.0/16"))

	t.Log("the taint policy belongs to the guards' namespace")
	playGuards(t.Context(), t, workload)
	namespace, named := agentmanifest.NamespaceObject(), metav1.ObjectMeta{Name: agentmanifest.TaintPolicyName}
	require.NoError(t, inMember.Reread(namespace))
	for _, obj := range []client.Object{&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named}, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named}} {
		w.eventually(func(c *assert.CollectT) { assert.NoError(c, inMember.Reread(obj)) })
		assert.Equal(t, []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}}, obj.GetOwnerReferences())
	}

	t.Log("the range of a deleted member stays refused for a while")
	w.Delete(west)
	awaitRanges(nil, prefixes("10.2.0.0/16"))
	w.Advance(30 * time.Minute)
	awaitRanges(nil, nil)

	t.Log("a corrected image and pull secret reach the guards of a member that is leaving")
	w.Edit(cluster, func() { cluster.Labels = nil })
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.awaitUnready(east, meshv1.LeavingReason), "systemctl disable werft-mesh-guard")
	})
	w.Create(w.newPullSecret("registry"))
	w.Edit(mesh, func() {
		mesh.Spec.Agent.Image, mesh.Spec.Agent.ImagePullSecrets = "werft.invalid/agent:corrected", []meshv1.LocalReference{{Name: "registry"}}
	})
	w.eventually(func(c *assert.CollectT) {
		guards := &appsv1.DaemonSet{ObjectMeta: guardMeta}
		require.NoError(c, inMember.Reread(guards))
		pod := guards.Spec.Template.Spec
		assert.Equal(c, mesh.Spec.Agent.Image, pod.Containers[0].Image)
		require.Len(c, pod.ImagePullSecrets, 1)
		assert.NoError(c, inMember.Reread(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: pod.ImagePullSecrets[0].Name}}))
	})
	playGuards(t.Context(), t, workload)
	w.AwaitGone(east)
	assertGuardsRemoved(t, workload)
}
