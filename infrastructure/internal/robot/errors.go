package robot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// ErrUnreachable says that a request got no complete reply, and so may have been carried out. Its cause names a
// port that differs in each try, and goes only to the log.
var ErrUnreachable = errors.New("Robot does not answer") //nolint:staticcheck // Robot is a name.

// APIError is a request that Robot refused.
type APIError struct {
	Status  int
	Code    string
	Message string
	// Invalid and Missing name the parameters at fault.
	Invalid []string
	Missing []string
	// Interval is the length in seconds of the period whose limit was exceeded.
	Interval int
}

func (e *APIError) Error() string {
	text := fmt.Sprintf("%s (%d %s)", e.Message, e.Status, e.Code)
	if len(e.Invalid) > 0 {
		text += "; invalid: " + strings.Join(e.Invalid, ", ")
	}
	if len(e.Missing) > 0 {
		text += "; missing: " + strings.Join(e.Missing, ", ")
	}
	return text
}

// LoginError says that no request is sent with these credentials for now.
type LoginError struct {
	Until time.Time
	// Untried says that the pause is due to other credentials: one more failure would block this address.
	Untried bool
}

func (e *LoginError) Error() string {
	if e.Untried {
		return "two logins to Robot have failed or got no reply lately, and a third would block this address"
	}
	return "Robot rejected the user name or password"
}

// BudgetError says that an endpoint's hourly requests are used up.
type BudgetError struct {
	Endpoint string
	Until    time.Time
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("Robot's hourly limit for %s is used up", e.Endpoint)
}

// IsNotFound reports whether Robot does not know the thing, or does not offer the function for it.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*APIError](err)
	return ok && refusal.Status == http.StatusNotFound && refusal.Code != ""
}

// IsTransient reports whether the next try may not fail as this one did. That includes a 404, which Robot
// sometimes gives in error, and a request to the API server that got no reply.
func IsTransient(err error) bool {
	if refusal, refused := errors.AsType[*APIError](err); refused {
		return refusal.Status == http.StatusNotFound || refusal.Status >= http.StatusInternalServerError
	}
	return errors.Is(err, ErrUnreachable) || isNetworkError(err)
}

func isNetworkError(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF)
}

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*APIError](err)
	return ok && refusal.Code == code
}

func decodeError(status int, body []byte) *APIError {
	var reply struct{ Error APIError }
	if json.Unmarshal(body, &reply) != nil || reply.Error.Code == "" {
		return &APIError{Status: status, Message: http.StatusText(status)}
	}
	reply.Error.Status = status
	return &reply.Error
}
