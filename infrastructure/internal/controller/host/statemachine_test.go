package host

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

func newScope(record infrav1.HostRecord) *scope {
	host := &infrav1.HetznerBareMetalHost{Status: infrav1.HetznerBareMetalHostStatus{Record: record}}
	return &scope{host: host, record: hostrecord.NewStore(reconcile.Runner{}, host)}
}

func newMachine(s *scope) (stateMachine, *clocktesting.FakeClock) {
	now := clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	r := &Reconciler{Runner: runner.Runner{Runner: reconcile.Runner{Clock: now}}, Options: install.Options{}.WithDefaults()}
	return r.newStateMachine(s), now
}

func TestOnlyRestingStatesLackADeadline(t *testing.T) {
	m, _ := newMachine(newScope(infrav1.HostRecord{}))
	var resting []infrav1.HostState
	for name, state := range m.states {
		if state.deadline == 0 {
			resting = append(resting, name)
		}
	}
	assert.ElementsMatch(t, []infrav1.HostState{infrav1.HostAvailable, infrav1.HostProvisioned, infrav1.HostFailed, infrav1.HostNeedsReview}, resting)
}

func TestApply(t *testing.T) {
	earlier, now := new(metav1.Date(2029, 1, 1, 0, 0, 0, 0, time.UTC)), new(metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	for name, c := range map[string]struct {
		from, want infrav1.HostState
		result     outcome
		err        error
		since      *metav1.Time
	}{
		"progress keeps the deadline running": {from: infrav1.HostInstalling, result: outcome{progress: "installing"}, since: earlier},
		"a job that starts restarts it":       {from: infrav1.HostInstalling, result: outcome{started: true}, since: now},
		"a wait stops it":                     {from: infrav1.HostInstalling, err: reconcile.Waitf("Any", "any")},
		"a new state has its own":             {from: infrav1.HostInstalling, result: outcome{next: infrav1.HostBooting}, want: infrav1.HostBooting, since: now},
		"a resting state has none":            {from: infrav1.HostBootstrapping, result: outcome{next: infrav1.HostProvisioned}, want: infrav1.HostProvisioned},
		"a failure keeps the claim":           {from: infrav1.HostInstalling, result: failure("Any", "any"), want: infrav1.HostFailed},
		"a failed wipe ends it":               {from: infrav1.HostWiping, result: failure("Any", "any"), want: infrav1.HostAvailable},
	} {
		t.Run(name, func(t *testing.T) {
			m, _ := newMachine(newScope(infrav1.HostRecord{State: c.from, Since: earlier, Claim: &infrav1.HostClaim{}}))
			m.apply(c.result, c.err)
			assert.Equal(t, cmp.Or(c.want, c.from), m.record.State)
			assert.True(t, c.since.Equal(m.record.Since), "since is %v", m.record.Since)
			assert.Equal(t, c.want == infrav1.HostAvailable, m.record.Claim == nil)
		})
	}
}

func TestTimeoutNeedsSixChecksAPollApart(t *testing.T) {
	m, now := newMachine(newScope(infrav1.HostRecord{}))
	start := m.timer.now()
	check := func() bool {
		m.timer.counted = false
		return m.timer.timedOut(start, time.Minute)
	}
	now.Step(24 * time.Hour)
	for range 20 {
		require.False(t, check(), "neither time nor quick checks are enough")
	}
	for range 4 {
		now.Step(m.timer.poll)
		require.False(t, check())
	}
	now.Step(m.timer.poll)
	assert.True(t, check())
}

func TestTimeBeforeAPauseDoesNotCount(t *testing.T) {
	m, now := newMachine(newScope(infrav1.HostRecord{}))
	start := m.timer.now()
	now.Step(time.Hour)
	m.host.Status.Conditions = []metav1.Condition{{Type: clusterv1.PausedCondition, LastTransitionTime: *m.timer.now()}}
	assert.False(t, m.timer.elapsed(start, time.Minute))
	now.Step(2 * time.Minute)
	assert.True(t, m.timer.elapsed(start, time.Minute))
	assert.False(t, m.timer.elapsed(nil, time.Minute))
}

func TestPauseDoesNotCountInTheReconcileThatEndsIt(t *testing.T) {
	m, now := newMachine(newScope(infrav1.HostRecord{}))
	start := m.timer.now()
	m.host.Status.Conditions = []metav1.Condition{{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, LastTransitionTime: *start}}
	now.Step(time.Hour)
	assert.False(t, m.timer.elapsed(start, time.Minute))
}

func TestReadyNamesTheStateThatWasEntered(t *testing.T) {
	for state, want := range map[infrav1.HostState]metav1.ConditionStatus{infrav1.HostProvisioned: metav1.ConditionTrue, infrav1.HostBooting: metav1.ConditionFalse} {
		m, _ := newMachine(newScope(infrav1.HostRecord{State: state}))
		result, err := withStatus(m.scope, func(context.Context) (reconcile.Result, error) { return m.entered(), nil })(t.Context())
		require.NoError(t, err)
		assert.Equal(t, m.timer.poll, result.RequeueAfter)
		ready := conditions.Get(m.host, clusterv1.ReadyCondition)
		assert.Equal(t, want, ready.Status)
		assert.Equal(t, string(state), ready.Reason)
	}
}

func TestStatusNeverShowsAStateThatWasNotSaved(t *testing.T) {
	s := newScope(infrav1.HostRecord{State: infrav1.HostAvailable})
	setCondition(s.host, clusterv1.ReadyCondition, metav1.ConditionTrue, string(infrav1.HostAvailable), "")
	s.host.Generation++
	before := s.host.Status.DeepCopy()
	_, err := withStatus(s, func(context.Context) (reconcile.Result, error) {
		s.record.State = infrav1.HostPreparing
		return reconcile.Result{}, apierrors.NewConflict(schema.GroupResource{}, "host", errors.New("edited"))
	})(t.Context())
	require.True(t, reconcile.IsStale(err))
	assert.Equal(t, before, &s.host.Status)
}

func TestRebootEscalatesAndThenFails(t *testing.T) {
	reboot := &infrav1.HostReboot{Method: infrav1.RebootBySSH}
	for _, want := range []infrav1.RebootMethod{infrav1.RebootBySoftware, infrav1.RebootByHardware} {
		reboot.SentAt = &metav1.Time{}
		assert.True(t, escalate(reboot, "rebooting", "silence").started)
		assert.Equal(t, &infrav1.HostReboot{Method: want}, reboot)
	}
	assert.Equal(t, infrav1.RebootFailedReason, escalate(reboot, "rebooting", "silence").failure.Reason)
}

func TestMessagesHoldNoEphemeralPort(t *testing.T) {
	reset := errors.New("read tcp 192.0.2.1:50123->192.0.2.2:443: read: connection reset by peer")
	result, err := contactFailed("installing", reset)
	require.NoError(t, err)
	assert.Equal(t, "installing: read: connection reset by peer", result.progress)
	assert.NotContains(t, blockMoveMessage(newScope(infrav1.HostRecord{State: infrav1.HostWiping}), state{deadline: time.Hour}, reset), "50123")
}

func TestOnlyWorkThatCanEndBlocksAMove(t *testing.T) {
	for name, c := range map[string]struct {
		record          infrav1.HostRecord
		machine, blocks bool
	}{
		"an install":                   {infrav1.HostRecord{State: infrav1.HostInstalling}, true, true},
		"an install without a machine": {infrav1.HostRecord{State: infrav1.HostInstalling}, false, false},
		"a wipe":                       {infrav1.HostRecord{State: infrav1.HostWiping}, false, true},
		"a review":                     {infrav1.HostRecord{State: infrav1.HostPreparing, Review: &infrav1.HostReview{}}, true, false},
		"a provisioned host":           {infrav1.HostRecord{State: infrav1.HostProvisioned}, true, false},
	} {
		m, _ := newMachine(newScope(c.record))
		if c.machine {
			m.Machine = &infrav1.HetznerBareMetalMachine{}
		}
		assert.Equal(t, c.blocks, blockMoveMessage(m.scope, m.states[c.record.State], nil) != "", name)
	}
}
