package cloud_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// locatedIn changes what the templates derive from their region and zone.
func locatedIn(region infrav1.Region) func(*infrav1.HetznerCluster) {
	return func(c *infrav1.HetznerCluster) {
		s := &c.Spec
		s.ControlPlaneRegions, s.ControlPlaneLoadBalancer.Region, s.HCloudNetwork.NetworkZone = []infrav1.Region{region}, region, region.Zone()
	}
}

func TestClusterThatNeverCameUpLeavesAClosedLocation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, func(w *world) { w.timing.HalfMinute = time.Hour }) // No retry is waited for.
	require.NoError(t, w.sim.SetLocationClosed("fsn1", true))
	f := w.newFleet()
	m := f.add("first", controlPlane)
	w.blocked(m.hcloud, infrav1.LocationClosedReason, "server location disabled", "nbg1 or hel1", "controlPlaneRegions")
	lb, endpoint := one(t, w.project().LoadBalancers), read(w, t, f.hetzner).Spec.ControlPlaneEndpoint

	require.ErrorContains(t, tryEdit(w, f.hetzner, locatedIn("ash")), "delete the cluster and create it there")
	edit(w, f.hetzner, locatedIn("nbg1"))
	f.up()
	assert.Equal(t, "nbg1", w.serverOf(t, m).Location)
	w.condition(f.hetzner, infrav1.LoadBalancerReadyCondition, clusterv1.ReadyReason, "stays in fsn1 instead of nbg1")
	w.eventually(func(c *assert.CollectT) {
		hetzner := read(w, c, f.hetzner)
		assert.NotEmpty(c, hetzner.Status.ControlPlaneLoadBalancer.Targets)
		assert.Equal(c, "nbg1", one(c, hetzner.Status.FailureDomains).Name)
		assert.Equal(c, endpoint, hetzner.Spec.ControlPlaneEndpoint)
	})
	assert.Equal(t, lb.ID, one(t, w.project().LoadBalancers).ID)

	require.ErrorContains(t, tryEdit(w, f.hetzner, locatedIn("hel1")), "cannot change once the control plane has a server")
	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneLoadBalancer.Region = "fsn1" })
	w.ready(f.hetzner)
	assert.NotContains(t, conditionsOf(read(w, t, f.hetzner)), "stays in")
}

func TestRunningClusterRefusesAnotherLocationAlsoWithoutItsStatus(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet()
	f.add("first", controlPlane)
	f.settle()
	require.ErrorContains(t, tryEdit(w, f.hetzner, locatedIn("nbg1")), `keep "fsn1" (in Werft's templates, HCLOUD_REGION`)

	annotate(w, f.hetzner, clusterv1.PausedAnnotation, "")
	w.condition(f.hetzner, clusterv1.PausedCondition, clusterv1.PausedReason)
	editStatus(w, f.hetzner, func(c *infrav1.HetznerCluster) { c.Status = infrav1.HetznerClusterStatus{} })
	require.ErrorContains(t, tryEdit(w, f.hetzner, locatedIn("nbg1")), `keep "fsn1"`)
}

func TestClusterWithoutItsLoadBalancerChangesItsZone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	w.inject("POST /load_balancers", hetznersim.Always, hetznersim.Effect{Error: "resource_unavailable"})
	f := w.newFleet(everything, func(f *fleet) { locatedIn("ash")(f.hetzner) })
	m := f.add("first", controlPlane, machineSpec(func(s *infrav1.HCloudMachineSpec) { s.Type = "ccx13" }))
	w.condition(f.hetzner, infrav1.LoadBalancerReadyCondition, infrav1.SoldOutReason, "controlPlaneLoadBalancer.region")

	edit(w, f.hetzner, locatedIn("nbg1"))
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Equal(c, "eu-central", one(c, one(c, p.Networks).Subnets).Zone)
	})
	w.sim.ClearFaults()
	f.up()
	assert.Equal(t, "nbg1", w.serverOf(t, m).Location)
	assert.Equal(t, "nbg1", one(t, w.project().LoadBalancers).Location)
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestWorkerTakesAnotherOfTheClustersRegions(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, func(w *world) { w.timing.HalfMinute = time.Hour })
	require.NoError(t, w.sim.SetLocationClosed("fsn1", true))
	f := w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneRegions = []infrav1.Region{"fsn1", "hel1"} }))
	for _, name := range []string{"a", "b", "c", "d"} {
		m := f.add(name)
		f.up()
		assert.Equal(t, "hel1", w.serverOf(t, m).Location)
	}
	assert.Equal(t, 5, w.writes("POST /servers"))
}
