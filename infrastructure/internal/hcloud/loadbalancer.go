package hcloud

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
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
		Services:  mapSlice(l.Services, serviceOf),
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
	s := newSource(KindLoadBalancer, &api.LoadBalancer, loadBalancerOf,
		func(id int64) *hcloudgo.LoadBalancer { return &hcloudgo.LoadBalancer{ID: id} },
		func(page hcloudgo.ListOpts, name string) hcloudgo.LoadBalancerListOpts {
			return hcloudgo.LoadBalancerListOpts{ListOpts: page, Name: name}
		},
		func(labels Labels) hcloudgo.LoadBalancerUpdateOpts {
			return hcloudgo.LoadBalancerUpdateOpts{Labels: labels}
		})
	s.rereadBeforeLabelling = true // Its labels say whose its protection is, and that decides whether it is deleted.
	s.remove = func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
		result, _, err := api.LoadBalancer.DeleteWithResult(ctx, &hcloudgo.LoadBalancer{ID: id})
		return result.Action, err
	}
	return s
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

// changeLoadBalancer sends a change. r.what is completed with the load balancer's name.
func (p *Project) changeLoadBalancer(ctx context.Context, lb *LoadBalancer, r request, call actionCall[hcloudgo.LoadBalancer]) (reconcile.Result, error) {
	r.what += " " + p.LoadBalancers().describe(lb)
	return p.LoadBalancers().send(ctx, lb, r, nil, call.on(ctx, &hcloudgo.LoadBalancer{ID: lb.ID}))
}

// SetLoadBalancerType resizes a load balancer.
func (p *Project) SetLoadBalancerType(ctx context.Context, lb *LoadBalancer, name string) (reconcile.Result, error) {
	options := hcloudgo.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloudgo.LoadBalancerType{Name: name}}
	return p.changeLoadBalancer(ctx, lb, request{what: "setting type " + name + " on"}, with(p.api.LoadBalancer.ChangeType, options))
}

// SetAlgorithm changes how a load balancer spreads connections.
func (p *Project) SetAlgorithm(ctx context.Context, lb *LoadBalancer, algorithm string) (reconcile.Result, error) {
	options := hcloudgo.LoadBalancerChangeAlgorithmOpts{Type: hcloudgo.LoadBalancerAlgorithmType(algorithm)}
	return p.changeLoadBalancer(ctx, lb, request{what: "setting algorithm " + algorithm + " on"}, with(p.api.LoadBalancer.ChangeAlgorithm, options))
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
	return p.changeLoadBalancer(ctx, lb, r, with(p.api.LoadBalancer.ChangeProtection, hcloudgo.LoadBalancerChangeProtectionOpts{Delete: &protected}))
}

// AttachLoadBalancer gives a load balancer an address in a subnet.
func (p *Project) AttachLoadBalancer(ctx context.Context, lb *LoadBalancer, network *Network, subnet netip.Prefix) (reconcile.Result, error) {
	options := hcloudgo.LoadBalancerAttachToNetworkOpts{Network: &hcloudgo.Network{ID: network.ID}, IPRange: ipNetOf(subnet)}
	return p.changeLoadBalancer(ctx, lb, request{what: "attaching " + p.Networks().describe(network) + " to"}, with(p.api.LoadBalancer.AttachToNetwork, options))
}

// DetachLoadBalancer takes a load balancer out of a network.
func (p *Project) DetachLoadBalancer(ctx context.Context, lb *LoadBalancer, networkID int64) (reconcile.Result, error) {
	options := hcloudgo.LoadBalancerDetachFromNetworkOpts{Network: &hcloudgo.Network{ID: networkID}}
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("detaching network %d from", networkID)}, with(p.api.LoadBalancer.DetachFromNetwork, options))
}

// AddTarget adds a server or an IP address as a target.
func (p *Project) AddTarget(ctx context.Context, lb *LoadBalancer, target Target) (reconcile.Result, error) {
	call := with(p.api.LoadBalancer.AddServerTarget, hcloudgo.LoadBalancerAddServerTargetOpts{Server: &hcloudgo.Server{ID: target.ServerID}, UsePrivateIP: &target.Private})
	if target.IP.IsValid() {
		call = with(p.api.LoadBalancer.AddIPTarget, hcloudgo.LoadBalancerAddIPTargetOpts{IP: target.IP.AsSlice()})
	}
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("adding target %s to", target)}, call)
}

// RemoveTarget removes a target of any type.
func (p *Project) RemoveTarget(ctx context.Context, lb *LoadBalancer, target Target) (reconcile.Result, error) {
	call := with(p.api.LoadBalancer.RemoveLabelSelectorTarget, target.Selector)
	if target.ServerID != 0 {
		call = with(p.api.LoadBalancer.RemoveServerTarget, &hcloudgo.Server{ID: target.ServerID})
	} else if target.IP.IsValid() {
		call = with(p.api.LoadBalancer.RemoveIPTarget, net.IP(target.IP.AsSlice()))
	}
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("removing target %s from", target)}, call)
}

