// Package servicespec turns a Service of the type LoadBalancer into the load balancer that it asks for, or into a
// refusal. The annotations are those of Hetzner's cloud controller manager. All of a Service is untrusted.
package servicespec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

// maxName is the longest name of a load balancer or a certificate.
const maxName = 128

// Facts are what a Service is judged by.
type Facts struct {
	Hetzner *infrav1.HetznerCluster
	// Network is nil if the cluster has none.
	Network *hcloud.Network
	// Types are Hetzner's, smallest first. There is at least one.
	Types []hcloud.LoadBalancerType
	// Existing is the Service's load balancer, or nil.
	Existing *hcloud.LoadBalancer
}

// Spec is the load balancer that a Service asks for.
type Spec struct {
	// Name, IPv4Name and IPv6Name are empty if any will do.
	Name, IPv4Name, IPv6Name string
	Type                     hcloud.LoadBalancerType
	Location, Algorithm      string
	Public                   bool
	// PrivateRange is where its address in the network has to be. It may be a single address.
	PrivateRange netip.Prefix
	// Ports lack their certificates, which Certificates describes.
	Ports        []hcloud.Service
	Certificates Certificates
	// Targets is nil if the annotations that choose them cannot be read.
	Targets *Targets
	Ingress Ingress
	// Notices tell of what has no effect.
	Notices []string
}

// Targets says which nodes a load balancer sends to, and how.
type Targets struct {
	NodeSelector labels.Selector
	// Private has servers reached through the network.
	Private bool
	// Hosts says that dedicated servers can be reached, which takes the public interface.
	Hosts bool
	// Local says that only nodes with a pod of the Service answer.
	Local bool
}

// Ingress says what the Service's status lists.
type Ingress struct {
	// Hostname, unless empty, stands in for all addresses.
	Hostname      string
	IPv6, Private bool
}

// For returns what a Service asks for. With an error, which joins WaitErrors, only Targets and Public may be used.
// What Hetzner cannot do comes first, with the reason UnsupportedService.
func For(service *corev1.Service, facts Facts) (Spec, error) {
	a := newAnnotations(service.Annotations)
	var spec Spec
	spec.Targets = targets(a, service, facts)
	private, err := usertext.Bool(cmp.Or(a.text("disable-public-network"), "false"))
	spec.Public = !private && err == nil
	spec.Name, spec.IPv4Name, spec.IPv6Name = a.line("name", maxName), a.hostname("ipv4-rdns"), a.hostname("ipv6-rdns")
	spec.Type, spec.Location, spec.PrivateRange = chooseType(a, facts), location(a, facts), privateRange(a, facts)
	spec.Algorithm = cmp.Or(a.choice("algorithm-type", "round_robin", "least_connections"), "round_robin")
	spec.Ingress = Ingress{Hostname: a.hostname("hostname"), IPv6: !a.flag("ipv6-disabled", false), Private: !a.flag("disable-private-ingress", false)}
	protocol := cmp.Or(a.protocol("protocol"), infrav1.ProtocolTCP)
	spec.Ports = ports(a, service, protocol)
	if protocol == infrav1.ProtocolHTTPS {
		spec.Certificates = certificates(a, facts.Hetzner.Spec.ServiceLoadBalancers, spec.Type)
	}
	if len(spec.Ports) > spec.Type.MaxServices {
		a.errs = append(a.errs, reconcile.Waitf(infrav1.InvalidConfigurationReason, "the Service has %d ports, and the type %s takes %d: name a larger type in the annotation %stype, or split the Service",
			len(spec.Ports), spec.Type.Name, spec.Type.MaxServices, Prefix))
	}
	if ip := service.Spec.LoadBalancerIP; ip != "" && !hasAddress(facts.Existing, ip) {
		a.errs = append(a.errs, reconcile.Waitf(infrav1.InvalidConfigurationReason, "Hetzner chooses a load balancer's public addresses: remove spec.loadBalancerIP"))
	}
	if unused := a.unused(); len(unused) > 0 {
		spec.Notices = append(spec.Notices, "these annotations are unknown, or have no effect with the Service's other settings: "+strings.Join(unused, ", "))
	}
	return spec, errors.Join(append(unsupported(service), a.errs...)...)
}

func hasAddress(lb *hcloud.LoadBalancer, text string) bool {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	return err == nil && lb != nil && (ip == lb.IPv4 || ip == lb.IPv6)
}

