package robot

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

const (
	// Robot blocks an address for ten minutes at its third failed login.
	failureWindow   = 10 * time.Minute
	allowedFailures = 2

	// rejectedPause is how long rejected credentials are not used. They are tried again because the password
	// may have been changed in Robot to match the Secret.
	rejectedPause = time.Hour

	failedLoginsAnnotation = infrav1.Prefix + "failed-logins"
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

// LoginLease is where failed logins are kept, so that they count after a restart and for every shard: in an
// annotation of a Lease, which the role for leader election lets the manager write.
type LoginLease struct {
	// APIReader must read past any cache.
	APIReader client.Reader
	Writer    client.Writer
	Namespace string
}

// updateLogins saves what change returns, unless that is an error. It may call change more than once.
func (a *Accounts) updateLogins(ctx context.Context, change func([]failedLogin) ([]failedLogin, error)) error {
	key := client.ObjectKey{Namespace: a.lease.Namespace, Name: fmt.Sprintf("werft-hetzner-robot-logins-%.4x", sha256.Sum256([]byte(a.endpoint)))}
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultBackoff, raced, func() error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		if err := a.lease.APIReader.Get(ctx, key, lease); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading the failed logins in Lease %s: %w", key, err)
		}
		var logins []failedLogin
		if saved, has := lease.Annotations[failedLoginsAnnotation]; has {
			if err := json.Unmarshal([]byte(saved), &logins); err != nil {
				return fmt.Errorf("the failed logins in Lease %s cannot be read, so delete it: %w", key, err)
			}
		}
		logins, err := change(logins)
		if err != nil {
			return err
		}
		encoded, _ := json.Marshal(logins) // It fails only for a time beyond the year 9999.
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, failedLoginsAnnotation, string(encoded))
		if lease.ResourceVersion == "" {
			err = a.lease.Writer.Create(ctx, lease)
		} else {
			err = a.lease.Writer.Update(ctx, lease)
		}
		if err != nil {
			return fmt.Errorf("saving the failed logins in Lease %s: %w", key, err)
		}
		return nil
	})
}

// tryLogin sends the first request with the client's credentials, if one more failure cannot get the address
// blocked. The login is saved as failed beforehand, since the process may die before it sees the reply.
func (c *Client) tryLogin(ctx context.Context, send func(context.Context) error) error {
	if err := c.accounts.firstLoginLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.accounts.firstLoginLock.Release(1)
	attempt := c.loginNow()
	err := c.accounts.updateLogins(ctx, func(logins []failedLogin) ([]failedLogin, error) {
		logins = slices.DeleteFunc(logins, func(l failedLogin) bool { return attempt.Time.Sub(l.Time) >= rejectedPause })
		return append(logins, attempt), c.mayTry(logins, attempt.Time)
	})
	if err != nil {
		return err
	}

	var sent atomic.Bool
	err = send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}))
	_, rejected := errors.AsType[*LoginError](err)
	_, answered := errors.AsType[*APIError](err)
	if c.accepted || rejected || answered || !sent.Load() {
		c.recordLogin(ctx, attempt, rejected)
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

// recordLogin replaces a saved attempt by its outcome. The caller needs Robot's reply even if that cannot be saved,
// in which case the attempt counts as failed.
func (c *Client) recordLogin(ctx context.Context, attempt failedLogin, rejected bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	err := c.accounts.updateLogins(ctx, func(logins []failedLogin) ([]failedLogin, error) {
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
