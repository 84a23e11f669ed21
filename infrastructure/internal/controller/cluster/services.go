package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

func (v *visit) ensureServices(ctx context.Context, lb *hcloud.LoadBalancer) error {
	spec := v.hetzner.Spec.ControlPlaneLoadBalancer
	if spec.PrivateOnly && lb.Public {
		return nil // Nothing is served until the public interface is off.
	}
	inUse := serviceOn(lb, int(v.hetzner.Spec.APIPort()))
	if inUse != nil {
		if err := v.recordSwitches(ctx, inUse); err != nil {
			return err
		}
	}
	api, err := v.apiService(lb, inUse)
	return errors.Join(err, v.syncServices(ctx, lb, append([]hcloud.Service{api}, v.extraServices()...)))
}

// syncServices makes want the cluster's services. On the user's load balancer, other services stay.
func (v *visit) syncServices(ctx context.Context, lb *hcloud.LoadBalancer, want []hcloud.Service) error {
	plan := planSet(listenPorts(lb.Services), listenPorts(want), v.mayRemove("Service"))
	if err := v.keepOnBorrowed(ctx, "Service", plan.ours); err != nil {
		return err
	}
	var errs []error
	for _, service := range want {
		if have := serviceOn(lb, service.ListenPort); have == nil {
			errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.AddService(ctx, lb, service))))
		} else if !slices.Contains(plan.ours, strconv.Itoa(have.ListenPort)) && !sameRoute(*have, service) {
			errs = append(errs, v.project.LoadBalancers().AwaitFix(lb, reconcile.Waitf(infrav1.PortTakenReason,
				"load balancer %q already uses port %d for something else: remove that service, or choose another port", lb.Name, have.ListenPort)))
		} else if !satisfies(*have, service) {
			errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.UpdateService(ctx, lb, *have, service))))
		}
	}
	for _, service := range lb.Services {
		if slices.Contains(plan.remove, strconv.Itoa(service.ListenPort)) {
			errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.DeleteService(ctx, lb, service.ListenPort))))
		}
	}
	return errors.Join(errs...)
}

func listenPorts(services []hcloud.Service) []string {
	ports := make([]string, len(services))
	for i, service := range services {
		ports[i] = strconv.Itoa(service.ListenPort)
	}
	return ports
}

func serviceOn(lb *hcloud.LoadBalancer, listenPort int) *hcloud.Service {
	if i := slices.IndexFunc(lb.Services, func(s hcloud.Service) bool { return s.ListenPort == listenPort }); i >= 0 {
		return &lb.Services[i]
	}
	return nil
}

// sameRoute reports whether two services send the same kind of traffic to the same port.
func sameRoute(a, b hcloud.Service) bool {
	return a.Protocol == b.Protocol && a.DestinationPort == b.DestinationPort
}

func satisfies(have, want hcloud.Service) bool {
	if want.Check.Protocol == "" {
		want.Check = have.Check
	}
	for _, check := range []*hcloud.HealthCheck{&have.Check, &want.Check} {
		check.StatusCodes = slices.Sorted(slices.Values(check.StatusCodes))
	}
	return reflect.DeepEqual(have, want)
}

// apiService returns the API servers' service. have is the one in use, or nil. A switch that machines
// have to understand is held back, with an error that says so, until all say that they do.
func (v *visit) apiService(lb *hcloud.LoadBalancer, have *hcloud.Service) (hcloud.Service, error) {
	spec := v.hetzner.Spec.ControlPlaneLoadBalancer
	service := hcloud.Service{
		Protocol: infrav1.ProtocolTCP, ListenPort: int(v.hetzner.Spec.APIPort()), DestinationPort: int(spec.Port),
		ProxyProtocol: spec.EnableProxyProtocol, Check: healthCheck(spec),
	}
	if have == nil {
		return service, nil
	}
	var proxyErr, checkErr error
	if service.ProxyProtocol && !have.ProxyProtocol && !v.book.Has("Switch", proxySwitch) {
		proxyErr = v.awaitAnnotation(lb, "the proxy protocol", infrav1.ProxyProtocolAnnotation)
		service.ProxyProtocol = proxyErr == nil
	}
	if service.Check.HTTP() && !have.Check.HTTP() && !v.book.Has("Switch", httpCheckSwitch) {
		if checkErr = v.awaitAnnotation(lb, "the HTTP health check", infrav1.HTTPHealthCheckAnnotation); checkErr != nil {
			service.Check = hcloud.HealthCheck{}
		}
	}
	return service, errors.Join(proxyErr, checkErr)
}

