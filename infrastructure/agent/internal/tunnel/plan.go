// Package tunnel carries a node's pod traffic: through WireGuard to the members that the private network cannot route
// it to, and masqueraded to everything outside the cluster.
package tunnel

import (
	"math"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
)

// keepaliveInterval is below the 30 seconds for which Linux remembers an unanswered UDP flow.
const keepaliveInterval = 25 * time.Second

// routing is what sends traffic into the link.
type routing struct {
	// addresses are the link's own. They lie in the node's pod CIDRs, so that peers reply through the tunnel.
	addresses []netip.Prefix
	// fromAll are the destinations that all traffic reaches through the link.
	fromAll []netip.Prefix
	// fromPods are those that only traffic from the node's pod CIDRs does. They are addresses of peers, which
	// WireGuard's own packets, etcd and the kubelets must reach directly.
	fromPods []netip.Prefix
	// private are the private addresses in fromPods. Only these are reached through the link on sshPorts too.
	private []netip.Prefix
}

// planRouting needs state.Self. It includes the peers that have no key yet, so that the link drops their traffic.
func planRouting(state agentconfig.State) routing {
	var plan routing
	for _, cidr := range state.PodCIDRs {
		// The ptp plugin gives the node this address too, as the pods' gateway.
		plan.addresses = append(plan.addresses, single(cidr.Masked().Addr().Next()))
	}
	tunnelsToAll := state.Tunnelled(*state.Self, *state.Self)
	if tunnelsToAll {
		plan.fromAll = slices.Clone(state.PodRanges)
	}
	for _, member := range tunnelledPeers(state) {
		if !tunnelsToAll {
			plan.fromAll = append(plan.fromAll, member.PodCIDRs...)
		}
		for _, address := range member.Addresses() {
			switch {
			case !slices.Contains(member.Private, address):
				plan.fromPods = append(plan.fromPods, single(address))
			case reachesPrivate(state, address):
				plan.fromPods, plan.private = append(plan.fromPods, single(address)), append(plan.private, single(address))
			default:
				plan.fromAll = append(plan.fromAll, single(address))
			}
		}
	}
	// The link has no source address in a family without pods, and the kernel may lack that family.
	unusedFamily := func(p netip.Prefix) bool {
		return !slices.ContainsFunc(state.PodCIDRs, func(cidr netip.Prefix) bool { return cidr.Addr().Is4() == p.Addr().Is4() })
	}
	plan.fromAll = sorted(slices.DeleteFunc(plan.fromAll, unusedFamily))
	plan.fromPods = sorted(slices.DeleteFunc(plan.fromPods, unusedFamily))
	plan.private = sorted(slices.DeleteFunc(plan.private, unusedFamily))
	return plan
}

