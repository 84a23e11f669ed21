package controller_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/test/metricstest"
	"github.com/werft-capi/werft/test/testenv"
)

func (w *world) newMesh(name string) *meshv1.ClusterMesh {
	return &meshv1.ClusterMesh{ObjectMeta: w.meta(name), Spec: meshv1.ClusterMeshSpec{
		HeadscaleRef: hs, ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{name: "yes"}},
	}}
}

// createCluster makes a Cluster that the named meshes select. It has no API server yet.
func (w *world) createCluster(name, pods string, meshes ...string) *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: w.meta(name)}
	cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = []string{pods}
	cluster.Spec.ClusterNetwork.Services.CIDRBlocks = []string{"10.96.0.0/12"}
	for _, mesh := range meshes {
		metav1.SetMetaDataLabel(&cluster.ObjectMeta, mesh, "yes")
	}
	w.Create(cluster)
	return cluster
}

func (w *world) markInitialized(cluster *clusterv1.Cluster) {
	before := cluster.DeepCopy()
	cluster.Status.Initialization = clusterv1.ClusterInitializationStatus{InfrastructureProvisioned: new(true), ControlPlaneInitialized: new(true)}
	require.NoError(w, env.Client.Status().Patch(w.Context(), cluster, client.MergeFrom(before)))
}

func (w *world) member(name string) *meshv1.ClusterMeshMember {
	return &meshv1.ClusterMeshMember{ObjectMeta: w.meta(name)}
}

// awaitRows waits until a mesh lists exactly these Clusters, each with this reason.
func (w *world) awaitRows(mesh *meshv1.ClusterMesh, want map[string]string) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, w.Reread(mesh))
		got := map[string]string{}
		for _, row := range mesh.Status.Members {
			got[row.Name] = row.Reason
		}
		assert.Equal(c, want, got)
	})
}

func (w *world) addNode(workload *testenv.Env, name, cidr string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelOSStable: "linux"}},
		Spec:       corev1.NodeSpec{PodCIDRs: []string{cidr}},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.7"}}},
	}
	require.NoError(w, workload.Client.Create(w.Context(), node))
	return node
}

var agentMeta = metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: agentconfig.Name}

func (w *world) awaitAgentConfig(workload *testenv.Env, check func(c *assert.CollectT, config agentconfig.Config)) (config agentconfig.Config) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		secret := &corev1.Secret{ObjectMeta: agentMeta}
		require.NoError(c, testenv.Reread(w.Context(), workload.Client, secret))
		var err error
		config, err = agentconfig.FromSecret(secret)
		require.NoError(c, err)
		check(c, config)
	})
	return config
}

func prefixes(cidrs ...string) []netip.Prefix { return agentconfig.Prefixes(cidrs) }

