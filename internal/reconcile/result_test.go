package reconcile

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
)

var errBroken = errors.New("broken")

func TestSplitFindsEveryWaitAndHidesNoFailure(t *testing.T) {
	first, second := Waitf("First", "one"), Waitf("Second", "two")
	conflict := apierrors.NewConflict(schema.GroupResource{}, "x", errBroken)
	for name, c := range map[string]struct {
		err    error
		waits  []*WaitError
		failed bool
	}{
		"nothing":                {},
		"a failure":              {err: fmt.Errorf("doing: %w", errBroken), failed: true},
		"joined and wrapped":     {errors.Join(first, errors.Join(nil, errBroken, fmt.Errorf("doing: %w", second))), []*WaitError{first, second}, true},
		"a wrapped join":         {fmt.Errorf("doing: %w", errors.Join(first, errBroken)), []*WaitError{first}, true},
		"a wrapped join of wait": {fmt.Errorf("doing: %w", errors.Join(first, second)), []*WaitError{first, second}, false},
		"a wait's cause":         {&WaitError{Cause: errBroken}, []*WaitError{{Cause: errBroken}}, false},
		"a conflict":             {fmt.Errorf("saving: %w", conflict), []*WaitError{staleError()}, false},
	} {
		waits, failure := Split(c.err)
		assert.Equal(t, c.waits, waits, name)
		assert.Equal(t, c.failed, failure != nil, name)
		assert.Equal(t, c.failed, errors.Is(failure, errBroken), name)
	}
}

func TestControllerRequeuesAtTheEarliestTimeAndGetsOnlyFailures(t *testing.T) {
	waits := errors.Join(Waitf("Watched", ""), Waitf("Polled", "").RetryAfter(time.Second))
	result, err := ToControllerResult(Result{RequeueAfter: time.Minute}, waits)
	require.NoError(t, err)
	assert.Equal(t, time.Second, result.RequeueAfter)

	result, err = ToControllerResult(Result{RequeueAfter: time.Minute}, errors.Join(waits, errBroken))
	assert.EqualError(t, err, "broken")
	assert.Zero(t, result)
}

func TestInOrderStopsAtUnfinishedWorkAndAllDoesNot(t *testing.T) {
	var calls int
	step := func(result Result, err error) Step {
		return func(context.Context) (Result, error) { calls++; return result, err }
	}
	steps := []Step{step(Result{RequeueAfter: time.Second}, nil), step(InProgress("Starting", "starting", time.Minute), nil), step(Result{}, errBroken)}

	result, err := InOrder(t.Context(), steps...)
	require.NoError(t, err)
	assert.Equal(t, InProgress("Starting", "starting", time.Second), result)
	assert.Equal(t, 2, calls)

	result, err = All(t.Context(), steps...)
	assert.ErrorIs(t, err, errBroken)
	assert.False(t, result.Done())
}

func TestConditionFollowsWhatAStepReturned(t *testing.T) {
	transient := Result{Pending: []Progress{{Reason: "Busy", Message: "busy", Transient: true}}}
	for name, c := range map[string]struct {
		before metav1.ConditionStatus
		result Result
		err    error
		want   string
	}{
		"done":                        {metav1.ConditionFalse, Result{RequeueAfter: time.Hour}, nil, "True Ready "},
		"under way":                   {metav1.ConditionTrue, InProgress("Starting", "starting", 0), nil, "False Starting starting"},
		"transient work stays true":   {metav1.ConditionTrue, transient, nil, "True Ready "},
		"transient work is not ready": {metav1.ConditionFalse, transient, nil, "False Busy busy"},
		"lasting waits come first":    {metav1.ConditionTrue, transient, errors.Join(Waitf("A", "a"), Waitf("B", "b"), Waitf("A", "a")), "False A a; b"},
		"a failed observation":        {metav1.ConditionTrue, Result{}, &WaitError{Reason: "Down", Message: "down", Unknown: true}, "Unknown Down down"},
		"a failure hides its text":    {metav1.ConditionTrue, Result{}, errors.Join(Waitf("A", "a"), errBroken), "Unknown InternalError see the manager's log"},
		"a stale object says nothing": {metav1.ConditionFalse, Result{}, staleError(), "False Before "},
	} {
		obj := &clusterv1.Machine{}
		conditions.Set(obj, metav1.Condition{Type: "Step", Status: c.before, Reason: "Before"})
		SetCondition(obj, "Step", c.result, c.err)
		got := conditions.Get(obj, "Step")
		assert.Equal(t, c.want, fmt.Sprintf("%s %s %s", got.Status, got.Reason, got.Message), name)
	}
}

func TestAStaleStepDoesNotConfirmAConditionForANewGeneration(t *testing.T) {
	for _, err := range []error{staleError(), errors.Join(Waitf("Refused", "decided on the old version"), staleError())} {
		obj := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
		SetCondition(obj, "Step", Result{}, nil)
		obj.Generation = 2
		before := Copy(obj)
		SetCondition(obj, "Step", Result{}, err)
		assert.Equal(t, before, obj)
	}
}
