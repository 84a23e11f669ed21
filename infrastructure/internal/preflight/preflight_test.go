package preflight

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/reconcile"
)

// manifests are those of a cluster with one control plane, two workers, routed pods and a public load balancer.
type manifests struct {
	Plan
	kcp      *controlplanev1.KubeadmControlPlane
	workers  *clusterv1.MachineDeployment
	template *infrav1.HCloudMachineTemplate
	others   []client.Object
}

type change func(*manifests)

func read(t *testing.T, changes ...change) *Plan {
	m := &manifests{
		Plan: Plan{Cluster: fakeapi.Cluster(), Network: &hcloud.Network{}, Hetzner: &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta("demo"), Spec: infrav1.HetznerClusterSpec{
			HCloudNetwork:            infrav1.NetworkSpec{Enabled: true, SubnetCIDRBlock: "10.0.0.0/24", PodRoutes: true},
			ControlPlaneLoadBalancer: infrav1.LoadBalancerSpec{Enabled: true, Port: 6443},
			ControlPlaneEndpoint:     &infrav1.Endpoint{Port: 443},
		}}},
		kcp:      &controlplanev1.KubeadmControlPlane{ObjectMeta: fakeapi.Meta("demo")},
		workers:  &clusterv1.MachineDeployment{ObjectMeta: fakeapi.Meta("workers"), Spec: clusterv1.MachineDeploymentSpec{Replicas: new(int32(2))}},
		template: &infrav1.HCloudMachineTemplate{ObjectMeta: fakeapi.Meta("workers")},
		others:   []client.Object{&infrav1.HCloudMachineTemplate{ObjectMeta: fakeapi.Meta("control-plane")}},
	}
	m.Cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmControlPlane", Name: "demo"}
	m.kcp.Spec.MachineTemplate.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: cloudTemplateKind, Name: "control-plane"}
	m.workers.Spec.Template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: cloudTemplateKind, Name: "workers"}
	pods("10.0.128.0/17")(m)
	for _, apply := range changes {
		apply(m)
	}
	api := fakeapi.New(append(m.others, m.kcp, m.workers, m.template)...)
	require.NoError(t, m.Read(t.Context(), api, api))
	return &m.Plan
}

func pods(ranges ...string) change {
	return func(m *manifests) { m.Cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = ranges }
}

func services(ranges ...string) change {
	return func(m *manifests) { m.Cluster.Spec.ClusterNetwork.Services.CIDRBlocks = ranges }
}

func workers(n int32) change { return func(m *manifests) { m.workers.Spec.Replicas = &n } }

func managerFlag(name, value string) change {
	return func(m *manifests) {
		m.kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.ControllerManager.ExtraArgs = []bootstrapv1.Arg{{Name: name, Value: &value}}
	}
}

func route(destination string) change {
	return func(m *manifests) {
		m.Network.Routes = []hcloud.Route{{Destination: netip.MustParsePrefix(destination)}}
	}
}

func endpoint(host string) change {
	return func(m *manifests) { m.Hetzner.Spec.ControlPlaneEndpoint.Host = host }
}

func addresses(ipv4, ipv6 bool) change {
	return func(m *manifests) {
		m.template.Spec.Template.Spec.PublicNetwork = &infrav1.PublicNetworkSpec{EnableIPv4: ipv4, EnableIPv6: ipv6}
	}
}

func firewall(direction, port string) change {
	return func(m *manifests) {
		m.Hetzner.Spec.HCloudFirewalls = append(m.Hetzner.Spec.HCloudFirewalls,
			infrav1.FirewallSpec{Name: port, Role: infrav1.RoleAll, Rules: []infrav1.FirewallRule{{Direction: direction, Protocol: "tcp", Port: port}}})
	}
}

// named gives the Cluster a name of that length, and its workers' template the name that the templates would.
func named(length int) change {
	return func(m *manifests) {
		m.Cluster.Name = strings.Repeat("c", length)
		m.template.Name, m.workers.Labels[clusterv1.ClusterNameLabel] = m.Cluster.Name+"-md-0", m.Cluster.Name
		m.workers.Spec.Template.Spec.InfrastructureRef.Name = m.template.Name
	}
}

