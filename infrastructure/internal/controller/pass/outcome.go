package pass

import (
	"errors"

	"github.com/werft-capi/werft/internal/reconcile"
)

type acceptedError struct{ what string }

func (e acceptedError) Error() string { return e.what }

// Outcome turns what a change at Hetzner returns into one error, which is not nil while the change is pending.
func Outcome(result reconcile.Result, err error) error {
	if err != nil || result.Done() {
		return err
	}
	work := result.Pending[0]
	return &reconcile.WaitError{Reason: work.Reason, Message: work.Message, RequeueAfter: result.RequeueAfter, Transient: work.Transient, Cause: acceptedError{work.Action}}
}

// Accepted reports whether an Outcome says that Hetzner has just accepted a change, and which.
func Accepted(outcome error) (what string, ok bool) {
	accepted, ok := errors.AsType[acceptedError](outcome)
	return accepted.what, ok
}