// Service is a port that a load balancer forwards.
type Service struct {
	Protocol                    infrav1.Protocol
	ListenPort, DestinationPort int
	ProxyProtocol               bool
	// Check is left to Hetzner if it has no protocol.
	Check HealthCheck
}

// HealthCheck says how a service's targets are probed.
type HealthCheck struct {
	// Protocol is https for what Hetzner calls http with TLS.
	Protocol               infrav1.Protocol
	Port, Retries          int
	Interval, Timeout      time.Duration
	Domain, Path, Response string
	StatusCodes            []string
}

// HTTP reports whether the check asks the server, and does not just connect to it.
func (c HealthCheck) HTTP() bool {
	return c.Protocol == infrav1.ProtocolHTTP || c.Protocol == infrav1.ProtocolHTTPS
}

func serviceOf(s hcloudgo.LoadBalancerService) Service {
	c := s.HealthCheck
	check := HealthCheck{Protocol: infrav1.Protocol(c.Protocol), Port: c.Port, Retries: c.Retries, Interval: c.Interval, Timeout: c.Timeout}
	if check.HTTP() && c.HTTP != nil {
		check.Domain, check.Path, check.Response, check.StatusCodes = c.HTTP.Domain, c.HTTP.Path, c.HTTP.Response, c.HTTP.StatusCodes
		if c.HTTP.TLS {
			check.Protocol = infrav1.ProtocolHTTPS
		}
	}
	return Service{
		Protocol: infrav1.Protocol(s.Protocol), ListenPort: s.ListenPort, DestinationPort: s.DestinationPort,
		ProxyProtocol: s.Proxyprotocol, Check: check,
	}
}

// wire returns the check as a change from before. Text is left out while it stays empty.
func (c HealthCheck) wire(before HealthCheck) *hcloudgo.LoadBalancerUpdateServiceOptsHealthCheck {
	if c.Protocol == "" {
		return nil
	}
	check := &hcloudgo.LoadBalancerUpdateServiceOptsHealthCheck{
		Protocol: hcloudgo.LoadBalancerServiceProtocolTCP, Port: &c.Port, Interval: &c.Interval, Timeout: &c.Timeout, Retries: &c.Retries,
	}
	if c.HTTP() {
		text := func(now, before string) *string {
			if now == "" && before == "" {
				return nil
			}
			return &now
		}
		check.Protocol = hcloudgo.LoadBalancerServiceProtocolHTTP
		check.HTTP = &hcloudgo.LoadBalancerUpdateServiceOptsHealthCheckHTTP{
			Domain: text(c.Domain, before.Domain), Path: &c.Path, Response: text(c.Response, before.Response),
			StatusCodes: c.StatusCodes, TLS: new(c.Protocol == infrav1.ProtocolHTTPS),
		}
	}
	return check
}

// AddService adds a service.
func (p *Project) AddService(ctx context.Context, lb *LoadBalancer, service Service) (reconcile.Result, error) {
	options := hcloudgo.LoadBalancerAddServiceOpts{
		Protocol:   hcloudgo.LoadBalancerServiceProtocol(service.Protocol),
		ListenPort: &service.ListenPort, DestinationPort: &service.DestinationPort, Proxyprotocol: &service.ProxyProtocol,
	}
	if c := service.Check.wire(HealthCheck{}); c != nil {
		options.HealthCheck = &hcloudgo.LoadBalancerAddServiceOptsHealthCheck{
			Protocol: c.Protocol, Port: c.Port, Interval: c.Interval, Timeout: c.Timeout, Retries: c.Retries,
			HTTP: (*hcloudgo.LoadBalancerAddServiceOptsHealthCheckHTTP)(c.HTTP),
		}
	}
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("adding port %d to", service.ListenPort), content: fmt.Sprint(service)},
		with(p.api.LoadBalancer.AddService, options))
}

// UpdateService changes a service, apart from its listen port.
func (p *Project) UpdateService(ctx context.Context, lb *LoadBalancer, before, after Service) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("updating port %d of", before.ListenPort), content: fmt.Sprint(after)},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			return p.api.LoadBalancer.UpdateService(ctx, l, before.ListenPort, hcloudgo.LoadBalancerUpdateServiceOpts{
				Protocol:        hcloudgo.LoadBalancerServiceProtocol(after.Protocol),
				DestinationPort: &after.DestinationPort, Proxyprotocol: &after.ProxyProtocol,
				HealthCheck: after.Check.wire(before.Check),
			})
		})
}

// DeleteService removes a service.
func (p *Project) DeleteService(ctx context.Context, lb *LoadBalancer, listenPort int) (reconcile.Result, error) {
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("removing port %d from", listenPort)}, with(p.api.LoadBalancer.DeleteService, listenPort))
}
