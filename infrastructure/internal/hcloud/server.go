package hcloud

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Server is a cloud server.
type Server struct {
	Meta
	Status  hcloudgo.ServerStatus
	Created time.Time
	// Locked is true while an action runs on it.
	Locked         bool
	Type, Location string
	// IPv4 and IPv6 are its public addresses. They are not valid if it has none.
	IPv4, IPv6       netip.Addr
	Private          Attachments
	FirewallIDs      []int64
	PlacementGroupID int64
	HasVolumes       bool
	// RescueEnabled says that the next boot is one into the rescue system.
	RescueEnabled bool
}

// Running reports whether the server is powered on.
func (s *Server) Running() bool { return s.Status == hcloudgo.ServerStatusRunning }

// Off reports whether the server is powered off.
func (s *Server) Off() bool { return s.Status == hcloudgo.ServerStatusOff }

// InFlux reports whether Hetzner is doing something to the server that will end by itself.
func (s *Server) InFlux() bool {
	return s.Locked || (!s.Running() && !s.Off() && s.Status != hcloudgo.ServerStatusUnknown)
}

// Public reports whether the server has a public interface, which is all that a firewall guards.
func (s *Server) Public() bool { return s.IPv4.IsValid() || s.IPv6.IsValid() }

// Machine returns the name of the machine that the server was made for.
func (m *Meta) Machine() string { return m.Labels[infrav1.MachineNameLabel] }

func serverOf(s *hcloudgo.Server) *Server {
	server := &Server{
		Meta:       Meta{ID: s.ID, Name: s.Name, Labels: s.Labels, Protected: s.Protection.Delete},
		Status:     s.Status,
		Created:    s.Created,
		Locked:     s.Locked,
		IPv4:       addrOf(s.PublicNet.IPv4.IP),
		HasVolumes: len(s.Volumes) > 0,

		RescueEnabled: s.RescueEnabled,
	}
	if s.ServerType != nil {
		server.Type = s.ServerType.Name
	}
	if s.Location != nil {
		server.Location = s.Location.Name
	}
	if network := addrOf(s.PublicNet.IPv6.IP); network.IsValid() {
		server.IPv6 = network.Next() // Hetzner names the /64, and its images take the first address.
	}
	for _, private := range s.PrivateNet {
		server.Private = append(server.Private, Attachment{NetworkID: private.Network.ID, IP: addrOf(private.IP)})
	}
	for _, firewall := range s.PublicNet.Firewalls {
		server.FirewallIDs = append(server.FirewallIDs, firewall.Firewall.ID)
	}
	if s.PlacementGroup != nil {
		server.PlacementGroupID = s.PlacementGroup.ID
	}
	return server
}

func serverSource(api *hcloudgo.Client) source[*Server] {
	return source[*Server]{
		kind:  KindServer,
		scope: Query{Selector: infrav1.OwnerLabel},
		// Servers in flux are mostly new ones, so the first pages cover them.
		newestFirst: true,
		inFlux:      (*Server).InFlux,
		list: func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]*Server, *hcloudgo.Response, error) {
			items, response, err := api.Server.List(ctx, hcloudgo.ServerListOpts{ListOpts: page, Name: name, Sort: []string{"id:desc"}})
			return convertAll(items, serverOf), response, err
		},
		get: func(ctx context.Context, id int64) (*Server, error) {
			item, _, err := api.Server.GetByID(ctx, id)
			return convertOne(item, serverOf), err
		},
		relabel: func(ctx context.Context, id int64, labels Labels) error {
			_, _, err := api.Server.Update(ctx, &hcloudgo.Server{ID: id}, hcloudgo.ServerUpdateOpts{Labels: labels})
			return err
		},
		remove: func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
			result, _, err := api.Server.DeleteWithResult(ctx, &hcloudgo.Server{ID: id})
			if err != nil {
				return nil, err
			}
			return result.Action, nil
		},
	}
}

// ServerOrder describes a server to create. An ID that is zero means none.
type ServerOrder struct {
	Name           string
	Labels         Labels
	Type, Location string
	ImageID        int64
	SSHKeyIDs      []int64
	UserData       string
	IPv4, IPv6     bool
	NetworkID      int64
	FirewallIDs    []int64
	// PlacementGroupID is from ReserveSeat.
	PlacementGroupID int64
	// Stopped leaves the server off.
	Stopped bool
}

