package hcloud

import (
	"context"
	"slices"
	"time"
)

// In a burst, many servers are created or deleted at once. Each poll then finds something new, and polling once
// a second would spend the whole refill for as long as it lasts. So servers are polled a few times in
// Timing.BurstWindow, and new ones by the list, where one page covers 50. The same holds while the budget is low.
const (
	// burstSize is how many creates and deletes, under way or within Timing.BurstWindow, make a burst.
	burstSize = 5
	// pollsPerWindow gives a poll every 10 seconds, which is less than a server needs to start its kubelet.
	pollsPerWindow = 3
)

type burst struct {
	// recent are the times of the last creates and deletes of servers, oldest first.
	recent   [burstSize]time.Time
	nextPoll time.Time
}

// pollMode is how a round treats servers.
type pollMode int

const (
	// normalPoll polls the actions of each change.
	normalPoll pollMode = iota
	// burstPoll lists new servers, and polls only the actions that the list leaves open.
	burstPoll
	// burstPause is between two burstPolls. Only the other kinds are polled.
	burstPause
)

func (p *Project) choosePollMode(now time.Time) pollMode {
	low := p.budget.low(now)
	defer p.lock()()
	var underWay int
	for _, op := range p.operations {
		if op.lifecycle != nil {
			underWay++
		}
	}
	switch {
	case p.actions.err != nil || p.Servers().err != nil:
		return normalPoll // The backoff sets the pace, and a pause would pass for a recovery.
	case !low && underWay < burstSize && now.Sub(p.burst.recent[0]) > p.timing.BurstWindow:
		return normalPoll
	case now.Before(p.burst.nextPoll):
		return burstPause
	}
	p.burst.nextPoll = now.Add(p.timing.BurstWindow / pollsPerWindow)
	return burstPoll
}

// listNewServers ends the creates whose servers run. It returns the operations that the list does not account
// for: only its action says why a server is missing or off.
func (p *Project) listNewServers(ctx context.Context, open []*operation) (rest []*operation, requests int, err error) {
	servers, began := p.Servers(), p.clock.Now()
	// One create that hangs must not make every list reach back to it.
	recent := func(op *operation) bool { return op.ready != nil && began.Sub(op.began) < 4*p.timing.BurstWindow }
	var floor int64
	for _, op := range open {
		if recent(op) && (floor == 0 || op.id < floor) {
			floor = op.id
		}
	}
	if floor == 0 {
		return open, 0, nil
	}
	list, err := servers.listPages(ctx, servers.scope, floor)
	if err != nil {
		return open, list.requests, err
	}
	defer p.lock()()
	return slices.DeleteFunc(open, func(op *operation) bool {
		e := servers.entries[op.id]
		if !recent(op) || !e.exists() || e.asOf.Before(began) {
			return false
		}
		if e.item.InTransition() || !op.ready(e.item) {
			return e.item.InTransition()
		}
		p.untrack(op)
		op.log.Info(op.lifecycle.ended)
		e.changing = false
		servers.notify(e)
		return true
	}), list.requests, nil
}
