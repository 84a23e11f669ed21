package hcloud

import (
	"context"
	"fmt"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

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
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			return p.api.LoadBalancer.AddService(ctx, l, options)
		})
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
	return p.changeLoadBalancer(ctx, lb, request{what: fmt.Sprintf("removing port %d from", listenPort)},
		func(ctx context.Context, l *hcloudgo.LoadBalancer) (*hcloudgo.Action, *hcloudgo.Response, error) {
			return p.api.LoadBalancer.DeleteService(ctx, l, listenPort)
		})
}
