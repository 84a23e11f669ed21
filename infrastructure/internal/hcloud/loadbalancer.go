package hcloud

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/werft-capi/werft/internal/reconcile"
)

// LoadBalancer is a load balancer.
type LoadBalancer struct {
	Meta
	Type, Location, Algorithm string
	// Public is true if its public interface is on.
	Public     bool
	IPv4, IPv6 netip.Addr
	Private    Attachments
	Services   []Service
	Targets    []Target
	// Unhealthy are the IP targets that fail the health checks of all services.
	Unhealthy []netip.Addr
}

// Target is where a load balancer sends connections: a server, an IP address or a label selector.
type Target struct {
	ServerID int64
	IP       netip.Addr
	Selector string
	// Private is true if servers are reached by their private address.
	Private bool
}

func (t Target) String() string {
	switch {
	case t.ServerID != 0:
		return fmt.Sprintf("server %d", t.ServerID)
	case t.IP.IsValid():
		return t.IP.String()
	default:
		return fmt.Sprintf("selector %q", t.Selector)
	}
}

func loadBalancerOf(l *hcloudgo.LoadBalancer) *LoadBalancer {
	lb := &LoadBalancer{
		Meta:      Meta{ID: l.ID, Name: l.Name, Labels: l.Labels, Protected: l.Protection.Delete},
		Algorithm: string(l.Algorithm.Type),
		Public:    l.PublicNet.Enabled,
		IPv4:      addrOf(l.PublicNet.IPv4.IP),
		IPv6:      addrOf(l.PublicNet.IPv6.IP),
	}
	if l.LoadBalancerType != nil {
		lb.Type = l.LoadBalancerType.Name
	}
	if l.Location != nil {
		lb.Location = l.Location.Name
	}
	for _, private := range l.PrivateNet {
		lb.Private = append(lb.Private, Attachment{NetworkID: private.Network.ID, IP: addrOf(private.IP)})
	}
	for _, service := range l.Services {
		lb.Services = append(lb.Services, serviceOf(service))
	}
	for _, t := range l.Targets {
		target := Target{Private: t.UsePrivateIP}
		switch {
		case t.Server != nil:
			target.ServerID = t.Server.Server.ID
		case t.IP != nil:
			target.IP, _ = netip.ParseAddr(t.IP.IP)
			if failsAllChecks(t) {
				lb.Unhealthy = append(lb.Unhealthy, target.IP)
			}
		case t.LabelSelector != nil:
			target.Selector = t.LabelSelector.Selector
		}
		lb.Targets = append(lb.Targets, target)
	}
	return lb
}

func failsAllChecks(target hcloudgo.LoadBalancerTarget) bool {
	return len(target.HealthStatus) > 0 && !slices.ContainsFunc(target.HealthStatus, func(s hcloudgo.LoadBalancerTargetHealthStatus) bool {
		return s.Status != hcloudgo.LoadBalancerTargetHealthStatusStatusUnhealthy
	})
}

// KindLoadBalancer is the kind of a LoadBalancer.
const KindLoadBalancer Kind = "load balancer"

// LoadBalancers returns the inventory of load balancers.
func (p *Project) LoadBalancers() *Table[*LoadBalancer] {
	return tableOf[*LoadBalancer](p, KindLoadBalancer)
}

func loadBalancerSource(api *hcloudgo.Client) source[*LoadBalancer] {
	return source[*LoadBalancer]{
		kind: KindLoadBalancer,
		// Its labels say whose its protection is, and that decides whether it is deleted.
		rereadBeforeLabelling: true,
		list: func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]*LoadBalancer, *hcloudgo.Response, error) {
			items, response, err := api.LoadBalancer.List(ctx, hcloudgo.LoadBalancerListOpts{ListOpts: page, Name: name})
			return convertAll(items, loadBalancerOf), response, err
		},
		get: getter(api.LoadBalancer.GetByID, loadBalancerOf),
		relabel: func(ctx context.Context, id int64, labels Labels) error {
			_, _, err := api.LoadBalancer.Update(ctx, &hcloudgo.LoadBalancer{ID: id}, hcloudgo.LoadBalancerUpdateOpts{Labels: labels})
			return err
		},
		remove: func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
			result, _, err := api.LoadBalancer.DeleteWithResult(ctx, &hcloudgo.LoadBalancer{ID: id})
			return result.Action, err
		},
	}
}

// LoadBalancerSpec describes a load balancer to create, without services and targets.
type LoadBalancerSpec struct {
	Meta
	Type, Location, Algorithm string
	Public                    bool
	// NetworkID is zero for none.
	NetworkID int64
}

// CreateLoadBalancer creates a load balancer.
func (p *Project) CreateLoadBalancer(ctx context.Context, spec LoadBalancerSpec) (reconcile.Result, error) {
	options := hcloudgo.LoadBalancerCreateOpts{
		Name:             spec.Name,
		Labels:           spec.Labels,
		LoadBalancerType: &hcloudgo.LoadBalancerType{Name: spec.Type},
		Location:         &hcloudgo.Location{Name: spec.Location},
		Algorithm:        &hcloudgo.LoadBalancerAlgorithm{Type: hcloudgo.LoadBalancerAlgorithmType(spec.Algorithm)},
		PublicInterface:  &spec.Public,
	}
	if spec.NetworkID != 0 {
		options.Network = &hcloudgo.Network{ID: spec.NetworkID}
	}
	r := request{what: fmt.Sprintf("creating load balancer %q", spec.Name), content: fmt.Sprint(spec)}
	return p.LoadBalancers().create(ctx, spec.Meta, r, func() (*LoadBalancer, []*hcloudgo.Action, error) {
		result, _, err := p.api.LoadBalancer.Create(ctx, options)
		return convertOne(result.LoadBalancer, loadBalancerOf), actionsOf(result.Action), err
	})
}

