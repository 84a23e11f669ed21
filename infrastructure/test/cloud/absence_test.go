package cloud_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/backuptest"
	"github.com/werft-capi/werft/test/hetznersim"
)

// emptyLists has all lists of the kinds in the inventory come back empty from now on.
func (w *world) emptyLists() {
	for _, kind := range []string{"servers", "networks", "load_balancers", "firewalls", "placement_groups"} {
		w.inject("GET /"+kind, hetznersim.Always, hetznersim.Effect{EmptyList: true})
	}
}

// firstPass waits until a new manager has read the prices, which is the last thing that a pass does.
func (w *world) firstPass() {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		assert.Positive(c, w.sim.Counts(hetznersim.Filter{Route: "GET /pricing"}).Total())
	})
}

func TestDeletionLeaksNothingWhileAllListsAreEmpty(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	f := w.newFleet(everything)
	f.add("cp", controlPlane, spread)
	f.up()
	w.sim.SetTiming(hetznersim.Timing{CreateServer: time.Hour})
	starting := f.add("starting")
	w.eventually(func(c *assert.CollectT) { assert.NotZero(c, read(w, c, starting.hcloud).Status.ServerID) })

	w.process.Load().stop()
	w.sim.Advance(2 * time.Hour)
	w.delete(append(f.hcloudMachines(), f.hetzner)...)
	w.emptyLists()
	w.start()
	w.gone(append(f.hcloudMachines(), f.hetzner)...)
	assert.Empty(t, empty.Diff(w.project()))
}

func TestEmptyListsAfterAStartChangeNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(everything)
	cp := f.add("cp", controlPlane, spread)
	f.settle()

	w.process.Load().stop()
	w.sim.ResetRequests()
	w.emptyLists()
	w.start()
	w.firstPass()
	w.fullReads(4)
	f.up()
	assert.Zero(t, w.writes(""))
	assert.NotContains(t, read(w, t, cp.owner).Annotations, clusterv1.RemediateMachineAnnotation)
}

func TestLoadBalancerThatTheFirstListSkipsIsNotReportedAsDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	order := func(i int) *hcloud.LoadBalancer {
		result, _, err := w.console.LoadBalancer.Create(t.Context(), hcloud.LoadBalancerCreateOpts{
			Name: fmt.Sprint("other-", i), LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		})
		assert.NoError(t, err)
		return result.LoadBalancer
	}
	first := order(0)
	for i := 1; i < 50; i++ {
		order(i)
	}
	f := w.newFleet()
	f.up()

	// One goes and one comes between the pages, so even the total does not tell.
	w.process.Load().stop()
	var once sync.Once
	w.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		if r.Route == "GET /load_balancers" && strings.Contains(r.URL, "page=2") {
			once.Do(func() {
				_, _, err := w.console.LoadBalancer.DeleteWithResult(t.Context(), first)
				assert.NoError(t, err)
				w.sim.Advance(time.Second)
				order(50)
			})
		}
		return hetznersim.Effect{}
	}})
	w.sim.ResetRequests()
	w.start()
	w.firstPass()
	w.ready(f.hetzner)
	assert.Equal(t, 1, w.sim.Counts(hetznersim.Filter{Route: "GET /load_balancers/{id}"}).Total())
	assert.Zero(t, w.writes(""))
}

func TestServerThatListsShowIsDeletedDespiteFalseNotFounds(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	m := f.add("worker")
	f.up()
	w.inject("GET /servers/{id}", hetznersim.Always, hetznersim.Effect{Error: "not_found"})
	w.inject("DELETE /servers/{id}", 1, hetznersim.Effect{Error: "not_found"})
	w.delete(m.hcloud)
	w.gone(m.hcloud)
	assert.Empty(t, w.project().Servers)
}

func TestFailedSearchDoesNotLetGoOfAServerThatCAPHMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, func(w *world) { w.timing.HalfMinute = time.Hour }) // Whatever is remembered stays.
	f := w.newFleet(bare)
	f.up()
	w.orderByHand("unsaved", func(o *hcloud.ServerCreateOpts) { o.Labels = caphLabels() })
	w.process.Load().stop()
	// CAPH's finalizer comes without a record.
	m := f.add("unsaved", func(m *machine) { m.hcloud.Finalizers = []string{infrav1.HCloudMachineFinalizer} })
	w.delete(m.hcloud)

	var once sync.Once
	w.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) (effect hetznersim.Effect) {
		if strings.Contains(r.URL, "name=unsaved") {
			once.Do(func() { effect.Error = "unavailable" })
		}
		return effect
	}})
	w.start()
	w.condition(m.hcloud, clusterv1.DeletingCondition, infrav1.NeedsReviewReason, "unsaved")
	assert.Equal(t, 1, w.sim.Counts(hetznersim.Filter{Route: "GET /servers"}).WithStatus(http.StatusServiceUnavailable))
}

func TestRestoredMachineWithoutAProviderID(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	f := w.newFleet(bare)
	w.sim.SetTiming(hetznersim.Timing{CreateServer: time.Hour})
	first, worker := f.add("first", controlPlane), f.add("worker")
	for _, m := range f.machines {
		w.blocked(m.hcloud, infrav1.ServerStartingReason)
	}
	backup := backuptest.Take(t, env.Client, w.namespaces[0], &clusterv1.MachineList{}, &infrav1.HCloudMachineList{})
	require.Empty(t, read(w, t, first.hcloud).Spec.ProviderID)

	// Both become nodes, and the control plane is rolled.
	w.sim.SetTiming(hetznersim.Timing{})
	w.sim.Advance(2 * time.Hour)
	second := f.add("second", controlPlane)
	f.up()
	w.delete(first.hcloud)
	w.gone(first.hcloud)

	w.process.Load().stop()
	backup.Clear(t)
	backup.Restore(t, func(client.Object) {})
	w.sim.ResetRequests()
	w.start()
	w.ready(worker.hcloud)
	w.blocked(first.hcloud, infrav1.NeedsReviewReason, "second")
	assert.Zero(t, w.writes(""))

	require.NoError(t, w.sim.RemoveServer(w.serverOf(t, second).ID))
	w.restart()
	w.ready(first.hcloud)
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestMachineFromABackupOlderThanItsOrderTakesItsServerAlong(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, eventDriven)
	f := w.newFleet(bare)
	m := f.add("worker")
	backup := backuptest.Take(t, env.Client, w.namespaces[0], &infrav1.HCloudMachineList{})
	w.start()
	f.up()

	w.process.Load().stop()
	backup.Clear(t)
	backup.Restore(t, func(obj client.Object) { w.delete(obj) })
	w.start()
	w.gone(m.hcloud)
	assert.Empty(t, w.project().Servers)
}

func TestMachineLeavesTheServerOfAnotherClusterWithItsOwnerIDAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	m := f.add("worker", func(m *machine) { m.owner.Spec.Bootstrap.DataSecretName = new("missing") })
	w.ready(f.hetzner)
	w.orderByHand("worker", func(o *hcloud.ServerCreateOpts) {
		o.Labels = map[string]string{infrav1.OwnerLabel: f.ownerID(), "caph-cluster-other": "owned"}
	})
	w.restart()
	w.delete(m.hcloud)
	w.gone(m.hcloud)
	assert.Len(t, w.project().Servers, 1)
}
