package hetznersim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Request describes a call to the Cloud or the Robot API.
type Request struct {
	// Seq numbers a simulator's requests from 1, in order of arrival.
	Seq  int
	Time time.Time
	// Project is the token's project or the Robot user, and empty if unknown.
	Project string
	// Route is the method and pattern, such as "GET /servers/{id}" or
	// "POST /robot/reset/{id}".
	Route string
	// URL is the path and query as sent.
	URL       string
	UserAgent string
	// Status and Code are the reply's, even if it was then lost. They are not yet
	// set in a Before hook.
	Status int
	Code   string
	Lost   bool
	// Actions are the commands of the actions that it started, such as
	// "create_server". They are not yet set in a Before hook either.
	Actions []string
}

// IsWrite reports whether the request asks for a change.
func (r Request) IsWrite() bool { return !strings.HasPrefix(r.Route, http.MethodGet+" ") }

// Filter selects requests. The zero value selects all.
type Filter struct {
	Project string `json:"project,omitempty"`
	// Route is a Request.Route in which * stands for any text.
	Route string `json:"route,omitempty"`
	// Writes leaves out GET requests.
	Writes bool `json:"writes,omitempty"`
}

func (f Filter) matches(r Request) bool {
	return (f.Project == "" || f.Project == r.Project) &&
		(f.Route == "" || matchWildcard(f.Route, r.Route)) &&
		(!f.Writes || r.IsWrite())
}

func matchWildcard(pattern, s string) bool {
	head, tail, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == s
	}
	rest, ok := strings.CutPrefix(s, head)
	for i := 0; ok && i <= len(rest); i++ {
		if matchWildcard(tail, rest[i:]) {
			return true
		}
	}
	return false
}

// Effect is what goes wrong with a request. The zero value is nothing.
type Effect struct {
	// Latency delays the request before it takes effect, or the reply if an After
	// hook returns it.
	Latency time.Duration `json:"latency,omitempty"`
	// Error answers with this error code, such as "unavailable" or Robot's
	// "RESET_FAILED", and the request has no effect.
	Error string `json:"error,omitempty"`
	// ErrorAfter lets the request take effect, then answers with this code.
	ErrorAfter string `json:"errorAfter,omitempty"`
	// Status replaces the HTTP status that goes with Error or ErrorAfter.
	Status int `json:"status,omitempty"`
	// HTML sends that error as a proxy's page instead of JSON.
	HTML bool `json:"html,omitempty"`
	// LoseReply drops the connection in place of the reply. The request takes
	// effect unless Error is set too.
	LoseReply bool `json:"loseReply,omitempty"`
	// FailAction accepts the request, then ends its actions with this error code
	// and without their effect.
	FailAction string `json:"failAction,omitempty"`
	// FailOnly limits FailAction to the actions with this command, such as a new
	// server's "start_server". The request's other actions succeed.
	FailOnly string `json:"failOnly,omitempty"`
	// EmptyList answers a request for a Cloud list with no items.
	EmptyList bool `json:"emptyList,omitempty"`
	// StayOff leaves a server off although the action that starts it succeeds.
	StayOff bool `json:"stayOff,omitempty"`
}

func (e Effect) merge(o Effect) Effect {
	return Effect{
		Latency:    e.Latency + o.Latency,
		Error:      cmp.Or(e.Error, o.Error),
		ErrorAfter: cmp.Or(e.ErrorAfter, o.ErrorAfter),
		Status:     cmp.Or(e.Status, o.Status),
		HTML:       e.HTML || o.HTML,
		LoseReply:  e.LoseReply || o.LoseReply,
		FailAction: cmp.Or(e.FailAction, o.FailAction),
		FailOnly:   cmp.Or(e.FailOnly, o.FailOnly),
		EmptyList:  e.EmptyList || o.EmptyList,
		StayOff:    e.StayOff || o.StayOff,
	}
}

// Always is the Fault.Times of a fault that lasts until it is removed.
const Always = -1

// Fault applies an Effect to chosen requests.
type Fault struct {
	Filter
	Effect
	// Nth is the first matching request to be hit, counted from the injection.
	// Default: 1.
	Nth int `json:"nth,omitempty"`
	// Times is how many matching requests are hit in a row, or Always. Default: 1.
	Times int `json:"times,omitempty"`
}

// Hooks are called around each request's effect, on the request's goroutine and
// with no lock held: they may block and may call the simulator. Either may be nil.
type Hooks struct {
	Before func(Request) Effect
	// After runs before the reply is sent. It is too late for its FailAction,
	// EmptyList and StayOff, and its Error counts as ErrorAfter.
	After func(Request) Effect
}

type armedFault struct {
	Fault
	id   int
	seen int
}

// Inject arms a fault and returns its ID. A fault that could never fire is an
// error, since a test would pass without having met it.
func (s *Simulator) Inject(f Fault) (int, error) {
	switch {
	case f.Effect == (Effect{}):
		return 0, errors.New("the fault has no effect: set error, errorAfter, loseReply, latency, failAction, emptyList or stayOff")
	case f.FailOnly != "" && f.FailAction == "":
		return 0, errors.New("failOnly needs failAction")
	case f.Nth < 0 || f.Times < Always:
		return 0, errors.New("nth must not be negative, and times must be a count or -1 for always")
	case f.Status != 0 && (f.Status < 400 || f.Status > 599):
		return 0, fmt.Errorf("status %d is not an error status", f.Status)
	case f.Route != "" && !slices.ContainsFunc(Routes(), func(r string) bool { return matchWildcard(f.Route, r) }):
		return 0, fmt.Errorf("route %q matches no route: write it like %q", f.Route, "POST /servers/{id}/actions/*")
	}
	defer s.lock()()
	f.Nth, f.Times = cmp.Or(f.Nth, 1), cmp.Or(f.Times, 1)
	s.lastFault++
	s.faults = append(s.faults, &armedFault{Fault: f, id: s.lastFault})
	return s.lastFault, nil
}

// RemoveFault disarms one fault.
func (s *Simulator) RemoveFault(id int) {
	defer s.lock()()
	s.faults = slices.DeleteFunc(s.faults, func(f *armedFault) bool { return f.id == id })
}

// ClearFaults disarms all faults.
func (s *Simulator) ClearFaults() {
	defer s.lock()()
	s.faults = nil
}

// SetHooks replaces the hooks.
func (s *Simulator) SetHooks(h Hooks) {
	defer s.lock()()
	s.hooks = h
}

func (s *Simulator) fireFaults(r Request) Effect {
	var effect Effect
	s.faults = slices.DeleteFunc(s.faults, func(f *armedFault) bool {
		if !f.matches(r) {
			return false
		}
		f.seen++
		if f.seen >= f.Nth {
			effect = effect.merge(f.Effect)
		}
		return f.Times != Always && f.seen >= f.Nth+f.Times-1
	})
	return effect
}