func TestMemberJoinsFollowsItsNodesAndLeaves(t *testing.T) {
	w := newWorld(t)
	w.wire.connected.Store(true)
	// The management cluster is its own member, which spares a second API server. No other test has Nodes.
	workload := env
	h, a := w.runExternal()
	mesh, east, west := w.newMesh("mesh"), w.member("east"), w.member("west")
	w.Create(h, mesh)
	cluster := w.createCluster("east", "10.1.0.0/16", "mesh")
	env.WriteKubeconfig(t, cluster, workload)
	w.markInitialized(cluster)
	unreachable := w.createCluster("west", "10.2.0.0/16", "mesh")
	w.markInitialized(unreachable)
	node := w.addNode(workload, "one.east", "10.1.1.0/24")

	t.Log("the agent is installed, though the other member does not answer")
	config := w.awaitAgentConfig(workload, func(c *assert.CollectT, config agentconfig.Config) {
		assert.Equal(c, prefixes("10.2.0.0/16"), config.PeerRanges)
		assert.Equal(c, prefixes("10.1.0.0/16", "10.96.0.0/12"), config.LocalRanges)
		assert.Equal(c, []string{agentconfig.Hostname(node)}, config.Unregistered)
	})
	assert.Equal(t, "https://headscale.invalid", config.ServerURL)
	assert.NotContains(t, fmt.Sprint(config), "hskey-api")
	assert.Equal(t, w.secretValue(t, "east-mesh-key", meshv1.PreAuthKeyField), config.AuthKey)
	assert.Contains(t, w.awaitUnready(east, meshv1.NodesNotConnectedReason), "one.east (not registered)")
	w.awaitUnready(west, meshv1.ClusterUnreachableReason)
	agents := read(w, &appsv1.DaemonSet{ObjectMeta: agentMeta})
	assert.Equal(t, agentImage, agents.Spec.Template.Spec.Containers[0].Image)

	t.Log("a route outside the cluster's range is withdrawn")
	tag := string(east.Status.Tag)
	first := a.register("seed", agentconfig.Hostname(node), tag)
	require.NoError(t, a.ApproveRoutes(t.Context(), first, prefixes("10.1.1.0/24", "10.2.1.0/24")))
	w.awaitRows(mesh, map[string]string{"east": "", "west": meshv1.ClusterUnreachableReason})
	assert.Equal(t, meshv1.MemberSummary{
		Name: "east", Admitted: true, Ready: true, NodeCounts: meshv1.NodeCounts{Nodes: 1, NodesOnline: 1, RoutesApproved: 1},
	}, mesh.Status.Members[0])
	w.eventually(func(c *assert.CollectT) {
		scrape := metricstest.Gather(c, w.metrics)
		for _, name := range []string{"ready", "nodes", "nodes_online", "routes_approved"} {
			assert.Equal(c, []float64{1}, scrape.Values("werft_mesh_member_"+name, "cluster=east"), name)
			assert.Equal(c, []float64{0}, scrape.Values("werft_mesh_member_"+name, "cluster=west"), name)
		}
	})
	nodes, err := a.Nodes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, prefixes("10.1.1.0/24"), nodes[0].ApprovedRoutes)
	w.awaitQuiet()

	t.Log("a newcomer whose pods shadow the member's servers is not routed")
	shadow := w.createCluster("shadow", "10.0.0.0/16", "mesh")
	assert.Contains(t, w.awaitUnready(east, meshv1.OverlappingCIDRReason), "10.0.0.0/16 of Cluster shadow")
	assert.Equal(t, config.PeerRanges, w.awaitAgentConfig(workload, func(*assert.CollectT, agentconfig.Config) {}).PeerRanges)
	w.Delete(shadow)
	w.AwaitGone(w.member("shadow"))

	t.Log("the key rotates without restarting a pod")
	w.Advance(25 * time.Hour)
	w.awaitAgentConfig(workload, func(c *assert.CollectT, next agentconfig.Config) { assert.NotEqual(c, config.AuthKey, next.AuthKey) })
	assert.Equal(t, agents.Generation, read(w, agents.DeepCopy()).Generation)

	t.Log("a second registration replaces the first, and goes with its Node; those of others stay")
	laptop, inWest := a.register("seed", "laptop", ""), a.register("seed", "in-west", string(west.Status.Tag))
	second := a.register("seed", agentconfig.Hostname(node), tag)
	w.eventually(func(c *assert.CollectT) { assert.ElementsMatch(c, []uint64{laptop, inWest, second}, a.nodeIDs(c)) })
	w.Delete(node)
	w.eventually(func(c *assert.CollectT) { assert.ElementsMatch(c, []uint64{laptop, inWest}, a.nodeIDs(c)) })

	t.Log("the unreachable member loses its access")
	w.Edit(unreachable, func() { unreachable.Labels = nil })
	w.awaitReason(west, meshv1.AccessRevokedCondition, meshv1.AccessRevokedCondition)
	assert.Contains(t, w.awaitUnready(west, meshv1.ClusterUnreachableReason), "access is revoked")
	assert.Equal(t, []uint64{laptop}, a.nodeIDs(t))
	w.eventually(func(c *assert.CollectT) { assert.NotContains(c, a.policy(c), "10.2.0.0/16") })
	w.awaitAgentConfig(workload, func(c *assert.CollectT, config agentconfig.Config) { assert.Empty(c, config.PeerRanges) })

	t.Log("the reachable one is cleaned, and the mesh goes with its last member")
	w.Delete(mesh)
	w.AwaitGone(east)
	for _, obj := range []client.Object{agents, &corev1.Secret{ObjectMeta: agentMeta}, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: agentconfig.Name}}} {
		assert.True(t, apierrors.IsNotFound(testenv.Reread(t.Context(), workload.Client, obj)), "%T", obj)
	}
	assert.Contains(t, w.awaitUnready(mesh, meshv1.DeletionBlockedReason), "west")
	w.Delete(unreachable)
	w.AwaitGone(mesh)
	assert.Empty(t, valid(t, w, headscale.PreAuthKeys{Client: a.Client}))
}

