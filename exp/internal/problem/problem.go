// Package problem describes a wait or a failure that belongs in a condition.
package problem

import (
	"errors"
	"fmt"
)

// Problem is an error that a retry at once would not cure.
type Problem struct { //nolint:errname // problem.Error would not say that it may be a mere wait.
	// Reason is the condition's reason.
	Reason string
	// Message names the cause and the fix. It holds nothing that changes from pass to pass.
	Message string
}

// New returns a Problem with a formatted message.
func New(reason, format string, args ...any) error {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string { return p.Message }

// Is reports whether err is a Problem with this reason.
func Is(err error, reason string) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Reason == reason
}
