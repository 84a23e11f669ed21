package robot

import (
	"context"
	"errors"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// Robot blocks an address for ten minutes at its third failed login.
	failureWindow   = 10 * time.Minute
	allowedFailures = 2

	// rejectedPause is how long rejected credentials rest. They are tried again because the password
	// may have been changed in Robot to match the Secret.
	rejectedPause = time.Hour
)

// failedLogin is a login that Robot rejected, or whose reply was never seen. It holds no secret.
type failedLogin struct {
	Time     time.Time `json:"time"`
	Source   string    `json:"secret"`
	Version  string    `json:"version"`
	Rejected bool      `json:"rejected,omitempty"`
}

func (l failedLogin) isOf(credentials Credentials) bool {
	return l.Version != "" && l.Source == credentials.Source && l.Version == credentials.Version
}

// loginStore keeps the failed logins of one address.
type loginStore interface {
	// update saves what change returns, unless that is an error. It may call change more than once.
	update(ctx context.Context, change func([]failedLogin) ([]failedLogin, error)) error
}

// memoryStore is a loginStore that ends with the process.
type memoryStore struct {
	mu     sync.Mutex
	logins []failedLogin
}

func (s *memoryStore) update(_ context.Context, change func([]failedLogin) ([]failedLogin, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	logins, err := change(slices.Clone(s.logins))
	if err == nil {
		s.logins = logins
	}
	return err
}

// tryLogin sends the first request with the client's credentials, if one more failure cannot get the address
// blocked. The login is saved as failed beforehand, since the process may die before it sees the reply.
func (c *Client) tryLogin(ctx context.Context, send func(context.Context) error) error {
	if err := c.accounts.untriedTurn.take(ctx); err != nil {
		return err
	}
	defer c.accounts.untriedTurn.release()
	attempt := c.loginNow()
	err := c.accounts.logins.update(ctx, func(logins []failedLogin) ([]failedLogin, error) {
		logins = slices.DeleteFunc(logins, func(l failedLogin) bool { return attempt.Time.Sub(l.Time) >= rejectedPause })
		return append(logins, attempt), c.mayTry(logins, attempt.Time)
	})
	if _, waiting := errors.AsType[*LoginError](err); waiting {
		return err
	}
	if err != nil {
		// Not wrapped: callers would take the API server's *url.Error for a request to Robot that got no reply.
		return errors.New(err.Error())
	}

	var sent atomic.Bool
	err = send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}))
	_, rejected := errors.AsType[*LoginError](err)
	_, answered := errors.AsType[*APIError](err)
	if c.accepted || rejected || answered || !sent.Load() {
		c.settle(ctx, attempt, rejected)
	}
	return err
}

func (c *Client) loginNow() failedLogin {
	return failedLogin{Time: c.accounts.clock.Now(), Source: c.credentials.Source, Version: c.credentials.Version}
}

func (c *Client) mayTry(logins []failedLogin, now time.Time) error {
	var recent []time.Time
	for _, login := range logins {
		if login.Rejected && login.isOf(c.credentials) {
			return &LoginError{Until: login.Time.Add(rejectedPause)}
		}
		if now.Sub(login.Time) < failureWindow {
			recent = append(recent, login.Time)
		}
	}
	if len(recent) >= allowedFailures {
		return &LoginError{Until: recent[len(recent)-allowedFailures].Add(failureWindow), Untried: true}
	}
	return nil
}

// settle replaces a saved attempt by its outcome. The caller needs Robot's reply even if that cannot be saved,
// in which case the attempt counts as failed.
func (c *Client) settle(ctx context.Context, attempt failedLogin, rejected bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	err := c.accounts.logins.update(ctx, func(logins []failedLogin) ([]failedLogin, error) {
		if i := slices.IndexFunc(logins, attempt.equal); i >= 0 {
			logins = slices.Delete(logins, i, i+1)
		}
		if rejected {
			rejection := c.loginNow()
			rejection.Rejected = true
			return append(logins, rejection), nil
		}
		// Earlier attempts with credentials that turn out to be right did not fail either.
		return slices.DeleteFunc(logins, func(l failedLogin) bool { return c.accepted && !l.Rejected && l.isOf(c.credentials) }), nil
	})
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot save the outcome of a login to Robot", "Secret", c.credentials.Source)
	}
	if rejected {
		log.FromContext(ctx).Info("Robot rejected a login", "Secret", c.credentials.Source, "retryAfter", rejectedPause)
	}
}

func (l failedLogin) equal(other failedLogin) bool {
	return l.Time.Equal(other.Time) && l.Source == other.Source && l.Version == other.Version && l.Rejected == other.Rejected
}
