package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/movedetect"
	"github.com/werft-capi/werft/internal/reconcile"
)

const pollInterval = 30 * time.Second

// fixture is a Runner and a new HeadscaleUser, as the webhook leaves it.
type fixture struct {
	Runner
	t        *testing.T
	clock    *clocktesting.FakeClock
	recorder *events.FakeRecorder
	// writes counts patches, and calls the steps that have run.
	writes, calls int
}

func newFixture(t *testing.T, finalizers ...string) *fixture {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	f := &fixture{t: t, clock: clocktesting.NewFakeClock(time.Now()), recorder: events.NewFakeRecorder(20)}
	user := &meshv1.HeadscaleUser{ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: "alice", Generation: 1, Finalizers: finalizers, CreationTimestamp: metav1.NewTime(f.clock.Now()),
	}}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(user).WithStatusSubresource(user).WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			f.writes++
			return c.Patch(ctx, obj, patch, opts...)
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, obj client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
			f.writes++
			typed := f.stored()
			defer func() { obj.SetResourceVersion(typed.ResourceVersion) }()
			return c.Status().Patch(ctx, typed, patch)
		},
	}).Build()
	f.Runner = Runner{
		Runner: reconcile.Runner{Client: c, APIReader: c, Recorder: f.recorder, Clock: f.clock},
		Moves:  movedetect.New(c, c, f.clock), PollInterval: pollInterval, DeleteTimeout: time.Minute,
	}
	return f
}

// begun returns a fixture whose next reconcile calls a step.
func begun(t *testing.T) *fixture {
	f := newFixture(t, meshv1.CreationFinalizer)
	f.requeueAfter(reconcile.Result{}, nil)
	f.writes = 0
	return f
}

func (f *fixture) stored() *meshv1.HeadscaleUser {
	user, err := reconcile.Get(f.t.Context(), f.Client, "team", "alice", &meshv1.HeadscaleUser{})
	require.NoError(f.t, err)
	return user
}

func (f *fixture) ready() *metav1.Condition { return conditions.Get(f.stored(), meshv1.ReadyCondition) }

// run reconciles once, with steps that return result and err.
func (f *fixture) run(result reconcile.Result, err error) (ctrl.Result, error) {
	step := func(context.Context) (reconcile.Result, error) {
		f.calls++
		return result, err
	}
	return f.Run(f.t.Context(), nil, f.stored(), step, step)
}

func (f *fixture) requeueAfter(result reconcile.Result, err error) time.Duration {
	next, err := f.run(result, err)
	require.NoError(f.t, err)
	return next.RequeueAfter
}

func TestTheFinalizerAndPausedAreSavedBeforeTheFirstStep(t *testing.T) {
	f := newFixture(t, meshv1.CreationFinalizer)
	assert.Equal(t, rereadDelay, f.requeueAfter(reconcile.Result{}, nil))
	assert.Zero(t, f.calls)
	assert.Equal(t, []string{meshv1.Finalizer}, f.stored().Finalizers)
	assert.True(t, conditions.IsFalse(f.stored(), clusterv1.PausedCondition))

	for range 3 {
		assert.Equal(t, pollInterval, f.requeueAfter(reconcile.Result{}, nil))
	}
	assert.Equal(t, meshv1.ReadyCondition, f.ready().Reason)
	assert.EqualValues(t, 1, f.stored().Status.ObservedGeneration)
	assert.Equal(t, 3, f.writes, "the finalizer, Paused and Ready")
	assert.Len(t, f.recorder.Events, 1)
}

func TestAWaitBeforeTheFirstStepIsNotTakenForItsBeginning(t *testing.T) {
	for reason, finalizers := range map[string][]string{reconcile.WaitingForFinalizerReason: nil, meshv1.MovingReason: {meshv1.Finalizer}} {
		t.Run(reason, func(t *testing.T) {
			f := newFixture(t, finalizers...)
			for range 3 {
				assert.Positive(t, f.requeueAfter(reconcile.Result{}, nil))
			}
			assert.Zero(t, f.calls)
			assert.Equal(t, reason, f.ready().Reason)
			assert.False(t, conditions.Has(f.stored(), clusterv1.PausedCondition))

			f.clock.Step(time.Minute)
			f.requeueAfter(reconcile.Result{}, nil)
			f.requeueAfter(reconcile.Result{}, nil)
			assert.Equal(t, 1, f.calls)
		})
	}
}

func TestAnObjectOfAnotherShardIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	f.WatchFilter = "other"
	assert.Zero(t, f.requeueAfter(reconcile.Result{}, nil))
	assert.Zero(t, f.writes)
}

func TestTheFinalizerGoesOnlyWhenTheDeletionIsDone(t *testing.T) {
	f := begun(t)
	require.NoError(t, f.Client.Delete(t.Context(), f.stored()))
	f.requeueAfter(reconcile.InProgress(meshv1.LeavingReason, "under way", 0), nil)
	assert.Equal(t, meshv1.LeavingReason, f.ready().Reason)
	f.requeueAfter(reconcile.Result{}, reconcile.Waitf(meshv1.DeletionBlockedReason, "in use"))
	assert.Equal(t, meshv1.DeletionBlockedReason, f.ready().Reason)
	f.requeueAfter(reconcile.Result{}, nil)
	assert.Nil(t, f.stored())
}