func TestNewcomersAreKeptOutAndMeshesApart(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	red, blue := w.newMesh("red"), w.newMesh("blue")
	w.Create(red, blue)
	w.awaitUnready(red, meshv1.HeadscaleNotFoundReason)
	w.Create(h)
	const waiting = meshv1.ClusterUnreachableReason
	// The Cluster is the oldest, and still the newcomer.
	late := w.createCluster("late", "10.1.128.0/17")
	one := w.createCluster("one", "10.1.0.0/16", "red")
	two := w.createCluster("two", "10.2.0.0/16", "red")
	w.createCluster("three", "10.3.0.0/16", "blue")
	w.awaitRows(red, map[string]string{"one": waiting, "two": waiting})
	w.awaitRows(blue, map[string]string{"three": waiting})
	assert.True(t, a.allows(t, "10.1.0.5", "10.2.0.5"))
	assert.True(t, a.allows(t, "10.2.0.5", "10.1.0.5"))
	assert.False(t, a.allows(t, "10.1.0.5", "10.3.0.5"))
	assert.False(t, a.allows(t, "10.3.0.5", "10.1.0.5"))
	assert.False(t, a.allows(t, "10.1.0.5", "10.1.1.5"))
	policy := a.policy(t)

	w.Edit(late, func() { late.Labels = map[string]string{"blue": "yes"} })
	w.Edit(two, func() { two.Labels["blue"] = "yes" })
	w.createCluster("cgnat", "100.96.0.0/16", "blue")
	w.awaitRows(blue, map[string]string{
		"three": waiting, "late": meshv1.OverlappingCIDRReason, "two": meshv1.InAnotherMeshReason, "cgnat": meshv1.ReservedRangeReason,
	})
	assert.Contains(t, w.awaitReason(blue, meshv1.MembersAdmittedCondition, meshv1.ReservedRangeReason), "Cluster cgnat")
	w.awaitRows(red, map[string]string{"one": waiting, "two": waiting})
	assert.Equal(t, policy, a.policy(t))

	t.Log("between a member and an approver of the same range, the first stays")
	inside, office := w.newApprover("inside", "10.3.1.0/24", "tag:router"), w.newApprover("office", "192.168.0.0/16", "tag:router")
	w.Create(inside, office)
	assert.Contains(t, w.awaitUnready(inside, meshv1.PolicyRejectedReason), "Cluster three")
	calico := w.createCluster("calico", "192.168.0.0/16", "red")
	w.awaitRows(red, map[string]string{"one": waiting, "two": waiting, "calico": meshv1.OverlappingCIDRReason})
	w.Delete(calico)

	t.Log("a selector that cannot be read removes no member")
	w.Edit(red, func() {
		red.Spec.ClusterSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Is"}}
	})
	w.awaitUnready(red, meshv1.InvalidSelectorReason)
	assert.Zero(t, read(w, w.member("one")).DeletionTimestamp)
	w.Edit(red, func() { red.Spec.ClusterSelector.MatchExpressions = nil })

	t.Log("once the cause is gone they join unaided")
	w.Delete(one)
	w.Edit(two, func() { delete(two.Labels, "red") })
	w.awaitRows(red, map[string]string{})
	w.awaitRows(blue, map[string]string{"three": waiting, "late": waiting, "two": waiting, "cgnat": meshv1.ReservedRangeReason})
	assert.True(t, a.allows(t, "10.1.128.5", "10.3.0.5"))
}
