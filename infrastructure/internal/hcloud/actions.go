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
