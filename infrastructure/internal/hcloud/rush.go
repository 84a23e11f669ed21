package hcloud

import (
	"context"
	"slices"
	"time"
)

// A rush is when servers come or go in numbers. Something has then changed at every look, and looking once
// a second would spend the whole refill for as long as it lasts. So servers are looked at a few times in
// Timing.Settle, and a page of the list tells of 50 new ones what would take four polls of their actions.
// The same pace holds while the budget is low.
const (
	// rushSize is how many orders and deletions, under way or within Timing.Settle, make a rush.
	rushSize = 5
	// looksPerSettle gives a look every 10 seconds, which is less than a server needs to start its kubelet.
	looksPerSettle = 3
)

type rush struct {
	// recent are the times of the last orders and deletions, oldest first.
	recent   [rushSize]time.Time
	nextLook time.Time
}

func (r *rush) note(now time.Time) {
	copy(r.recent[:], r.recent[1:])
	r.recent[rushSize-1] = now
}

// pace is how a round treats servers.
type pace int

const (
	// calm follows each change by its actions.
	calm pace = iota
	// looking is the look of a rush.
	looking
	// lingering is between two looks. Only the other kinds are followed.
	lingering
)

func (p *Project) choosePace(now time.Time) pace {
	low := p.budget.low(now)
	defer p.lock()()
	var underWay int
	for _, op := range p.operations {
		if op.server != 0 {
			underWay++
		}
	}
	switch {
	case !low && underWay < rushSize && now.Sub(p.rush.recent[0]) > p.timing.Settle:
		return calm
	case now.Before(p.rush.nextLook):
		return lingering
	}
	p.rush.nextLook = now.Add(p.timing.Settle / looksPerSettle)
	return looking
}

// toPoll returns the operations whose actions are to be read in this round.
func (p *Project) toPoll(ctx context.Context, pace pace) (open []*operation, requests int, err error) {
	unlock := p.lock()
	open = slices.Clone(p.operations)
	unlock()
	switch pace {
	case lingering:
		return slices.DeleteFunc(open, func(op *operation) bool { return op.server != 0 }), 0, nil
	case looking:
		return p.listNewServers(ctx, open)
	default:
		return open, 0, nil
	}
}

// listNewServers ends the orders whose servers run. It returns the operations that the list does not account
// for: only its action says why a server is missing or off.
func (p *Project) listNewServers(ctx context.Context, open []*operation) (rest []*operation, requests int, err error) {
	began := time.Now()
	// One order that hangs must not make every list reach back to it.
	young := func(op *operation) bool { return op.ready != nil && began.Sub(op.began) < 4*p.timing.Settle }
	oldest := slices.IndexFunc(open, young)
	if oldest < 0 {
		return open, 0, nil
	}
	floor := open[oldest].server
	for _, op := range open[oldest:] {
		if young(op) {
			floor = min(floor, op.server)
		}
	}
	list, err := p.Servers.walk(ctx, p.Servers.scope, floor)
	if requests = list.requests; err != nil {
		return nil, requests, err
	}

	defer p.lock()()
	return slices.DeleteFunc(open, func(op *operation) bool {
		e := p.Servers.entries[op.server]
		if !young(op) || !e.exists() || e.asOf.Before(began) {
			return false
		}
		if e.item.InFlux() || !op.ready(e.item) {
			return e.item.InFlux()
		}
		p.forget(op)
		e.changing = false
		p.Servers.announce(e)
		return true
	}), requests, nil
}
