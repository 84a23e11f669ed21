package tunnel

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// These priorities come after the rules that send tailscaled's own packets to the main table (5210 to 5250), and before
// those of werft-mesh that jump ahead (from 5260).
const (
	// sshPriority has the rules that make SSH jump to privatePriority. The kernel ignores a jump without a target.
	sshPriority = 5254
	// podsPriority has those that look in podsTable.
	podsPriority = 5255
	// privatePriority has those that look in privateTable.
	privatePriority = 5256
)

// routingRule applies to the traffic from one of the node's pod CIDRs. Its priority says what it does.
type routingRule struct {
	priority int
	from     netip.Prefix
	// port is set at sshPriority.
	port uint16
}

func (r routingRule) String() string { return fmt.Sprintf("%d from %s", r.priority, r.from) }

func (r routingRule) netlink() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Priority, rule.Src = r.priority, netipx.PrefixIPNet(r.from)
	// systemd-networkd removes all other foreign rules when it configures a link.
	rule.Protocol = unix.RTPROT_KERNEL
	switch r.priority {
	case sshPriority:
		// The reverse path filter swaps a reply's ports since Linux 5.13, so this rule also admits the server's replies.
		rule.IPProto, rule.Dport = unix.IPPROTO_TCP, netlink.NewRulePortRange(r.port, r.port)
		rule.Mark, rule.Mask = 0, new(uint32(replyMark))
		rule.Goto = privatePriority
	case podsPriority:
		rule.Table = podsTable
	case privatePriority:
		rule.Table = privateTable
	}
	return rule
}

// ensureRules makes traffic from the given pod CIDRs, and from no others, consult podsTable. Connections to sshPorts
// consult only privateTable.
func ensureRules(ctx context.Context, podCIDRs []netip.Prefix, sshPorts []uint16) error {
	listed, err := netlink.RuleList(netlink.FAMILY_ALL)
	if dumpFailed(err) {
		return fmt.Errorf("listing routing rules: %w", err)
	}
	var have, want []routingRule
	for _, rule := range listed {
		found := routingRule{priority: rule.Priority, from: prefixOf(rule.Src)}
		switch {
		case rule.Src == nil:
		case rule.Priority == podsPriority && rule.Table == podsTable, rule.Priority == privatePriority && rule.Table == privateTable:
			have = append(have, found)
		case rule.Priority == sshPriority && rule.Goto == privatePriority && rule.Dport != nil:
			found.port = rule.Dport.Start
			have = append(have, found)
		}
	}
	for _, from := range sorted(podCIDRs) {
		want = append(want, routingRule{priority: podsPriority, from: from}, routingRule{priority: privatePriority, from: from})
		for _, port := range sshPorts {
			want = append(want, routingRule{priority: sshPriority, from: from, port: port})
		}
	}
	return converge(ctx, "routing rule", have, want,
		func(r routingRule) error { return netlink.RuleAdd(r.netlink()) },
		func(r routingRule) error { return netlink.RuleDel(r.netlink()) })
}
