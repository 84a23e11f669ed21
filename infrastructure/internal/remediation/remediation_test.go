package remediation_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/baremetalremediation"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/reconcile"
)

const timeout = time.Hour

// fixture is a pool of bare-metal machines, of which the first is being remediated. Its reboots show as annotations,
// so no outside system is needed. Each reconcile is a new Reconciler's, as after a restart.
type fixture struct {
	t       *testing.T
	api     client.WithWatch
	clock   *clocktesting.FakeClock
	request *infrav1.HetznerBareMetalRemediation
	// hostErr fails the patches of hosts, and reboots counts the others.
	hostErr error
	reboots int
	logs    []string
}

func newFixture(t *testing.T, size int, retryLimit int32) *fixture {
	// Later than the wall clock, by which Cluster API dates conditions.
	f := &fixture{t: t, clock: clocktesting.NewFakeClock(time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC))}
	f.request = &infrav1.HetznerBareMetalRemediation{ObjectMeta: fakeapi.Meta("m0")}
	f.request.CreationTimestamp = metav1.NewTime(f.clock.Now())
	f.request.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: "m0"}}
	f.request.Spec.Strategy = &infrav1.BareMetalRemediationStrategy{RemediationStrategy: infrav1.RemediationStrategy{
		RetryLimit: retryLimit, Timeout: metav1.Duration{Duration: timeout}, Cooldown: &metav1.Duration{Duration: 30 * time.Minute},
	}}
	objects := []client.Object{fakeapi.Cluster(), f.request}
	for i := range size {
		name := fmt.Sprint("m", i)
		machine := &clusterv1.Machine{ObjectMeta: fakeapi.Meta(name), Spec: clusterv1.MachineSpec{ClusterName: fakeapi.ClusterName}}
		machine.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: "HetznerBareMetalMachine", Name: name}
		machine.Status.NodeRef.Name = name
		host := &infrav1.HetznerBareMetalHost{ObjectMeta: fakeapi.Meta(name)}
		host.Status.Record.Claim = &infrav1.HostClaim{Machine: name}
		objects = append(objects, machine, host,
			&infrav1.HetznerBareMetalMachine{ObjectMeta: fakeapi.Meta(name), Spec: infrav1.HetznerBareMetalMachineSpec{ProviderID: fmt.Sprint("hrobot://", i+1)}})
	}
	f.api = interceptor.NewClient(fakeapi.New(objects...), interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			if _, isHost := obj.(*infrav1.HetznerBareMetalHost); isHost {
				if f.hostErr != nil {
					return f.hostErr
				}
				f.reboots++
			}
			return c.Patch(ctx, obj, patch, opts...)
		},
	})
	for i := range size {
		f.setHealthy(i, i > 0)
	}
	return f
}

func (f *fixture) machine(i int) *clusterv1.Machine {
	machine, err := reconcile.Get(f.t.Context(), f.api, fakeapi.Namespace, fmt.Sprint("m", i), &clusterv1.Machine{})
	require.NoError(f.t, err)
	return machine
}

func (f *fixture) setConditions(i int, all ...metav1.Condition) {
	machine := f.machine(i)
	machine.Status.Conditions = all
	require.NoError(f.t, f.api.Status().Update(f.t.Context(), machine))
}

func (f *fixture) setHealthy(i int, healthy bool) {
	status, now := metav1.ConditionFalse, metav1.NewTime(f.clock.Now())
	if healthy {
		status = metav1.ConditionTrue
	}
	f.setConditions(i,
		metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: status, LastTransitionTime: now},
		metav1.Condition{Type: clusterv1.MachineHealthCheckSucceededCondition, Status: status, LastTransitionTime: now})
}

func (f *fixture) reconcile() (ctrl.Result, error) {
	log := funcr.New(func(_, line string) { f.logs = append(f.logs, line) }, funcr.Options{})
	r := baremetalremediation.Reconciler{Runner: fakeapi.Runner(f.api, f.clock)}
	result, err := r.Reconcile(ctrl.LoggerInto(f.t.Context(), log), f.request)
	stored := &infrav1.HetznerBareMetalRemediation{}
	require.NoError(f.t, f.api.Get(f.t.Context(), client.ObjectKeyFromObject(f.request), stored))
	f.request = stored
	return result, err
}

// after lets time pass, reconciles, and checks the condition Remediated.
func (f *fixture) after(d time.Duration, reason, words string) {
	f.t.Helper()
	f.clock.Step(d)
	result, err := f.reconcile()
	require.NoError(f.t, err)
	require.Equal(f.t, reason, conditions.GetReason(f.request, infrav1.RemediatedCondition))
	assert.Contains(f.t, conditions.GetMessage(f.request, infrav1.RemediatedCondition), words)
	assert.Equal(f.t, reason == infrav1.HandedToOwnerReason, conditions.IsFalse(f.machine(0), clusterv1.MachineOwnerRemediatedCondition), "handed over")
	if reason != infrav1.HandedToOwnerReason && reason != clusterv1.ReadyReason && reason != infrav1.WaitingForHealthCheckReason {
		assert.Positive(f.t, result.RequeueAfter, "no event announces the end of this wait")
	}
}

func TestEachRebootGetsItsTimeoutBeforeTheMachineIsReplaced(t *testing.T) {
	f := newFixture(t, 1, 2)
	f.after(0, infrav1.RebootedReason, "1 of 2")
	version := f.request.ResourceVersion
	f.after(timeout-time.Second, infrav1.RebootedReason, "1 of 2")
	assert.Equal(t, version, f.request.ResourceVersion, "waiting writes nothing")
	f.after(time.Second, infrav1.RebootedReason, "2 of 2")
	assert.Equal(t, infrav1.RemediationWaiting, f.request.Status.Phase)
	f.after(timeout, infrav1.HandedToOwnerReason, "after 2 reboots")
	assert.Equal(t, infrav1.RemediationDeleting, f.request.Status.Phase)
	assert.Equal(t, 2, f.reboots)

	assert.Contains(t, fmt.Sprint(f.logs), "Handed the Machine to its owner")
	for _, line := range f.logs {
		assert.Contains(t, line, `"HetznerBareMetalMachine"={"name"="m0" "namespace"="team"}`)
	}
}

