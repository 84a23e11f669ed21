package cloud_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func privateOnly(m *machine) { m.hcloud.Spec.PublicNetwork = &infrav1.PublicNetworkSpec{} }

func TestExistingResourcesAreUsedAndLeftAsFound(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(useBrought)
	w.blocked(f.hetzner, infrav1.NetworkNotFoundReason, `"shared"`)
	w.process.Load().stop()
	bringResources(w)
	w.addDefaultRoute()
	before := w.project()
	w.start()
	cp, private := f.add("cp", controlPlane), f.add("private", privateOnly)
	f.up()

	for _, m := range []*machine{cp, private} {
		server := w.serverOf(t, m)
		assert.True(t, netip.MustParsePrefix("10.0.7.0/24").Contains(one(t, server.PrivateNets).IP), "%s is in the cluster's subnet", server.Name)
		assert.Equal(t, 1, server.Boots, "%s had its address at its first boot", server.Name)
	}
	assert.Equal(t, []int64{before.Firewalls[0].ID}, w.serverOf(t, cp).Firewalls)
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		network, lb := one(c, p.Networks), one(c, p.LoadBalancers)
		assert.Equal(c, before.Networks[0].Labels, network.Labels)
		assert.Len(c, network.Routes, 3)
		assert.Equal(c, "lb21", lb.Type)
		assert.Len(c, lb.Services, 2)
		assert.Len(c, lb.Targets, 1)
	})

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudNetwork.Routes[0].Destination = "10.0.64.0/25" })
	w.blocked(f.hetzner, infrav1.RouteConflictReason, "10.0.64.0/24")

	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		s.ControlPlaneLoadBalancer.Algorithm = "least_connections"
		s.ControlPlaneLoadBalancer.ExtraServices = []infrav1.ServiceSpec{{ListenPort: 25, DestinationPort: 2525}}
	})
	w.condition(f.hetzner, infrav1.LoadBalancerReadyCondition, infrav1.PortTakenReason, "port 25")
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Equal(c, "least_connections", p.LoadBalancers[0].Algorithm)
	})

	second := w.draft(w.namespaces[0], "second").apply(spec(func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneLoadBalancer.Name = "FRONT" }))
	w.blocked(second.hetzner, infrav1.OwnershipConflictReason, f.ownerID())
	second.down()
	f.down()
	assert.Empty(t, before.Diff(w.project()))
}

func TestNetworkWithTheClustersLabelIsUsedAndKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	_, _, err := w.console.Network.Create(t.Context(), hcloud.NetworkCreateOpts{
		Name: "demo", IPRange: ipNet("10.0.0.0/16"), Labels: map[string]string{"caph-cluster-demo": "owned"},
		Subnets: []hcloud.NetworkSubnet{{Type: "cloud", IPRange: ipNet("10.0.0.0/24"), NetworkZone: "eu-central"}},
	})
	require.NoError(t, err)
	before := w.project()
	f := w.newFleet()
	m := f.add("worker")
	f.up()
	assert.Equal(t, before.Networks[0].ID, one(t, w.serverOf(t, m).PrivateNets).Network)
	f.down()
	assert.Empty(t, before.Diff(w.project()))
}

func TestPrivateClusterHasNoPublicAddress(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(everything, spec(func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneLoadBalancer.PrivateOnly = true }))
	m := f.add("cp", controlPlane, privateOnly)
	f.up()
	p := w.project()
	assert.False(t, p.Servers[0].IPv4.IsValid() || p.Servers[0].IPv6.IsValid())
	assert.False(t, p.LoadBalancers[0].Public)
	assert.Equal(t, hetznersim.Route{Destination: netip.MustParsePrefix("0.0.0.0/0"), Gateway: netip.MustParseAddr("10.0.0.200")}, one(t, p.Networks[0].Routes))
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, p.LoadBalancers[0].PrivateNets[0].IP.String(), read(w, c, f.hetzner).Spec.ControlPlaneEndpoint.Host)
		assert.Equal(c, clusterv1.MachineInternalIP, one(c, read(w, c, m.hcloud).Status.Addresses).Type)
	})
}

func TestFirewallsFollowRolesAndEdits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	bringResources(w)
	f := w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudFirewalls = []infrav1.FirewallSpec{sshFirewall("api", infrav1.RoleControlPlane), {Name: "missing", Role: infrav1.RoleWorker, Existing: true}}
	}))
	cp, worker := f.add("cp", controlPlane), f.add("worker")
	w.ready(cp.hcloud)
	w.blocked(f.hetzner, infrav1.FirewallNotFoundReason, `"missing"`)
	w.blocked(worker.hcloud, infrav1.FirewallNotFoundReason, `"missing"`)
	assert.Len(t, w.project().Servers, 1, "no server starts without its firewall")

	guarded := func(want map[string][]string) {
		t.Helper()
		f.up()
		w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
			got := map[string][]string{}
			for _, firewall := range p.Firewalls {
				got[firewall.Name] = nil
				for _, server := range p.Servers {
					if slices.Contains(server.Firewalls, firewall.ID) {
						got[firewall.Name] = append(got[firewall.Name], server.Name)
					}
				}
			}
			assert.Equal(c, want, got)
		})
	}
	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudFirewalls[1].Name = "corporate" })
	guarded(map[string][]string{"demo-api": {"cp"}, "corporate": {"worker"}})
	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudFirewalls[0].Role = infrav1.RoleWorker })
	guarded(map[string][]string{"demo-api": {"worker"}, "corporate": {"worker"}})

	w.sim.SetHooks(hetznersim.Hooks{Before: func(hetznersim.Request) hetznersim.Effect {
		assert.NotEmpty(t, w.serverOf(t, worker).Firewalls, "the new firewall comes before the old ones go")
		return hetznersim.Effect{}
	}})
	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudFirewalls = []infrav1.FirewallSpec{sshFirewall("all", infrav1.RoleAll)}
	})
	guarded(map[string][]string{"demo-all": {"cp", "worker"}, "corporate": nil})

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudFirewalls[0].Rules = nil })
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Empty(c, p.Firewalls[1].Rules) })
}

