package preflight

import (
	"net/netip"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/podcidr"
	"github.com/werft-capi/werft/internal/reconcile"
)

// nodeRanges hold addresses that every node needs, and would send to a pod instead.
var nodeRanges = []struct {
	netip.Prefix
	what string
}{
	{netip.MustParsePrefix("172.31.1.1/32"), "the gateway of Hetzner's cloud servers"},
	{netip.MustParsePrefix("127.0.0.0/8"), "the loopback addresses"},
	{netip.MustParsePrefix("169.254.0.0/16"), "the link-local addresses"},
	{netip.MustParsePrefix("fe80::/10"), "the link-local addresses"},
}

// checkAgentPodRanges objects to what werft-node's pod network cannot carry. Unlike a Hetzner network, it has
// no range of its own that would catch a mistake.
func (p *Plan) checkAgentPodRanges() error {
	if !p.Hetzner.Spec.AgentRunsPodNetwork() {
		return nil
	}
	invalid := func(format string, args ...any) error {
		return reconcile.Waitf(infrav1.PodCIDRInvalidReason, format, args...)
	}
	ranges := parseRanges(p.Cluster.Spec.ClusterNetwork.Pods.CIDRBlocks...)
	switch {
	case len(ranges) == 0 && !p.Hetzner.Spec.HCloudNetwork.PodRoutes: // Otherwise RoutesReady says where it has to lie.
		return invalid("werft-node needs a pod range: set one, such as 10.128.0.0/12, in %s", podsField)
	case len(ranges) > 2 || (len(ranges) == 2 && ranges[0].Addr().Is4() == ranges[1].Addr().Is4()):
		return invalid("Kubernetes takes one pod range of each IP version: remove the others from %s", podsField)
	case p.Hetzner.Spec.NodeSetup.PodNetwork == infrav1.PodNetworkRoutes && slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Addr().Is6() }):
		return invalid("a Hetzner network routes no IPv6: set the HetznerCluster's nodeSetup.podNetwork to WireGuard, or remove that range from %s", podsField)
	case len(ranges) == 2 && podcidr.Flag(p.controlPlane, "node-cidr-mask-size") != "":
		return invalid("the controller manager refuses node-cidr-mask-size beside two pod ranges: use node-cidr-mask-size-ipv4 and node-cidr-mask-size-ipv6")
	}
	for _, pods := range ranges {
		for _, needed := range nodeRanges {
			if pods.Overlaps(needed.Prefix) {
				return invalid("the pod range %s overlaps %s, %s: set a range that nothing else uses in %s", pods, needed.what, needed.Prefix, podsField)
			}
		}
	}
	return nil
}
