package hcloud

import (
	"cmp"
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
	IPv4, IPv6 netip.Addr
	// IPv4ID is the ID of the primary IP that IPv4 is, or zero.
	IPv4ID           int64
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

// InTransition reports whether Hetzner is doing something to the server that will end by itself.
func (s *Server) InTransition() bool {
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
		IPv4ID:     s.PublicNet.IPv4.ID,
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
		server.Private = append(server.Private, Attachment{NetworkID: private.Network.ID, IP: addrOf(private.IP), HasAliases: len(private.Aliases) > 0})
	}
	for _, firewall := range s.PublicNet.Firewalls {
		server.FirewallIDs = append(server.FirewallIDs, firewall.Firewall.ID)
	}
	if s.PlacementGroup != nil {
		server.PlacementGroupID = s.PlacementGroup.ID
	}
	return server
}

// KindServer is the kind of a Server.
const KindServer Kind = "server"

// Servers returns the inventory of servers: those with an owner label, and those that were asked for by ID or name.
func (p *Project) Servers() *Table[*Server] { return tableOf[*Server](p, KindServer) }

func serverSource(p *Project) source[*Server] {
	s := newSource(KindServer, &p.api.Server, serverOf,
		func(id int64) *hcloudgo.Server { return &hcloudgo.Server{ID: id} },
		serverListOpts,
		func(labels Labels) hcloudgo.ServerUpdateOpts { return hcloudgo.ServerUpdateOpts{Labels: labels} })
	s.scope = Query{Selector: infrav1.OwnerLabel}
	s.newestFirst = true // Servers in transition are mostly new ones, so the first pages cover them.
	s.uniqueNames = true
	s.inTransition = (*Server).InTransition
	s.onGone = func(id int64) {
		p.invalidateLoadBalancersOf(id)
		p.invalidateVolumesOf(id)
	}
	s.deletion = &lifecycle{began: "Deleting server", ended: "Server is deleted"}
	s.remove = func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
		result, _, err := p.api.Server.DeleteWithResult(ctx, &hcloudgo.Server{ID: id})
		return cmp.Or(result, &hcloudgo.ServerDeleteResult{}).Action, err
	}
	return s
}

func serverListOpts(page hcloudgo.ListOpts, name string) hcloudgo.ServerListOpts {
	return hcloudgo.ServerListOpts{ListOpts: page, Name: name, Sort: []string{"id:desc"}}
}

// listServers returns the call that lists the servers in some states.
func (p *Project) listServers(states ...hcloudgo.ServerStatus) listCall[*Server] {
	return func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]*Server, *hcloudgo.Response, error) {
		options := serverListOpts(page, name)
		options.Status = states
		servers, response, err := p.api.Server.List(ctx, options)
		return mapSlice(servers, serverOf), response, err
	}
}

// ServerSpec describes a server to create. An ID that is zero means none.
type ServerSpec struct {
	Name        string
	Labels      Labels
	Type        *ServerType
	Location    string
	ImageID     int64
	SSHKeyIDs   []int64
	UserData    string
	IPv4, IPv6  bool
	NetworkID   int64
	FirewallIDs []int64
	// PrimaryIPID is a free address to take as IPv4, in place of a new one.
	PrimaryIPID int64
	// PlacementGroupID is from ReserveSlot.
	PlacementGroupID int64
	// Stopped leaves the server off.
	Stopped bool
}

// CreateServer orders a server. OfferRefused tells whether another type or location is worth a try.
func (p *Project) CreateServer(ctx context.Context, spec ServerSpec) (reconcile.Result, error) {
	options := hcloudgo.ServerCreateOpts{
		Name:             spec.Name,
		Labels:           spec.Labels,
		ServerType:       &hcloudgo.ServerType{Name: spec.Type.Name},
		Location:         &hcloudgo.Location{Name: spec.Location},
		Image:            &hcloudgo.Image{ID: spec.ImageID},
		SSHKeys:          mapSlice(spec.SSHKeyIDs, func(id int64) *hcloudgo.SSHKey { return &hcloudgo.SSHKey{ID: id} }),
		UserData:         spec.UserData,
		StartAfterCreate: new(!spec.Stopped),
		PublicNet:        &hcloudgo.ServerCreatePublicNet{EnableIPv4: spec.IPv4, EnableIPv6: spec.IPv6},
	}
	for _, id := range spec.FirewallIDs {
		options.Firewalls = append(options.Firewalls, &hcloudgo.ServerCreateFirewall{Firewall: hcloudgo.Firewall{ID: id}})
	}
	if spec.PrimaryIPID != 0 {
		options.PublicNet.IPv4 = &hcloudgo.PrimaryIP{ID: spec.PrimaryIPID}
	}
	if spec.NetworkID != 0 {
		options.Networks = []*hcloudgo.Network{{ID: spec.NetworkID}}
	}
	if spec.PlacementGroupID != 0 {
		options.PlacementGroup = &hcloudgo.PlacementGroup{ID: spec.PlacementGroupID}
	}

	o := &order{
		name: spec.Name, serverType: spec.Type, location: spec.Location, ipv4: spec.IPv4 && spec.PrimaryIPID == 0, ipv6: spec.IPv6,
		networkID: spec.NetworkID, placementGroupID: spec.PlacementGroupID,
	}
	content := spec
	content.Type = nil // It is named in what, and its address changes with each read of the catalog.
	r := request{what: o.sameOffer().what, order: o, content: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, content)))}
	// The spec, with its user data, is not to be kept.
	r.ready = func(s *Server) bool { return s.Running() && (o.networkID == 0 || s.Private.In(o.networkID).IsValid()) }
	r.staysOff = spec.Stopped
	r.lifecycle = &lifecycle{began: "Creating server", ended: "Server is created"}
	result, err := p.Servers().create(ctx, Meta{Name: spec.Name, Labels: spec.Labels}, r, func() (*Server, []*hcloudgo.Action, error) {
		result, _, err := p.api.Server.Create(ctx, options)
		if err != nil {
			return nil, nil, err
		}
		server := serverOf(result.Server)
		// The reply may not show these yet, and the next ReserveSlot counts on them.
		server.FirewallIDs, server.PlacementGroupID = spec.FirewallIDs, spec.PlacementGroupID
		if spec.NetworkID != 0 && len(server.Private) == 0 {
			server.Private = Attachments{{NetworkID: spec.NetworkID}}
		}
		return server, append(actionsOf(result.Action), result.NextActions...), nil
	})
	if reconcile.HasReason(err, infrav1.RequestRefusedReason) {
		// An image or a key may have been replaced since it was looked up.
		p.catalog.invalidatedAt.Store(new(p.clock.Now()))
		if _, sent := errors.AsType[hcloudgo.Error](err); sent {
			defer p.lock()()
			for _, id := range spec.SSHKeyIDs {
				p.placeholderKeys().invalidate(id)
			}
		}
	}
	return result, err
}