// The switches of the API servers' service.
const (
	proxySwitch     = "proxyProtocol"
	httpCheckSwitch = "httpHealthCheck"
)

// recordSwitches notes which switches have been made. If one is then undone by hand, that is drift, and
// is repaired without asking the machines again.
func (v *visit) recordSwitches(ctx context.Context, have *hcloud.Service) error {
	spec := v.hetzner.Spec.ControlPlaneLoadBalancer
	var made []string
	if spec.EnableProxyProtocol && (have.ProxyProtocol || v.book.Has("Switch", proxySwitch)) {
		made = append(made, proxySwitch)
	}
	if healthCheck(spec).HTTP() && (have.Check.HTTP() || v.book.Has("Switch", httpCheckSwitch)) {
		made = append(made, httpCheckSwitch)
	}
	return v.book.Keep(ctx, "Switch", made)
}

// awaitAnnotation returns a hold until every control plane has a machine with the annotation.
func (v *visit) awaitAnnotation(lb *hcloud.LoadBalancer, what, key string) error {
	var lacking []string
	for _, target := range v.unaccountedTargets(lb) {
		lacking = append(lacking, fmt.Sprintf("target %s, which has no machine", target))
	}
	for _, member := range v.members {
		if !member.ControlPlane() {
			continue
		}
		if set, err := annotation.Bool(member.Object, key); err != nil {
			return err
		} else if !set {
			lacking = append(lacking, member.Object.GetName())
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return reconcile.Waitf(infrav1.WaitingForMachinesReason, "%s is switched on once every control plane machine has the annotation %s=true; it is missing on %s",
		what, key, strings.Join(lacking, ", "))
}

// healthCheck fills in Hetzner's defaults, so that the result can be compared with what Hetzner returns.
func healthCheck(lb infrav1.LoadBalancerSpec) hcloud.HealthCheck {
	spec := lb.HealthCheck
	if spec == nil {
		return hcloud.HealthCheck{}
	}
	interval := cmp.Or(spec.IntervalSeconds, 15)
	check := hcloud.HealthCheck{
		Protocol: spec.Protocol,
		Port:     int(cmp.Or(spec.Port, lb.Port)),
		Retries:  int(cmp.Or(spec.Retries, 3)),
		Interval: time.Duration(interval) * time.Second,
		Timeout:  time.Duration(cmp.Or(spec.TimeoutSeconds, min(10, interval))) * time.Second,
	}
	if check.HTTP() {
		check.Domain, check.Path, check.Response, check.StatusCodes = spec.Domain, cmp.Or(spec.Path, "/"), spec.Response, spec.StatusCodes
		if len(check.StatusCodes) == 0 {
			check.StatusCodes = []string{"2??", "3??"}
		}
	}
	return check
}

// extraServices returns the last service of the spec for each port but the API servers'.
func (v *visit) extraServices() (services []hcloud.Service) {
	for _, spec := range v.hetzner.Spec.ControlPlaneLoadBalancer.ExtraServices {
		if service := extraService(spec); service.ListenPort != int(v.hetzner.Spec.APIPort()) {
			services = append(slices.DeleteFunc(services, func(earlier hcloud.Service) bool { return earlier.ListenPort == service.ListenPort }), service)
		}
	}
	return services
}

func extraService(spec infrav1.ServiceSpec) hcloud.Service {
	destination := spec.ListenPort
	if spec.Protocol == infrav1.ProtocolHTTP || spec.Protocol == infrav1.ProtocolHTTPS {
		destination = 80
	}
	return hcloud.Service{
		Protocol: cmp.Or(spec.Protocol, infrav1.ProtocolTCP), ListenPort: int(spec.Port()), DestinationPort: int(cmp.Or(spec.DestinationPort, destination)),
	}
}