// CreateServer orders a server.
func (p *Project) CreateServer(ctx context.Context, order ServerOrder) error {
	options := hcloudgo.ServerCreateOpts{
		Name:             order.Name,
		Labels:           order.Labels,
		ServerType:       &hcloudgo.ServerType{Name: order.Type},
		Location:         &hcloudgo.Location{Name: order.Location},
		Image:            &hcloudgo.Image{ID: order.ImageID},
		UserData:         order.UserData,
		StartAfterCreate: new(!order.Stopped),
		PublicNet:        &hcloudgo.ServerCreatePublicNet{EnableIPv4: order.IPv4, EnableIPv6: order.IPv6},
	}
	for _, id := range order.SSHKeyIDs {
		options.SSHKeys = append(options.SSHKeys, &hcloudgo.SSHKey{ID: id})
	}
	for _, id := range order.FirewallIDs {
		options.Firewalls = append(options.Firewalls, &hcloudgo.ServerCreateFirewall{Firewall: hcloudgo.Firewall{ID: id}})
	}
	if order.NetworkID != 0 {
		options.Networks = []*hcloudgo.Network{{ID: order.NetworkID}}
	}
	if order.PlacementGroupID != 0 {
		options.PlacementGroup = &hcloudgo.PlacementGroup{ID: order.PlacementGroupID}
	}

	offer := fmt.Sprintf("%s server in %s", order.Type, order.Location)
	r := request{what: "ordering a " + offer, offer: offer, content: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, order)))}
	networkID := order.NetworkID // The order, with its user data, is not to be kept.
	r.ready = func(s *Server) bool { return s.Running() && (networkID == 0 || s.Private.In(networkID).IsValid()) }
	err := p.Servers.create(ctx, Meta{Name: order.Name, Labels: order.Labels}, r, func(ctx context.Context) (*Server, []*hcloudgo.Action, error) {
		result, _, err := p.api.Server.Create(ctx, options)
		if err != nil {
			return nil, nil, err
		}
		server := serverOf(result.Server)
		// The reply may not show these yet, and the next order counts on them.
		server.FirewallIDs, server.PlacementGroupID = order.FirewallIDs, order.PlacementGroupID
		if order.NetworkID != 0 && len(server.Private) == 0 {
			server.Private = Attachments{{NetworkID: order.NetworkID}}
		}
		return server, append(actionsOf(result.Action), result.NextActions...), nil
	})
	if reconcile.HasReason(err, infrav1.RequestRefusedReason) {
		// An image or a key may have been replaced since it was looked up.
		p.catalog.distrust()
		if _, sent := errors.AsType[hcloudgo.Error](err); sent {
			defer p.lock()()
			for _, id := range order.SSHKeyIDs {
				p.placeholderKeys.outdate(id)
			}
		}
	}
	return err
}

// outdateLoadBalancersOf has the load balancers read again that target a server which is gone, since Hetzner
// removes those targets itself. The lock is held.
func (p *Project) outdateLoadBalancersOf(serverID int64) {
	for id, e := range p.LoadBalancers.entries {
		if e.exists() && slices.ContainsFunc(e.item.Targets, func(t Target) bool { return t.ServerID == serverID }) {
			p.LoadBalancers.outdate(id)
		}
	}
}

// PowerOn starts a server.
func (p *Project) PowerOn(ctx context.Context, server *Server) error {
	return p.power(ctx, server, "starting", p.api.Server.Poweron)
}

// Shutdown presses a server's power button. The system on it decides what happens.
func (p *Project) Shutdown(ctx context.Context, server *Server) error {
	return p.power(ctx, server, "shutting down", p.api.Server.Shutdown)
}

// Reboot asks the system on a server to reboot.
func (p *Project) Reboot(ctx context.Context, server *Server) error {
	return p.power(ctx, server, "rebooting", p.api.Server.Reboot)
}

func (p *Project) power(ctx context.Context, server *Server, verb string, call func(context.Context, *hcloudgo.Server) (*hcloudgo.Action, *hcloudgo.Response, error)) error {
	r := request{what: verb + " " + p.Servers.describe(server)}
	return p.Servers.change(ctx, server, r, func(ctx context.Context) (*hcloudgo.Action, *hcloudgo.Response, error) {
		return call(ctx, &hcloudgo.Server{ID: server.ID})
	})
}

// AttachServer gives a server an address in a subnet.
func (p *Project) AttachServer(ctx context.Context, server *Server, network *Network, subnet netip.Prefix) error {
	r := request{what: fmt.Sprintf("attaching %s to %s", p.Servers.describe(server), p.Networks.describe(network))}
	return p.Servers.change(ctx, server, r, func(ctx context.Context) (*hcloudgo.Action, *hcloudgo.Response, error) {
		return p.api.Server.AttachToNetwork(ctx, &hcloudgo.Server{ID: server.ID},
			hcloudgo.ServerAttachToNetworkOpts{Network: &hcloudgo.Network{ID: network.ID}, IPRange: ipNetOf(subnet)})
	})
}

// DetachServer takes a server out of a network.
func (p *Project) DetachServer(ctx context.Context, server *Server, network *Network) error {
	r := request{what: fmt.Sprintf("detaching %s from %s", p.Servers.describe(server), p.Networks.describe(network))}
	return p.Servers.change(ctx, server, r, func(ctx context.Context) (*hcloudgo.Action, *hcloudgo.Response, error) {
		return p.api.Server.DetachFromNetwork(ctx, &hcloudgo.Server{ID: server.ID},
			hcloudgo.ServerDetachFromNetworkOpts{Network: &hcloudgo.Network{ID: network.ID}})
	})
}
