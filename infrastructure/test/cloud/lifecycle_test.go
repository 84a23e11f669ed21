package cloud_test

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestClusterFromCreationToDeletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	before := w.project()
	f := w.newFleet(everything)
	cp, worker := f.add("cp", controlPlane, spread), f.add("worker")
	f.up()

	p, ownerID := w.project(), f.ownerID()
	network, lb, server := one(t, p.Networks), one(t, p.LoadBalancers), w.serverOf(t, cp)
	roles := map[string]string{"demo": "cluster-network", "demo-ssh": "machine-firewall", "demo-spread": "machine-placement", lb.Name: "control-plane"}
	for name, meta := range map[string]hetznersim.Meta{"demo": network.Meta, "demo-ssh": one(t, p.Firewalls).Meta, "demo-spread": one(t, p.PlacementGroups).Meta, lb.Name: lb.Meta} {
		assert.Equal(t, name, meta.Name)
		assert.Equal(t, map[string]string{"caph-cluster-demo": "owned", infrav1.OwnerLabel: ownerID, infrav1.RoleLabel: roles[name]}, meta.Labels)
	}
	assert.Regexp(t, `^demo-kube-apiserver-\w{5}$`, lb.Name)
	assert.Equal(t, netip.MustParsePrefix("10.0.0.0/24"), one(t, network.Subnets).IPRange)
	service := one(t, lb.Services)
	assert.Equal(t, []int{443, 6443}, []int{service.ListenPort, service.DestinationPort})
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Equal(c, []hetznersim.Target{{Server: server.ID, UsePrivateIP: true}}, p.LoadBalancers[0].Targets)
	})

	assert.Equal(t, map[string]string{
		"caph-cluster-demo": "owned", infrav1.OwnerLabel: ownerID, infrav1.RoleLabel: "machine", "machine.caph-name": "cp", "machine_type": "control_plane",
	}, server.Labels)
	assert.Equal(t, "worker", w.serverOf(t, worker).Labels["machine_type"])
	assert.Equal(t, bootstrapData, server.UserData)
	assert.Len(t, server.SSHKeys, 1)
	assert.Equal(t, p.PlacementGroups[0].ID, server.PlacementGroup)
	assert.Equal(t, []int64{p.Firewalls[0].ID}, server.Firewalls)
	assert.Zero(t, w.writes("POST /firewalls/{id}/actions/*"), "the firewall is part of the order, and so in force from the first packet")

	w.eventually(func(c *assert.CollectT) {
		hetzner, hcloud := read(w, c, f.hetzner), read(w, c, cp.hcloud)
		assert.Equal(c, &infrav1.Endpoint{Host: lb.IPv4.String(), Port: 443}, hetzner.Spec.ControlPlaneEndpoint)
		assert.Equal(c, infrav1.FailureDomains{{Name: "fsn1", ControlPlane: new(true)}}, hetzner.Status.FailureDomains)
		assert.True(c, hetzner.Status.Initialization.Done())
		assert.True(c, hcloud.Status.Initialization.Done())
		assert.Equal(c, "hcloud://"+strconv.FormatInt(server.ID, 10), hcloud.Spec.ProviderID)
		assert.Equal(c, []clusterv1.MachineAddress{
			{Type: clusterv1.MachineInternalIP, Address: server.PrivateNets[0].IP.String()},
			{Type: clusterv1.MachineExternalIP, Address: server.IPv4.String()},
			{Type: clusterv1.MachineExternalIP, Address: server.IPv6.Addr().Next().String()},
		}, hcloud.Status.Addresses)
	})

	f.down()
	assert.Empty(t, before.Diff(w.project()))
	assert.Zero(t, w.writes("POST /servers/{id}/actions/*"), "a drained server without volumes is deleted outright")
}

func TestCostIsInStatusAndMetrics(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(withGateway)
	public := f.add("public")
	private := f.add("private", machineSpec(func(s *infrav1.HCloudMachineSpec) { s.PublicNetwork = &infrav1.PublicNetworkSpec{} }))
	f.up()

	pricing, _, err := w.console.Pricing.Get(t.Context())
	require.NoError(t, err)
	number := func(text string) float64 {
		value, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		return value
	}
	price := map[string]float64{}
	for _, each := range pricing.ServerTypes {
		for _, at := range each.Pricings {
			price[each.ServerType.Name+at.Location.Name] = number(at.Monthly.Net)
		}
	}
	for _, each := range pricing.LoadBalancerTypes {
		for _, at := range each.Pricings {
			price[each.LoadBalancerType.Name+at.Location.Name] = number(at.Monthly.Net)
		}
	}
	for _, each := range pricing.PrimaryIPs {
		for _, at := range each.Pricings {
			price[each.Type+at.Location] = number(at.Monthly.Net)
		}
	}
	server, address, lb := price["cpx22fsn1"], price["ipv4fsn1"], price["lb11fsn1"]
	require.Positive(t, server*address*lb)
	text := func(value float64) string { return strconv.FormatFloat(value, 'f', 2, 64) }

	w.eventually(func(c *assert.CollectT) {
		cost := read(w, c, f.hetzner).Status.MonthlyCost
		require.NotNil(c, cost)
		assert.Equal(c, text(2*server+address+lb), cost.Net)
		assert.Greater(c, number(cost.Gross), number(cost.Net))
		s := w.scrape(c)
		assert.Equal(c, text(server), text(s.Sum("werft_hcloudmachine_monthly_cost", "name="+private.hcloud.Name, "cluster=demo", "currency=EUR")))
		assert.Equal(c, text(server+address), text(s.Sum("werft_hcloudmachine_monthly_cost", "name="+public.hcloud.Name)))
		assert.Equal(c, cost.Net, text(s.Sum("werft_hetznercluster_monthly_cost", "namespace="+w.namespaces[0])))
	})
}

