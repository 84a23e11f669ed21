package hcloud

import (
	"context"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// actionsPerPoll is as many IDs as hcloud-go itself puts into one request.
const actionsPerPoll = 25

// operation is an accepted change whose actions have not ended.
type operation struct {
	// actions are those still to end. Only the first is polled, since the rest follow it.
	actions []int64
	began   time.Time
	// server is the ID of the server that is being ordered or deleted, and zero for any other change.
	server int64
	// ready is the order's, and nil for any other change.
	ready func(*Server) bool
	// end is called, with the project's lock held, with the action that failed or the last one. It gets
	// nil if Hetzner does not tell.
	end func(last *hcloudgo.Action)
}

// follow has op.end called when the actions have ended. The lock is held.
func (p *Project) follow(op *operation, actions []*hcloudgo.Action) {
	op.began = time.Now()
	for _, action := range actions {
		op.actions = append(op.actions, action.ID)
	}
	p.operations = append(p.operations, op)
	if op.server != 0 {
		p.rush.note(op.began)
	}
	p.kick()
}

// forget stops following an operation. The lock is held.
func (p *Project) forget(op *operation) {
	p.operations = slices.DeleteFunc(p.operations, func(o *operation) bool { return o == op })
}

// pollActions reads the actions of operations in batches, and ends the operations that are over.
func (p *Project) pollActions(ctx context.Context, open []*operation) (requests int, err error) {
	for len(open) > 0 {
		batch := open[:min(len(open), actionsPerPoll)]
		ids := make([]int64, len(batch))
		for i, op := range batch {
			ids[i] = op.actions[0]
		}
		var actions []*hcloudgo.Action
		requests++
		err := p.call(ctx, "reading actions", func(ctx context.Context) (err error) {
			actions, _, err = p.api.Action.List(ctx, hcloudgo.ActionListOpts{ID: ids, ListOpts: hcloudgo.ListOpts{PerPage: pageSize}})
			return err
		})
		if err != nil {
			return requests, err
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
		if i := slices.IndexFunc(actions, func(a *hcloudgo.Action) bool { return a.ID == op.actions[0] }); i >= 0 {
			action = actions[i]
		}
		switch {
		case action == nil:
		case action.Status == hcloudgo.ActionStatusRunning && time.Since(op.began) < time.Hour:
			continue
		case action.Status == hcloudgo.ActionStatusRunning:
			action = nil // It hangs. The resource's own state has to tell from here.
		case action.Status == hcloudgo.ActionStatusSuccess && len(op.actions) > 1:
			op.actions = op.actions[1:]
			moved = append(moved, op)
			continue
		}
		p.forget(op)
		op.end(action)
	}
	return moved
}
