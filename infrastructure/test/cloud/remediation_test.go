package cloud_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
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

const (
	rebootRoute = "POST /servers/{id}/actions/reboot"
	resetRoute  = "POST /servers/{id}/actions/reset"
)

func (f *fleet) setBootID(m *machine, id string) {
	editStatus(f.world, m.owner, func(m *clusterv1.Machine) { m.Status.NodeInfo = &corev1.NodeSystemInfo{BootID: id} })
	f.eventually(func(c *assert.CollectT) {
		var cached clusterv1.Machine
		require.NoError(c, f.process.Load().GetClient().Get(f.t.Context(), client.ObjectKeyFromObject(m.owner), &cached))
		assert.Equal(c, &corev1.NodeSystemInfo{BootID: id}, cached.Status.NodeInfo)
	})
}

// endTimeout moves a remediation's last reboot or reset into the past.
func (f *fleet) endTimeout(request *infrav1.HCloudRemediation) {
	edit(f.world, request, func(r *infrav1.HCloudRemediation) {
		r.Annotations[infrav1.RebootsAnnotation] = regexp.MustCompile(`"last":"\d{4}`).ReplaceAllString(r.Annotations[infrav1.RebootsAnnotation], `"last":"2001`)
	})
}

func TestFrozenServerIsResetOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	m := f.add("frozen")
	f.up()
	f.setBootID(m, "first")
	f.setNodeReady(metav1.ConditionUnknown, m)
	require.NoError(t, w.sim.SetHung(w.serverOf(t, m).Ref(), true))
	request := f.remediate(m, 1, time.Hour)
	w.condition(request, infrav1.RemediatedCondition, infrav1.RebootedReason, "reboot 1 of 1")
	w.fullReads(2)
	assert.Equal(t, 1, w.serverOf(t, m).Boots)
	assert.Zero(t, w.writes(resetRoute), "the reboot gets its timeout")

	// A reset that is refused does not count, and one whose reply is lost does.
	w.inject(resetRoute, 1, hetznersim.Effect{Error: "locked"})
	_, err := w.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: resetRoute}, Nth: 2, Effect: hetznersim.Effect{LoseReply: true}})
	require.NoError(t, err)
	f.endTimeout(request)
	w.condition(request, infrav1.RemediatedCondition, infrav1.RebootedReason, "the reset after reboot 1 of 1")
	w.eventually(func(c *assert.CollectT) { assert.Equal(c, 2, w.serverOf(c, m).Boots) })

	editStatus(w, request, func(r *infrav1.HCloudRemediation) { r.Status = infrav1.RemediationStatus{} })
	w.restart()
	w.condition(request, infrav1.RemediatedCondition, infrav1.RebootedReason, "the reset after reboot 1 of 1")
	assert.False(t, conditions.Has(read(w, t, m.owner), clusterv1.MachineOwnerRemediatedCondition), "the reset gets its timeout too")
	f.endTimeout(request)
	f.handedOver(m, request, "after 1 reboots and a reset")
	assert.Equal(t, []int{1, 2, 2}, []int{w.writes(rebootRoute), w.writes(resetRoute), w.serverOf(t, m).Boots})
}

func TestServerThatAResetCannotHelpGetsNone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	rebooted, unjoined := f.add("rebooted"), f.add("unjoined")
	f.up()
	f.setBootID(rebooted, "first")
	f.setNodeReady(metav1.ConditionFalse, rebooted)
	request := f.remediate(rebooted, 1, time.Hour)
	w.condition(request, infrav1.RemediatedCondition, infrav1.RebootedReason)
	f.setBootID(rebooted, "second")
	f.endTimeout(request)
	f.handedOver(rebooted, request, "after 1 reboots")

	editStatus(w, unjoined.owner, func(m *clusterv1.Machine) {
		conditions.Set(m, metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: metav1.ConditionUnknown, Reason: "NoNode"})
	})
	f.handedOver(unjoined, f.remediate(unjoined, 1, time.Millisecond), "after 1 reboots")
	assert.Zero(t, w.writes(resetRoute))
}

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
