package tunnel

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/knftables"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
)

// tableName is the nftables table, in the family inet, that masquerades pod traffic.
const tableName = "werft-pods"

// replyMark is the bit of the packet mark that the replies of the node's pods get. kube-proxy, portmap and tailscaled
// use higher ones.
const replyMark = 0x1000

const (
	replyChain      = "mark-replies"
	clampChain      = "clamp-mss"
	keylessChain    = "keyless-peers"
	keepChain       = "keep-source"
	masqueradeChain = "masquerade-pods"
)

// table keeps tableName.
type table struct {
	// nft is nil until its first use, since a node with the user's own CNI needs none.
	nft knftables.Interface
}

func (t *table) ensure(ctx context.Context, state agentconfig.State) error {
	if t.nft == nil {
		nft, err := knftables.New(knftables.InetFamily, tableName)
		if err != nil {
			return fmt.Errorf("preparing the nftables table %s: %w", tableName, err)
		}
		t.nft = nft
	}
	current, err := t.nft.ListRules(ctx, "")
	if err != nil && !knftables.IsNotFound(err) {
		return fmt.Errorf("reading the nftables table %s: %w", tableName, err)
	}
	if state.Self == nil && len(current) > 0 {
		return nil
	}
	// nft does not list a rule as it was written, so each carries a digest of all.
	rules := renderRules(state)
	digest := digestOf(rules)
	if len(current) == len(rules) && !slices.ContainsFunc(current, func(r *knftables.Rule) bool { return ptr.Deref(r.Comment, "") != digest }) {
		return nil
	}

	tx := t.nft.NewTransaction()
	tx.Add(&knftables.Table{})
	tx.Delete(&knftables.Table{})
	tx.Add(&knftables.Table{})
	tx.Add(baseChain(replyChain, knftables.FilterType, knftables.PreroutingHook, knftables.ManglePriority))
	tx.Add(baseChain(clampChain, knftables.FilterType, knftables.ForwardHook, knftables.ManglePriority))
	tx.Add(baseChain(keylessChain, knftables.FilterType, knftables.PostroutingHook, knftables.FilterPriority))
	// The first chain that translates a connection's source is the last to be asked. This one comes before the
	// masquerading that a node may have from its set-up, at 100 or 110.
	tx.Add(baseChain(keepChain, knftables.NATType, knftables.PostroutingHook, "95"))
	// This one comes after kube-proxy's, and after that of werft-mesh at 90.
	tx.Add(baseChain(masqueradeChain, knftables.NATType, knftables.PostroutingHook, "105"))
	for _, rule := range rules {
		rule.Comment = &digest
		tx.Add(&rule)
	}
	if err := t.nft.Run(ctx, tx); err != nil {
		return fmt.Errorf("writing the nftables table %s: %w", tableName, err)
	}
	klog.FromContext(ctx).Info("Wrote the nftables table", "table", tableName)
	return nil
}

func baseChain(name string, kind knftables.BaseChainType, hook knftables.BaseChainHook, priority knftables.BaseChainPriority) *knftables.Chain {
	return &knftables.Chain{Name: name, Type: &kind, Hook: &hook, Priority: &priority}
}

// renderRules returns rules that depend on no peer but the control planes, so that a worker's join does not rewrite them.
func renderRules(state agentconfig.State) []knftables.Rule {
	var rules []knftables.Rule
	add := func(chain, rule string) { rules = append(rules, knftables.Rule{Chain: chain, Rule: rule}) }
	intoLink := fmt.Sprintf("oifname %q ", linkName)
	pods := sorted(slices.Concat(state.PodRanges, state.PodCIDRs))

	// A peer's connection to a pod can come from one of sshPorts by chance. The mark keeps the replies in the tunnel.
	for _, cidr := range sorted(state.PodCIDRs) {
		add(replyChain, match("saddr", cidr)+fmt.Sprintf(" ct direction reply meta mark set meta mark | %#x", replyMark))
	}

	// A pod that is older than the link has a larger MTU. Both ends clamp what they send, which covers both directions.
	add(clampChain, intoLink+"tcp flags & (syn | rst) == syn tcp option maxseg size set rt mtu")

	// A new API server is an endpoint of its Service before its node has a key. The link would drop a connection's first
	// packet only after the kernel has recorded that endpoint. Dropped here, the packet gets another when it is repeated.
	for _, address := range keylessControlPlanes(state) {
		add(keylessChain, intoLink+match("daddr", address)+" drop")
	}

	// Pods see the node and its NodePorts at the node's own address, as they do without the tunnel. So one ipBlock
	// admits the API server either way.
	asNode := func(condition string) {
		for _, prefix := range pods {
			if address := nodeAddress(state, prefix); address.IsValid() {
				add(keepChain, intoLink+match("daddr", prefix)+condition+fmt.Sprintf(" snat %s to %s fully-random", protocol(prefix), address))
			}
		}
	}
	asNode(" fib saddr type local")
	for _, cidr := range sorted(state.PodCIDRs) {
		add(keepChain, intoLink+match("saddr", cidr)+fmt.Sprintf(" snat %[1]s to %[1]s saddr", protocol(cidr)))
	}
	asNode("")

	for _, prefix := range pods {
		add(masqueradeChain, match("daddr", prefix)+" return")
	}
	// A peer would answer the node's own address outside the tunnel, from a private address that cannot get here.
	add(masqueradeChain, intoLink+"fib saddr type local masquerade fully-random")
	add(masqueradeChain, intoLink+"return")
	if state.Network.IsValid() && state.PodRoutes && (state.Self == nil || state.Routed(*state.Self)) {
		add(masqueradeChain, match("daddr", state.Network)+" return")
	}
	for _, prefix := range pods {
		add(masqueradeChain, match("saddr", prefix)+" masquerade fully-random")
	}
	return rules
}

// nodeAddress returns the node's first address in the family of pods, or an invalid one.
func nodeAddress(state agentconfig.State, pods netip.Prefix) netip.Addr {
	if state.Self == nil {
		return netip.Addr{}
	}
	return first(state.Self.Addresses(), func(address netip.Addr) bool { return address.Is4() == pods.Addr().Is4() })
}

func match(field string, prefix netip.Prefix) string {
	return fmt.Sprintf("%s %s %s", protocol(prefix), field, prefix)
}

func protocol(prefix netip.Prefix) string {
	if prefix.Addr().Is4() {
		return "ip"
	}
	return "ip6"
}

func digestOf(rules []knftables.Rule) string {
	hash := sha256.New()
	for _, rule := range rules {
		fmt.Fprintln(hash, rule.Chain, rule.Rule)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}
