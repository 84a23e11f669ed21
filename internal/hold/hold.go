// Package hold tells waiting from failing. A step that cannot go on returns a *Hold, which becomes a
// condition and a later look. Any other error is unexpected, and is logged and retried.
package hold

import (
	"errors"
	"fmt"
	"time"
)

// Hold is a known reason why work cannot go on now.
type Hold struct { //nolint:errname // It travels as an error, but a wait is no failure.
	// Reason is the condition's reason.
	Reason string
	// Message names the cause and the fix. It must not change from pass to pass.
	Message string
	// After is when to look again. Zero leaves that to the controller's watches and polls.
	After time.Duration
	// Brief marks a wait of moments, which does not turn a true condition false.
	Brief bool
	// Unknown marks a failed observation, as opposed to an observed fault.
	Unknown bool
	// Cause is the error behind the hold, if there is one.
	Cause error
}

// New returns a hold that ends by something that the controller watches.
func New(reason, format string, args ...any) *Hold {
	return &Hold{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Retry returns a copy of the hold that is looked at again after d.
func (h *Hold) Retry(d time.Duration) *Hold {
	again := *h
	again.After = d
	return &again
}

func (h *Hold) Error() string { return h.Message }

func (h *Hold) Unwrap() error { return h.Cause }

// Is reports whether err is a hold with the given reason.
func Is(err error, reason string) bool {
	h, ok := errors.AsType[*Hold](err)
	return ok && h.Reason == reason
}

// Split separates the holds in err, which may be joined from several errors, from its other errors.
func Split(err error) ([]*Hold, error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var holds []*Hold
		var failures []error
		for _, part := range joined.Unwrap() {
			h, failure := Split(part)
			holds, failures = append(holds, h...), append(failures, failure)
		}
		return holds, errors.Join(failures...)
	}
	if h, ok := errors.AsType[*Hold](err); ok {
		return []*Hold{h}, nil
	}
	return nil, err
}
