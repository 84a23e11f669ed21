package hostnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Kernel is the network of the namespace that the process is in.
type Kernel struct {
	// filtered are the pod CIDRs that our nftables tables were last written for.
	filtered []netip.Prefix
}

// Ensure makes the kernel follow plan. It changes nothing that is right already, so it can be called to repair.
func (k *Kernel) Ensure(plan Plan) error {
	err := syncRules(unix.AF_INET, agentPriorities, plan.rules(false))
	if v6Err := syncRules(unix.AF_INET6, agentPriorities, plan.rules(true)); !lacksIPv6(v6Err) || len(ofFamily(plan.Pods, true)) > 0 {
		err = errors.Join(err, v6Err)
	}
	return errors.Join(err, k.ensureTables(plan.Pods))
}

// Clear removes all that Ensure added.
func (k *Kernel) Clear() error {
	k.filtered = nil
	return errors.Join(syncRules(unix.AF_INET, agentPriorities, nil), syncRules(unix.AF_INET6, agentPriorities, nil), writeTables(nil))
}

func lacksIPv6(err error) bool {
	return errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP)
}

// syncRules makes want the only rules at the given priorities.
func syncRules(family int, priorities []priority, want []rule) error {
	listed, err := netlink.RuleList(family)
	if err != nil && !lacksIPv6(err) {
		return fmt.Errorf("listing routing rules: %w", err)
	}
	var have []rule
	for _, r := range listed {
		if r.Family == family && slices.Contains(priorities, priority(r.Priority)) {
			have = append(have, rule{priority(r.Priority), prefixOf(r.Src), prefixOf(r.Dst)})
		}
	}
	for _, r := range want {
		if !slices.Contains(have, r) {
			if err := netlink.RuleAdd(r.netlink(family)); err != nil {
				return fmt.Errorf("adding routing rule %d: %w", r.priority, err)
			}
		}
	}
	for _, r := range have {
		if !slices.Contains(want, r) {
			// A rule of someone else's at one of our priorities does not match, and stays.
			if err := netlink.RuleDel(r.netlink(family)); err != nil && !errors.Is(err, unix.ENOENT) {
				return fmt.Errorf("removing routing rule %d: %w", r.priority, err)
			}
		}
	}
	return nil
}

func (r rule) netlink(family int) *netlink.Rule {
	out := netlink.NewRule()
	out.Family, out.Priority = family, int(r.priority)
	out.Src, out.Dst = networkOf(r.from), networkOf(r.to)
	if slices.Contains(guardPriorities, r.priority) {
		// systemd-networkd removes all other foreign rules when it configures a link.
		out.Protocol = unix.RTPROT_KERNEL
	}
	switch r.priority {
	case skipLocal, skipRest:
		out.Goto = int(jumpTarget)
	case lookUpTunnel:
		out.Table = tunnelTable
	case lookUpSpecific:
		out.Table, out.SuppressPrefixlen = unix.RT_TABLE_MAIN, 0
	case refusePeers, refuseUntunnelled, refuseTailnet:
		out.Type = unix.FR_ACT_UNREACHABLE
	case refuseMarked:
		out.Type, out.Mark, out.Mask = unix.FR_ACT_UNREACHABLE, bypassMark, new(bypassMask)
	case jumpTarget:
		out.Type = unix.FR_ACT_NOP
	}
	return out
}

func mask(p netip.Prefix) net.IPMask {
	return net.CIDRMask(p.Bits(), p.Addr().BitLen())
}

func networkOf(p netip.Prefix) *net.IPNet {
	if !p.IsValid() {
		return nil
	}
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: mask(p)}
}

func prefixOf(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(n.IP)
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), bits)
}

// Ensure makes the kernel and the unit follow the plan's Local and Peers. It changes nothing that is right already.
func (g Guard) Ensure(plan Plan) error {
	err := syncRules(unix.AF_INET, guardPriorities, plan.guardRules(false))
	if v6Err := syncRules(unix.AF_INET6, guardPriorities, plan.guardRules(true)); !lacksIPv6(v6Err) {
		err = errors.Join(err, v6Err)
	}
	if unitErr := g.ensureUnit(plan.unit()); unitErr != nil {
		err = errors.Join(err, fmt.Errorf("installing the unit %s: %w", unitName, unitErr))
	}
	return err
}

// Clear removes all that Ensure added.
func (g Guard) Clear() error {
	return errors.Join(g.removeUnit(), syncRules(unix.AF_INET, guardPriorities, nil), syncRules(unix.AF_INET6, guardPriorities, nil))
}
