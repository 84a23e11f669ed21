package networkpolicy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// rows are the reasons in status.clusters.
type rows map[string]string

// declare creates a ClusterMeshNetworkPolicy of fromClients. more overrides fields of its spec.
func (w *world) declare(name, more string) *meshv1.ClusterMeshNetworkPolicy {
	w.Helper()
	declared := &meshv1.ClusterMeshNetworkPolicy{ObjectMeta: w.meta(name), Spec: parse[meshv1.ClusterMeshNetworkPolicySpec](w.T, more)}
	declared.Spec.Policy = parse[meshv1.PolicyRules](w.T, fromClients)
	if declared.Spec.MeshRef.Name == "" {
		declared.Spec.MeshRef.Name = "mesh"
	}
	if declared.Spec.TargetNamespace == "" {
		declared.Spec.TargetNamespace = w.namespace
	}
	w.management.Create(declared)
	return declared
}

// awaitRows waits for the reason of Ready and of each cluster, and returns Ready's message.
func (w *world) awaitRows(declared *meshv1.ClusterMeshNetworkPolicy, reason string, want rows) string {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, w.management.Reread(declared))
		got := rows{}
		for _, row := range declared.Status.Clusters {
			got[row.Name] = row.Reason
			assert.Equal(c, row.Reason == "", row.Ready)
		}
		assert.Equal(c, want, got)
		assert.Equal(c, declared.Generation, declared.Status.ObservedGeneration)
	})
	return w.awaitReason(declared, meshv1.ReadyCondition, reason)
}

func copyOf(declared *meshv1.ClusterMeshNetworkPolicy) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: declared.Spec.TargetNamespace, Name: declared.Name}}
}

func (s site) awaitSpec(policy *networkingv1.NetworkPolicy, want networkingv1.NetworkPolicySpec) {
	s.w.Helper()
	s.w.eventually(func(c *assert.CollectT) {
		require.NoError(c, s.Reread(policy))
		assert.Equal(c, want, policy.Spec)
	})
}

var bothReady = rows{"east": "", "west": ""}

func TestADeclaredPolicyIsKeptInTheSelectedMembers(t *testing.T) {
	w := newWorld(t)
	east, west := w.east, w.west
	east.runPod(w.meta("client"), "client", "10.1.0.1")
	declared := w.declare("db", `peerClusters: ["*"]`)
	assert.EqualValues(t, -1, declared.Status.ObservedGeneration, "kstatus takes an object with no status for ready")
	w.awaitRows(declared, meshv1.ReadyCondition, bothReady)
	policy := copyOf(declared)
	require.NoError(t, east.Reread(policy))
	west.awaitAllowed(policy, "from 10.1.0.1/32")

	t.Log("every field arrives as Kubernetes would have stored it")
	const full = `
podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [a, b]}]}
ingress: [{}, {from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.9.0.0/16]}}], ports: [{port: 1, endPort: 9}, {protocol: UDP}]}]
egress: [{to: [{podSelector: {}}, {namespaceSelector: {matchLabels: {a: ""}}}], ports: [{port: http}]}]`
	byHand := &networkingv1.NetworkPolicy{ObjectMeta: w.meta("by-hand"), Spec: parse[networkingv1.NetworkPolicySpec](t, full)}
	west.Create(byHand)
	w.management.Edit(declared, func() { declared.Spec.Policy = parse[meshv1.PolicyRules](t, full) })
	west.awaitSpec(policy, byHand.Spec)
	west.awaitAllowed(policy, "to 10.1.0.1/32 8080")

	t.Log("drift is repaired, and others' labels are kept")
	west.Edit(policy, func() {
		policy.Labels, policy.Annotations = map[string]string{"team": "data"}, nil
		policy.Spec.PodSelector.MatchLabels = map[string]string{"exempt": "all"}
	})
	west.awaitSpec(policy, byHand.Spec)
	assert.Equal(t, map[string]string{"team": "data", meshv1.PolicyRoleLabel: meshv1.DeclaredRole}, policy.Labels)
	west.Delete(policy)
	west.awaitSpec(policy, byHand.Spec)

	t.Log("without peer clusters it has no companion")
	w.management.Edit(declared, func() { declared.Spec.PeerClusters = nil })
	west.AwaitGone(companionOf(policy))

	t.Log("it follows the selector and the Clusters' labels")
	w.management.Edit(declared, func() { declared.Spec.ClusterSelector = new(parse[meshv1.Selector](t, `matchLabels: {side: east}`)) })
	w.awaitRows(declared, meshv1.ReadyCondition, rows{"east": ""})
	west.AwaitGone(policy)
	cluster := west.cluster()
	w.management.Edit(cluster, func() { cluster.Labels["side"] = "east" })
	w.awaitRows(declared, meshv1.ReadyCondition, bothReady)

	t.Log("an unreachable member holds up the deletion, but no other member")
	west.setAnswering(false)
	w.awaitRows(declared, meshv1.ClusterUnreachableReason, rows{"east": "", "west": meshv1.ClusterUnreachableReason})
	w.management.Delete(declared)
	assert.Contains(t, w.awaitRows(declared, meshv1.DeletionBlockedReason, rows{"west": meshv1.ClusterUnreachableReason}), "remove the finalizer")
	assert.Error(t, east.Reread(policy))
	west.setAnswering(true)
	w.management.AwaitGone(declared)
	assert.Error(t, west.Reread(policy))
}

