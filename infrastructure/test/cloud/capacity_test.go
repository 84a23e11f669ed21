package cloud_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func (w *world) soldOut(serverType, location string, soldOut bool) {
	w.t.Helper()
	require.NoError(w.t, w.sim.SetOffer(serverType, location, hetznersim.Offer{SoldOut: soldOut}))
}

func withFallbacks(m *machine) {
	m.hcloud.Spec.FallbackTypes, m.hcloud.Spec.FallbackLocations = []string{"cx22", "cpx32"}, []infrav1.Region{"hel1"}
}

func TestFallbackTriesLocationsThenTypesAndIsRememberedForTheProject(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, func(w *world) { w.timing.HalfMinute = time.Hour })
	w.soldOut("cpx22", "fsn1", true)
	f := w.newFleet(bare)
	free := f.add("free", withFallbacks)
	f.up()
	pinned := f.add("pinned", withFallbacks, func(m *machine) { m.owner.Spec.FailureDomain = "fsn1" })
	f.up()

	for m, want := range map[*machine][]string{free: {"cpx22", "hel1"}, pinned: {"cpx32", "fsn1"}} {
		server := w.serverOf(t, m)
		assert.Equal(t, want, []string{server.Type, server.Location})
		w.eventually(func(c *assert.CollectT) {
			status := read(w, c, m.hcloud).Status
			assert.Equal(c, want, []string{status.ServerType, status.Region})
		})
		w.condition(m.hcloud, infrav1.ServerInSyncCondition, "Ready")
	}
	assert.Equal(t, 3, w.writes("POST /servers"), "the second machine knew what was sold out")
	events := w.events.with("FallbackChosen")
	require.Len(t, events, 2)
	assert.Contains(t, events[1], "cpx32 server in fsn1")
	assert.Contains(t, events[1], "resource_unavailable")
}

func TestSoldOutMachinesWaitAndRecover(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	w.soldOut("cpx22", "", true)
	f := w.newFleet(bare)
	for i := range 3 {
		w.blocked(f.add(fmt.Sprintf("worker-%d", i)).hcloud, infrav1.SoldOutReason, "cpx22", "fsn1", "fallbackTypes")
	}
	w.soldOut("cpx22", "", false)
	f.up()
}

func TestOrderThatFailsLaterFallsBackToo(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"resource_unavailable", "action_failed"} {
		w := newWorld(t, eventDriven, func(w *world) { w.timing.HalfMinute = time.Hour })
		w.inject("POST /servers", 1, hetznersim.Effect{FailAction: code})
		f := w.newFleet(bare)
		m := f.add("worker", withFallbacks)
		f.up()
		assert.Equal(t, "hel1", w.serverOf(t, m).Location, code)
		assert.Contains(t, one(t, w.events.with("FallbackChosen")), code)
	}
}

func TestNewServerThatStaysOffIsStartedAndAnOldOneIsNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	w.inject("POST /servers", 1, hetznersim.Effect{StayOff: true})
	f := w.newFleet(bare)
	m := f.add("worker")
	f.settle()
	require.NoError(t, w.sim.GuestPowerOff(w.serverOf(t, m).Ref()))
	w.blocked(m.hcloud, infrav1.ServerNotRunningReason, "off")
	w.fullReads(2)
	assert.Equal(t, 1, w.writes("POST /servers/{id}/actions/poweron"))
}

func TestQuotaIsExplained(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	require.NoError(t, w.sim.SetQuota(hetznersim.DefaultProject, hetznersim.Quota{Servers: 1}))
	f := w.newFleet(bare)
	f.add("first")
	f.up()
	w.blocked(f.add("second").hcloud, infrav1.QuotaExceededReason, "higher limit")
	require.NoError(t, w.sim.SetQuota(hetznersim.DefaultProject, hetznersim.Quota{Servers: 2}))
	f.up()
}

func TestQuotaOfCoresFallsBackToOtherCores(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, func(w *world) { w.timing.HalfMinute = time.Hour })
	require.NoError(t, w.sim.SetQuota(hetznersim.DefaultProject, hetznersim.Quota{DedicatedCores: 2}))
	f := w.newFleet(bare)
	for i, want := range []string{"ccx13", "cpx22", "cpx22"} {
		m := f.add(fmt.Sprintf("worker-%d", i), machineSpec(func(s *infrav1.HCloudMachineSpec) {
			s.Type, s.FallbackTypes, s.FallbackLocations = "ccx13", []string{"ccx23", "cpx22"}, []infrav1.Region{"hel1"}
		}))
		f.up()
		assert.Equal(t, want, w.serverOf(t, m).Type)
	}
	assert.Equal(t, 4, w.writes("POST /servers"), "one refusal told of all dedicated types in all locations")
	assert.Contains(t, w.events.with("FallbackChosen")[0], "dedicated core limit exceeded")
}

func (w *world) orderByHand(name string, adjust func(*hcloud.ServerCreateOpts)) *hcloud.Server {
	w.t.Helper()
	options := hcloud.ServerCreateOpts{
		Name: name, ServerType: &hcloud.ServerType{Name: "cpx22"}, Image: &hcloud.Image{Name: "ubuntu-24.04"}, Location: &hcloud.Location{Name: "fsn1"},
	}
	adjust(&options)
	result, _, err := w.console.Server.Create(w.t.Context(), options)
	require.NoError(w.t, err)
	require.NoError(w.t, w.console.Action.WaitFor(w.t.Context(), append(result.NextActions, result.Action)...))
	return result.Server
}

func TestFullNetworkIsExplained(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	bringResources(w)
	network := []*hcloud.Network{{ID: one(t, w.project().Networks).ID}}
	var last *hcloud.Server
	for i := range 100 {
		last = w.orderByHand(fmt.Sprintf("other-%d", i), func(o *hcloud.ServerCreateOpts) { o.Networks = network })
	}
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.HCloudNetwork.Name = "shared" }))
	w.blocked(f.add("worker").hcloud, infrav1.NetworkFullReason, "100 servers")
	assert.Zero(t, w.writes("POST /servers"))
	require.NoError(t, w.sim.RemoveServer(last.ID))
	f.up()
}

func TestPlacementGroupOverflowsOnlyWhenAskedTo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudPlacementGroups = []infrav1.PlacementGroupSpec{{Name: "spread"}}
	}))
	for i := range 10 {
		f.add(fmt.Sprintf("worker-%d", i), spread)
	}
	f.up()
	eleventh := f.add("eleventh", spread)
	w.blocked(eleventh.hcloud, infrav1.PlacementGroupFullReason, "overflow")

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudPlacementGroups[0].Overflow = true })
	f.up()
	sizes := map[string]int{}
	for _, group := range w.project().PlacementGroups {
		sizes[group.Name] = len(group.Servers)
	}
	assert.Equal(t, map[string]int{"demo-spread": 10, "demo-spread.2": 1}, sizes)
	assert.Equal(t, 11, w.writes("POST /servers"), "no order was refused for a full group")

	w.delete(eleventh.hcloud)
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Equal(c, "demo-spread", one(c, p.PlacementGroups).Name)
	})
}
