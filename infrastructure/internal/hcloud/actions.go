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

// untrack stops polling an operation's actions. The lock is held.
func (p *Project) untrack(op *operation) {
	p.operations = slices.DeleteFunc(p.operations, func(o *operation) bool { return o == op })
}

// pollActions reads the actions of the operations in batches, and ends the operations that are over.
func (p *Project) pollActions(ctx context.Context, mode pollMode) (requests int, err error) {
	unlock := p.lock()
	open := slices.DeleteFunc(slices.Clone(p.operations), func(op *operation) bool { return mode == burstPause && op.lifecycle != nil })
	unlock()
	if mode == burstPoll {
		// If the list fails, the actions tell instead.
		if open, requests, err = p.listNewServers(ctx, open); concernsProject(err) {
			return requests, err
		}
	}
	for len(open) > 0 {
		batch := open[:min(len(open), actionsPerPoll)]
		ids := make([]int64, len(batch))
		for i, op := range batch {
			ids[i] = op.actions[0].ID
		}
		requests++
		actions, _, err := p.api.Action.List(ctx, hcloudgo.ActionListOpts{ID: ids, ListOpts: hcloudgo.ListOpts{PerPage: pageSize}})
		if err != nil {
			return requests, p.requestFailed("reading actions", err)
		}
		open = slices.Concat(open[len(batch):], p.advance(batch, actions))
	}
	return requests, nil
}

// advance applies one poll, and returns the operations that have moved on to a further action.
func (p *Project) advance(batch []*operation, actions []*hcloudgo.Action) (moved []*operation) {
	defer p.lock()()
	for _, op := range batch {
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