func ownCNI(m *manifests)            { m.Hetzner.Spec.HCloudNetwork.PodRoutes = false }
func noNetwork(m *manifests)         { m.Hetzner.Spec.HCloudNetwork, m.Network = infrav1.NetworkSpec{}, nil }
func noWorkers(m *manifests)         { m.workers.Labels = nil }
func otherControlPlane(m *manifests) { m.Cluster.Spec.ControlPlaneRef.Kind = "TalosControlPlane" }
func privateOnly(m *manifests)       { m.Hetzner.Spec.ControlPlaneLoadBalancer.PrivateOnly = true }
func onHosts(m *manifests)           { m.workers.Spec.Template.Spec.InfrastructureRef.Kind = hostTemplateKind }

func wireGuard(m *manifests) {
	noNetwork(m)
	m.Hetzner.Spec.NodeAgent.Enabled, m.Hetzner.Spec.NodeSetup.PodNetwork = true, infrav1.PodNetworkWireGuard
}

type cases map[string]struct {
	changes []change
	// reason is empty if there is to be no objection.
	reason, says string
}

func (c cases) run(t *testing.T) {
	for name, test := range c {
		t.Run(name, func(t *testing.T) {
			err := read(t, test.changes...).Check()
			if test.reason == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, test.says)
			assert.True(t, reconcile.HasReason(err, test.reason), err)
		})
	}
}

func TestNames(t *testing.T) {
	const tooLong = infrav1.NameTooLongReason
	cases{
		"the longest name whose pool is accepted": {changes: []change{named(58)}},
		"a pool that Cluster API has refused":     {[]change{named(60), noWorkers}, tooLong, "63 characters"},
		"that pool under a shorter name":          {changes: []change{named(63)}},
		"a refused pool of hosts": {[]change{named(58), func(m *manifests) {
			m.others = append(m.others, &infrav1.HetznerBareMetalMachineTemplate{ObjectMeta: fakeapi.Meta(m.Cluster.Name + "-metal")})
		}}, tooLong, "-metal"},
		"another control plane's template": {changes: []change{named(58), otherControlPlane, func(m *manifests) {
			m.others = append(m.others, &infrav1.HCloudMachineTemplate{ObjectMeta: fakeapi.Meta(m.Cluster.Name + "-controlplane")})
		}}},
		"a long name and no pool at all": {changes: []change{named(63), noWorkers, func(m *manifests) { m.template.Name = "unused" }}},
		"a load balancer's name":         {[]change{func(m *manifests) { m.Hetzner.Name = strings.Repeat("h", 108) }}, tooLong, "107"},
		"a firewall's name":              {[]change{firewall("in", strings.Repeat("f", 124))}, tooLong, "hcloudFirewalls[0].name"},
	}.run(t)
}

func TestServiceRanges(t *testing.T) {
	const invalid = infrav1.ServiceCIDRInvalidReason
	cases{
		"a free part of the network": {changes: []change{services("10.0.64.0/20")}},
		"in the subnet":              {[]change{services("10.0.0.0/20")}, invalid, "the subnet 10.0.0.0/24"},
		"in the pods":                {[]change{services("10.0.192.0/20")}, invalid, "the pod range 10.0.128.0/17"},
		"in the IPv6 pods":           {[]change{pods("10.0.128.0/17", "fd00::/56"), services("10.96.0.0/12", "fd00::/112")}, invalid, "fd00::/56"},
		"a route to the Services":    {changes: []change{route("10.96.0.0/12")}},
		"inside a route to a VPN":    {changes: []change{route("10.64.0.0/10")}},
		"beside a default route":     {changes: []change{route("0.0.0.0/0")}},
		"kubeadm's default":          {[]change{pods("10.100.0.0/16")}, invalid, "10.96.0.0/12"},
		"another provider's default": {changes: []change{pods("10.100.0.0/16"), otherControlPlane}},
		"the API server's flag": {changes: []change{pods("10.100.0.0/16"), func(m *manifests) {
			m.kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{{Name: "service-cluster-ip-range", Value: new("172.20.0.0/16")}}
		}}},
		"too large for kubeadm": {[]change{services("10.96.0.0/11")}, invalid, "from /12 to /28"},
		"no network, no subnet": {changes: []change{noNetwork, services("10.0.0.0/20")}},
	}.run(t)
}

