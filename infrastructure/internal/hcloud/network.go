package hcloud

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/werft-capi/werft/internal/reconcile"
)

// RoutesPerNetwork is Hetzner's limit.
const RoutesPerNetwork = 100

// Network is a private network.
type Network struct {
	Meta
	Range   netip.Prefix
	Subnets []Subnet
	Routes  []Route
	// LoadBalancerIDs are the load balancers in it, as of its last read.
	LoadBalancerIDs []int64

	serverIDs []int64
}

// Subnet is a part of a network.
type Subnet struct {
	Range netip.Prefix
	Zone  string
	// VSwitch is true if it is for Robot servers, and not for cloud servers.
	VSwitch bool
}

// Route sends a range of addresses to a server.
type Route struct {
	Destination netip.Prefix
	Gateway     netip.Addr
}

func (r Route) String() string { return fmt.Sprintf("%s via %s", r.Destination, r.Gateway) }

// CloudSubnets counts the subnets that a cloud server can land in.
func (n *Network) CloudSubnets() int {
	return len(slices.DeleteFunc(slices.Clone(n.Subnets), func(s Subnet) bool { return s.VSwitch }))
}

// replaceRoute returns a copy of the network that has the added routes in place of route.
func (n *Network) replaceRoute(route Route, added ...Route) *Network {
	next := *n
	next.Routes = append(slices.DeleteFunc(slices.Clone(n.Routes), func(r Route) bool { return r == route }), added...)
	return &next
}

func networkOf(n *hcloudgo.Network) *Network {
	network := &Network{Meta: Meta{ID: n.ID, Name: n.Name, Labels: n.Labels, Protected: n.Protection.Delete}, Range: prefixOf(n.IPRange)}
	for _, s := range n.Subnets {
		network.Subnets = append(network.Subnets, Subnet{Range: prefixOf(s.IPRange), Zone: string(s.NetworkZone), VSwitch: s.Type == hcloudgo.NetworkSubnetTypeVSwitch})
	}
	for _, r := range n.Routes {
		network.Routes = append(network.Routes, Route{Destination: prefixOf(r.Destination), Gateway: addrOf(r.Gateway)})
	}
	network.LoadBalancerIDs = mapSlice(n.LoadBalancers, func(lb *hcloudgo.LoadBalancer) int64 { return lb.ID })
	network.serverIDs = mapSlice(n.Servers, func(s *hcloudgo.Server) int64 { return s.ID })
	return network
}

// KindNetwork is the kind of a Network.
const KindNetwork Kind = "network"

// Networks returns the inventory of networks.
func (p *Project) Networks() *Table[*Network] { return tableOf[*Network](p, KindNetwork) }

func networkSource(api *hcloudgo.Client) source[*Network] {
	s := newSource(KindNetwork, &api.Network, networkOf,
		func(id int64) *hcloudgo.Network { return &hcloudgo.Network{ID: id} },
		func(page hcloudgo.ListOpts, name string) hcloudgo.NetworkListOpts {
			return hcloudgo.NetworkListOpts{ListOpts: page, Name: name}
		},
		func(labels Labels) hcloudgo.NetworkUpdateOpts { return hcloudgo.NetworkUpdateOpts{Labels: labels} })
	s.created = asReplied
	return s
}

func (s Subnet) wire() hcloudgo.NetworkSubnet {
	return hcloudgo.NetworkSubnet{Type: hcloudgo.NetworkSubnetTypeCloud, IPRange: ipNetOf(s.Range), NetworkZone: hcloudgo.NetworkZone(s.Zone)}
}

func (r Route) wire() hcloudgo.NetworkRoute {
	return hcloudgo.NetworkRoute{Destination: ipNetOf(r.Destination), Gateway: r.Gateway.AsSlice()}
}

// CreateNetwork creates a network with one cloud subnet, and any routes.
func (p *Project) CreateNetwork(ctx context.Context, meta Meta, ipRange netip.Prefix, subnet Subnet, routes ...Route) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("creating network %q", meta.Name), content: fmt.Sprint(meta.Labels, ipRange, subnet, routes)}
	return p.Networks().create(ctx, meta, r, func() (*Network, []*hcloudgo.Action, error) {
		network, _, err := p.api.Network.Create(ctx, hcloudgo.NetworkCreateOpts{
			Name: meta.Name, Labels: meta.Labels, IPRange: ipNetOf(ipRange), Subnets: []hcloudgo.NetworkSubnet{subnet.wire()},
			Routes: mapSlice(routes, Route.wire),
		})
		return convertOne(network, networkOf), nil, err
	})
}

// changeNetwork sends a change. what is completed with the network's name.
func (p *Project) changeNetwork(ctx context.Context, network *Network, what string, after effect[*Network], call actionCall[hcloudgo.Network]) (reconcile.Result, error) {
	r := request{what: what + " " + p.Networks().describe(network)}
	return p.Networks().send(ctx, network, r, after, call.on(ctx, &hcloudgo.Network{ID: network.ID}))
}

// AddSubnet adds a cloud subnet.
func (p *Project) AddSubnet(ctx context.Context, network *Network, subnet Subnet) (reconcile.Result, error) {
	call := with(p.api.Network.AddSubnet, hcloudgo.NetworkAddSubnetOpts{Subnet: subnet.wire()})
	return p.changeNetwork(ctx, network, fmt.Sprintf("adding subnet %s to", subnet.Range), nil, call)
}

// DeleteSubnet removes a subnet.
func (p *Project) DeleteSubnet(ctx context.Context, network *Network, subnet Subnet) (reconcile.Result, error) {
	call := with(p.api.Network.DeleteSubnet, hcloudgo.NetworkDeleteSubnetOpts{Subnet: subnet.wire()})
	return p.changeNetwork(ctx, network, fmt.Sprintf("removing subnet %s from", subnet.Range), nil, call)
}

// AddRoute adds a route.
func (p *Project) AddRoute(ctx context.Context, network *Network, route Route) (reconcile.Result, error) {
	added := func(n *Network) *Network { return n.replaceRoute(route, route) }
	call := with(p.api.Network.AddRoute, hcloudgo.NetworkAddRouteOpts{Route: route.wire()})
	return p.changeNetwork(ctx, network, fmt.Sprintf("adding route %s to", route), added, call)
}

// DeleteRoute removes a route.
func (p *Project) DeleteRoute(ctx context.Context, network *Network, route Route) (reconcile.Result, error) {
	removed := func(n *Network) *Network { return n.replaceRoute(route) }
	call := with(p.api.Network.DeleteRoute, hcloudgo.NetworkDeleteRouteOpts{Route: route.wire()})
	return p.changeNetwork(ctx, network, fmt.Sprintf("removing route %s from", route), removed, call)
}

// Attachment is a server's or load balancer's place in a private network.
type Attachment struct {
	NetworkID int64
	IP        netip.Addr
	// HasAliases says that a server has further addresses in the network.
	HasAliases bool
}

// Attachments are all the private networks of one resource.
type Attachments []Attachment

// In returns the address in a network, which is not valid if there is none.
func (a Attachments) In(networkID int64) netip.Addr {
	for _, attachment := range a {
		if attachment.NetworkID == networkID {
			return attachment.IP
		}
	}
	return netip.Addr{}
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	if addr = addr.Unmap(); addr.IsUnspecified() {
		return netip.Addr{}
	}
	return addr
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(network.IP)
	ones, _ := network.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), ones)
}

func ipNetOf(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
