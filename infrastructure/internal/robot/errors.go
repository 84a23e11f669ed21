package robot

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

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
