package hostnet

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
)

// fate walks the rules as the kernel does, with tailscaled's own rule among them.
func fate(plan Plan, to netip.Addr, tunnelHasRoute bool) string {
	const tailscalesRule priority = 5270
	rules := append(plan.rules(to.Is6()), rule{priority: tailscalesRule})
	slices.SortStableFunc(rules, func(a, b rule) int { return int(a.priority - b.priority) })
	var jump priority
	for _, r := range rules {
		switch {
		case r.priority < jump || (r.to.IsValid() && !r.to.Contains(to)):
		case r.priority == skipLocal || r.priority == skipRest:
			jump = jumpTarget
		case (r.priority == lookUpTunnel || r.priority == tailscalesRule) && tunnelHasRoute:
			return "tunnel"
		case r.priority == refusePeers:
			return "refused"
		}
	}
	return "main"
}

func TestOnlyPeersEnterTheTunnelAndTheyTakeNoOtherWay(t *testing.T) {
	plan := Plan{
		Local: agentconfig.Prefixes([]string{"10.1.0.0/16", "10.2.0.7/32", "fd00:1::/56"}),
		Peers: agentconfig.Prefixes([]string{"10.2.0.0/16", "fd00:2::/56"}),
	}
	for to, want := range map[string][2]string{
		"10.1.1.1":   {"main", "main"},
		"10.2.0.7":   {"main", "main"},
		"10.0.0.3":   {"main", "main"},
		"fd00:1::1":  {"main", "main"},
		"10.2.1.1":   {"tunnel", "refused"},
		"fd00:2::1":  {"tunnel", "refused"},
		"100.64.0.1": {"tunnel", "main"},
	} {
		addr := netip.MustParseAddr(to)
		assert.Equal(t, want, [2]string{fate(plan, addr, true), fate(plan, addr, false)}, to)
	}
}