func TestAFinishedDeletionIsNotRepeatedAfterAnEdit(t *testing.T) {
	f := begun(t)
	require.NoError(t, f.Client.Delete(t.Context(), f.stored()))
	_, err := f.Run(t.Context(), nil, f.stored(), nil, func(ctx context.Context) (reconcile.Result, error) {
		return reconcile.Result{}, reconcile.Patch(ctx, f.Client, f.stored(), func(u *meshv1.HeadscaleUser) { u.Labels = map[string]string{"by": "another"} })
	})
	require.NoError(t, err)
	assert.Nil(t, f.stored())
}

func TestWhatAStepReturnsDecidesReadyAndTheNextReconcile(t *testing.T) {
	for name, c := range map[string]struct {
		result reconcile.Result
		err    error
		status metav1.ConditionStatus
		after  time.Duration
	}{
		"a renewal before the next poll": {reconcile.Result{RequeueAfter: time.Second}, nil, metav1.ConditionTrue, time.Second},
		"a renewal after the next poll":  {reconcile.Result{RequeueAfter: time.Hour}, nil, metav1.ConditionTrue, pollInterval},
		"nodes that are connecting":      {reconcile.InProgress(meshv1.NodesNotConnectedReason, "", 0), nil, metav1.ConditionFalse, 5 * time.Second},
		"a refusal":                      {reconcile.Result{}, reconcile.Waitf(meshv1.NameTakenReason, "taken"), metav1.ConditionFalse, pollInterval},
		"an outage":                      {reconcile.Result{}, reconcile.Waitf(meshv1.UnreachableReason, "down"), metav1.ConditionUnknown, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			f := begun(t)
			assert.Equal(t, c.after, f.requeueAfter(c.result, c.err))
			assert.Equal(t, c.status, f.ready().Status)
		})
	}
}

func TestAStaleStepDoesNotConfirmReadyForANewGeneration(t *testing.T) {
	f := begun(t)
	f.requeueAfter(reconcile.Result{}, nil)
	user := f.stored()
	user.Generation = 2
	require.NoError(t, f.Client.Update(t.Context(), user))
	after := f.requeueAfter(reconcile.Result{}, apierrors.NewConflict(schema.GroupResource{}, "alice", errors.New("changed")))
	assert.Equal(t, time.Second, after)
	assert.EqualValues(t, 1, f.ready().ObservedGeneration)
	assert.EqualValues(t, 1, f.stored().Status.ObservedGeneration)
}

func TestAWaitHidesNoFailure(t *testing.T) {
	wait, failure := reconcile.Waitf(meshv1.NoAPIKeyReason, "no key"), errors.New("broken")
	for _, err := range []error{errors.Join(wait, failure), First(nil, wait, failure)} {
		f := begun(t)
		_, err = f.run(reconcile.Result{}, err)
		require.ErrorIs(t, err, failure)
		assert.Equal(t, meshv1.InternalErrorReason, f.ready().Reason)
	}
	assert.EqualError(t, First(nil, wait, reconcile.Waitf("Later", "later")), "no key")
	assert.NoError(t, First(nil, nil))
}

func TestAFailureWhoseTextChangesIsWrittenOnce(t *testing.T) {
	f := begun(t)
	for port := range 20 {
		_, err := f.run(reconcile.Result{}, fmt.Errorf("read tcp 127.0.0.1:%d: connection reset by peer", 40000+port))
		require.Error(t, err)
	}
	assert.Equal(t, 1, f.writes)
	assert.Len(t, f.recorder.Events, 1)
}

func TestARefusalOfAnAPIServerIsQuoted(t *testing.T) {
	refusal := apierrors.NewForbidden(schema.GroupResource{Resource: "daemonsets"}, "agent", errors.New("denied by a policy"))
	assert.Equal(t, refusal.Error(), ConditionFor(reconcile.Result{}, errors.Join(errors.New("port 40000"), fmt.Errorf("applying: %w", refusal))).Message)
}

func TestSaveConditionsKeepsWhatOthersHaveWritten(t *testing.T) {
	f := begun(t)
	old := f.stored()
	f.requeueAfter(reconcile.Result{}, nil)
	for _, conditionType := range []string{"First", "Second"} {
		require.NoError(t, f.SaveConditions(t.Context(), old, map[string]error{conditionType: nil}))
	}
	for _, conditionType := range []string{meshv1.ReadyCondition, "First", "Second"} {
		assert.Equal(t, conditionType, conditions.GetReason(f.stored(), conditionType))
	}
}

func TestAFailedCheckForAMoveKeepsTheSavedMove(t *testing.T) {
	f := begun(t)
	f.clock.Step(time.Minute)
	user := f.stored()
	user.Status.LastMoveTime = new(metav1.NewMicroTime(f.clock.Now()))
	require.NoError(t, f.Client.Status().Update(t.Context(), user))

	// The next manager's first list fails.
	listErr := errors.New("too many requests")
	live := interceptor.NewClient(f.Client.(client.WithWatch), interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return cmp.Or(listErr, c.List(ctx, list, opts...))
		},
	})
	f.Moves = movedetect.New(f.Client, live, f.clock)
	_, err := f.run(reconcile.Result{}, nil)
	require.ErrorIs(t, err, listErr)

	listErr = nil
	f.requeueAfter(reconcile.Result{}, nil)
	assert.Zero(t, f.calls)
	assert.Equal(t, meshv1.MovingReason, f.ready().Reason)
}
