package hostaccess

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/inuse"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/internal/reconcile"
)

// serverCacheTTL lets the reconciles from the first check of a server to its first reboot share one request.
// Robot allows 200 an hour for reading and renaming servers.
const serverCacheTTL = 30 * time.Second

// cachedServer is Robot's last answer about a server, and for whom it was read.
type cachedServer struct {
	robot.Server
	host  types.UID
	claim string
	at    time.Time
}

// Robot reads and changes a host's server in Robot.
type Robot struct {
	inuse.Checker
	Secrets  *credentials.Store
	Accounts *robot.Accounts
	// Cache outlasts the reconcile, and is keyed by server number. It is in memory, so no backup brings it back.
	Cache   *sync.Map
	Clock   clock.PassiveClock
	Options install.Options
}

// Client returns the client with the claim's credentials.
func (r Robot) Client(ctx context.Context) (*robot.Client, error) {
	found, err := r.Secrets.Robot(ctx, r.Host.Namespace, r.Claim.Credentials.Robot)
	if err != nil {
		return nil, err
	}
	return r.Accounts.Client(found), nil
}

// Read reads the server. Before the first reboot and during a review, an answer of moments ago will do.
func (r Robot) Read(ctx context.Context) (robot.Server, error) {
	stored, _ := r.Cache.Load(r.Host.Spec.ServerID)
	mayReuse := r.Review != nil || r.State == infrav1.HostPreparing || r.State == infrav1.HostRescuing
	if last, found := stored.(cachedServer); found && mayReuse && last.host == r.Host.UID && last.claim == r.Claim.ID &&
		last.Ready && last.IPv4 != "" && r.Clock.Since(last.at) < serverCacheTTL {
		return last.Server, nil
	}
	api, err := r.Client(ctx)
	if err != nil {
		return robot.Server{}, err
	}
	server, err := api.Server(ctx, r.Host.Spec.ServerID)
	if err == nil {
		r.Cache.Store(r.Host.Spec.ServerID, cachedServer{server, r.Host.UID, r.Claim.ID, r.Clock.Now()})
	}
	return server, err
}

// ReadIntoRecord is Read, and puts the server's addresses on record. It returns a WaitError if there are none yet.
func (r Robot) ReadIntoRecord(ctx context.Context) (robot.Server, error) {
	server, err := r.Read(ctx)
	switch {
	case err != nil:
	case !server.Ready:
		err = reconcile.Waitf(infrav1.WaitingForHetznerReason, "Hetzner is still setting server %d up", r.Host.Spec.ServerID).RetryAfter(r.Options.RetryPoll())
	case server.IPv4 == "":
		err = reconcile.Waitf(infrav1.InvalidConfigurationReason, "server %d has no IPv4 address: order one in Robot", r.Host.Spec.ServerID).RetryAfter(r.Options.IdlePoll())
	default:
		r.RecordServer(server.RobotServer)
	}
	return server, err
}

// Forget makes the next Read ask Robot.
func (r Robot) Forget() { r.Cache.Delete(r.Host.Spec.ServerID) }

// Rename sets the server's name.
func (r Robot) Rename(ctx context.Context, name string) error {
	api, err := r.Client(ctx)
	if err != nil {
		return err
	}
	stored, _ := r.Cache.LoadAndDelete(r.Host.Spec.ServerID)
	err = api.Rename(ctx, r.Host.Spec.ServerID, name)
	if last, found := stored.(cachedServer); found && err == nil {
		last.Name = name
		r.Cache.Store(r.Host.Spec.ServerID, last)
	}
	return err
}

// DisarmRescue makes the server's next boot one from its disks.
func (r Robot) DisarmRescue(ctx context.Context) error {
	api, err := r.Client(ctx)
	if err != nil {
		return err
	}
	return api.DisarmRescue(ctx, r.Host.Spec.ServerID)
}

// RescueHostKeys returns the fingerprints that Robot lists for the server's rescue system, which are often none.
func (r Robot) RescueHostKeys(ctx context.Context) ([]string, error) {
	api, err := r.Client(ctx)
	if err != nil {
		return nil, err
	}
	return api.RescueHostKeys(ctx, r.Host.Spec.ServerID)
}

// AsWait turns Robot's errors into WaitErrors, and returns others as they are. Retries are far apart, since they
// draw on a budget that all hosts share.
func (r Robot) AsWait(err error) error {
	until := func(end time.Time) time.Duration { return max(end.Sub(r.Clock.Now()), r.Options.Poll) }
	if login, ok := errors.AsType[*robot.LoginError](err); ok {
		fix := "put a webservice user's into Secret " + r.Claim.Credentials.Robot.Name + ". Unchanged, they are tried again after an hour"
		if login.Untried {
			fix = "these credentials are tried within ten minutes"
		}
		return reconcile.Waitf(infrav1.RobotLoginRejectedReason, "%v: %s", login, fix).RetryAfter(until(login.Until))
	}
	if budget, ok := errors.AsType[*robot.BudgetError](err); ok {
		return reconcile.Waitf(infrav1.WaitingForBudgetReason, "%v: work goes on once it allows", budget).RetryAfter(until(budget.Until))
	}
	switch refusal, refused := errors.AsType[*robot.APIError](err); {
	case refused && refusal.Code == "SERVER_NOT_FOUND":
		return reconcile.Waitf(infrav1.ServerNotFoundReason, "Robot does not show server %d to this user: check spec.serverID and the credentials",
			r.Host.Spec.ServerID).RetryAfter(r.Options.IdlePoll())
	case refused && refusal.Status < http.StatusInternalServerError:
		return reconcile.Waitf(infrav1.RequestRefusedReason, "%v", err).RetryAfter(r.Options.IdlePoll())
	case refused:
		// Unlike a request that never arrived, this one counted against the budget.
		return reconcile.Waitf(infrav1.HetznerUnreachableReason, "%v", err).RetryAfter(3 * r.Options.SlowPoll())
	case errors.Is(err, robot.ErrUnreachable):
		return reconcile.Waitf(infrav1.HetznerUnreachableReason, "%v: check that the manager can reach it", robot.ErrUnreachable).RetryAfter(r.Options.SlowPoll())
	default:
		return err
	}
}