type loadBalancerCall func(context.Context, *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error)

// changeLoadBalancer sends a change. r.what is completed with the load balancer's name.
func (p *Project) changeLoadBalancer(ctx context.Context, lb *LoadBalancer, r request, call loadBalancerCall) (reconcile.Result, error) {
	r.what += " " + p.LoadBalancers().describe(lb)
	return p.LoadBalancers().send(ctx, lb, r, nil, func() ([]*hcloudgo.Action, error) {
		return oneAction(call(ctx, &hcloudgo.LoadBalancer{ID: lb.ID}))
	})
}

// SetLoadBalancerType resizes a load balancer.
func (p *Project) SetLoadBalancerType(ctx context.Context, lb *LoadBalancer, name string) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: "setting type " + name + " on"},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			return p.api.LoadBalancer.ChangeType(ctx, l, hcloudgo.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloudgo.LoadBalancerType{Name: name}})
		})
}

// SetAlgorithm changes how a load balancer spreads connections.
func (p *Project) SetAlgorithm(ctx context.Context, lb *LoadBalancer, algorithm string) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: "setting algorithm " + algorithm + " on"},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			return p.api.LoadBalancer.ChangeAlgorithm(ctx, l, hcloudgo.LoadBalancerChangeAlgorithmOpts{Type: hcloudgo.LoadBalancerAlgorithmType(algorithm)})
		})
}

// SetPublic switches a load balancer's public interface.
func (p *Project) SetPublic(ctx context.Context, lb *LoadBalancer, public bool) (reconcile.Result, error) {
	if public {
		return p.changeLoadBalancer(ctx, lb, request{what: "enabling the public interface of"}, p.api.LoadBalancer.EnablePublicInterface)
	}
	return p.changeLoadBalancer(ctx, lb, request{what: "disabling the public interface of"}, p.api.LoadBalancer.DisablePublicInterface)
}

// ProtectLoadBalancer switches a load balancer's protection from deletion. It is lifted only if a new read
// still shows lb.
func (p *Project) ProtectLoadBalancer(ctx context.Context, lb *LoadBalancer, protected bool) (reconcile.Result, error) {
	r := request{what: "lifting the protection of", rereads: true}
	if protected {
		r = request{what: "protecting"}
	}
	return p.changeLoadBalancer(ctx, lb, r, func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
		return p.api.LoadBalancer.ChangeProtection(ctx, l, hcloudgo.LoadBalancerChangeProtectionOpts{Delete: &protected})
	})
}

// AttachLoadBalancer gives a load balancer an address in a subnet.
func (p *Project) AttachLoadBalancer(ctx context.Context, lb *LoadBalancer, network *Network, subnet netip.Prefix) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: "attaching " + p.Networks().describe(network) + " to"},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			return p.api.LoadBalancer.AttachToNetwork(ctx, l,
				hcloudgo.LoadBalancerAttachToNetworkOpts{Network: &hcloudgo.Network{ID: network.ID}, IPRange: ipNetOf(subnet)})
		})
}

// DetachLoadBalancer takes a load balancer out of a network.
func (p *Project) DetachLoadBalancer(ctx context.Context, lb *LoadBalancer, networkID int64) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("detaching network %d from", networkID)},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			return p.api.LoadBalancer.DetachFromNetwork(ctx, l, hcloudgo.LoadBalancerDetachFromNetworkOpts{Network: &hcloudgo.Network{ID: networkID}})
		})
}

// AddTarget adds a server or an IP address as a target.
func (p *Project) AddTarget(ctx context.Context, lb *LoadBalancer, target Target) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("adding target %s to", target)},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			if target.IP.IsValid() {
				return p.api.LoadBalancer.AddIPTarget(ctx, l, hcloudgo.LoadBalancerAddIPTargetOpts{IP: target.IP.AsSlice()})
			}
			return p.api.LoadBalancer.AddServerTarget(ctx, l,
				hcloudgo.LoadBalancerAddServerTargetOpts{Server: &hcloudgo.Server{ID: target.ServerID}, UsePrivateIP: &target.Private})
		})
}

// RemoveTarget removes a target of any type.
func (p *Project) RemoveTarget(ctx context.Context, lb *LoadBalancer, target Target) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("removing target %s from", target)},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			switch {
			case target.ServerID != 0:
				return p.api.LoadBalancer.RemoveServerTarget(ctx, l, &hcloudgo.Server{ID: target.ServerID})
			case target.IP.IsValid():
				return p.api.LoadBalancer.RemoveIPTarget(ctx, l, target.IP.AsSlice())
			default:
				return p.api.LoadBalancer.RemoveLabelSelectorTarget(ctx, l, target.Selector)
			}
		})
}
