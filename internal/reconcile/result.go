package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
)

// Step is one part of a reconcile. It is done if it returns no error and a Result that is Done.
type Step func(context.Context) (Result, error)

// Result says how far a step has come. The zero value means that it is done.
type Result struct {
	// RequeueAfter is the longest time until the next reconcile. Zero leaves that to the watches.
	RequeueAfter time.Duration
	// Pending is the work that has begun and ends by itself.
	Pending []Progress
}

// Progress describes work that is under way, in the terms of a condition.
type Progress struct {
	Reason, Message string
	// Transient work takes moments, and does not turn a true condition false.
	Transient bool
	// Action is what this very reconcile did to begin the work, if anything. It is for events, and is in no condition.
	Action string
}

// InProgress returns the Result of a step whose work is under way.
func InProgress(reason, message string, requeueAfter time.Duration) Result {
	return Result{RequeueAfter: requeueAfter, Pending: []Progress{{Reason: reason, Message: message}}}
}

// Done reports whether no work is under way.
func (r Result) Done() bool { return len(r.Pending) == 0 }

// Merge returns the pending work of both results, and the earlier requeue.
func (r Result) Merge(other Result) Result {
	return Result{RequeueAfter: sooner(r.RequeueAfter, other.RequeueAfter), Pending: slices.Concat(r.Pending, other.Pending)}
}

// Results collects what independent steps return.
type Results struct {
	result Result
	errs   []error
}

// Add collects what one step has returned.
func (r *Results) Add(result Result, err error) {
	r.result = r.result.Merge(result)
	r.AddError(err)
}

// AddError is Add for a step that is done if it returns nil.
func (r *Results) AddError(err error) { r.errs = append(r.errs, err) }

// Get returns the merged result and the joined errors.
func (r *Results) Get() (Result, error) { return r.result, errors.Join(r.errs...) }

// All runs every step, so that one that is stuck holds up no other.
func All(ctx context.Context, steps ...Step) (Result, error) {
	var results Results
	for _, step := range steps {
		results.Add(step(ctx))
	}
	return results.Get()
}

// InOrder runs the steps until one is not done.
func InOrder(ctx context.Context, steps ...Step) (Result, error) {
	var merged Result
	for _, step := range steps {
		result, err := step(ctx)
		if merged = merged.Merge(result); err != nil || !merged.Done() {
			return merged, err
		}
	}
	return merged, nil
}

// ToControllerResult turns what a step has returned into what controller-runtime expects. A WaitError asks for a
// requeue. Any other error is handed on, to be logged and retried with backoff.
func ToControllerResult(result Result, err error) (ctrl.Result, error) {
	waits, failure := Split(err)
	if failure != nil {
		return ctrl.Result{}, failure
	}
	after := result.RequeueAfter
	for _, wait := range waits {
		after = sooner(after, wait.RequeueAfter)
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// sooner returns the shorter of two delays, of which zero means never.
func sooner(a, b time.Duration) time.Duration {
	if a <= 0 || (b > 0 && b < a) {
		return max(b, 0)
	}
	return a
}
