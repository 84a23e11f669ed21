package tunnel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
)

const (
	// podsTable is the routing table that only traffic from the node's pod CIDRs consults.
	podsTable = agentconfig.WireGuardPort
	// privateTable repeats the private addresses of podsTable, for the connections that skip that table.
	privateTable = podsTable + 1
)

func ensureAddresses(ctx context.Context, link netlink.Link, want []netip.Prefix) error {
	listed, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	if dumpFailed(err) {
		return fmt.Errorf("listing the addresses of %s: %w", linkName, err)
	}
	var have []netip.Prefix
	for _, address := range listed {
		if address.Scope == unix.RT_SCOPE_UNIVERSE {
			have = append(have, prefixOf(address.IPNet))
		}
	}
	address := func(p netip.Prefix) *netlink.Addr {
		return &netlink.Addr{IPNet: netipx.PrefixIPNet(p), Flags: unix.IFA_F_NODAD}
	}
	return converge(ctx, "address", have, want,
		func(p netip.Prefix) error { return netlink.AddrReplace(link, address(p)) },
		func(p netip.Prefix) error { return netlink.AddrDel(link, address(p)) })
}

func ensureRoutes(ctx context.Context, link netlink.Link, plan routing) error {
	have := map[int][]netip.Prefix{}
	ours := &netlink.Route{LinkIndex: link.Attrs().Index, Protocol: unix.RTPROT_STATIC, Table: unix.RT_TABLE_UNSPEC}
	err := netlink.RouteListFilteredIter(netlink.FAMILY_ALL, ours, netlink.RT_FILTER_OIF|netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
		have[route.Table] = append(have[route.Table], prefixOf(route.Dst))
		return true
	})
	if dumpFailed(err) {
		return fmt.Errorf("listing the routes of %s: %w", linkName, err)
	}
	ensureTable := func(kind string, table int, want []netip.Prefix) error {
		route := func(to netip.Prefix) *netlink.Route {
			return &netlink.Route{LinkIndex: ours.LinkIndex, Protocol: ours.Protocol, Table: table, Scope: netlink.SCOPE_LINK, Dst: netipx.PrefixIPNet(to)}
		}
		return converge(ctx, kind, have[table], want,
			func(to netip.Prefix) error { return netlink.RouteReplace(route(to)) },
			func(to netip.Prefix) error { return netlink.RouteDel(route(to)) })
	}
	return errors.Join(
		ensureTable("route", unix.RT_TABLE_MAIN, plan.fromAll),
		ensureTable("route for pods", podsTable, plan.fromPods),
		ensureTable("private route for pods", privateTable, plan.private),
	)
}

// converge adds what is missing and then removes what is left over, so that traffic always has a route. It goes on
// after a failure, and returns the first.
func converge[T comparable](ctx context.Context, kind string, have, want []T, add, remove func(T) error) (firstErr error) {
	apply := func(verb string, change func(T) error, items, except []T) (changed int) {
		skip := sets.New(except...)
		for _, item := range items {
			if skip.Has(item) {
				continue
			}
			if err := change(item); err == nil {
				changed++
			} else if firstErr == nil {
				firstErr = fmt.Errorf("%s the %s %v: %w", verb, kind, item, err)
			}
		}
		return changed
	}
	added := apply("adding", add, want, have)
	removed := apply("removing", remove, have, want)
	if added+removed > 0 {
		klog.FromContext(ctx).Info("Changed the tunnel's routing", "kind", kind, "added", added, "removed", removed)
	}
	return firstErr
}

// dumpFailed accepts a list that pods' changes have interrupted. What it lacks is added again, or removed next time.
func dumpFailed(err error) bool { return err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) }

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	prefix, _ := netipx.FromStdIPNet(network)
	return prefix
}