func TestFailureWithinTheCooldownReplaces(t *testing.T) {
	for healthyFor, reason := range map[time.Duration]string{29 * time.Minute: infrav1.HandedToOwnerReason, 30 * time.Minute: infrav1.RebootedReason} {
		f := newFixture(t, 1, 1)
		f.after(0, infrav1.RebootedReason, "")
		f.setHealthy(0, true)
		f.after(0, clusterv1.ReadyReason, "")
		assert.Equal(t, infrav1.RemediationSucceeded, f.request.Status.Phase)

		f.request.Annotations = nil // As in a new request.
		require.NoError(t, f.api.Update(t.Context(), f.request))
		f.setHealthy(0, false)
		f.after(healthyFor, reason, "")
	}
}

func TestRebootThatFailsIsNotCountedAndBacksOff(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.hostErr = errors.New("connection reset")
	_, err := f.reconcile()
	require.ErrorIs(t, err, f.hostErr)

	f.hostErr = nil
	version := f.request.ResourceVersion
	f.after(0, clusterv1.InternalErrorReason, "")
	assert.Equal(t, version, f.request.ResourceVersion, "the condition stays as the attempt left it")
	assert.Zero(t, f.reboots)
	f.after(time.Second, infrav1.RebootedReason, "1 of 1")
}

func TestOldRequestCausesNoSecondReboot(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.request.Spec.Strategy.Cooldown = nil
	require.NoError(t, f.api.Update(t.Context(), f.request))
	old := f.request.DeepCopy()
	f.after(0, infrav1.RebootedReason, "")
	f.request = old
	_, err := f.reconcile()
	require.NoError(t, err)
	assert.Equal(t, 1, f.reboots)
}

func TestSharedFaultHoldsBackUntilThePoolHasHadTimeToRecover(t *testing.T) {
	f := newFixture(t, 2, 1)
	f.setHealthy(1, false)
	f.after(0, infrav1.TooManyUnhealthyReason, "")
	f.after(24*time.Hour, infrav1.TooManyUnhealthyReason, "")
	f.setHealthy(1, true)
	f.after(0, infrav1.WaitingForRecoveryReason, "recovering")
	f.after(29*time.Second, infrav1.WaitingForRecoveryReason, "recovering")
	assert.Zero(t, f.reboots)
	f.after(time.Second, infrav1.RebootedReason, "1 of 1")
}

func TestTimeSpentHeldBackDoesNotCount(t *testing.T) {
	f := newFixture(t, 3, 1)
	for i := range 3 {
		machine := f.machine(i)
		machine.Labels[clusterv1.MachineControlPlaneLabel] = ""
		require.NoError(t, f.api.Update(t.Context(), machine))
	}
	f.after(0, infrav1.RebootedReason, "")
	f.setHealthy(1, false)
	f.after(0, infrav1.TooManyUnhealthyReason, "control plane")
	f.setHealthy(1, true)
	f.after(10*timeout, infrav1.WaitingForRecoveryReason, "")
	f.after(timeout-time.Second, infrav1.RebootedReason, "1 of 1")
	assert.Equal(t, 1, f.reboots)
	f.after(time.Second, infrav1.HandedToOwnerReason, "after 1 reboots")
}

func TestMachineThatHasOnlyJustFailedIsNotReplacedBeforeTheOthersShow(t *testing.T) {
	for othersHealthy, reason := range map[bool]string{true: infrav1.HandedToOwnerReason, false: infrav1.TooManyUnhealthyReason} {
		f := newFixture(t, 2, 0)
		f.after(29*time.Second, infrav1.WaitingForRecoveryReason, "only just failed")
		f.setHealthy(1, othersHealthy)
		f.after(time.Second, reason, "")
		assert.False(t, conditions.Has(f.machine(1), clusterv1.MachineOwnerRemediatedCondition))
	}
}

func TestRestoredRequestWaitsForAReportOnItsMachine(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.setConditions(0)
	f.after(29*time.Second, infrav1.WaitingForHealthCheckReason, "")
	f.setConditions(0, metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: metav1.ConditionTrue})
	f.after(timeout, infrav1.WaitingForHealthCheckReason, "")
	f.setConditions(0)
	f.after(0, infrav1.RebootedReason, "")
}

func TestTimeSpentPausedIsNoTimeToReportOnTheMachine(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.setConditions(0)
	conditions.Set(f.request, metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, Reason: clusterv1.PausedReason})
	require.NoError(t, f.api.Status().Update(t.Context(), f.request))
	f.after(timeout, infrav1.WaitingForHealthCheckReason, "")
	assert.Zero(t, f.reboots)
	assert.True(t, conditions.IsFalse(f.request, clusterv1.PausedCondition))
}

func TestMissingHostGetsTheTimeoutToComeBack(t *testing.T) {
	f := newFixture(t, 1, 1)
	require.NoError(t, f.api.Delete(t.Context(), &infrav1.HetznerBareMetalHost{ObjectMeta: fakeapi.Meta("m0")}))
	f.after(timeout-time.Second, infrav1.WaitingForMachineReason, "HetznerBareMetalHost")
	f.after(time.Second, infrav1.HandedToOwnerReason, "HetznerBareMetalHost is missing")
}