// invalidateLoadBalancersOf has the load balancers read again that target a server which is gone, since Hetzner
// removes those targets itself. The lock is held.
func (p *Project) invalidateLoadBalancersOf(serverID int64) {
	for id, e := range p.LoadBalancers().entries {
		if e.exists() && slices.ContainsFunc(e.item.Targets, func(t Target) bool { return t.ServerID == serverID }) {
			p.LoadBalancers().invalidate(id)
		}
	}
}

// LabelServer is SetLabels without the read that follows it.
func (p *Project) LabelServer(ctx context.Context, server *Server, labels Labels) (reconcile.Result, error) {
	t := p.Servers()
	labelled := func(before *Server) *Server {
		after := *before
		after.Labels = labels
		return &after
	}
	r := request{what: "labelling " + t.describe(server), content: fmt.Sprint(labels)}
	return t.send(ctx, server, r, labelled, func() ([]*hcloudgo.Action, error) { return nil, t.relabel(ctx, server.ID, labels) })
}

// PowerOn starts a server.
func (p *Project) PowerOn(ctx context.Context, server *Server) (reconcile.Result, error) {
	return p.power(ctx, server, "starting", p.api.Server.Poweron)
}

// PowerOff cuts a server's power, whatever the system on it does.
func (p *Project) PowerOff(ctx context.Context, server *Server) (reconcile.Result, error) {
	return p.power(ctx, server, "switching off", p.api.Server.Poweroff)
}

// Shutdown presses a server's power button. The system on it decides what happens.
func (p *Project) Shutdown(ctx context.Context, server *Server) (reconcile.Result, error) {
	return p.power(ctx, server, "shutting down", p.api.Server.Shutdown)
}

// Reboot asks the system on a server to reboot.
func (p *Project) Reboot(ctx context.Context, server *Server) (reconcile.Result, error) {
	return p.power(ctx, server, "rebooting", p.api.Server.Reboot)
}

// Reset restarts a server as its reset button would, whatever the system on it does.
func (p *Project) Reset(ctx context.Context, server *Server) (reconcile.Result, error) {
	return p.power(ctx, server, "resetting", p.api.Server.Reset)
}

// EnableRescue makes a server's next boot, within an hour, one into a rescue system that lets a key in.
func (p *Project) EnableRescue(ctx context.Context, server *Server, sshKeyID int64) (reconcile.Result, error) {
	return p.power(ctx, server, "activating the rescue system of", func(ctx context.Context, s *hcloudgo.Server) (*hcloudgo.Action, *hcloudgo.Response, error) {
		options := hcloudgo.ServerEnableRescueOpts{Type: hcloudgo.ServerRescueTypeLinux64, SSHKeys: []*hcloudgo.SSHKey{{ID: sshKeyID}}}
		result, response, err := p.api.Server.EnableRescue(ctx, s, options)
		return result.Action, response, err
	})
}

func (p *Project) power(ctx context.Context, server *Server, verb string, call actionCall[hcloudgo.Server]) (reconcile.Result, error) {
	return p.Servers().send(ctx, server, request{what: verb + " " + p.Servers().describe(server)}, nil, call.on(ctx, &hcloudgo.Server{ID: server.ID}))
}

// AttachServer gives a server an address in a subnet.
func (p *Project) AttachServer(ctx context.Context, server *Server, network *Network, subnet netip.Prefix) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("attaching %s to %s", p.Servers().describe(server), p.Networks().describe(network))}
	call := with(p.api.Server.AttachToNetwork, hcloudgo.ServerAttachToNetworkOpts{Network: &hcloudgo.Network{ID: network.ID}, IPRange: ipNetOf(subnet)})
	return p.Servers().send(ctx, server, r, nil, call.on(ctx, &hcloudgo.Server{ID: server.ID}))
}

// DetachServer takes a server out of a network.
func (p *Project) DetachServer(ctx context.Context, server *Server, network *Network) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("detaching %s from %s", p.Servers().describe(server), p.Networks().describe(network))}
	call := with(p.api.Server.DetachFromNetwork, hcloudgo.ServerDetachFromNetworkOpts{Network: &hcloudgo.Network{ID: network.ID}})
	return p.Servers().send(ctx, server, r, nil, call.on(ctx, &hcloudgo.Server{ID: server.ID}))
}
