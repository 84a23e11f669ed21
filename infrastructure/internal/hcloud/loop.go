package hcloud

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// schedule says when the background loop runs its next round.
type schedule struct {
	// due is when the next round starts.
	due time.Time
	// notBefore makes each request of the last round, apart from a resync, cost one refill.
	notBefore time.Time
	// lastActivity is when there last was something new to poll. Rounds slow down as it ages.
	lastActivity time.Time
	// resyncAt is when the latest resync was called for. Tables listed before then are due.
	resyncAt time.Time
	// stopped counts the rounds in a row that a rate limit or a rejected token has stopped.
	stopped int
}

// run keeps the inventory up to date until ctx ends.
func (p *Project) run(ctx context.Context) {
	ctx = log.IntoContext(WithPriority(ctx, priorityBackground), p.log)
	for ctx.Err() == nil {
		wait := p.untilNextRound()
		if wait <= 0 {
			p.round(ctx)
			continue
		}
		select {
		case <-p.clock.After(wait):
		case <-p.rescheduled:
		case <-ctx.Done():
		}
	}
}

// untilNextRound returns the time until a round is due. If one is, it also starts a resync that is due.
func (p *Project) untilNextRound() time.Duration {
	defer p.lock()()
	s, now := &p.schedule, p.clock.Now()
	wait := max(s.due.Sub(now), s.notBefore.Sub(now))
	if wait <= 0 {
		s.due = now.Add(p.timing.ResyncPeriod)
		if !now.Before(p.nextResync(now)) {
			s.resyncAt = now
		}
	}
	return wait
}

// round polls each reader that is not backing off. Those that are failing come last, and take turns: once one has
// failed again, the others are not tried. So an outage of the whole API costs one request for each retry.
func (p *Project) round(ctx context.Context) {
	now := p.clock.Now()
	mode := p.choosePollMode(now)
	due := slices.DeleteFunc(slices.Clone(p.readers), func(r *reader) bool { return now.Before(r.retryAt) })
	slices.SortStableFunc(due, func(a, b *reader) int { return a.failedAt.Compare(b.failedAt) })
	var cost int
	for i, r := range due {
		err := r.poll(context.WithValue(ctx, costKey{}, &cost), mode)
		why, failed := errors.AsType[*reconcile.WaitError](err)
		if ctx.Err() != nil {
			return
		} else if failed {
			p.log.V(1).Info("Cannot read from Hetzner", "kind", r.subject, "err", why.Cause)
		}
		if concernsProject(err) {
			p.finishRound(due[:i], cost, true)
			return
		}
		if r.err = why; failed {
			if r.failedAt = p.clock.Now(); r.failures > 0 {
				break
			}
		}
	}
	p.finishRound(due, cost, false)
}

// finishRound updates the health of the readers that a round has covered, and schedules the next round.
func (p *Project) finishRound(covered []*reader, cost int, stopped bool) {
	defer p.lock()()
	s, now := &p.schedule, p.clock.Now()
	for _, r := range covered {
		p.updateHealth(r, now)
	}
	if stopped {
		// What is known stays usable while another client has the budget. Only changes show later.
		s.stopped++
		s.due, s.notBefore = now, now.Add(backoff(p.timing.PollInterval, s.stopped, p.timing.MaxRetryInterval))
		return
	}
	s.stopped, s.notBefore = 0, now.Add(time.Duration(cost)*p.timing.PollInterval)
	p.updateProjectHealth()
	p.expireRefusals(now)
	s.due = earlier(s.due, p.nextResync(now))
	for _, r := range p.readers {
		if r.err != nil {
			s.due = earlier(s.due, r.retryAt)
		} else if r.pending() {
			s.due = earlier(s.due, now.Add(max(p.timing.PollInterval, now.Sub(s.lastActivity)/3)))
			if p.burst.nextPoll.After(now) {
				s.due = earlier(s.due, p.burst.nextPoll)
			}
		}
	}
}

// nextResync returns when all kinds are next listed. The lock is held.
func (p *Project) nextResync(now time.Time) time.Time {
	if p.budget.low(now) {
		// Each token of a project reads all of it, and many tokens would leave nothing for work.
		return p.schedule.resyncAt.Add(3 * p.timing.ResyncPeriod)
	}
	return p.schedule.resyncAt.Add(p.timing.ResyncPeriod)
}

// pollSoon brings the next round forward, since there is something new to read. The lock is held.
func (p *Project) pollSoon() {
	s, now := &p.schedule, p.clock.Now()
	s.lastActivity, s.due = now, earlier(s.due, now.Add(p.timing.PollInterval))
	select {
	case p.rescheduled <- struct{}{}:
	default:
	}
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// backoff doubles first with each further attempt, up to limit.
func backoff(first time.Duration, attempt int, limit time.Duration) time.Duration {
	return min(first<<min(attempt-1, 16), limit)
}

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
	// listedAt is when the last complete list began.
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