func TestSettledObjectsCauseNoWritesEvenAcrossARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(everything, spec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudLabels = map[string]string{"team": "a"}
		s.ControlPlaneLoadBalancer.HealthCheck = &infrav1.HealthCheckSpec{Protocol: infrav1.ProtocolHTTPS, Path: "/readyz"}
		s.ControlPlaneLoadBalancer.ExtraServices = []infrav1.ServiceSpec{{Protocol: infrav1.ProtocolHTTP}, {ListenPort: 8132}}
	}))
	f.add("cp", controlPlane, spread)
	f.settle()

	w.sim.ResetRequests()
	w.restart()
	w.firstPass()
	w.fullReads(3)
	assert.Zero(t, w.writes(""))
	assert.Zero(t, w.process.Load().writes.Load())
	assert.Zero(t, w.sim.Counts(hetznersim.Filter{Route: "GET /servers/{id}"}).Total(), "no server is read on its own")
}

// TestMoveAndReapplyChangeNothing does to the objects what clusterctl move and `kubectl replace` do.
func TestMoveAndReapplyChangeNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	empty := w.project()
	f := w.newFleet(everything)
	cp := f.add("cp", controlPlane, spread)
	f.settle()
	ownerID, endpoint := f.ownerID(), read(w, t, f.hetzner).Spec.ControlPlaneEndpoint
	edit(w, cp.owner, func(m *clusterv1.Machine) { m.Spec.ProviderID = read(w, t, cp.hcloud).Spec.ProviderID }) // As Cluster API does.
	w.sim.ResetRequests()

	w.process.Load().stop()
	for _, obj := range []client.Object{f.hetzner, cp.hcloud} {
		moved := w.latest(t, obj)
		require.NoError(t, env.Client.Patch(t.Context(), reconcile.Copy(obj), client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`))))
		w.delete(obj)
		moved.SetResourceVersion("")
		w.create(moved)
	}
	w.start()
	f.settle()

	edit(w, f.hetzner, func(c *infrav1.HetznerCluster) {
		c.Annotations, c.Finalizers, c.Spec.ControlPlaneEndpoint.Host = nil, nil, ""
	})
	edit(w, cp.hcloud, func(m *infrav1.HCloudMachine) { m.Annotations, m.Finalizers, m.Spec.ProviderID = nil, nil, "" })
	f.settle()
	assert.Equal(t, ownerID, f.ownerID())
	assert.Equal(t, endpoint, read(w, t, f.hetzner).Spec.ControlPlaneEndpoint)
	assert.Equal(t, infrav1.CloudProviderID(w.serverOf(t, cp).ID), read(w, t, cp.hcloud).Spec.ProviderID)
	assert.Zero(t, w.writes(""))

	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestPausedFilteredAndSkippedObjectsAreLeftAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful, secondNamespace, func(w *world) { w.watchFilter = "mine" })
	mine := func(f *fleet) {
		f.hetzner.Labels[clusterv1.WatchLabel], f.cluster.Labels[clusterv1.WatchLabel] = "mine", "mine"
	}
	skipped := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespaces[1]}}
	annotate(w, skipped, infrav1.SkipNamespaceAnnotation, "True")
	w.restart() // Its cache then holds the annotation before any object.

	paused := w.draft(w.namespaces[0], "paused").apply(mine, func(f *fleet) { f.cluster.Spec.Paused = new(true) })
	ignored := []*fleet{w.draft(w.namespaces[0], "filtered").apply(), w.draft(w.namespaces[1], "skipped").apply(mine), w.draft(env.Namespace(t), "elsewhere").apply(mine)}
	for _, f := range append(ignored, paused) {
		f.add(f.cluster.Name + "-0")
	}
	active := w.draft(w.namespaces[0], "active").apply(mine)
	active.add("active-0")
	active.settle()

	assert.Equal(t, "active", one(t, w.project().Networks).Name)
	assert.Equal(t, "active-0", one(t, w.project().Servers).Name)
	w.condition(paused.hetzner, clusterv1.PausedCondition, clusterv1.PausedReason)
	w.condition(paused.machines[0].hcloud, clusterv1.PausedCondition, clusterv1.PausedReason)
	for _, f := range ignored {
		assert.Empty(t, read(w, t, f.hetzner).Status.Conditions, f.cluster.Name)
		assert.Empty(t, read(w, t, f.machines[0].hcloud).Status.Conditions, f.cluster.Name)
	}

	edit(w, paused.cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = nil })
	annotate(w, skipped, infrav1.SkipNamespaceAnnotation, "false")
	paused.up()
	ignored[1].up()
}

func TestTemplateReportsCapacityForScalingFromZero(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	for serverType, want := range map[string][]string{"cax21": {"4", "8Gi", "arm64"}, "CPX22": {"2", "4Gi", "amd64"}} {
		template := &infrav1.HCloudMachineTemplate{ObjectMeta: metav1.ObjectMeta{
			Namespace: f.cluster.Namespace, Name: strings.ToLower(serverType),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: "demo", UID: f.cluster.UID}},
		}}
		template.Spec.Template.Spec = infrav1.HCloudMachineSpec{Type: serverType, ImageName: "ubuntu-24.04"}
		w.create(template)
		w.eventually(func(c *assert.CollectT) {
			status := read(w, c, template).Status
			assert.Equal(c, want, []string{status.Capacity.Cpu().String(), status.Capacity.Memory().String(), status.NodeInfo.Architecture})
			assert.Equal(c, "linux", status.NodeInfo.OperatingSystem)
		})
	}
}