// unsupported returns what no load balancer of Hetzner's can do.
func unsupported(service *corev1.Service) (errs []error) {
	refuse := func(format string, args ...any) {
		errs = append(errs, reconcile.Waitf(infrav1.UnsupportedServiceReason, format, args...))
	}
	if field := sourceRangeField(service); field != "" {
		refuse("Hetzner's load balancers cannot filter by source address, so the Service gets no open port: remove %s, and filter in the application or use %sdisable-public-network", field, Prefix)
	}
	if i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return cmp.Or(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP }); i >= 0 {
		port := service.Spec.Ports[i]
		refuse("Hetzner's load balancers forward only TCP, so the Service gets no open port: move the %s port %d to a Service of the type NodePort", port.Protocol, port.Port)
	}
	if slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.NodePort == 0 }) {
		refuse("Hetzner's load balancers send to node ports: set spec.allocateLoadBalancerNodePorts to true")
	}
	if families := service.Spec.IPFamilies; len(families) > 0 && !slices.Contains(families, corev1.IPv4Protocol) {
		refuse("Hetzner's load balancers reach nodes over IPv4, also for clients with IPv6: add IPv4 to spec.ipFamilies")
	}
	return errs
}

// sourceRangeField names what limits the Service's clients, or nothing. As in Kubernetes, the field wins over the
// annotation, and 0.0.0.0/0 admits everyone, unless another range limits IPv6.
func sourceRangeField(service *corev1.Service) string {
	field, ranges := "spec.loadBalancerSourceRanges", service.Spec.LoadBalancerSourceRanges
	if text := strings.TrimSpace(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 && text != "" {
		field, ranges = "the annotation "+corev1.AnnotationLoadBalancerSourceRangesKey, strings.Split(text, ",")
	}
	has := func(want string) bool {
		return slices.ContainsFunc(ranges, func(text string) bool { return strings.TrimSpace(text) == want })
	}
	limitsIPv6 := !has("::/0") && slices.ContainsFunc(ranges, func(text string) bool { return strings.Contains(text, ":") })
	if len(ranges) == 0 || (has("0.0.0.0/0") && !limitsIPv6) {
		return ""
	}
	return field
}

func targets(a *annotations, service *corev1.Service, facts Facts) *Targets {
	before := len(a.errs)
	t := &Targets{
		Private: a.flag("use-private-ip", facts.Network != nil), Hosts: !a.flag("disable-public-network", false),
		Local: service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
	}
	var err error
	if t.NodeSelector, err = labels.Parse(a.text("node-selector")); err != nil {
		a.invalid("node-selector", "give a label selector, such as pool=ingress")
	}
	switch {
	case facts.Network == nil && !t.Hosts:
		a.invalid("disable-public-network", "the cluster has no private network, so remove it")
	case facts.Network == nil && t.Private:
		a.invalid("use-private-ip", "the cluster has no private network, so remove it")
	case !t.Hosts && !t.Private:
		a.invalid("use-private-ip", "a load balancer without its public interface reaches only private addresses, so remove it")
	}
	if len(a.errs) > before {
		return nil
	}
	return t
}

// TypeNamed returns the type with a name, or the smallest if Hetzner no longer lists that.
func (f Facts) TypeNamed(name string) hcloud.LoadBalancerType {
	if i := slices.IndexFunc(f.Types, func(t hcloud.LoadBalancerType) bool { return t.Name == name }); i >= 0 {
		return f.Types[i]
	}
	retired := f.Types[0]
	retired.Name = name
	return retired
}

// chooseType leaves a load balancer its type unless another is asked for, even if that is no longer allowed.
func chooseType(a *annotations, facts Facts) hcloud.LoadBalancerType {
	name := a.lower("type")
	if lb := facts.Existing; lb != nil && (name == "" || name == lb.Type) {
		return facts.TypeNamed(lb.Type)
	}
	var offered, allowed []string
	for _, t := range facts.Types {
		offered = append(offered, t.Name)
		if list := facts.Hetzner.Spec.ServiceLoadBalancers.AllowedTypes; len(list) == 0 || slices.ContainsFunc(list, func(entry string) bool { return strings.EqualFold(strings.TrimSpace(entry), t.Name) }) {
			allowed = append(allowed, t.Name)
		}
	}
	switch {
	case len(allowed) == 0:
		a.errs = append(a.errs, reconcile.Waitf(infrav1.NotAllowedReason, "serviceLoadBalancers.allowedTypes of the HetznerCluster names none of Hetzner's types: list one of %s", strings.Join(offered, ", ")))
	case name == "":
		return facts.TypeNamed(allowed[0])
	case slices.Contains(allowed, name):
		return facts.TypeNamed(name)
	case slices.Contains(offered, name):
		a.refuse(infrav1.NotAllowedReason, "type", "choose one of "+strings.Join(allowed, ", ")+", or add it to serviceLoadBalancers.allowedTypes of the HetznerCluster")
	default:
		a.invalid("type", "choose one of "+strings.Join(allowed, ", "))
	}
	return facts.Types[len(facts.Types)-1] // It causes no further error.
}

// location returns where a new load balancer goes. It reaches only the servers of its network zone.
func location(a *annotations, facts Facts) string {
	asked, askedZone := a.lower("location"), a.lower("network-zone")
	if facts.Existing != nil {
		return facts.Existing.Location // Moving it would change its addresses.
	}
	spec := &facts.Hetzner.Spec
	home := spec.ControlPlaneLoadBalancer.Region
	if len(spec.ControlPlaneRegions) > 0 && (home == "" || !spec.ControlPlaneLoadBalancer.Enabled) {
		home = spec.ControlPlaneRegions[0]
	}
	home = cmp.Or(home, "fsn1")
	switch zone := home.Zone(); {
	case len(asked) > maxName || (asked != "" && infrav1.Region(asked).Zone() != zone):
		a.invalid("location", fmt.Sprintf("choose a location in the cluster's network zone %s, such as %s", zone, home))
	case asked == "" && askedZone != "" && askedZone != string(zone):
		a.invalid("network-zone", fmt.Sprintf("the cluster is in %s, so name that or remove it", zone))
	}
	return cmp.Or(asked, string(home))
}

// privateRange keeps a load balancer in the cluster's subnet if the network is the user's, and may be shared.
func privateRange(a *annotations, facts Facts) netip.Prefix {
	if facts.Network == nil {
		return netip.Prefix{}
	}
	within := networkspec.Range(facts.Hetzner.Spec.HCloudNetwork.SubnetCIDRBlock)
	subnets := []netip.Prefix{within}
	for _, subnet := range facts.Network.Subnets {
		if !facts.Hetzner.Status.Network.Existing && !subnet.VSwitch && subnet.Range != within {
			subnets = append(subnets, subnet.Range)
		}
	}
	if text := a.text("private-subnet-ip-range"); text != "" {
		if asked, _ := netip.ParsePrefix(text); slices.Contains(subnets, asked.Masked()) {
			within, subnets = asked.Masked(), []netip.Prefix{asked.Masked()}
		} else {
			a.refuse(infrav1.NotAllowedReason, "private-subnet-ip-range", fmt.Sprintf("choose one of the cluster's subnets %v", subnets))
		}
	}
	text := a.text("private-ipv4")
	if text == "" {
		return within
	}
	switch ip, _ := netip.ParseAddr(text); {
	case !slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(ip) }):
		a.refuse(infrav1.NotAllowedReason, "private-ipv4", fmt.Sprintf("choose an address in %v", subnets))
	case ip == facts.Network.Range.Addr().Next() || !slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(ip.Prev()) && subnet.Contains(ip.Next()) }):
		a.invalid("private-ipv4", "Hetzner keeps the network's gateway and a subnet's first and last address for itself, so choose another")
	case slices.ContainsFunc(facts.Network.Routes, func(route hcloud.Route) bool { return route.Gateway == ip && !mayBeSpare(facts.Hetzner, route) }):
		a.refuse(infrav1.NotAllowedReason, "private-ipv4", "a route of the network leads to this address, so choose another")
	default:
		return netip.PrefixFrom(ip, ip.BitLen())
	}
	return within
}

// mayBeSpare reports whether a route is one of the cluster's pod routes in a network with spare ones. Those lead to most
// of the subnet's addresses. If a server has the address, Hetzner refuses it.
func mayBeSpare(hetzner *infrav1.HetznerCluster, route hcloud.Route) bool {
	stored := record.Of(hetzner).Network
	asked := func(r infrav1.Route) bool { return networkspec.Range(string(r.Destination)) == route.Destination }
	return stored.SpareRoutes && route.Destination.Bits() > 0 && !slices.ContainsFunc(hetzner.Spec.HCloudNetwork.Routes, asked) &&
		slices.Contains(stored.Routes, infrav1.RouteRecord{Destination: route.Destination.String(), Gateway: route.Gateway.String()})
}