func TestPodRanges(t *testing.T) {
	const tooSmall = infrav1.PodCIDRTooSmallReason
	noSurge := func(m *manifests) {
		m.kcp.Spec.Rollout.Strategy.RollingUpdate.MaxSurge = new(intstr.FromInt32(0))
		m.workers.Spec.Rollout.Strategy.RollingUpdate.MaxSurge = new(intstr.FromString("0%"))
	}
	cases{
		"in the subnet":                  {[]change{ownCNI, pods("10.0.0.0/16")}, infrav1.PodCIDRInvalidReason, "overlaps the subnet"},
		"room for a rollout":             {changes: []change{pods("10.0.128.0/22")}},
		"none for a rollout":             {[]change{pods("10.0.128.0/22"), workers(3)}, tooSmall, "for 4 Nodes, and the replicas and a rollout need 5"},
		"rollouts without a surge":       {changes: []change{pods("10.0.128.0/22"), workers(3), noSurge}},
		"smaller parts":                  {changes: []change{pods("10.0.128.0/22"), workers(10), managerFlag("node-cidr-mask-size", "26")}},
		"larger parts":                   {[]change{pods("10.0.128.0/22"), managerFlag("node-cidr-mask-size-ipv4", "23")}, tooSmall, "for 2 Nodes"},
		"a CNI that may have an IPAM":    {changes: []change{pods("10.0.128.0/24"), ownCNI}},
		"WireGuard":                      {[]change{wireGuard, pods("10.0.128.0/17"), workers(200)}, tooSmall, "for 128 Nodes"},
		"the large flavor":               {changes: []change{wireGuard, pods("10.128.0.0/12"), workers(3000)}},
		"no allocation":                  {changes: []change{pods("10.0.128.0/26"), ownCNI, managerFlag("allocate-node-cidrs", "false")}},
		"allocation by the provider":     {[]change{pods("10.0.128.0/22"), workers(3), managerFlag("allocate-node-cidrs", "false")}, tooSmall, "for 4 Nodes"},
		"no part for the provider":       {[]change{pods("10.0.128.0/26"), managerFlag("allocate-node-cidrs", "false")}, tooSmall, "smaller than the /24"},
		"an unknown control plane":       {changes: []change{pods("10.0.128.0/26"), otherControlPlane}},
		"less than one part":             {[]change{pods("10.0.128.0/25"), ownCNI}, tooSmall, "smaller than the /24"},
		"more parts than kubeadm allows": {[]change{ownCNI, pods("fd00::/40")}, infrav1.PodCIDRInvalidReason, "a /48 or smaller"},
		"a ClusterClass's later pools": {[]change{pods("10.0.128.0/22"), noWorkers, func(m *manifests) {
			m.Cluster.Spec.Topology.Workers.MachineDeployments = []clusterv1.MachineDeploymentTopology{{Replicas: new(int32(9))}}
		}}, tooSmall, "need 10"},
	}.run(t)
}

func TestPodRangesUnderTheAgent(t *testing.T) {
	const invalid = infrav1.PodCIDRInvalidReason
	dualStack := pods("10.128.0.0/12", "fd00::/56")
	routes := func(m *manifests) {
		m.Hetzner.Spec.NodeAgent.Enabled, m.Hetzner.Spec.NodeSetup.PodNetwork = true, infrav1.PodNetworkRoutes
	}
	cases{
		"none":                       {[]change{wireGuard, pods()}, invalid, "needs a pod range"},
		"dual-stack":                 {changes: []change{wireGuard, dualStack, workers(200)}},
		"only IPv6":                  {changes: []change{wireGuard, pods("fd00::/56")}},
		"too few IPv6 parts":         {[]change{wireGuard, dualStack, workers(300)}, infrav1.PodCIDRTooSmallReason, "node-cidr-mask-size-ipv6"},
		"smaller IPv6 parts":         {changes: []change{wireGuard, dualStack, workers(300), managerFlag("node-cidr-mask-size-ipv6", "72")}},
		"too few IPv4 parts":         {[]change{wireGuard, pods("fd00::/48", "10.128.0.0/17"), workers(200)}, infrav1.PodCIDRTooSmallReason, "for 128 Nodes"},
		"one size for both":          {[]change{wireGuard, dualStack, managerFlag("node-cidr-mask-size", "26")}, invalid, "beside two pod ranges"},
		"two of one version":         {[]change{wireGuard, pods("10.128.0.0/16", "10.129.0.0/16")}, invalid, "each IP version"},
		"IPv6 over routes":           {[]change{routes, pods("10.0.128.0/17", "fd00::/56")}, invalid, "WireGuard"},
		"allocation by the provider": {changes: []change{wireGuard, managerFlag("allocate-node-cidrs", "false")}},
		"the cloud servers' gateway": {[]change{wireGuard, pods("172.16.0.0/12")}, invalid, "172.31.1.1"},
		"that with another CNI":      {changes: []change{noNetwork, pods("172.16.0.0/12")}},
	}.run(t)
}

