package hetznersim

import (
	"fmt"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

const (
	maxFailedLogins = 3
	loginBlock      = 10 * time.Minute
)

// robotLimit is an hourly allowance that some routes share.
type robotLimit struct {
	name    string
	perHour int
}

// robotCall is an authenticated Robot request.
type robotCall struct {
	sim   *Simulator
	user  string
	param string
	form  url.Values
}

type robotRoute struct {
	limit  robotLimit
	handle func(*robotCall) (reply, error)
}

type failedLogins struct {
	times        []time.Time
	blockedUntil time.Time
}

// since keeps the times after the cut-off.
func since(times []time.Time, cutoff time.Time) []time.Time {
	return slices.DeleteFunc(times, func(t time.Time) bool { return !t.After(cutoff) })
}

func (r *robot) blocked(now time.Time) []netip.Addr {
	var sources []netip.Addr
	for source, f := range r.logins {
		if now.Before(f.blockedUntil) {
			sources = append(sources, source)
		}
	}
	slices.SortFunc(sources, netip.Addr.Compare)
	return sources
}

func robotCaller(s *Simulator, r *http.Request) (name string, console bool) {
	if user, _, _ := r.BasicAuth(); s.robot.accounts[user] != nil {
		return user, false
	}
	return "", false
}

func (s *Simulator) logIn(r *http.Request) (*account, error) {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	source, now := remote.Addr(), s.now()
	if s.robot.logins[source] == nil {
		s.robot.logins[source] = &failedLogins{}
	}
	failed := s.robot.logins[source]
	if now.Before(failed.blockedUntil) {
		return nil, refuse("UNAUTHORIZED", "Too many failed logins, this address is blocked")
	}
	user, password, _ := r.BasicAuth()
	if a := s.robot.accounts[user]; a != nil && a.password == password {
		return a, nil
	}
	failed.times = append(since(failed.times, now.Add(-loginBlock)), now)
	if len(failed.times) >= maxFailedLogins {
		*failed = failedLogins{blockedUntil: now.Add(loginBlock)}
		s.touch()
		s.after(loginBlock, func() {}) // The block's end is a change of state too.
	}
	return nil, refuse("UNAUTHORIZED", "Unauthorized")
}

func (a *account) charge(limit robotLimit, now time.Time) error {
	a.calls[limit] = since(a.calls[limit], now.Add(-time.Hour))
	if len(a.calls[limit]) >= limit.perHour {
		e := newError("RATE_LIMIT_EXCEEDED", "Rate limit exceeded")
		e.maxRequests = limit.perHour
		return e
	}
	a.calls[limit] = append(a.calls[limit], now)
	return nil
}

// SpendRobotLimit uses up n requests of a route's hourly limit, as another
// client of the account would.
func (s *Simulator) SpendRobotLimit(user, route string, n int) error {
	defer s.lock()()
	a := s.robot.accounts[user]
	r, found := robotRoutes()[route]
	if a == nil || !found {
		return fmt.Errorf("there is no Robot account %q, or no route %q", user, route)
	}
	for ; n > 0 && a.charge(r.limit, s.now()) == nil; n-- {
	}
	return nil
}

func admitRobot(s *Simulator, x *exchange) (func() (reply, error), error) {
	a, err := s.logIn(x.http)
	if err != nil {
		return nil, err
	}
	route, found := robotRoutes()[x.Route]
	switch {
	case !found && servesPath(robotRoutes(), x.Route):
		return nil, refuse("METHOD_NOT_ALLOWED", "Method not allowed")
	case !found:
		return nil, refuse("NOT_FOUND", "The simulator does not serve %s", x.Route)
	}
	if err := a.charge(route.limit, s.now()); err != nil {
		return nil, err
	}
	c := &robotCall{sim: s, user: a.user, param: x.param}
	// Any other body is ignored, so that its fields count as missing.
	if mediaType, _, _ := mime.ParseMediaType(x.http.Header.Get("Content-Type")); mediaType == "application/x-www-form-urlencoded" {
		c.form, _ = url.ParseQuery(string(x.body))
	}
	return func() (reply, error) { return route.handle(c) }, nil
}

// field returns a required field of the form.
func (c *robotCall) field(name string, valid func(string) bool) (string, error) {
	value := c.form.Get(name)
	if c.form.Has(name) && valid(value) {
		return value, nil
	}
	return "", robotInvalid(name, !c.form.Has(name))
}

func robotInvalid(field string, missing bool) error {
	e := newError("INVALID_INPUT", "invalid input")
	e.field, e.missing = field, missing
	return e
}

func robotErrorBody(e *apiError) envelope {
	out := envelope{"status": e.status, "code": e.code, "message": e.message}
	switch e.code {
	case "RATE_LIMIT_EXCEEDED":
		out["max_request"], out["interval"] = e.maxRequests, seconds(time.Hour)
	case "INVALID_INPUT":
		out["missing"], out["invalid"] = nil, nil
		if e.missing {
			out["missing"] = []string{e.field}
		} else if e.field != "" {
			out["invalid"] = []string{e.field}
		}
	}
	return envelope{"error": out}
}
