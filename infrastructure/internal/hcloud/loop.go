package hcloud

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// patience is how many rounds in a row may fail before the inventory counts as unusable.
const patience = 3

// schedule says when the project is next looked at.
type schedule struct {
	// due is when the next round starts.
	due time.Time
	// notBefore makes each request of the last round cost one refill.
	notBefore time.Time
	// lastKick is when there last was something new to look at. Rounds slow down as it ages.
	lastKick time.Time
	// cycle is when the current full read was called for. Tables listed before then are due.
	cycle time.Time
	// failures counts the rounds that failed in a row.
	failures int
}

// run keeps the inventory up to date until ctx ends.
func (p *Project) run(ctx context.Context) {
	ctx = log.IntoContext(context.WithValue(ctx, priorityKey{}, background), log.Log.WithValues("project", p.digest))
	for p.await(ctx) {
		cost, err := p.round(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			log.FromContext(ctx).V(1).Info("Cannot read the Hetzner project", "reason", err.Error())
		}
		p.plan(cost, err)
	}
}

// await returns true when a round is due, and false when ctx ends.
func (p *Project) await(ctx context.Context) bool {
	for {
		unlock := p.lock()
		s, now := &p.schedule, time.Now()
		wait := max(s.due.Sub(now), s.notBefore.Sub(now))
		if wait <= 0 {
			s.due = now.Add(p.timing.Slow)
			if !now.Before(p.nextCycle(now)) {
				s.cycle = now
			}
		}
		unlock()
		if wait <= 0 {
			return true
		}
		select {
		case <-time.After(wait):
		case <-p.kicked:
		case <-ctx.Done():
			return false
		}
	}
}

// round follows up on our changes, then does the full reads that are due. cost counts the former's requests.
func (p *Project) round(ctx context.Context) (cost int, err error) {
	pace := p.choosePace(time.Now())
	open, cost, err := p.toPoll(ctx, pace)
	if err != nil {
		return cost, err
	}
	polls, err := p.pollActions(ctx, open)
	if cost += polls; err != nil {
		return cost, err
	}
	for _, table := range p.tables() {
		if err := table.refresh(ctx); err != nil {
			return cost, err
		}
		requests, err := table.recheck(ctx, pace)
		if cost += requests; err != nil {
			return cost, err
		}
	}
	requests, err := p.placeholderKeys.recheck(ctx, pace)
	return cost + requests, err
}

// plan draws the consequences of a round.
func (p *Project) plan(cost int, err error) {
	defer p.lock()()
	s, now := &p.schedule, time.Now()
	s.notBefore = now.Add(time.Duration(cost) * p.timing.Fast)

	if why, failed := errors.AsType[*reconcile.WaitError](err); failed {
		s.failures++
		// What is known stays usable while another client has the budget: only news are late.
		if why.Reason != infrav1.WaitingForBudgetReason && (p.health != nil || s.failures >= patience) {
			p.setHealth(why)
		}
		s.due, s.notBefore = now, now.Add(backoff(p.timing.Fast, s.failures, 2*p.timing.Settle))
		return
	}
	s.failures = 0
	if reconcile.HasReason(p.health, infrav1.TokenRejectedReason) && s.cycle.Before(p.rejected) {
		// Another request was rejected, and this round may have made none. Only a full read clears that.
		s.cycle, s.due = now, now
		return
	}
	if p.health != nil {
		s.lastKick = now
	}
	p.setHealth(nil)
	p.forgetRefusals(now)

	next := p.nextCycle(now)
	unsettled := func(t anyTable) bool { return len(t.unsettled()) > 0 }
	if len(p.operations) > 0 || slices.ContainsFunc(p.tables(), unsettled) || unsettled(p.placeholderKeys) {
		next = earlier(next, now.Add(max(p.timing.Fast, now.Sub(s.lastKick)/3)))
		if p.rush.nextLook.After(now) {
			next = earlier(next, p.rush.nextLook)
		}
	}
	s.due = earlier(s.due, next)
}

// nextCycle returns when the next full read is due. The lock is held.
func (p *Project) nextCycle(now time.Time) time.Time {
	if p.budget.low(now) {
		// Each token of a project reads all of it, and many tokens would leave nothing for work.
		return p.schedule.cycle.Add(3 * p.timing.Slow)
	}
	return p.schedule.cycle.Add(p.timing.Slow)
}

// kick brings the next round forward, since there is something new to look at. The lock is held.
func (p *Project) kick() {
	now := time.Now()
	p.schedule.lastKick = now
	p.schedule.due = earlier(p.schedule.due, now.Add(p.timing.Fast))
	select {
	case p.kicked <- struct{}{}:
	default:
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// backoff doubles first with each further attempt, up to most.
func backoff(first time.Duration, attempt int, most time.Duration) time.Duration {
	return min(first<<min(attempt-1, 16), most)
}
