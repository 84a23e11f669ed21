package hcloud

import (
	"context"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// In a burst, many servers are created or deleted at once. Each poll then finds something new, and polling once
// a second would spend the whole refill for as long as it lasts. So servers are polled a few times in
// Timing.BurstWindow, and new ones by the list, where one page covers 50. The same holds while the budget is low.
const (
	// burstSize is how many creates and deletes, under way or within Timing.BurstWindow, make a burst.
	burstSize = 5
	// pollsPerWindow gives a poll every 10 seconds, which is less than a server needs to start its kubelet.
	pollsPerWindow = 3
	// manyServers is the size of a project whose bursts last many minutes. They are polled every 15 seconds. With longer
	// intervals, a server whose boot fails could be off again before it was seen running.
	manyServers = 500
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
	window, interval := p.timing.BurstWindow, p.timing.BurstWindow/pollsPerWindow
	size := len(p.Servers().entries)
	if size > manyServers {
		interval = window / 2
	}
	if size > fewServers {
		window *= 4 // Cluster API creates that many Machines with pauses.
	}
	switch {
	case p.actions.err != nil || p.Servers().err != nil:
		return normalPoll // The backoff sets the pace, and a round without requests would count as a recovery.
	case !low && underWay < burstSize && now.Sub(p.burst.recent[0]) > window:
		return normalPoll
	case now.Before(p.burst.nextPoll):
		return burstPause
	}
	p.burst.nextPoll = now.Add(interval)
	return burstPoll
}

// listNewServers ends the creates whose servers run. It returns the operations that the list does not account
// for: only its action says why a server is missing or off.
func (p *Project) listNewServers(ctx context.Context, open []*operation) ([]*operation, error) {
	servers, began := p.Servers(), p.clock.Now()
	// One create that hangs must not make every list reach back to it.
	recent := func(op *operation) bool { return op.ready != nil && began.Sub(op.began) < 4*p.timing.BurstWindow }
	creates := slices.DeleteFunc(slices.Clone(open), func(op *operation) bool { return !recent(op) })
	if len(creates) == 0 {
		return open, nil
	}
	floor := slices.Min(mapSlice(creates, func(op *operation) int64 { return op.id }))
	list, onlyRunning := servers.list, p.listsOnlyRunning(creates, began)
	if onlyRunning {
		list = p.listServers(hcloudgo.ServerStatusRunning)
	}
	listed, err := servers.listPagesOf(ctx, list, servers.scope, floor)
	if err != nil {
		return open, err
	}
	defer p.lock()()
	var starting int
	open = slices.DeleteFunc(open, func(op *operation) bool {
		e := servers.entries[op.id]
		if !recent(op) {
			return false
		}
		if !e.exists() || e.asOf.Before(began) {
			starting++
			return onlyRunning
		}
		if e.item.InTransition() || !op.ready(e.item) {
			return e.item.InTransition()
		}
		p.untrack(op)
		op.log.Info(op.lifecycle.ended)
		e.changing = false
		servers.notify(e)
		return true
	})
	if onlyRunning {
		p.countByList(listed.total, starting, began)
	}
	return open, nil
}

// listsOnlyRunning reports whether a burst's list can leave out the servers that do not run. Those would fill further
// pages, and without them the list also serves as a count. A create that has failed then shows once it is late.
func (p *Project) listsOnlyRunning(creates []*operation, now time.Time) bool {
	defer p.lock()()
	mayBeOff := func(op *operation) bool { return op.staysOff || now.Sub(op.began) > 3*p.timing.BurstWindow/2 }
	return (len(creates) >= pageSize || len(p.Servers().entries) > fewServers) && !slices.ContainsFunc(creates, mayBeOff)
}
