package membership

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/internal/reconcile"
)

func member(name, mesh, server string, pods meshv1.CIDR) *meshv1.ClusterMeshMember {
	return &meshv1.ClusterMeshMember{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: meshv1.ClusterMeshMemberSpec{
		MeshRef: meshv1.LocalReference{Name: mesh}, HeadscaleRef: meshv1.LocalReference{Name: server},
		PodCIDRs: []meshv1.CIDR{pods}, ServiceCIDRs: []meshv1.CIDR{"10.96.0.0/12"},
	}}
}

func TestAdmit(t *testing.T) {
	mesh := &meshv1.ClusterMesh{ObjectMeta: metav1.ObjectMeta{Name: "red"}, Spec: meshv1.ClusterMeshSpec{HeadscaleRef: meshv1.LocalReference{Name: "hs"}}}
	revoked := member("revoked", "red", "hs", "10.4.0.0/16")
	revoked.Status.Conditions = []metav1.Condition{{Type: meshv1.AccessRevokedCondition, Status: metav1.ConditionTrue}}
	members := []*meshv1.ClusterMeshMember{
		member("peer", "red", "hs", "10.1.0.0/16"), member("cousin", "blue", "hs", "10.2.0.0/16"),
		member("stranger", "green", "other", "10.3.0.0/16"), revoked,
	}
	for _, c := range []struct{ what, name, pods, services, reason string }{
		{"a free range", "new", "10.9.0.0/16 FD00:1::/56", "10.96.0.0/12", ""},
		{"a member does not clash with itself", "peer", "10.1.0.0/16", "", ""},
		{"the range of another tailnet", "new", "10.3.0.0/16", "", ""},
		{"the range of a revoked member", "new", "10.4.0.0/16", "", ""},
		{"part of a peer's range", "new", "10.1.2.0/24", "", meshv1.OverlappingCIDRReason},
		{"a range with host bits", "new", "10.1.2.3/15", "", meshv1.OverlappingCIDRReason},
		{"the range of another mesh in the tailnet", "new", "10.2.0.0/16", "", meshv1.OverlappingCIDRReason},
		{"pods in a peer's service range", "new", "10.100.0.0/16", "", meshv1.OverlappingCIDRReason},
		{"services in a peer's pod range", "new", "10.9.0.0/16", "10.1.0.0/24", meshv1.OverlappingCIDRReason},
		{"pods in the tailnet's range", "new", "100.96.0.0/11", "", meshv1.ReservedRangeReason},
		{"services in the tailnet's range", "new", "10.9.0.0/16", "100.64.0.0/13", meshv1.ReservedRangeReason},
		{"a range around the tailnet's", "new", "fd00::/8", "", meshv1.ReservedRangeReason},
		{"no range", "new", "", "", meshv1.InvalidCIDRReason},
		{"no prefix length", "new", "10.9.0.0", "", meshv1.InvalidCIDRReason},
		{"a member of another mesh", "stranger", "10.3.0.0/16", "", meshv1.InAnotherMeshReason},
	} {
		t.Run(c.what, func(t *testing.T) {
			cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: c.name}}
			cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = strings.Fields(c.pods)
			cluster.Spec.ClusterNetwork.Services.CIDRBlocks = strings.Fields(c.services)
			if _, err := Admit(mesh, cluster, members); c.reason == "" {
				require.NoError(t, err)
			} else {
				assert.True(t, reconcile.HasReason(err, c.reason), "%v", err)
			}
		})
	}
}

func TestHostnamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 39) + "." + strings.Repeat("b", 13) + "."
	seen := map[string]bool{}
	for _, name := range []string{"a.b", "a-b", long + "one", long + "two"} {
		hostname := agentconfig.Hostname(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}})
		assert.Empty(t, validation.IsDNS1123Label(hostname))
		assert.False(t, seen[hostname], name)
		seen[hostname] = true
	}
}

func TestCompare(t *testing.T) {
	m := member("east", "red", "hs", "10.1.0.0/16")
	var nodes []corev1.Node
	var registered []headscale.Node
	add := func(name, cidr string, change func(*headscale.Node)) {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "first"}, Spec: corev1.NodeSpec{PodCIDRs: strings.Fields(cidr)}}
		routes := agentconfig.PodCIDRs(&node)
		r := headscale.Node{ID: uint64(len(registered) + 1), Name: agentconfig.Hostname(&node), Online: true, AvailableRoutes: routes, ApprovedRoutes: routes}
		change(&r)
		nodes, registered = append(nodes, node), append(registered, r)
	}
	add("fine", "10.1.1.0/24", func(*headscale.Node) {})
	add("offline", "10.1.2.0/24", func(r *headscale.Node) { r.Online = false })
	add("pending", "10.1.3.0/24", func(r *headscale.Node) { r.ApprovedRoutes = nil })
	add("bare", "", func(*headscale.Node) {})
	add("wide", "10.0.0.0/8", func(*headscale.Node) {})
	add("reborn", "10.1.4.0/24", func(*headscale.Node) {})
	nodes[5].UID = "second"

	diff := Compare(m, registered, nodes)
	assert.Equal(t, []string{
		"offline (offline)", "pending (route not approved)", "bare (no spec.podCIDRs)",
		"wide (spec.podCIDRs outside the Cluster's pod CIDR)", "reborn (not registered)",
	}, diff.Problems)
	assert.Equal(t, registered[5:], diff.Stale)
	assert.Equal(t, []string{agentconfig.Hostname(&nodes[5])}, diff.Unregistered)
	online, routes := Count(m, diff.Present)
	assert.Equal(t, []int32{4, 2}, []int32{online, routes})
}
