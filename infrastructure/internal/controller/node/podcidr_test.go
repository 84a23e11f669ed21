package node

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/podcidr"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
)

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

var twoParts = []podcidr.Range{{Prefix: netip.MustParsePrefix("10.0.128.0/23"), MaskSize: 24}}

func TestChoose(t *testing.T) {
	first, last := prefixes("10.0.128.0/24"), prefixes("10.0.129.0/24")
	for name, test := range map[string]struct {
		taken  []netip.Prefix
		routes routedRanges
		want   []netip.Prefix
	}{
		"the one that leads to its server": {routes: routedRanges{own: first}, want: first},
		"unless another Node has it":       {routes: routedRanges{own: first}, taken: first, want: last},
		"or it has another size":           {routes: routedRanges{own: prefixes("10.0.128.0/25")}, want: last},
		"none of another server":           {routes: routedRanges{others: last}, want: first},
		"one without a route":              {routes: routedRanges{spare: last}, want: first},
		"then a spare route's":             {routes: routedRanges{spare: last}, taken: first, want: last},
		"never another server's":           {routes: routedRanges{others: last}, taken: first},
	} {
		assert.Equal(t, test.want, choose(twoParts, test.taken, test.routes), name)
	}
}

func TestLaggingCacheGivesNoPodCIDRTwice(t *testing.T) {
	named := func(name string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	}
	var a allocator
	cache := fakeapi.New(named("a"), named("b"), named("c"))
	allocate := func(name string) []netip.Prefix {
		cidrs, err := a.allocate(t.Context(), cache, scope{node: named(name), cluster: fakeapi.Cluster()}, twoParts, routedRanges{})
		require.NoError(t, err)
		return cidrs
	}
	first, second := allocate("a"), allocate("b")
	assert.ElementsMatch(t, prefixes("10.0.128.0/24", "10.0.129.0/24"), []netip.Prefix{first[0], second[0]})
	assert.Empty(t, allocate("c"))
	assert.Equal(t, second, allocate("b"), "its write may have taken effect")

	require.NoError(t, cache.Delete(t.Context(), named("a")))
	assert.Equal(t, first, allocate("c"))
}

func TestWhoAllocates(t *testing.T) {
	both := prefixes("10.0.255.0/24", "fd00:0:0:ff::/64")
	for name, test := range map[string]struct {
		flag    string
		age     time.Duration
		network infrav1.PodNetwork
		want    []netip.Prefix
	}{
		"the provider":                       {"false", 0, infrav1.PodNetworkWireGuard, both},
		"Kubernetes":                         {"true", time.Minute, infrav1.PodNetworkWireGuard, nil},
		"the provider if Kubernetes did not": {"true", allocationGrace, infrav1.PodNetworkWireGuard, both},
		"nobody for a CNI of the user's":     {"false", time.Hour, infrav1.PodNetworkNone, nil},
	} {
		controlPlane := &controlplanev1.KubeadmControlPlane{ObjectMeta: fakeapi.Meta("control-plane")}
		controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.ControllerManager.ExtraArgs = []bootstrapv1.Arg{{Name: "allocate-node-cidrs", Value: &test.flag}}
		s := scope{node: newNode(), cluster: fakeapi.Cluster(), hetzner: &infrav1.HetznerCluster{}}
		s.node.CreationTimestamp = metav1.NewTime(time.Now().Add(-test.age))
		s.cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmControlPlane", Name: controlPlane.Name}
		s.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = []string{"10.0.128.0/17", "fd00::/56"}
		s.hetzner.Spec.NodeAgent.Enabled, s.hetzner.Spec.NodeSetup.PodNetwork = true, test.network
		r := &Reconciler{APIReader: fakeapi.New(controlPlane), Clock: clock.RealClock{}}

		got, err := r.choosePodCIDRs(t.Context(), fakeapi.New(s.node), s)
		assert.Equal(t, test.want, got, name)
		assert.Equal(t, name == "Kubernetes", err != nil, "%s: only a Node that waits is tried again", name)
	}
}