func TestADeclaredPolicySaysWhatIsInItsWay(t *testing.T) {
	w := newWorld(t)
	west := w.west
	lost := w.declare("lost", `meshRef: {name: other}`)
	w.awaitRows(lost, meshv1.MeshNotFoundReason, rows{})
	w.management.Delete(lost)
	w.management.AwaitGone(lost)
	w.awaitRows(w.declare("nowhere", `clusterSelector: {matchLabels: {side: north}}`), meshv1.NoClusterSelectedReason, rows{})
	w.awaitRows(w.declare("typo", `peerClusters: [wset]`), meshv1.UnknownPeerClusterReason,
		rows{"east": meshv1.UnknownPeerClusterReason, "west": meshv1.UnknownPeerClusterReason})

	t.Log("a namespace that comes later")
	early := w.declare("early", `targetNamespace: later-`+w.namespace)
	w.awaitRows(early, meshv1.NamespaceNotFoundReason, rows{"east": meshv1.NamespaceNotFoundReason, "west": meshv1.NamespaceNotFoundReason})
	west.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: early.Spec.TargetNamespace}})
	w.awaitRows(early, meshv1.ReadyCondition, rows{"east": meshv1.NamespaceNotFoundReason, "west": ""})

	t.Log("what admission cannot check leaves the copies as they were")
	before := west.version(copyOf(early))
	w.management.Edit(early, func() { early.Spec.Policy.PodSelector.MatchLabels["not a key"] = "a" })
	assert.Contains(t, w.awaitRows(early, meshv1.NetworkPolicyRefusedReason,
		rows{"east": meshv1.NamespaceNotFoundReason, "west": meshv1.NetworkPolicyRefusedReason}), "not a key")
	w.management.Edit(early, func() { early.Spec.ClusterSelector = new(parse[meshv1.Selector](t, `matchLabels: {"not a key": a}`)) })
	w.awaitReason(early, meshv1.ReadyCondition, meshv1.InvalidSelectorReason)
	assert.Equal(t, before, west.version(copyOf(early)))
	w.management.Delete(early)
	w.management.AwaitGone(early)
	assert.Error(t, west.Reread(copyOf(early)))

	t.Log("someone else's policy is neither changed nor deleted")
	theirs := &networkingv1.NetworkPolicy{ObjectMeta: w.meta("taken")}
	west.Create(theirs)
	before = theirs.ResourceVersion
	taken := w.declare("taken", ``)
	w.awaitRows(taken, meshv1.NameTakenReason, rows{"east": "", "west": meshv1.NameTakenReason})
	w.management.Delete(taken)
	w.management.AwaitGone(taken)
	assert.Equal(t, before, west.version(theirs))
	taken = w.declare("taken", ``)
	w.awaitRows(taken, meshv1.NameTakenReason, rows{"east": "", "west": meshv1.NameTakenReason})
	west.Delete(theirs)
	w.awaitRows(taken, meshv1.ReadyCondition, bothReady)
}

