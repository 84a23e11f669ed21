package hetznersim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// maxBody is far above the largest request that Hetzner would accept.
const maxBody = 1 << 20

// envelope is the outer object of a reply, whose keys vary with the route.
type envelope map[string]any

type reply struct {
	status int
	body   any
}

func okReply(body any) (reply, error)      { return reply{http.StatusOK, body}, nil }
func createdReply(body any) (reply, error) { return reply{http.StatusCreated, body}, nil }
func noContent() (reply, error)            { return reply{status: http.StatusNoContent}, nil }

// exchange is a request on its way through the simulator.
type exchange struct {
	Request
	http   *http.Request
	body   []byte
	header http.Header
	// param is the path's variable segment.
	param  string
	effect Effect
}

// api is what differs between Cloud and Robot. Its functions run under the lock.
type api struct {
	// caller names the project or account, and says whether the request is one
	// that passes unobserved.
	caller func(*Simulator, *http.Request) (name string, console bool)
	// admit authenticates and charges the request. It returns what carries it out.
	admit     func(*Simulator, *exchange) (func() (reply, error), error)
	errorBody func(*apiError) envelope
}

// Routes lists the Cloud and Robot routes that are served, sorted.
func Routes() []string {
	routes := slices.AppendSeq(slices.Collect(maps.Keys(cloudRoutes())), maps.Keys(robotRoutes()))
	slices.Sort(routes)
	return routes
}

// ServeHTTP serves the Cloud, Robot and control APIs.
func (s *Simulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case strings.HasPrefix(path, ControlPath+"/"):
		s.serveControl(w, r)
	case strings.HasPrefix(path, CloudPath+"/"):
		s.serveAPI(w, r, strings.TrimPrefix(path, CloudPath), api{cloudCaller, admitCloud, cloudErrorBody})
	case path == RobotPath || strings.HasPrefix(path, RobotPath+"/"):
		s.serveAPI(w, r, path, api{robotCaller, admitRobot, robotErrorBody})
	default:
		http.Error(w, "The Cloud API is under /v1, Robot under /robot and the control API under /control.", http.StatusNotFound)
	}
}

// patternOf replaces a path's variable segment by its name.
func patternOf(path string) (pattern, param string) {
	if fingerprint, ok := strings.CutPrefix(path, RobotPath+"/key/"); ok {
		return RobotPath + "/key/{fingerprint}", fingerprint
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if segment != "" && strings.Trim(segment, "0123456789") == "" {
			segments[i], param = "{id}", segment
		}
	}
	return strings.Join(segments, "/"), param
}

// servesPath reports whether a route exists under another method.
func servesPath[H any](routes map[string]H, route string) bool {
	_, pattern, _ := strings.Cut(route, " ")
	return slices.ContainsFunc([]string{"GET ", "POST ", "PUT ", "DELETE "}, func(method string) bool {
		_, ok := routes[method+pattern]
		return ok
	})
}

func (s *Simulator) serveAPI(w http.ResponseWriter, r *http.Request, path string, a api) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	pattern, param := patternOf(path)
	x := &exchange{http: r, body: body, header: w.Header(), param: param}
	x.Request = Request{Route: r.Method + " " + pattern, URL: r.URL.RequestURI(), UserAgent: r.UserAgent()}

	hooks, observed := s.arrive(x, a)
	if hooks.Before != nil {
		x.effect = x.effect.merge(hooks.Before(x.Request))
	}
	s.pause(x.effect.Latency)
	out := s.execute(x, a)
	if hooks.After != nil {
		late := hooks.After(x.Request)
		late.ErrorAfter = cmp.Or(late.ErrorAfter, late.Error)
		x.effect = x.effect.merge(late)
		s.pause(late.Latency)
	}
	if x.effect.ErrorAfter != "" {
		out = x.fail(a, x.injected(x.effect.ErrorAfter))
	}
	x.Lost = x.effect.LoseReply
	if observed {
		unlock := s.lock()
		s.record(x.Request)
		unlock()
	}
	if x.Lost {
		panic(http.ErrAbortHandler) // net/http's way to drop a connection.
	}
	w.WriteHeader(x.Status)
	_, _ = w.Write(out)
}

func (s *Simulator) arrive(x *exchange, a api) (hooks Hooks, observed bool) {
	defer s.lock()()
	name, console := a.caller(s, x.http)
	if console {
		return Hooks{}, false
	}
	s.lastSeq++
	x.Seq, x.Time, x.Project = s.lastSeq, s.now(), name
	x.effect = s.fireFaults(x.Request)
	return s.hooks, true
}

// pause does not end when the client gives up: a slow request takes effect anyway.
func (s *Simulator) pause(d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-s.done:
		}
	}
}

// execute encodes the reply under the lock too, so that replies may share
// memory with the state.
func (s *Simulator) execute(x *exchange, a api) []byte {
	defer s.lock()()
	run, err := a.admit(s, x)
	if err != nil {
		return x.fail(a, err)
	}
	if x.effect.Error != "" {
		return x.fail(a, x.injected(x.effect.Error))
	}
	result, err := run()
	if err != nil {
		return x.fail(a, err)
	}
	if x.IsWrite() {
		s.touch()
	}
	return x.encode(result)
}

type proxyError struct{ *apiError }

func (x *exchange) injected(code string) error {
	e := newError(code, "injected fault: "+code)
	e.status = cmp.Or(x.effect.Status, e.status)
	e.maxRequests = robotRoutes()[x.Route].limit.perHour
	if x.effect.HTML {
		return proxyError{e}
	}
	return e
}

func (x *exchange) fail(a api, err error) []byte {
	if page, ok := errors.AsType[proxyError](err); ok {
		x.Status, x.Code = page.status, ""
		x.header.Set("Content-Type", "text/html")
		return fmt.Appendf(nil, "<html><body><h1>%d %s</h1></body></html>\n", page.status, http.StatusText(page.status))
	}
	e, ok := errors.AsType[*apiError](err)
	if !ok {
		e = newError("server_error", err.Error())
	}
	x.Code = e.code
	return x.encode(reply{e.status, a.errorBody(e)})
}

func (x *exchange) encode(r reply) []byte {
	x.Status = r.status
	if r.body == nil {
		return nil
	}
	x.header.Set("Content-Type", "application/json")
	out, err := json.Marshal(r.body)
	if err != nil {
		panic(err) // The wire types hold nothing that could fail.
	}
	return out
}
