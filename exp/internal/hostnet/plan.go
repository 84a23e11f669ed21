// Package hostnet steers a node's traffic into the tunnel, and keeps it intact there.
package hostnet

import (
	"net/netip"
	"slices"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
)

// Plan holds the ranges from which a node's routing rules and packet filter are made.
type Plan struct {
	// Pods are this node's pod CIDRs.
	Pods []netip.Prefix
	// Local ranges never enter the tunnel. Peers leave through it or not at all.
	Local, Peers []netip.Prefix
}

// priority is that of a routing rule, and also says what the rule does.
//
// tailscaled puts every route that it is offered into table 52, and has all traffic look there at priority 5270,
// ahead of the main table. Our rules send only the right destinations to that table, and the rest past that rule.
type priority int

const (
	skipLocal    priority = 5260
	lookUpTunnel priority = 5262
	// refusePeers keeps traffic for a peer from leaving unencrypted while the tunnel has no route for it.
	refusePeers priority = 5264
	skipRest    priority = 5266
	// jumpTarget does nothing. A jump needs a rule to land on.
	jumpTarget priority = 5271

	tunnelTable = 52
)

var agentPriorities = []priority{skipLocal, lookUpTunnel, refusePeers, skipRest, jumpTarget}

// rule applies to one source and one destination. A zero range stands for all.
type rule struct {
	priority priority
	from, to netip.Prefix
}

// rules returns the rules of one address family, in an order in which they are safe to add.
func (p Plan) rules(v6 bool) []rule {
	// A peer's host, unlike its pods, sends from its address in the tailnet.
	rules := []rule{{priority: jumpTarget}, {priority: skipRest}, {priority: lookUpTunnel, to: tailnet(v6)}}
	for _, to := range ofFamily(p.Local, v6) {
		rules = append(rules, rule{priority: skipLocal, to: to})
	}
	for _, to := range ofFamily(p.Peers, v6) {
		rules = append(rules, rule{priority: lookUpTunnel, to: to}, rule{priority: refusePeers, to: to})
	}
	return rules
}

func tailnet(v6 bool) netip.Prefix {
	if v6 {
		return agentconfig.TailnetV6
	}
	return agentconfig.TailnetV4
}

// ofFamily returns those of one family, each once.
func ofFamily(prefixes []netip.Prefix, v6 bool) []netip.Prefix {
	sorted := slices.Compact(slices.SortedFunc(slices.Values(prefixes), netip.Prefix.Compare))
	return slices.DeleteFunc(sorted, func(p netip.Prefix) bool { return p.Addr().Is6() != v6 })
}
