package servicespec

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	lb11   = hcloud.LoadBalancerType{Name: "lb11", MaxServices: 5, MaxTargets: 25, MaxCertificates: 10}
	lb21   = hcloud.LoadBalancerType{Name: "lb21", MaxServices: 15, MaxTargets: 75, MaxCertificates: 25}
	subnet = netip.MustParsePrefix("10.0.0.0/24")
	second = netip.MustParsePrefix("10.0.1.0/24")
)

type input struct {
	*corev1.Service
	Facts
}

// newInput takes annotations as name=value, with spaces between them.
func newInput(annotations string, change func(*input)) *input {
	in := &input{Service: &corev1.Service{}, Facts: Facts{
		Hetzner: &infrav1.HetznerCluster{Spec: infrav1.HetznerClusterSpec{
			ControlPlaneRegions:  []infrav1.Region{"nbg1"},
			HCloudNetwork:        infrav1.NetworkSpec{Enabled: true, SubnetCIDRBlock: "10.0.0.0/24"},
			ServiceLoadBalancers: infrav1.ServiceLoadBalancersSpec{Enabled: true, AllowedDomains: []string{"example.com", " *.Example.org."}},
		}},
		Network: &hcloud.Network{Range: netip.MustParsePrefix("10.0.0.0/16"), Subnets: []hcloud.Subnet{{Range: subnet}, {Range: second}}, Routes: []hcloud.Route{{Gateway: netip.MustParseAddr("10.0.0.200")}}},
		Types:   []hcloud.LoadBalancerType{lb11, lb21},
	}}
	in.Spec.Ports, in.Annotations = []corev1.ServicePort{{Port: 443, NodePort: 30443}}, map[string]string{}
	for pair := range strings.FieldsSeq(annotations) {
		name, value, _ := strings.Cut(pair, "=")
		in.Annotations[Prefix+name] = value
	}
	if change != nil {
		change(in)
	}
	return in
}

func local(in *input) {
	in.Spec.ExternalTrafficPolicy, in.Spec.HealthCheckNodePort = corev1.ServiceExternalTrafficPolicyLocal, 31000
}

func noNetwork(in *input) { in.Network = nil }

