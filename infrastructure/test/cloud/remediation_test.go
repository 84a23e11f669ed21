package cloud_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func (f *fleet) setHealth(m *machine, status metav1.ConditionStatus) {
	editStatus(f.world, m.owner, func(m *clusterv1.Machine) {
		conditions.Set(m, metav1.Condition{Type: clusterv1.MachineHealthCheckSucceededCondition, Status: status, Reason: "Checked"})
		conditions.Set(m, metav1.Condition{Type: clusterv1.MachineReadyCondition, Status: status, Reason: "Checked"})
	})
}

// remediate does what a MachineHealthCheck does for an unhealthy Machine.
func (f *fleet) remediate(m *machine, retries int32, timeout time.Duration) *infrav1.HCloudRemediation {
	f.setHealth(m, metav1.ConditionFalse)
	f.eventually(func(c *assert.CollectT) {
		var cached clusterv1.Machine
		assert.NoError(c, f.process.Load().GetClient().Get(f.t.Context(), client.ObjectKeyFromObject(m.owner), &cached))
		assert.True(c, conditions.IsFalse(&cached, clusterv1.MachineHealthCheckSucceededCondition))
	})
	request := &infrav1.HCloudRemediation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: m.owner.Namespace, Name: m.owner.Name, OwnerReferences: ownedBy(m.owner),
			Labels: map[string]string{clusterv1.ClusterNameLabel: f.cluster.Name},
		},
		Spec: infrav1.HCloudRemediationSpec{Strategy: &infrav1.RemediationStrategy{RetryLimit: retries, Timeout: metav1.Duration{Duration: timeout}}},
	}
	f.create(request)
	return request
}

func (f *fleet) handedOver(m *machine, request *infrav1.HCloudRemediation, why string) {
	f.t.Helper()
	f.condition(request, infrav1.RemediatedCondition, infrav1.HandedToOwnerReason, why)
	owner := read(f.world, f.t, m.owner)
	assert.True(f.t, conditions.IsFalse(owner, clusterv1.MachineOwnerRemediatedCondition))
	assert.True(f.t, conditions.Has(owner, clusterv1.MachineReadyCondition), "a condition that the manager does not cache stays")
	f.eventually(func(c *assert.CollectT) {
		assert.Equal(c, infrav1.RemediationDeleting, read(f.world, c, request).Status.Phase)
	})
}

const rebootRoute = "POST /servers/{id}/actions/reboot"

func TestRebootCuresOnceAndASecondFailureWithinTheCooldownReplaces(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	m := f.add("worker")
	f.up()
	request := f.remediate(m, 3, time.Hour)
	w.condition(request, infrav1.RemediatedCondition, infrav1.RebootedReason, "1 of 3")

	editStatus(w, request, func(r *infrav1.HCloudRemediation) { r.Status = infrav1.RemediationStatus{} })
	w.restart()
	w.condition(request, infrav1.RemediatedCondition, infrav1.RebootedReason, "1 of 3")
	f.setHealth(m, metav1.ConditionTrue)
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, infrav1.RemediationSucceeded, read(w, c, request).Status.Phase)
		assert.NotNil(c, read(w, c, m.hcloud).Status.LastRemediatedAt)
		assert.Equal(c, 2, w.serverOf(c, m).Boots)
	})
	assert.False(t, conditions.Has(read(w, t, m.owner), clusterv1.MachineOwnerRemediatedCondition))

	w.delete(request)
	f.handedOver(m, f.remediate(m, 3, time.Hour), "within 30m0s")
	assert.Equal(t, 1, w.writes(rebootRoute))
}

func TestMachineIsReplacedWhenRebootsDoNotOrCannotHelp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	stubborn, forbidden, off := f.add("stubborn"), f.add("forbidden"), f.add("off")
	f.up()
	never := f.add("never", machineSpec(func(s *infrav1.HCloudMachineSpec) { s.Type = "none" }))
	w.blocked(never.hcloud, infrav1.ServerTypeNotFoundReason)

	w.inject(rebootRoute, 1, hetznersim.Effect{LoseReply: true})
	f.setNodeReady(metav1.ConditionFalse, stubborn)
	f.handedOver(stubborn, f.remediate(stubborn, 2, 50*time.Millisecond), "after 2 reboots")
	f.setNodeReady(metav1.ConditionFalse, forbidden)
	f.handedOver(forbidden, f.remediate(forbidden, 0, time.Hour), "no reboot")
	f.handedOver(never, f.remediate(never, 1, time.Hour), "never ran")
	assert.Equal(t, 2, w.writes(rebootRoute), "a reboot whose reply was lost counts")

	assert.NoError(t, w.sim.GuestPowerOff(w.serverOf(t, off).Ref()))
	w.blocked(off.hcloud, infrav1.ServerNotRunningReason)
	f.remediate(off, 1, time.Hour)
	w.ready(off.hcloud)
}

