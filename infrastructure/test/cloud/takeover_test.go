package cloud_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/backuptest"
	"github.com/werft-capi/werft/test/hetznersim"
)

// loseManagementCluster stops the manager and removes the clusters and machines of its first namespace, which it returns.
func (w *world) loseManagementCluster() backuptest.Backup {
	w.t.Helper()
	w.process.Load().stop()
	backup := backuptest.Take(w.t, env.Client, w.namespaces[0],
		&clusterv1.ClusterList{}, &infrav1.HetznerClusterList{}, &clusterv1.MachineList{}, &infrav1.HCloudMachineList{})
	backup.Clear(w.t)
	w.sim.ResetRequests()
	return backup
}

// targetsAre waits until the only load balancer has these machines' servers as its targets.
func (w *world) targetsAre(machines ...*machine) {
	w.t.Helper()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		var want, have []int64
		for _, m := range machines {
			want = append(want, w.serverOf(c, m).ID)
		}
		for _, target := range one(c, p.LoadBalancers).Targets {
			have = append(have, target.Server)
		}
		assert.ElementsMatch(c, want, have)
	})
}

func TestTakeoverLeavesRunningServersAsTheyAre(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	empty := w.project()
	lost := w.newFleet(everything)
	old := []*machine{lost.add("cp-1", controlPlane), lost.add("cp-2", controlPlane), lost.add("cp-3", controlPlane)}
	lost.add("worker", spread)
	lost.settle()
	w.targetsAre(old...)
	ownerID := lost.ownerID()
	w.loseManagementCluster()

	w.start()
	f := w.newFleet(everything)
	w.blocked(f.hetzner, infrav1.OwnershipConflictReason, ownerID)
	annotate(w, f.hetzner, infrav1.OwnerIDAnnotation, ownerID)
	f.up()
	w.condition(f.hetzner, infrav1.ServersAccountedForCondition, infrav1.OrphanedServersReason, "cp-1", "worker")
	w.fullReads(2)
	assert.Empty(t, w.sim.Counts(hetznersim.Filter{Writes: true}))

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneLoadBalancer.EnableProxyProtocol = true })
	w.blocked(f.hetzner, infrav1.WaitingForMachinesReason, "which has no machine")
	assert.False(t, w.project().LoadBalancers[0].Services[0].ProxyProtocol, "nothing says that the old control planes understand it")

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudFirewalls[0].Name = "renamed" })
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		firewall := one(c, p.Firewalls)
		assert.Equal(c, "demo-renamed", firewall.Name)
		for _, server := range p.Servers {
			assert.Equal(c, []int64{firewall.ID}, server.Firewalls, server.Name)
		}
	})

	added := f.add("new", controlPlane, func(m *machine) { m.owner.Finalizers = []string{clusterv1.MachineFinalizer} })
	w.targetsAre(append(old, added)...)
	w.delete(added.owner)
	w.targetsAre(old...)
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestRestoreChangesNothingWhileTheMachinesHaveYetToArrive(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(everything)
	machines := []*machine{f.add("cp-1", controlPlane, spread), f.add("cp-2", controlPlane), f.add("cp-3", controlPlane)}
	f.settle()
	w.targetsAre(machines...)
	backup := w.loseManagementCluster()

	w.start()
	backup.Restore(t, func(obj client.Object) {
		switch obj.(type) {
		case *infrav1.HetznerCluster, *infrav1.HCloudMachine:
			w.ready(obj)
			w.fullReads(2)
		}
	})
	f.settle()
	assert.Empty(t, w.sim.Counts(hetznersim.Filter{Writes: true}))
}

// It uses the one API server as its workload cluster too, and so does not run beside other tests.
func TestPodRouteOutlivesItsNodeAndItsMachine(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes, s.HCloudNetwork.PodRoutes = true, true }))
	m := f.addNamed("old")
	node := f.register(m.hcloud.Name, "10.0.140.0/24")
	f.connect()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Len(c, one(c, p.Networks).Routes, 1) })
	f.settle()
	routes := w.project().Networks[0].Routes

	// The second route shows that a pass has seen the first Node go.
	w.delete(node)
	f.register(f.addNamed("witness").hcloud.Name, "10.0.141.0/24")
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Len(c, p.Networks[0].Routes, 2) })
	f.settle()
	assert.Subset(t, w.project().Networks[0].Routes, routes)

	annotate(w, m.hcloud, infrav1.AbandonAnnotation, "true")
	w.delete(m.hcloud)
	w.gone(m.hcloud)
	successor := f.addNamed("new")
	f.register(successor.hcloud.Name, "10.0.140.0/24")
	w.blocked(f.hetzner, infrav1.RouteConflictReason, "10.0.140.0/24")
	assert.Zero(t, w.writes("POST /networks/{id}/actions/delete_route"))

	require.NoError(t, w.sim.RemoveServer(w.serverOf(t, m).ID))
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		i := slices.IndexFunc(p.Networks[0].Routes, func(r hetznersim.Route) bool { return r.Destination == routes[0].Destination })
		require.GreaterOrEqual(c, i, 0)
		assert.Equal(c, w.serverOf(c, successor).PrivateNets[0].IP, p.Networks[0].Routes[i].Gateway)
	})
}

// It uses the one API server as its workload cluster too, and so does not run beside other tests.
func TestPodRouteInAnExistingNetworkGoesAlthoughItsRecordWasLost(t *testing.T) {
	w := newWorld(t, watchful)
	bringResources(w)
	before := w.project().Networks[0].Routes
	inShared := spec(func(s *infrav1.HetznerClusterSpec) {
		s.InitializeNodes, s.HCloudNetwork = true, infrav1.NetworkSpec{Enabled: true, Name: "shared", SubnetCIDRBlock: "10.0.0.0/24", PodRoutes: true}
	})
	lost := w.newFleet(inShared)
	lost.register(lost.addNamed("routed").hcloud.Name, "10.0.140.0/24")
	lost.connect()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Len(c, one(c, p.Networks).Routes, len(before)+1)
	})
	ownerID := lost.ownerID()
	w.loseManagementCluster()

	w.start()
	f := w.newFleet(inShared)
	annotate(w, f.hetzner, infrav1.OwnerIDAnnotation, ownerID)
	f.up()
	f.down()
	assert.Equal(t, before, w.project().Networks[0].Routes)
}