func TestWithoutANetworkTheControlPlaneShowsHowThePodRangeIsDivided(t *testing.T) {
	p := read(t, wireGuard, pods("10.128.0.0/12"))
	cidrs, err := ReadPodCIDRs(t.Context(), fakeapi.New(p.controlPlane), p.Cluster, p.Hetzner, nil)
	require.NoError(t, err)
	require.True(t, cidrs.Limited())
	assert.Equal(t, 4096, cidrs.Nodes())
}

func TestRoutesShowHowThePodRangeIsDivided(t *testing.T) {
	p := read(t, pods("10.0.128.0/22"), route("10.0.128.0/26"), otherControlPlane)
	cidrs, err := ReadPodCIDRs(t.Context(), nil, p.Cluster, p.Hetzner, p.Network)
	require.NoError(t, err)
	require.True(t, cidrs.Limited())
	assert.Equal(t, 16, cidrs.Nodes())
}

func TestEndpoint(t *testing.T) {
	const unreachable = infrav1.EndpointUnreachableReason
	ipv6Only, private := addresses(false, true), addresses(false, false)
	cases{
		"IPv6 only":                   {[]change{noNetwork, ipv6Only}, unreachable, "MachineDeployment workers: the endpoint is an IPv4 address"},
		"IPv6 only, and no replicas":  {changes: []change{noNetwork, ipv6Only, workers(0)}},
		"IPv6 only, to a name":        {changes: []change{noNetwork, ipv6Only, endpoint("api.example.com")}},
		"IPv6 only, to IPv6":          {changes: []change{noNetwork, ipv6Only, endpoint("2001:db8::1")}},
		"IPv6 only, through a tunnel": {changes: []change{noNetwork, ipv6Only, endpoint("100.64.0.1")}},
		"IPv4 only, to IPv6":          {[]change{addresses(true, false), endpoint("2001:db8::1")}, unreachable, "enableIPv6"},
		"no address":                  {[]change{noNetwork, private}, infrav1.InvalidConfigurationReason, "no address"},
		"no gateway":                  {[]change{private}, unreachable, "0.0.0.0/0"},
		"no gateway, to the user's":   {[]change{ipv6Only, endpoint("192.0.2.1")}, unreachable, "0.0.0.0/0"},
		"a gateway":                   {changes: []change{private, route("0.0.0.0/0")}},
		"a gateway in the spec": {changes: []change{private, func(m *manifests) {
			m.Hetzner.Spec.HCloudNetwork.Routes = []infrav1.Route{{Destination: "0.0.0.0/0"}}
		}}},
		"a private load balancer":      {changes: []change{private, privateOnly}},
		"the user's load balancer":     {changes: []change{private, func(m *manifests) { m.Hetzner.Spec.ControlPlaneLoadBalancer.Name = "mine" }}},
		"hosts":                        {changes: []change{onHosts}},
		"hosts without a vSwitch":      {[]change{onHosts, privateOnly}, unreachable, "vSwitch"},
		"hosts with one":               {changes: []change{onHosts, privateOnly, func(m *manifests) { m.Network.Subnets = []hcloud.Subnet{{VSwitch: true}} }}},
		"outbound rules":               {[]change{firewall("out", "80")}, unreachable, "TCP port 443"},
		"outbound rules with the port": {changes: []change{firewall("out", "80"), firewall("out", "400-500")}},
		"inbound rules in a network":   {changes: []change{firewall("in", "22")}},
		"inbound rules without one":    {[]change{noNetwork, firewall("in", "443")}, unreachable, "KubeadmControlPlane demo: without a private network"},
		"inbound rules with the port":  {changes: []change{noNetwork, firewall("in", "6443")}},
		"a way of the user's": {changes: []change{private, func(m *manifests) {
			m.Hetzner.Annotations = map[string]string{infrav1.SkipEndpointCheckAnnotation: "true"}
		}}},
	}.run(t)
}

func TestPlanIsCompleteWithAControlPlaneAndAPool(t *testing.T) {
	assert.True(t, read(t).Complete())
	assert.True(t, read(t, otherControlPlane, noWorkers).Complete())
	assert.False(t, read(t, noWorkers).Complete())
	assert.False(t, read(t, func(m *manifests) { m.template.Name = "other" }).Complete())
	assert.False(t, read(t, named(58)).Complete(), "a second pool may have been refused")
}
