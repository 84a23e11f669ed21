package netpol

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// MaxAddresses keeps a companion within the 1.5 MiB that etcd takes by default, even with IPv6.
const MaxAddresses = 20_000

// rule is an ingress or an egress rule.
type rule struct {
	direction networkingv1.PolicyType
	peers     []networkingv1.NetworkPolicyPeer
	ports     []networkingv1.NetworkPolicyPort
}

// rulesOf returns the rules that are in force: those of a direction in policyTypes.
func rulesOf(spec *networkingv1.NetworkPolicySpec) (rules []rule) {
	for _, r := range spec.Ingress {
		rules = append(rules, rule{networkingv1.PolicyTypeIngress, r.From, r.Ports})
	}
	for _, r := range spec.Egress {
		rules = append(rules, rule{networkingv1.PolicyTypeEgress, r.To, r.Ports})
	}
	return slices.DeleteFunc(rules, func(r rule) bool { return !slices.Contains(spec.PolicyTypes, r.direction) })
}

// addresses returns the peers that are one address, as all of a companion's are.
func (r rule) addresses() (addresses []netip.Addr) {
	for _, peer := range r.peers {
		if cidr, err := netip.ParsePrefix(ptr.Deref(peer.IPBlock, networkingv1.IPBlock{}).CIDR); err == nil && cidr.IsSingleIP() {
			addresses = append(addresses, cidr.Addr())
		}
	}
	return addresses
}

// AllowedAddresses returns the sources and the destinations that companions allow, sorted.
func AllowedAddresses(companions []*networkingv1.NetworkPolicy) (from, to []netip.Addr) {
	allowed := map[networkingv1.PolicyType][]netip.Addr{}
	for _, companion := range companions {
		for _, r := range rulesOf(&companion.Spec) {
			allowed[r.direction] = append(allowed[r.direction], r.addresses()...)
		}
	}
	return sorted(allowed[networkingv1.PolicyTypeIngress]), sorted(allowed[networkingv1.PolicyTypeEgress])
}

// sorted sorts in place, and drops repeats.
func sorted(addresses []netip.Addr) []netip.Addr {
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// grant is a rule of a companion. It has at least one address, since a rule without peers would allow everyone.
type grant struct {
	direction networkingv1.PolicyType
	ports     []networkingv1.NetworkPolicyPort
	addresses []netip.Addr
}

// grants are keyed by direction and ports, so the rules do not depend on the order in which pods were found.
type grants map[string]*grant

func (g grants) add(direction networkingv1.PolicyType, ports []networkingv1.NetworkPolicyPort, addresses ...netip.Addr) {
	if len(addresses) == 0 {
		return
	}
	key := string(direction)
	for _, p := range ports {
		port := ptr.Deref(p.Port, intstr.IntOrString{})
		key += " " + string(ptr.Deref(p.Protocol, corev1.ProtocolTCP)) + "/" + port.String() + ":" + strconv.Itoa(int(ptr.Deref(p.EndPort, 0)))
	}
	if g[key] == nil {
		g[key] = &grant{direction: direction, ports: ports}
	}
	g[key].addresses = append(g[key].addresses, addresses...)
}

// keep takes over what an earlier companion grants to the pods of one cluster.
func (g grants) keep(previous *networkingv1.NetworkPolicySpec, cluster Cluster) {
	for _, r := range rulesOf(previous) {
		g.add(r.direction, r.ports, slices.DeleteFunc(r.addresses(), func(addr netip.Addr) bool { return !cluster.owns(addr) })...)
	}
}

// writeTo adds the rules to spec, and reports whether all addresses had room.
func (g grants) writeTo(spec *networkingv1.NetworkPolicySpec) (complete bool) {
	room := MaxAddresses
	for _, key := range slices.Sorted(maps.Keys(g)) {
		addresses := sorted(g[key].addresses)
		if room <= 0 {
			return false
		}
		peers := make([]networkingv1.NetworkPolicyPeer, min(len(addresses), room))
		for i, addr := range addresses[:len(peers)] {
			peers[i].IPBlock = &networkingv1.IPBlock{CIDR: netip.PrefixFrom(addr, addr.BitLen()).String()}
		}
		room -= len(addresses)
		if g[key].direction == networkingv1.PolicyTypeIngress {
			spec.Ingress = append(spec.Ingress, networkingv1.NetworkPolicyIngressRule{From: peers, Ports: g[key].ports})
		} else {
			spec.Egress = append(spec.Egress, networkingv1.NetworkPolicyEgressRule{To: peers, Ports: g[key].ports})
		}
	}
	return room >= 0
}

// OnlyAdds reports whether the companion next allows all that live does, to the same pods.
func OnlyAdds(live, next *networkingv1.NetworkPolicy) bool {
	cidrs := func(r rule) sets.Set[string] {
		set := sets.New[string]()
		for _, peer := range r.peers {
			set.Insert(ptr.Deref(peer.IPBlock, networkingv1.IPBlock{}).CIDR)
		}
		return set
	}
	for _, before := range rulesOf(&live.Spec) {
		if len(before.peers) == 0 || !slices.ContainsFunc(rulesOf(&next.Spec), func(after rule) bool {
			return after.direction == before.direction && equality.Semantic.DeepEqual(after.ports, before.ports) && cidrs(after).IsSuperset(cidrs(before))
		}) {
			return false
		}
	}
	return equality.Semantic.DeepEqual(live.Spec.PodSelector, next.Spec.PodSelector) && slices.Equal(live.Spec.PolicyTypes, next.Spec.PolicyTypes)
}
