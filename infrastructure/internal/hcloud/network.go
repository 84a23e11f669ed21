package hcloud

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/werft-capi/werft/internal/reconcile"
)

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
	var count int
	for _, subnet := range n.Subnets {
		if !subnet.VSwitch {
			count++
		}
	}
	return count
}

// without returns a copy of the network that lacks a route.
func (n *Network) without(route Route) *Network {
	next := *n
	next.Routes = slices.DeleteFunc(slices.Clone(n.Routes), func(r Route) bool { return r == route })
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
	for _, lb := range n.LoadBalancers {
		network.LoadBalancerIDs = append(network.LoadBalancerIDs, lb.ID)
	}
	for _, server := range n.Servers {
		network.serverIDs = append(network.serverIDs, server.ID)
	}
	return network
}

// KindNetwork is the kind of a Network.
const KindNetwork Kind = "network"

// Networks returns the inventory of networks.
func (p *Project) Networks() *Table[*Network] { return tableOf[*Network](p, KindNetwork) }

func networkSource(api *hcloudgo.Client) source[*Network] {
	return source[*Network]{
		kind: KindNetwork,
		list: func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]*Network, *hcloudgo.Response, error) {
			items, response, err := api.Network.List(ctx, hcloudgo.NetworkListOpts{ListOpts: page, Name: name})
			return convertAll(items, networkOf), response, err
		},
		get: getter(api.Network.GetByID, networkOf),
		relabel: func(ctx context.Context, id int64, labels Labels) error {
			_, _, err := api.Network.Update(ctx, &hcloudgo.Network{ID: id}, hcloudgo.NetworkUpdateOpts{Labels: labels})
			return err
		},
		remove: func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
			_, err := api.Network.Delete(ctx, &hcloudgo.Network{ID: id})
			return nil, err
		},
	}
}

func (s Subnet) wire() hcloudgo.NetworkSubnet {
	return hcloudgo.NetworkSubnet{Type: hcloudgo.NetworkSubnetTypeCloud, IPRange: ipNetOf(s.Range), NetworkZone: hcloudgo.NetworkZone(s.Zone)}
}

func (r Route) wire() hcloudgo.NetworkRoute {
	return hcloudgo.NetworkRoute{Destination: ipNetOf(r.Destination), Gateway: r.Gateway.AsSlice()}
}

// CreateNetwork creates a network with one cloud subnet.
func (p *Project) CreateNetwork(ctx context.Context, meta Meta, ipRange netip.Prefix, subnet Subnet) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("creating network %q", meta.Name), content: fmt.Sprint(meta.Labels, ipRange, subnet)}
	return p.Networks().create(ctx, meta, r, func() (*Network, []*hcloudgo.Action, error) {
		network, _, err := p.api.Network.Create(ctx, hcloudgo.NetworkCreateOpts{
			Name: meta.Name, Labels: meta.Labels, IPRange: ipNetOf(ipRange), Subnets: []hcloudgo.NetworkSubnet{subnet.wire()},
		})
		return convertOne(network, networkOf), nil, err
	})
}

// AddSubnet adds a cloud subnet.
func (p *Project) AddSubnet(ctx context.Context, network *Network, subnet Subnet) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("adding subnet %s to %s", subnet.Range, p.Networks().describe(network))}
	return p.Networks().send(ctx, network, r, nil, func() ([]*hcloudgo.Action, error) {
		return oneAction(p.api.Network.AddSubnet(ctx, &hcloudgo.Network{ID: network.ID}, hcloudgo.NetworkAddSubnetOpts{Subnet: subnet.wire()}))
	})
}

// DeleteSubnet removes a subnet.
func (p *Project) DeleteSubnet(ctx context.Context, network *Network, subnet Subnet) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("removing subnet %s from %s", subnet.Range, p.Networks().describe(network))}
	return p.Networks().send(ctx, network, r, nil, func() ([]*hcloudgo.Action, error) {
		return oneAction(p.api.Network.DeleteSubnet(ctx, &hcloudgo.Network{ID: network.ID}, hcloudgo.NetworkDeleteSubnetOpts{Subnet: subnet.wire()}))
	})
}

// AddRoute adds a route.
func (p *Project) AddRoute(ctx context.Context, network *Network, route Route) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("adding route %s to %s", route, p.Networks().describe(network))}
	added := func(n *Network) *Network {
		next := n.without(route)
		next.Routes = append(next.Routes, route)
		return next
	}
	return p.Networks().send(ctx, network, r, added, func() ([]*hcloudgo.Action, error) {
		return oneAction(p.api.Network.AddRoute(ctx, &hcloudgo.Network{ID: network.ID}, hcloudgo.NetworkAddRouteOpts{Route: route.wire()}))
	})
}

// DeleteRoute removes a route.
func (p *Project) DeleteRoute(ctx context.Context, network *Network, route Route) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("removing route %s from %s", route, p.Networks().describe(network))}
	removed := func(n *Network) *Network { return n.without(route) }
	return p.Networks().send(ctx, network, r, removed, func() ([]*hcloudgo.Action, error) {
		return oneAction(p.api.Network.DeleteRoute(ctx, &hcloudgo.Network{ID: network.ID}, hcloudgo.NetworkDeleteRouteOpts{Route: route.wire()}))
	})
}
