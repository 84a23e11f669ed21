package fabric

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/werft-capi/werft/test/lab/internal/netspace"
)

// A new namespace inherits these from the machine, so each kind of stack sets its own. Routers
// drop a packet whose source they would not route back the same way.
var (
	routerSysctls = map[string]string{
		"ipv4/ip_forward": "1", "ipv6/conf/all/forwarding": "1", "ipv6/conf/default/accept_dad": "0",
		"ipv4/conf/all/rp_filter": "1", "ipv4/conf/default/rp_filter": "1",
	}
	hostSysctls = map[string]string{
		"ipv4/ip_forward": "0", "ipv6/conf/default/accept_dad": "0",
		"ipv4/conf/all/rp_filter": "2", "ipv4/conf/default/rp_filter": "2",
	}
)

// stack is a network namespace that the fabric configures.
type stack struct {
	space   *netspace.Space
	netlink *netlink.Handle
}

func newStack(sysctls map[string]string) (*stack, error) {
	space, err := netspace.New()
	if err != nil {
		return nil, err
	}
	return openStack(space, sysctls)
}

func openStack(space *netspace.Space, sysctls map[string]string) (*stack, error) {
	handle, err := space.Netlink()
	if err != nil {
		return nil, errors.Join(err, space.Close())
	}
	s := &stack{space: space, netlink: handle}
	if err := errors.Join(space.Sysctl(sysctls), handle.LinkSetUp(linkAt(loopbackIndex))); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *stack) close() error {
	s.netlink.Close()
	return s.space.Close()
}

const loopbackIndex = 1

// cable is a pair of links, known by their indexes, between a router and a host.
type cable struct {
	router, host int
}

func (s *stack) connect(name string, host *stack, hostName string, mtu int, mac net.HardwareAddr) (cable, error) {
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.MTU, pair.Flags = name, mtu, net.FlagUp
	pair.PeerName, pair.PeerHardwareAddr, pair.PeerNamespace = hostName, mac, netlink.NsFd(host.space.Fd())
	if err := s.netlink.LinkAdd(pair); err != nil {
		return cable{}, fmt.Errorf("adding link %s: %w", name, err)
	}
	peer, err := host.netlink.LinkByName(hostName)
	if err != nil {
		return cable{}, fmt.Errorf("finding link %s: %w", hostName, err)
	}
	return cable{router: pair.Index, host: peer.Attrs().Index}, host.netlink.LinkSetUp(peer)
}

func (s *stack) disconnect(c cable) error {
	if err := s.netlink.LinkDel(linkAt(c.router)); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("deleting a link: %w", err)
	}
	return nil
}

func (s *stack) addAddress(link int, address netip.Prefix) error {
	if err := s.netlink.AddrReplace(linkAt(link), &netlink.Addr{IPNet: ipNet(address), Flags: unix.IFA_F_NODAD}); err != nil {
		return fmt.Errorf("adding address %s: %w", address, err)
	}
	return nil
}

// addRoute routes a destination to a link: through via if that is valid, and directly otherwise.
func (s *stack) addRoute(link int, destination netip.Prefix, via netip.Addr) error {
	route := &netlink.Route{LinkIndex: link, Dst: ipNet(destination.Masked()), Scope: netlink.SCOPE_LINK}
	if via.IsValid() {
		route.Gw, route.Scope = via.AsSlice(), netlink.SCOPE_UNIVERSE
	}
	if via.Is4() {
		route.SetFlag(netlink.FLAG_ONLINK)
	}
	if err := s.netlink.RouteReplace(route); err != nil {
		return fmt.Errorf("adding a route to %s: %w", destination, err)
	}
	return nil
}

func (s *stack) deleteRoute(destination netip.Prefix) error {
	err := s.netlink.RouteDel(&netlink.Route{Dst: ipNet(destination), Scope: netlink.SCOPE_NOWHERE})
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("deleting the route to %s: %w", destination, err)
	}
	return nil
}

func linkAt(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