func TestLoadBalancerFollowsItsSpec(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudNetwork = infrav1.NetworkSpec{}
		s.ControlPlaneEndpoint.Host = "api.example.com"
	}))
	cp := f.add("cp", controlPlane)
	f.up()
	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		lb := &s.ControlPlaneLoadBalancer
		lb.Type, lb.Algorithm, lb.EnableProxyProtocol = "lb21", "least_connections", true
		lb.ExtraServices = []infrav1.ServiceSpec{{Protocol: infrav1.ProtocolTCP, ListenPort: 8132, DestinationPort: 30132}}
		lb.HealthCheck = &infrav1.HealthCheckSpec{Protocol: infrav1.ProtocolHTTPS, Path: "/readyz", IntervalSeconds: 3, Retries: 2, StatusCodes: []string{"200"}}
	})
	w.blocked(f.hetzner, infrav1.WaitingForMachinesReason, infrav1.ProxyProtocolAnnotation, infrav1.HTTPHealthCheckAnnotation, "cp")
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		lb := p.LoadBalancers[0]
		assert.Equal(c, []string{"lb21", "least_connections"}, []string{lb.Type, lb.Algorithm})
		assert.Equal(c, []hetznersim.Target{{Server: p.Servers[0].ID}}, lb.Targets)
		require.Len(c, lb.Services, 2)
		assert.Equal(c, []int{8132, 30132}, []int{lb.Services[1].ListenPort, lb.Services[1].DestinationPort})
		assert.False(c, lb.Services[0].ProxyProtocol)
		assert.Equal(c, "tcp", lb.Services[0].HealthCheck.Protocol)
	})

	annotate(w, cp.hcloud, infrav1.ProxyProtocolAnnotation, "true")
	annotate(w, cp.hcloud, infrav1.HTTPHealthCheckAnnotation, "true")
	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneLoadBalancer.ExtraServices = nil })
	f.up()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		service := one(c, p.LoadBalancers[0].Services)
		assert.True(c, service.ProxyProtocol)
		assert.Equal(c, hetznersim.HealthCheck{
			Protocol: "http", TLS: true, Port: 6443, Path: "/readyz", StatusCodes: []string{"200"}, Interval: 3 * time.Second, Timeout: 3 * time.Second, Retries: 2,
		}, service.HealthCheck)
	})
	assert.Equal(t, "api.example.com", read(w, t, f.hetzner).Spec.ControlPlaneEndpoint.Host, "the user's own endpoint stays")
}

func TestTargetsKeepTheAPIReachableThroughARollout(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(func(f *fleet) {
		f.cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{APIGroup: "controlplane.cluster.x-k8s.io", Kind: "KubeadmControlPlane", Name: "demo"}
	})
	targets := func(machines ...*machine) {
		t.Helper()
		f.settle()
		var want []hetznersim.Target
		for _, m := range machines {
			want = append(want, hetznersim.Target{Server: w.serverOf(t, m).ID, UsePrivateIP: true})
		}
		w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
			assert.ElementsMatch(c, want, p.LoadBalancers[0].Targets)
		})
	}
	old := f.add("old", controlPlane, func(m *machine) { m.owner.Finalizers = []string{clusterv1.MachineFinalizer} })
	targets(old)
	next := f.add("next", controlPlane)
	targets(old)
	editStatus(w, next.owner, func(m *clusterv1.Machine) {
		conditions.Set(m, metav1.Condition{Type: "APIServerPodHealthy", Status: metav1.ConditionTrue, Reason: "Running"})
	})
	targets(old, next)
	w.delete(old.owner)
	targets(next)
}

func TestControlPlaneElsewhereNeedsNoEndpoint(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare, func(f *fleet) {
		f.hetzner.Annotations = map[string]string{infrav1.AllowEmptyEndpointAnnotation: "true"}
		f.hetzner.Spec.ControlPlaneEndpoint, f.hetzner.Spec.ControlPlaneRegions = nil, []infrav1.Region{}
	})
	m := f.add("worker", func(m *machine) { m.owner.Spec.FailureDomain = "nbg1" })
	w.ready(m.hcloud)
	w.blocked(f.hetzner, infrav1.WaitingForEndpointReason)
	edit(w, f.cluster, func(c *clusterv1.Cluster) {
		c.Spec.ControlPlaneEndpoint = clusterv1.APIEndpoint{Host: "hosted.example.com", Port: 443}
	})
	f.up()
}
