package hcloud

import (
	"cmp"
	"context"
	"slices"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// reader is one thing that the background loop reads: a kind of resource, or the actions. Each fails, backs off and
// recovers by itself. The project's lock guards health and listedAt, and only the loop uses the rest.
type reader struct {
	// subject is for the log.
	subject string
	// poll makes the reads that are due.
	poll func(context.Context, pollMode) error
	// pending reports whether there are changes to follow up on. The lock is held.
	pending func() bool
	// health is nil while what was read can be relied on.
	health error
	// listedAt is when the last complete resync began.
	listedAt time.Time

	// err is why the last attempt failed, or nil. The fields below it are zero while it is nil.
	err                             *reconcile.WaitError
	failures                        int
	failingSince, failedAt, retryAt time.Time
}

func (r *reader) state() *reader { return r }

// Ready returns nil if the token is valid and the inventory of the kinds can be relied on. A kind cannot before its
// first list, or while its reads have failed for Timing.OutageTolerance. Subscribers are notified when that changes.
func (p *Project) Ready(kinds ...Kind) error {
	defer p.lock()()
	err := p.health
	for _, kind := range kinds {
		err = cmp.Or(err, p.tables[kind].state().health)
	}
	return err
}

// updateHealth sets a reader's backoff and health after an attempt. The lock is held.
func (p *Project) updateHealth(r *reader, now time.Time) {
	unavailable := r.health != nil && !reconcile.HasReason(r.health, infrav1.WaitingForHetznerReason)
	if r.err == nil {
		if unavailable {
			p.log.Info("Reads from Hetzner work again", "kind", r.subject, "failedFor", now.Sub(r.failingSince))
		}
		r.failures, r.failingSince, r.failedAt, r.retryAt = 0, time.Time{}, time.Time{}, time.Time{}
		p.setHealth(&r.health, nil)
		return
	}
	r.failures++
	r.failingSince = cmp.Or(r.failingSince, now)
	r.retryAt = now.Add(backoff(p.timing.PollInterval, r.failures, p.timing.MaxRetryInterval))
	// The error that makes it unavailable stays until the recovery, since each change has every object reconciled.
	if !unavailable && now.Sub(r.failingSince) >= p.timing.OutageTolerance {
		p.log.Error(r.err.Cause, "Reads from Hetzner keep failing", "kind", r.subject, "failedFor", now.Sub(r.failingSince))
		health := unreachable(0)
		if r.err.Reason == infrav1.ForbiddenReason {
			health = reconcile.Waitf(r.err.Reason, "%s", r.err.Message)
		}
		p.setHealth(&r.health, health)
	}
}

// setHealth sets the health of the project or of a reader. The lock is held.
func (p *Project) setHealth(health *error, to error) {
	if *health != nil || to != nil {
		*health = to
		p.changes = []Change{{}} // It concerns every object, so one is enough.
		p.schedule.lastActivity = p.clock.Now()
	}
}

// requestFailed classifies the error of a request. what says what it was for: `reading server 1`.
func (p *Project) requestFailed(what string, err error) *reconcile.WaitError {
	why := classify(what, err, p.timing)
	defer p.lock()()
	if why.Reason == infrav1.TokenRejectedReason && !reconcile.HasReason(p.health, why.Reason) {
		p.log.Error(why.Cause, "Hetzner rejects the token")
		p.setHealth(&p.health, why)
		p.schedule.resyncAt = p.clock.Now() // Only a list that begins from now on can clear the rejection.
		p.pollSoon()
	}
	return why
}

// updateProjectHealth follows a round that no rate limit or rejected token has stopped. The lock is held.
func (p *Project) updateProjectHealth() {
	if reconcile.HasReason(p.health, infrav1.TokenRejectedReason) {
		if !slices.ContainsFunc(p.readers, func(r *reader) bool { return !r.listedAt.Before(p.schedule.resyncAt) }) {
			return
		}
		p.log.Info("Hetzner accepts the token again")
	}
	p.setHealth(&p.health, nil)
}
