package contract

import (
	"context"
	"maps"
	"slices"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

var serverChecks = []check{
	{"After its actions, a new server runs as it was ordered", (*Suite).newServer},
	{"A server with an SSH key gets no root password", (*Suite).noRootPassword},
	{"A server's name is unique", (*Suite).serverName},
	{"A new server's addresses are deleted with it by default", (*Suite).autoDelete},
	{"A firewall in use cannot be deleted", (*Suite).firewallInUse},
}

var powerChecks = []check{
	{"`poweroff` leaves a server off", (*Suite).powerOff},
	{"A list of servers by status has their total, also past its last page", (*Suite).countByStatus},
	{"A volume stays with a server that is off, and can be moved", (*Suite).volumeWhileOff},
	{"The rescue system is armed for one boot", (*Suite).rescue},
	{"Labels set during an action are kept or refused as locked", (*Suite).labelsDuringAction},
}

func (s *Suite) newServer(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	return server.order.ServerType.Name, s.eventually(ctx, func() error {
		return inspect(ctx, s.api.Server.GetByID, server.ID, func(now *hcloudgo.Server) error {
			switch {
			case now.Status != hcloudgo.ServerStatusRunning || now.Locked:
				return differs("its status is %s, and locked is %t", now.Status, now.Locked)
			case len(now.PrivateNet) != 1 || !s.subnet().IPRange.Contains(now.PrivateNet[0].IP):
				return differs("it has no address in the subnet")
			case len(now.PublicNet.Firewalls) != 1 || now.PlacementGroup == nil:
				return differs("it lacks its firewall or its placement group")
			}
			return expect(now.Location != nil && now.Location.Name == s.plan.Location, "it does not show its location")
		})
	})
}

func (s *Suite) noRootPassword(context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	return "", expect(!server.rootPassword, "the reply has one")
}

func (s *Suite) serverName(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	return s.refused(ctx, atOnce(func() (*hcloudgo.Response, error) {
		_, response, err := s.api.Server.Create(ctx, server.order)
		return response, err
	}), hcloudgo.ErrorCodeUniquenessError)
}

func (s *Suite) autoDelete(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	for _, id := range []int64{server.PublicNet.IPv4.ID, server.PublicNet.IPv6.ID} {
		err := inspect(ctx, s.api.PrimaryIP.GetByID, id, func(ip *hcloudgo.PrimaryIP) error {
			return expect(ip.AutoDelete && ip.AssigneeID == server.ID && ip.AssigneeType == "server",
				"its %s address has auto_delete %t and the assignee type %q", ip.Type, ip.AutoDelete, ip.AssigneeType)
		})
		if err != nil {
			return "", err
		}
	}
	return "", nil
}

func (s *Suite) firewallInUse(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	return s.refused(ctx, deletion(ctx, s.api.Firewall.Delete, &server.order.Firewalls[0].Firewall))
}

// act is the change of a call that takes only its resource.
func act[T any](ctx context.Context, call func(context.Context, *T) (*hcloudgo.Action, *hcloudgo.Response, error), item *T) change {
	return func() (*hcloudgo.Action, *hcloudgo.Response, error) { return call(ctx, item) }
}

// actWith is the change of a call that takes a further argument.
func actWith[T, A any](ctx context.Context, call func(context.Context, *T, A) (*hcloudgo.Action, *hcloudgo.Response, error), item *T, argument A) change {
	return func() (*hcloudgo.Action, *hcloudgo.Response, error) { return call(ctx, item, argument) }
}

func (s *Suite) powerOff(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	if err := s.do(ctx, act(ctx, s.api.Server.Poweroff, server.Server)); err != nil {
		return "", err
	}
	return "", s.eventually(ctx, func() error {
		return inspect(ctx, s.api.Server.GetByID, server.ID, func(now *hcloudgo.Server) error {
			return expect(now.Status == hcloudgo.ServerStatusOff, "its status is %s", now.Status)
		})
	})
}

func (s *Suite) rescue(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	arm := func() (*hcloudgo.Action, *hcloudgo.Response, error) {
		result, response, err := s.api.Server.EnableRescue(ctx, server.Server, hcloudgo.ServerEnableRescueOpts{Type: hcloudgo.ServerRescueTypeLinux64, SSHKeys: server.order.SSHKeys})
		return result.Action, response, err
	}
	step := func(request change, armed bool, otherwise string) error {
		if err := s.do(ctx, request); err != nil {
			return err
		}
		return s.eventually(ctx, func() error {
			return inspect(ctx, s.api.Server.GetByID, server.ID, func(now *hcloudgo.Server) error { return expect(now.RescueEnabled == armed, "%s", otherwise) })
		})
	}
	if err := step(arm, true, "`rescue_enabled` is false before the boot"); err != nil {
		return "", err
	}
	return "", step(act(ctx, s.api.Server.Poweron, server.Server), false, "`rescue_enabled` is true after the boot")
}

func (s *Suite) labelsDuringAction(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	action, err := s.start(ctx, act(ctx, s.api.Server.Reset, server.Server))
	if err != nil {
		return "", err
	}
	labels := s.labels()
	labels["changed"] = "true"
	_, _, refusal := s.api.Server.Update(ctx, server.Server, hcloudgo.ServerUpdateOpts{Labels: labels})
	switch err := s.await(ctx, action); {
	case err != nil:
		return "", err
	case slices.Contains(busy, codeOf(refusal)):
		return quote(codeOf(refusal)), nil
	case refusal != nil:
		return "", refusal
	}
	return "kept", inspect(ctx, s.api.Server.GetByID, server.ID, func(now *hcloudgo.Server) error {
		return expect(maps.Equal(now.Labels, labels), "they were accepted, and then lost")
	})
}

// countByStatus covers the count by which the provider notices a server that has stopped or gone.
func (s *Suite) countByStatus(ctx context.Context) (string, error) {
	server, err := s.server()
	if err != nil {
		return "", err
	}
	return "", inspect(ctx, s.api.Server.GetByID, server.ID, func(now *hcloudgo.Server) error {
		other := hcloudgo.ServerStatusMigrating
		for _, search := range []struct {
			states      []hcloudgo.ServerStatus
			page, total int
		}{{[]hcloudgo.ServerStatus{other, now.Status}, 1, 1}, {[]hcloudgo.ServerStatus{now.Status}, 2, 1}, {[]hcloudgo.ServerStatus{other}, 1, 0}} {
			_, response, err := s.api.Server.List(ctx, hcloudgo.ServerListOpts{
				Status: search.states, Sort: []string{"id:desc"}, ListOpts: hcloudgo.ListOpts{Page: search.page, LabelSelector: Label + "=" + s.id},
			})
			if err != nil {
				return err
			}
			if p := response.Meta.Pagination; p == nil || p.TotalEntries != search.total {
				return differs("with one server that is %s, page %d for %v has the pagination %+v", now.Status, search.page, search.states, p)
			}
		}
		return nil
	})
}