func TestMachineThatWaitsForTheBudgetIsNeitherReplacedNorRebooted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	f.add("first")
	f.up()
	// Between the reserve of urgent work and that of ordinary work.
	require.NoError(t, w.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3450, Refill: time.Hour}))
	w.ready(f.add("shows-the-budget", controlPlane).hcloud)
	m := f.add("worker")
	w.blocked(m.hcloud, infrav1.WaitingForBudgetReason)
	assert.NotContains(t, read(w, t, m.hcloud).Finalizers, infrav1.HCloudMachineFinalizer, "nothing was ordered, so a deletion would have nothing to search for")
	request := f.remediate(m, 1, time.Hour)
	w.condition(request, infrav1.RemediatedCondition, infrav1.WaitingForBudgetReason)

	// Times in status are whole seconds, and the server has to come up in a later one.
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, time.Since(request.CreationTimestamp.Time), time.Second) })
	require.NoError(t, w.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{}))
	w.restart()
	w.ready(m.hcloud)
	w.condition(request, infrav1.RemediatedCondition, infrav1.ServerStartingReason, "came late")
	f.setHealth(m, metav1.ConditionTrue)
	w.condition(request, infrav1.RemediatedCondition, clusterv1.ReadyReason)
	assert.Zero(t, w.writes(rebootRoute))
	assert.False(t, conditions.Has(read(w, t, m.owner), clusterv1.MachineOwnerRemediatedCondition))
}

func TestMachineThatWaitsForHetznerIsNotReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	f.up()
	w.inject("POST /servers", hetznersim.Always, hetznersim.Effect{Error: "unavailable"})
	w.inject("POST /placement_groups", hetznersim.Always, hetznersim.Effect{Error: "unavailable"})
	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudPlacementGroups = []infrav1.PlacementGroupSpec{{Name: "spread"}}
	})
	w.blocked(f.hetzner, infrav1.HetznerUnreachableReason)

	for reason, m := range map[string]*machine{
		infrav1.HetznerUnreachableReason: f.add("ordering"), infrav1.WaitingForInfrastructureReason: f.add("grouped", spread),
	} {
		w.blocked(m.hcloud, reason)
		w.condition(f.remediate(m, 1, time.Hour), infrav1.RemediatedCondition, reason, "not at fault")
	}
}

func TestServerThatHangsInItsCreationIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	f.up()
	w.sim.SetTiming(hetznersim.Timing{CreateServer: time.Hour})
	m := f.add("worker")
	w.blocked(m.hcloud, infrav1.ServerStartingReason)
	f.handedOver(m, f.remediate(m, 1, 50*time.Millisecond), "never ran")
}

func TestRefusedRebootIsNotCountedAndNotHammered(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful, func(w *world) { w.watchFilter = "mine" })
	f := w.newFleet(bare, func(f *fleet) {
		f.hetzner.Labels[clusterv1.WatchLabel], f.cluster.Labels[clusterv1.WatchLabel] = "mine", "mine"
	})
	m := f.add("worker")
	f.up()
	w.inject(rebootRoute, hetznersim.Always, hetznersim.Effect{Error: "forbidden"})
	request := f.remediate(m, 1, time.Hour)
	w.condition(request, infrav1.RemediatedCondition, infrav1.ForbiddenReason)
	assert.NotContains(t, read(w, t, m.hcloud).Annotations, infrav1.LastRemediatedAnnotation)
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, read(w, c, request).Annotations[infrav1.RebootsAnnotation], `"until"`)
	})

	w.sim.ClearFaults()
	w.eventually(func(c *assert.CollectT) { assert.Equal(c, 2, w.serverOf(c, m).Boots) })
	assert.False(t, conditions.Has(read(w, t, m.owner), clusterv1.MachineOwnerRemediatedCondition))
}
