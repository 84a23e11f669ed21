package hcloud

import (
	"context"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

const (
	// actionsPerPoll is as many IDs as hcloud-go itself puts into one request.
	actionsPerPoll = 25
	// workloadOperations is how many changes of PriorityWorkload a cluster may have under way. Each further poll in a
	// round delays the next round, and with it every machine of the project.
	workloadOperations = 2 * actionsPerPoll
	// actionTimeout is how long an action is polled. After that, the resource's own state has to tell.
	actionTimeout = time.Hour
)

// operation is an accepted change whose actions have not ended.
type operation struct {
	request
	// id is the resource's.
	id int64
	// actions are those still to end. Only the first is polled, since the rest follow it.
	actions []*hcloudgo.Action
	began   time.Time
	// polledAt is zero before the first poll.
	polledAt time.Time
	// end is called, with the project's lock held, with the action that failed or the last one. It gets
	// nil if Hetzner does not tell.
	end func(last *hcloudgo.Action)
}

// track has an operation's actions polled. The lock is held.
func (p *Project) track(op *operation) {
	op.began = p.clock.Now()
	p.operations = append(p.operations, op)
	if op.lifecycle != nil {
		copy(p.burst.recent[:], p.burst.recent[1:])
		p.burst.recent[burstSize-1] = op.began
	}
	p.pollSoon()
}

// checkOperations returns a WaitError while a caller has as many changes under way as it may. The lock is held.
func (p *Project) checkOperations(who caller) error {
	if who.level != PriorityWorkload || who.ownerID == "" {
		return nil
	}
	var underWay int
	for _, op := range p.operations {
		if op.caller == who {
			underWay++
		}
	}
	if underWay >= workloadOperations {
		return waiting("Hetzner is working on many of the cluster's changes").RetryAfter(p.timing.PollInterval)
	}
	return nil
}

// untrack stops polling an operation's actions. The lock is held.
func (p *Project) untrack(op *operation) {
	p.operations = slices.DeleteFunc(p.operations, func(o *operation) bool { return o == op })
}

// pollActions reads the actions of the operations in batches, and ends the operations that are over.
func (p *Project) pollActions(ctx context.Context, mode pollMode) (err error) {
	unlock := p.lock()
	open := slices.DeleteFunc(slices.Clone(p.operations), func(op *operation) bool { return mode == burstPause && op.lifecycle != nil })
	if p.actions.err == nil && !slices.ContainsFunc(open, p.pollIsDue) {
		open = nil
	}
	unlock()
	if mode == burstPoll {
		// If the list fails, the actions tell instead.
		if open, err = p.listNewServers(ctx, open); concernsProject(err) {
			return err
		}
	}
	for len(open) > 0 {
		batch := open[:min(len(open), actionsPerPoll)]
		ids := mapSlice(batch, func(op *operation) int64 { return op.actions[0].ID })
		actions, _, err := p.api.Action.List(ctx, hcloudgo.ActionListOpts{ID: ids, ListOpts: hcloudgo.ListOpts{PerPage: pageSize}})
		if err != nil {
			return p.requestFailed("reading actions", err)
		}
		open = slices.Concat(open[len(batch):], p.advance(batch, actions))
	}
	return nil
}

// pollIsDue reports whether an operation is worth a request. A slow one is after 3, 9 and 27 poll intervals, and then
// every 30. The lock is held.
func (p *Project) pollIsDue(op *operation) bool {
	if !op.slow {
		return true
	}
	if op.polledAt.IsZero() {
		return p.clock.Since(op.began) >= 3*p.timing.PollInterval
	}
	return p.clock.Since(op.polledAt) >= min(2*op.polledAt.Sub(op.began), 30*p.timing.PollInterval)
}

// advance applies one poll, and returns the operations that have moved on to a further action.
func (p *Project) advance(batch []*operation, actions []*hcloudgo.Action) (moved []*operation) {
	defer p.lock()()
	for _, op := range batch {
		op.polledAt = p.clock.Now()
		var action *hcloudgo.Action
		if i := slices.IndexFunc(actions, func(a *hcloudgo.Action) bool { return a.ID == op.actions[0].ID }); i >= 0 {
			action = actions[i]
		}
		switch {
		case action == nil:
		case action.Status == hcloudgo.ActionStatusRunning && p.clock.Since(op.began) < actionTimeout:
			continue
		case action.Status == hcloudgo.ActionStatusRunning:
			action = nil
		case action.Status == hcloudgo.ActionStatusSuccess && len(op.actions) > 1:
			op.actions = op.actions[1:]
			moved = append(moved, op)
			continue
		}
		p.untrack(op)
		op.end(action)
	}
	return moved
}

// In a burst, many servers are created or deleted at once. Each poll then finds something new, and polling once
// a second would spend the whole refill for as long as it lasts. So servers are polled a few times in
// Timing.BurstWindow, and new ones by the list, where one page covers 50. The same holds while the budget is low.
const (
	// burstSize is how many creates and deletes, under way or within Timing.BurstWindow, make a burst.
	burstSize = 5
	// pollsPerWindow gives a poll every 10 seconds, which is less than a server needs to start its kubelet.
	pollsPerWindow = 3
	// manyServers is the size of a project whose bursts last many minutes, with pauses. They are polled every 15 seconds,
	// and outlast a pause of two minutes.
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
	if len(p.Servers().entries) > manyServers {
		window, interval = 4*window, window/2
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
	// The servers that have yet to start would fill further pages. Until one is late, they are left out.
	late := func(op *operation) bool { return began.Sub(op.began) > 3*p.timing.BurstWindow/2 }
	list, onlyStarted := servers.list, len(creates) >= pageSize && !slices.ContainsFunc(creates, late)
	if onlyStarted {
		list = p.listServers(hcloudgo.ServerStatusRunning, hcloudgo.ServerStatusOff)
	}
	if _, err := servers.listPagesOf(ctx, list, servers.scope, floor); err != nil {
		return open, err
	}
	defer p.lock()()
	return slices.DeleteFunc(open, func(op *operation) bool {
		e := servers.entries[op.id]
		if !recent(op) || !e.exists() || e.asOf.Before(began) {
			return onlyStarted && recent(op)
		}
		if e.item.InTransition() || !op.ready(e.item) {
			return e.item.InTransition()
		}
		p.untrack(op)
		op.log.Info(op.lifecycle.ended)
		e.changing = false
		servers.notify(e)
		return true
	}), nil
}