func TestADeclaredPolicySurvivesARestartAndAMove(t *testing.T) {
	w := newWorld(t)
	east, west := w.east, w.west
	east.runPod(w.meta("client"), "client", "10.1.0.1")
	declared, dropped := w.declare("db", `peerClusters: [east]`), w.declare("dropped", ``)
	policy := copyOf(declared)
	west.awaitAllowed(policy, "from 10.1.0.1/32")
	w.awaitRows(declared, meshv1.ReadyCondition, bothReady)
	w.awaitRows(dropped, meshv1.ReadyCondition, bothReady)
	versions := func() []string {
		return []string{east.version(policy), west.version(policy), west.version(companionOf(policy))}
	}
	settled, status := versions(), declared.ResourceVersion

	t.Log("a new manager finishes a deletion, and writes nothing else")
	w.stopManager()
	w.management.Delete(dropped)
	w.startManager()
	w.management.AwaitGone(dropped)
	assert.Error(t, west.Reread(copyOf(dropped)))
	assert.Equal(t, status, w.management.version(declared))

	t.Log("a move pauses the Clusters, and recreates the object without its status")
	pause := func(paused bool) {
		for _, cluster := range []*clusterv1.Cluster{east.cluster(), west.cluster()} {
			w.management.Edit(cluster, func() { cluster.Spec.Paused = &paused })
		}
	}
	pause(true)
	bothPaused := rows{"east": meshv1.ClusterPausedReason, "west": meshv1.ClusterPausedReason}
	w.awaitRows(declared, meshv1.ClusterPausedReason, bothPaused)
	w.management.Delete(declared)
	w.awaitRows(declared, meshv1.DeletionBlockedReason, bothPaused)
	w.management.Edit(declared, func() { declared.Finalizers = nil })
	w.stopManager()
	pause(false)
	w.startManager()

	t.Log("the copies wait for it, as in a restore that brings it last")
	w.awaitRows(w.declare("other", ``), meshv1.ReadyCondition, bothReady)
	w.awaitRows(w.declare("db", `peerClusters: [east]`), meshv1.ReadyCondition, bothReady)
	assert.Equal(t, settled, versions())

	t.Log("a copy that was replaced while no manager ran is still recognised")
	require.NoError(t, west.Reread(policy))
	want := *policy.Spec.DeepCopy()
	w.stopManager()
	west.Edit(policy, func() { policy.Labels, policy.Annotations, policy.Spec.Ingress[0].From = nil, nil, nil })
	w.startManager()
	west.awaitSpec(policy, want)
}

// The Cluster's labels change before its mesh dismisses it, which no controller does here.
func TestALabelThatEndsTheMembershipLeavesTheCopy(t *testing.T) {
	w := newWorld(t)
	declared := w.declare("db", `clusterSelector: {matchLabels: {mesh: "yes"}}`)
	w.awaitRows(declared, meshv1.ReadyCondition, bothReady)
	before := w.west.version(copyOf(declared))

	cluster := w.west.cluster()
	w.management.Edit(cluster, func() { delete(cluster.Labels, "mesh") })
	w.awaitRows(declared, meshv1.ReadyCondition, rows{"east": ""})
	assert.Equal(t, before, w.west.version(copyOf(declared)))
}