func TestAnnotationsChangeJustWhatTheyName(t *testing.T) {
	web := hcloud.HTTPOptions{CookieName: "HCLBSTICKY", CookieLifetime: 5 * time.Minute, IdleTimeout: 50 * time.Second}
	https := func(s *Spec) { s.Ports[0].Protocol, s.Ports[0].HTTP = "https", web }
	for name, test := range map[string]struct {
		annotations string
		change      func(*input)
		want        func(*Spec)
	}{
		"none":           {want: func(*Spec) {}},
		"only written":   {annotations: "id=7 ipv4=192.0.2.1 ipv6=2001:db8::1 name= type=", want: func(*Spec) {}},
		"no network":     {change: noNetwork, want: func(s *Spec) { s.PrivateRange, s.Targets.Private = netip.Prefix{}, false }},
		"names":          {annotations: "name=Front ipv4-rdns=A.example.com. ipv6-rdns=b.example.com", want: func(s *Spec) { s.Name, s.IPv4Name, s.IPv6Name = "Front", "a.example.com", "b.example.com" }},
		"kind and place": {annotations: "type=LB21 location=HEL1 network-zone=us-east algorithm-type=least_connections", want: func(s *Spec) { s.Type, s.Location, s.Algorithm = lb21, "hel1", "least_connections" }},
		"own zone":       {annotations: "network-zone=eu-central", want: func(*Spec) {}},
		"smallest allowed type": {
			change: func(in *input) { in.Hetzner.Spec.ServiceLoadBalancers.AllowedTypes = []string{"LB21"} }, want: func(s *Spec) { s.Type = lb21 },
		},
		"type and location stay": {annotations: "location=ash", change: func(in *input) {
			in.Existing, in.Hetzner.Spec.ServiceLoadBalancers.AllowedTypes = &hcloud.LoadBalancer{Type: "lb21", Location: "fsn1"}, []string{"lb11"}
		}, want: func(s *Spec) { s.Type, s.Location = lb21, "fsn1" }},
		"as editors save them": {change: func(in *input) { in.Annotations[Prefix+"uses-proxyprotocol"] = "\uFEFF True\r\n" }, want: func(s *Spec) { s.Ports[0].ProxyProtocol = true }},
		"status":               {annotations: "hostname=lb.example.com ipv6-disabled=true disable-private-ingress=true", want: func(s *Spec) { s.Ingress = Ingress{Hostname: "lb.example.com"} }},
		"private":              {annotations: "disable-public-network=true", want: func(s *Spec) { s.Public, s.Targets.Hosts = false, false }},
		"public targets":       {annotations: "use-private-ip=false", want: func(s *Spec) { s.Targets.Private = false }},
		"subnet":               {annotations: "private-subnet-ip-range=10.0.1.0/24", want: func(s *Spec) { s.PrivateRange = second }},
		"address":              {annotations: "private-ipv4=10.0.1.9", want: func(s *Spec) { s.PrivateRange = netip.MustParsePrefix("10.0.1.9/32") }},
		"open to everyone":     {change: func(in *input) { in.Spec.LoadBalancerSourceRanges = []string{" 0.0.0.0/0", "::/0"} }, want: func(*Spec) {}},
		"local": {change: local, want: func(s *Spec) {
			c := &s.Ports[0].Check
			s.Targets.Local, c.Protocol, c.Port, c.Path, c.StatusCodes = true, "http", 31000, "/healthz", []string{"2??"}
		}},
		"local with the proxy protocol": {annotations: "uses-proxyprotocol=true", change: local, want: func(s *Spec) { s.Targets.Local, s.Ports[0].ProxyProtocol = true, true }},
		"local with a check of its own": {annotations: "health-check-port=30001", change: local, want: func(s *Spec) { s.Targets.Local, s.Ports[0].Check.Port = true, 30001 }},
		"health check": {
			annotations: "health-check-protocol=http health-check-interval=1m health-check-timeout=20 health-check-retries=5 health-check-http-domain=example.com " +
				"health-check-http-path=/up health-check-http-validate-certificate=true http-status-codes=401,2??",
			want: func(s *Spec) {
				s.Ports[0].Check = hcloud.HealthCheck{Protocol: "https", Port: 30443, Retries: 5, Interval: time.Minute, Timeout: 20 * time.Second, Domain: "example.com", Path: "/up", StatusCodes: []string{"2??", "401"}}
			},
		},
		"a tuned check of an HTTP service is HTTP": {annotations: "protocol=http health-check-retries=2", want: func(s *Spec) {
			p := &s.Ports[0]
			p.Protocol, p.HTTP, p.Check.Protocol, p.Check.Path, p.Check.StatusCodes = "http", web, "http", "/", []string{"2??", "3??"}
		}},
		"http": {annotations: "protocol=HTTP http-sticky-sessions=true http-cookie-name=Sid http-cookie-lifetime=1h http-timeout-idle=90s", want: func(s *Spec) {
			s.Ports[0].Protocol, s.Ports[0].HTTP = "http", hcloud.HTTPOptions{CookieName: "Sid", CookieLifetime: time.Hour, IdleTimeout: 90 * time.Second, StickySessions: true}
		}},
		"uploaded": {annotations: "protocol=https http-certificates=shop,7, http-redirect-http=true", want: func(s *Spec) {
			https(s)
			s.Ports[0].HTTP.Redirect, s.Certificates.Existing = true, []string{"7", "shop"}
		}},
		"managed": {
			annotations: "protocol=https certificate-type=managed http-managed-certificate-domains=Example.com,example.com.,*.example.org,a.b.example.org " +
				"http-managed-certificate-name=shop http-managed-certificate-acme-staging=true",
			want: func(s *Spec) {
				https(s)
				s.Certificates = Certificates{Domains: []string{"*.example.org", "a.b.example.org", "example.com"}, Name: "shop", Staging: true}
			},
		},
		"without effect": {annotations: "http-certificates=shop tpye=lb21", want: func(s *Spec) {
			s.Notices = []string{"these annotations are unknown, or have no effect with the Service's other settings: " + Prefix + "http-certificates, " + Prefix + "tpye"}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			want := Spec{
				Type: lb11, Location: "nbg1", Algorithm: "round_robin", Public: true, PrivateRange: subnet,
				Targets: &Targets{Private: true, Hosts: true}, Ingress: Ingress{IPv6: true, Private: true},
				Ports: []hcloud.Service{{Protocol: "tcp", ListenPort: 443, DestinationPort: 30443, Check: hcloud.HealthCheck{
					Protocol: "tcp", Port: 30443, Retries: 2, Interval: 3 * time.Second, Timeout: 3 * time.Second,
				}}},
			}
			test.want(&want)
			in := newInput(test.annotations, test.change)
			got, err := For(in.Service, in.Facts)
			require.NoError(t, err)
			assert.True(t, got.Targets.NodeSelector.Empty())
			got.Targets.NodeSelector = nil
			assert.Equal(t, want, got)
		})
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	const managed = "protocol=https certificate-type=managed http-managed-certificate-domains="
	unsupported, invalid, notAllowed := infrav1.UnsupportedServiceReason, infrav1.InvalidAnnotationReason, infrav1.NotAllowedReason
	for _, test := range []struct {
		annotations  string
		change       func(*input)
		reason, word string
	}{
		{"type=huge", func(in *input) { in.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"} }, unsupported, "spec.loadBalancerSourceRanges"},
		{"", func(in *input) { in.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey] = "::/0" }, unsupported, corev1.AnnotationLoadBalancerSourceRangesKey},
		{"", func(in *input) { in.Spec.LoadBalancerSourceRanges = []string{"0.0.0.0/0", "2001:db8::/32"} }, unsupported, "spec.loadBalancerSourceRanges"},
		{"", func(in *input) { in.Spec.Ports[0].Protocol = corev1.ProtocolUDP }, unsupported, "UDP port 443"},
		{"", func(in *input) { in.Spec.Ports[0].Protocol = corev1.ProtocolSCTP }, unsupported, "SCTP"},
		{"", func(in *input) { in.Spec.Ports[0].NodePort = 0 }, unsupported, "allocateLoadBalancerNodePorts"},
		{"", func(in *input) { in.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol} }, unsupported, "ipFamilies"},
		{"", func(in *input) { in.Spec.LoadBalancerIP = "192.0.2.1" }, infrav1.InvalidConfigurationReason, "loadBalancerIP"},
		{"", func(in *input) {
			for port := range int32(5) {
				in.Spec.Ports = append(in.Spec.Ports, corev1.ServicePort{Port: port + 1, NodePort: 30000 + port})
			}
		}, infrav1.InvalidConfigurationReason, "6 ports"},
		{"type=huge", nil, invalid, "lb11, lb21"},
		{"type=lb21", func(in *input) { in.Hetzner.Spec.ServiceLoadBalancers.AllowedTypes = []string{"lb11"} }, notAllowed, "allowedTypes"},
		{"", func(in *input) { in.Hetzner.Spec.ServiceLoadBalancers.AllowedTypes = []string{"lb99"} }, notAllowed, "names none"},
		{"location=ash", nil, invalid, "eu-central"},
		{"network-zone=us-west", nil, invalid, "eu-central"},
		{"node-selector=a==b==c", nil, invalid, "node-selector"},
		{"use-private-ip=true", noNetwork, invalid, "no private network"},
		{"disable-public-network=true", noNetwork, invalid, "no private network"},
		{"disable-public-network=true use-private-ip=false", nil, invalid, "use-private-ip"},
		{"ipv6-disabled=yes", nil, invalid, `"true" or "false"`},
		{"hostname=192.0.2.1", nil, invalid, "DNS name"},
		{"name=" + strings.Repeat("a", 129), nil, invalid, "128"},
		{"node-selector=" + strings.Repeat("a", 1<<16), nil, invalid, "32 KiB"},
		{"health-check-interval=2s", nil, invalid, "from 3s"},
		{"health-check-port=65536", nil, invalid, "65535"},
		{"health-check-protocol=http health-check-http-path=up", nil, invalid, "starts with /"},
		{"health-check-protocol=http http-status-codes=ok", nil, invalid, "http-status-codes"},
		{"protocol=udp", nil, invalid, "tcp, http, https"},
		{"protocol=https", nil, invalid, "needs a certificate"},
		{"protocol=https http-certificates=a http-redirect-http=true", func(in *input) { in.Spec.Ports[0].Port = 80 }, invalid, "port 443"},
		{"private-ipv4=10.9.0.1", nil, notAllowed, "10.0.0.0/24"},
		{"private-ipv4=10.0.0.1", nil, invalid, "gateway"},
		{"private-ipv4=10.0.0.255", nil, invalid, "last address"},
		{"private-ipv4=10.0.1.0", nil, invalid, "first"},
		{"private-ipv4=10.0.0.200", nil, notAllowed, "route"},
		{"private-ipv4=10.0.1.9", func(in *input) { in.Hetzner.Status.Network.Existing = true }, notAllowed, "10.0.0.0/24"},
		{"private-subnet-ip-range=10.0.1.0/24", func(in *input) { in.Hetzner.Status.Network.Existing = true }, notAllowed, "10.0.0.0/24"},
		{managed, nil, invalid, "DNS names"},
		{managed + "www.example.com", nil, notAllowed, "www.example.com"},
		{managed + "example.org", nil, notAllowed, "allowedDomains"},
		{managed + "badexample.org", nil, notAllowed, "allowedDomains"},
	} {
		in := newInput(test.annotations, test.change)
		_, err := For(in.Service, in.Facts)
		assert.True(t, reconcile.HasReason(err, test.reason), "%.80s: %v", test.annotations, err)
		assert.ErrorContains(t, err, test.word)
	}
}

func TestAddressWithASpareRouteCanBeChosen(t *testing.T) {
	for name, test := range map[string]struct {
		destination    string
		spare, allowed bool
		inSpec         []infrav1.Route
	}{
		"a spare route":          {destination: "10.0.250.0/24", spare: true, allowed: true},
		"a Node's":               {destination: "10.0.250.0/24"},
		"the NAT gateway's":      {destination: "0.0.0.0/0", spare: true},
		"one that the spec asks": {destination: "10.0.250.0/24", spare: true, inSpec: []infrav1.Route{{Destination: "10.0.250.0/24", Gateway: "10.0.0.10"}}},
	} {
		in := newInput("private-ipv4=10.0.0.10", func(in *input) {
			in.Network.Routes = []hcloud.Route{{Destination: netip.MustParsePrefix(test.destination), Gateway: netip.MustParseAddr("10.0.0.10")}}
			in.Hetzner.Spec.HCloudNetwork.Routes = test.inSpec
			in.Hetzner.Status.Record.Network = infrav1.NetworkRecord{SpareRoutes: test.spare, Routes: []infrav1.RouteRecord{{Destination: test.destination, Gateway: "10.0.0.10"}}}
		})
		_, err := For(in.Service, in.Facts)
		assert.Equal(t, test.allowed, err == nil, "%s: %v", name, err)
	}
}

func TestAnAttemptToTurnThePublicInterfaceOffNeverCountsAsPublic(t *testing.T) {
	for _, in := range []*input{newInput("disable-public-network=ture", nil), newInput("disable-public-network=true", noNetwork)} {
		spec, err := For(in.Service, in.Facts)
		require.Error(t, err)
		assert.False(t, spec.Public)
	}
}

func TestOnlyAllowedCertificatesResolve(t *testing.T) {
	project := []*hcloud.Certificate{
		{Meta: hcloud.Meta{ID: 1, Name: "Shop"}}, {Meta: hcloud.Meta{ID: 2, Name: "blog"}}, {Meta: hcloud.Meta{ID: 3, Name: "bank"}},
		{Meta: hcloud.Meta{ID: 4, Name: "later", Labels: hcloud.Labels{infrav1.RoleLabel: string(infrav1.ServiceCertificateRole)}}},
	}
	limits := infrav1.ServiceLoadBalancersSpec{AllowedCertificates: []string{"shop ", "2", "later"}}
	ids, err := Certificates{Existing: []string{"blog", "1", "Shop"}}.Resolve(limits, project)
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 2}, ids)
	for text, reason := range map[string]string{"bank": infrav1.NotAllowedReason, "3": infrav1.NotAllowedReason, "4": infrav1.NotAllowedReason, "none": infrav1.NotAllowedReason, "later": infrav1.CertificateNotFoundReason} {
		_, err := Certificates{Existing: []string{"1", text}}.Resolve(limits, project)
		assert.True(t, reconcile.HasReason(err, reason), "%s: %v", text, err)
	}
}
