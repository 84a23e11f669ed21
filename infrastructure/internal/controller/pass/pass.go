// Package pass adapts steps that return only an error to reconcile.Step.
package pass

import (
	"context"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/internal/reconcile"
)

type requeue struct{ after time.Duration }

func (requeue) Error() string { return "requeue" }

// Again is the outcome of work that is done for now.
func Again(d time.Duration) error { return requeue{d} }

func convert(outcome error) (reconcile.Result, error) {
	var results reconcile.Results
	switch e := outcome.(type) {
	case requeue:
		results.Add(reconcile.Result{RequeueAfter: e.after}, nil)
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			results.Add(convert(part))
		}
	default:
		return reconcile.Result{}, outcome
	}
	return results.Get()
}

// Step adapts work.
func Step(work func() error) reconcile.Step {
	return func(context.Context) (reconcile.Result, error) { return convert(work()) }
}

// Result adapts an outcome.
func Result(outcome error) (ctrl.Result, error) {
	return reconcile.ToControllerResult(convert(outcome))
}

// Report sets a condition.
func Report(obj reconcile.Object, conditionType string, outcome error) error {
	result, err := convert(outcome)
	reconcile.SetCondition(obj, conditionType, result, err)
	return outcome
}

// ReportDeleting sets Deleting and Ready.
func ReportDeleting(obj reconcile.Object, outcome error) error {
	_, _ = reconcile.WithDeleting(obj, Step(func() error { return outcome }))(context.Background())
	return outcome
}