// sshPorts returns the TCP ports on which pods reach the peers' public addresses without the tunnel. werft-hetzner may
// run in a pod, and logs in to servers that have no tunnel yet, or run the rescue system.
func sshPorts(state agentconfig.State) []uint16 {
	ports := []uint16{22}
	for _, member := range state.Peers {
		for _, port := range member.SSHPorts {
			// The kernel refuses a routing rule for the highest port.
			if port > 0 && port < math.MaxUint16 && state.Tunnelled(*state.Self, member) {
				ports = append(ports, uint16(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// reachesPrivate reports whether the node reaches a peer's private address without the tunnel. Private addresses
// outside the cluster's network are taken to share one of their own, such as a vSwitch.
func reachesPrivate(state agentconfig.State, address netip.Addr) bool {
	return slices.ContainsFunc(state.Self.Private, func(own netip.Addr) bool {
		return state.Network.Contains(own) == state.Network.Contains(address)
	})
}

// tunnelledPeers returns the peers that the node tunnels to, without the addresses and pod CIDRs that cannot be theirs.
func tunnelledPeers(state agentconfig.State) []agentconfig.Member {
	own := state.Self.Addresses()
	isOwn := func(address netip.Addr) bool { return slices.Contains(own, address) }
	isForeign := func(cidr netip.Prefix) bool {
		return slices.ContainsFunc(state.PodCIDRs, cidr.Overlaps) || !state.InPodRanges(cidr)
	}
	var members []agentconfig.Member
	for _, member := range state.Peers {
		if state.Tunnelled(*state.Self, member) {
			member.Private = slices.DeleteFunc(slices.Clone(member.Private), isOwn)
			member.Public = slices.DeleteFunc(slices.Clone(member.Public), isOwn)
			member.PodCIDRs = slices.DeleteFunc(sorted(member.PodCIDRs), isForeign)
			members = append(members, member)
		}
	}
	return members
}

// keylessControlPlanes returns the addresses of the control planes that the node tunnels to, and has no key of.
func keylessControlPlanes(state agentconfig.State) (addresses []netip.Prefix) {
	for _, member := range state.Peers {
		if member.ControlPlane && member.PublicKey == "" && state.Self != nil && state.Tunnelled(*state.Self, member) {
			for _, address := range member.Addresses() {
				addresses = append(addresses, single(address))
			}
		}
	}
	return addresses
}

// peer is the configuration of one WireGuard peer.
type peer struct {
	// endpoint is invalid if WireGuard has to learn it from the peer's packets.
	endpoint  netip.AddrPort
	keepalive time.Duration
	// allowedIPs are sorted.
	allowedIPs []netip.Prefix
}

// planPeers needs state.Self. The manager gives no address, pod CIDR or key to two members.
func planPeers(state agentconfig.State, ownKey wgtypes.Key) map[wgtypes.Key]*peer {
	peers := map[wgtypes.Key]*peer{}
	for _, member := range tunnelledPeers(state) {
		key, err := wgtypes.ParseKey(member.PublicKey)
		if err != nil || key == ownKey || peers[key] != nil {
			continue
		}
		allowed := member.PodCIDRs
		for _, address := range member.Addresses() {
			allowed = append(allowed, single(address))
		}
		peers[key] = planPath(state, member)
		peers[key].allowedIPs = sorted(allowed)
	}
	return peers
}

// planPath returns a peer with its endpoint and keepalive.
func planPath(state agentconfig.State, member agentconfig.Member) *peer {
	self := state.Self
	inNetwork := first(self.Private, state.Network.Contains).IsValid()
	var private netip.Addr
	if inNetwork {
		private = first(member.Private, state.Network.Contains)
	}
	public4, public6 := first(member.Public, netip.Addr.Is4), first(member.Public, netip.Addr.Is6)

	var address netip.Addr
	switch {
	case private.IsValid() && !self.Dedicated && !member.Dedicated:
		address = private
	case public4.IsValid() && slices.ContainsFunc(self.Public, netip.Addr.Is4):
		address = public4
	case public6.IsValid() && slices.ContainsFunc(self.Public, netip.Addr.Is6):
		address = public6
	case private.IsValid():
		// A vSwitch comes after the internet, since its MTU is too small for the tunnel's largest packets.
		address = private
	case inNetwork:
		// The network's NAT gateway leads there.
		address = public4
	}
	if !address.IsValid() {
		return &peer{}
	}
	path := &peer{endpoint: netip.AddrPortFrom(address, agentconfig.WireGuardPort)}
	// A cloud server in a network may be behind NAT or Hetzner's firewall, which admit only replies.
	if inNetwork && !self.Dedicated && address != private {
		path.keepalive = keepaliveInterval
	}
	return path
}

// first returns the first address that matches, or an invalid one.
func first(addresses []netip.Addr, matches func(netip.Addr) bool) netip.Addr {
	if i := slices.IndexFunc(addresses, matches); i >= 0 {
		return addresses[i]
	}
	return netip.Addr{}
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// sorted returns a copy that has each prefix once, without host bits.
func sorted(prefixes []netip.Prefix) []netip.Prefix {
	var masked []netip.Prefix
	for _, prefix := range prefixes {
		masked = append(masked, prefix.Masked())
	}
	slices.SortFunc(masked, netip.Prefix.Compare)
	return slices.Compact(masked)
}
