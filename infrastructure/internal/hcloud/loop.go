package hcloud

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/werft-capi/werft/internal/reconcile"
)

// schedule says when the background loop runs its next round.
type schedule struct {
	// due is when the next round starts.
	due time.Time
	// notBefore makes each request of the last round, apart from a resync or a count, cost one refill.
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

// untilNextRound returns the time until a round is due. If one is, it also starts a resync and a count that
// are due.
func (p *Project) untilNextRound() time.Duration {
	defer p.lock()()
	s, now := &p.schedule, p.clock.Now()
	wait := max(s.due.Sub(now), s.notBefore.Sub(now))
	if wait <= 0 {
		s.due = now.Add(p.timing.ResyncPeriod)
		if !now.Before(p.nextResync(now)) {
			s.resyncAt = now
		}
		if !now.Before(p.nextCount(now)) {
			p.count.calledAt = now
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
	s.due = earlier(s.due, earlier(p.nextResync(now), p.nextCount(now)))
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
	return p.schedule.resyncAt.Add(p.stretched(p.timing.ResyncPeriod, now))
}

// stretched triples the period of a read while the budget is low. Each token of a project reads all of it, and many
// tokens would leave nothing for work.
func (p *Project) stretched(period time.Duration, now time.Time) time.Duration {
	if p.budget.low(now) {
		return 3 * period
	}
	return period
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
