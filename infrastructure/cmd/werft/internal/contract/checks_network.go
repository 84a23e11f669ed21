package contract

import (
	"context"
	"net"
	"slices"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

var networkChecks = []check{
	{"A network is created with routes to unused addresses", (*Suite).createdRoutes},
	{"A server gets the subnet's first free address", (*Suite).firstAddress},
	{"`GET /actions?id=` returns known actions among unknown IDs", (*Suite).actionsByID},
	{"Changes to a network at once are kept or refused as a conflict", (*Suite).concurrentRoutes},
	{"A subnet in use cannot be deleted", (*Suite).subnetInUse},
}

func (s *Suite) addRoute(ctx context.Context, network *hcloudgo.Network, destination string) change {
	route := hcloudgo.NetworkRoute{Destination: cidr(destination), Gateway: net.IPv4(10, 0, 0, 200)}
	return actWith(ctx, s.api.Network.AddRoute, network, hcloudgo.NetworkAddRouteOpts{Route: route})
}

func (s *Suite) createdRoutes(context.Context) (string, error) {
	network, err := s.network()
	if err != nil {
		return "", err
	}
	return "", expect(len(network.Routes) == firstRoutes, "the reply shows %d of %d routes", len(network.Routes), firstRoutes)
}

// firstAddress covers the spare routes. A server with another address costs a route of its own.
func (s *Suite) firstAddress(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	return "", s.eventually(ctx, func() error {
		return inspect(ctx, s.api.Server.GetByID, server.ID, func(now *hcloudgo.Server) error {
			if len(now.PrivateNet) != 1 {
				return differs("it has no address in the subnet")
			}
			return expect(now.PrivateNet[0].IP.Equal(net.IPv4(10, 0, 0, 2)), "it has %s", now.PrivateNet[0].IP)
		})
	})
}

func (s *Suite) actionsByID(ctx context.Context) (string, error) {
	network, err := s.network()
	if err != nil {
		return "", err
	}
	action, err := s.start(ctx, s.addRoute(ctx, network, "10.0.128.0/24"))
	if err != nil {
		return "", err
	}
	if err := s.await(ctx, action); err != nil {
		return "", err
	}
	const unknown = 1 // No action of a project that exists today has this ID.
	found, _, err := s.api.Action.List(ctx, hcloudgo.ActionListOpts{ID: []int64{unknown, action.ID}})
	if err != nil {
		return "", err
	}
	return "", expect(slices.ContainsFunc(found, func(a *hcloudgo.Action) bool { return a.ID == action.ID }), "the known one is missing")
}

func (s *Suite) concurrentRoutes(ctx context.Context) (string, error) {
	network, err := s.network()
	if err != nil {
		return "", err
	}
	accepted, observed := []string{"10.0.129.0/24", "10.0.130.0/24"}, "kept"
	first, err := s.start(ctx, s.addRoute(ctx, network, accepted[0]))
	if err != nil {
		return "", err
	}
	second, _, err := s.addRoute(ctx, network, accepted[1])()
	if err == nil {
		err = s.await(ctx, second)
	}
	if slices.Contains(busy, codeOf(err)) {
		accepted, observed = accepted[:1], quote(codeOf(err))
	} else if err != nil {
		return "", err
	}
	if err := s.await(ctx, first); err != nil {
		return "", err
	}
	return observed, inspect(ctx, s.api.Network.GetByID, network.ID, func(now *hcloudgo.Network) error {
		lost := slices.DeleteFunc(accepted, func(destination string) bool {
			return slices.ContainsFunc(now.Routes, func(route hcloudgo.NetworkRoute) bool { return route.Destination.String() == destination })
		})
		return expect(len(lost) == 0, "the routes %v were accepted, and then lost", lost)
	})
}

// subnetInUse covers a user's network, from which the provider removes its subnet unless Hetzner refuses.
func (s *Suite) subnetInUse(ctx context.Context) (string, error) {
	_, network, err := both(s.server, s.network)
	if err != nil {
		return "", err
	}
	return s.refused(ctx, actWith(ctx, s.api.Network.DeleteSubnet, network, hcloudgo.NetworkDeleteSubnetOpts{Subnet: s.subnet()}))
}
