package hcloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Hetzner works asynchronously. So a method that changes something returns either an error, or a Result that is
// pending because Hetzner has accepted the change. Subscribers are notified when the inventory shows the outcome.

// AcceptedChange returns what Hetzner has accepted, for the Result of such a method: `deleting server "a"`. It
// is empty if the method failed.
func AcceptedChange(result reconcile.Result) string {
	if result.Done() {
		return ""
	}
	return result.Pending[0].Action
}

// SetLabels replaces a resource's labels.
func (t *Table[T]) SetLabels(ctx context.Context, item T, labels Labels) (reconcile.Result, error) {
	r := request{what: "labelling " + t.describe(item), content: fmt.Sprint(labels), rereads: t.rereadBeforeLabelling}
	return t.send(ctx, item, r, nil, func() ([]*hcloudgo.Action, error) { return nil, t.relabel(ctx, item.Info().ID, labels) })
}

// Delete deletes a resource.
func (t *Table[T]) Delete(ctx context.Context, item T) (reconcile.Result, error) {
	return t.delete(ctx, item, false)
}

func (t *Table[T]) delete(ctx context.Context, item T, reread bool) (reconcile.Result, error) {
	r := request{what: "deleting " + t.describe(item), deletes: true, lifecycle: t.deletion, rereads: reread}
	return t.send(ctx, item, r, func(T) (none T) { return none }, func() ([]*hcloudgo.Action, error) {
		action, err := t.remove(ctx, item.Info().ID)
		return actionsOf(action), err
	})
}

// effect returns what a change makes of a resource when it succeeds, which spares a read. It leaves its
// argument alone, and that may already show the change. A nil effect is one that has to be read.
type effect[T Resource] func(T) T

// asReplied is the effect of a create whose reply shows the whole resource.
func asReplied[T Resource](item T) T { return item }

// actionCall is one of hcloud-go's calls that start one action on a resource H.
type actionCall[H any] func(context.Context, *H) (*hcloudgo.Action, *hcloudgo.Response, error)

// with makes an actionCall from a call that takes a further argument.
func with[H, A any](call func(context.Context, *H, A) (*hcloudgo.Action, *hcloudgo.Response, error), arg A) actionCall[H] {
	return func(ctx context.Context, target *H) (*hcloudgo.Action, *hcloudgo.Response, error) {
		return call(ctx, target, arg)
	}
}

// on returns the call for a target, in the form that send takes.
func (call actionCall[H]) on(ctx context.Context, target *H) func() ([]*hcloudgo.Action, error) {
	return func() ([]*hcloudgo.Action, error) {
		action, _, err := call(ctx, target)
		return actionsOf(action), err
	}
}

// send asks for a change to a resource, provided that item is its latest state and nothing else is
// under way. So a change is never based on an outdated read, and ours never lock each other out.
func (t *Table[T]) send(ctx context.Context, item T, r request, after effect[T], call func() ([]*hcloudgo.Action, error)) (reconcile.Result, error) {
	p, id := t.project, item.Info().ID
	r.content = fmt.Sprint(id, r.content)
	r.log, r.caller = t.logger(ctx, item.Info().Name, id), callerOf(ctx)
	if err := t.begin(ctx, item, r); err != nil {
		return reconcile.Result{}, err
	}
	actions, err := call()
	if err == nil {
		defer p.lock()()
		return t.accept(item, r, after, actions), nil
	}
	why := p.requestFailed(r.what, err)
	if hcloudgo.IsError(err, hcloudgo.ErrorCodeNotFound) {
		// This resource or one that the request names is gone. The read that follows tells which.
		why = waiting("%s: it, or what it refers to, is gone", r.what).RetryAfter(p.timing.PollInterval)
		why.Cause = err
	}
	defer p.lock()()
	e := t.entries[id]
	e.changing, e.outcomeUnknown = false, MayHaveRun(why)
	if why.Reason != infrav1.WaitingForBudgetReason {
		t.end(id, r, nil)
	} else if r.server != nil {
		p.Servers().entries[r.server.ID].changing = false
	}
	return reconcile.Result{}, p.recordRefusal(r, why)
}

// begin marks a resource as changing, if the request may be sent.
func (t *Table[T]) begin(ctx context.Context, item T, r request) error {
	p, id := t.project, item.Info().ID
	err := cmp.Or(p.checkBackoff(r), t.CheckIdle(item))
	if err == nil && r.server != nil {
		err = p.Servers().CheckIdle(r.server)
	}
	if err == nil && r.rereads && r.server != nil && r.server.Off() {
		_, err = p.Servers().Reread(ctx, r.server.ID)
	}
	if err == nil && r.rereads {
		err = p.readWithBackoff(ctx, "reading before "+r.what, func() error { return t.read(ctx, id) })
	}
	defer p.lock()()
	if err := cmp.Or(err, t.checkIdle(item)); err != nil {
		return err
	}
	if err := p.beginOnServer(r.server); err != nil {
		return err
	}
	t.entries[id].changing, t.entries[id].requestedAt = true, p.clock.Now()
	return nil
}

// accept logs an accepted request, and has its actions polled. The lock is held.
func (t *Table[T]) accept(item T, r request, after effect[T], actions []*hcloudgo.Action) reconcile.Result {
	p, id := t.project, item.Info().ID
	r.log.Info(cmp.Or(r.lifecycle, &lifecycle{began: "Hetzner accepted a change"}).began, "request", r.what)
	p.recordSuccess(r)
	if len(actions) == 0 {
		t.end(id, r, after)
	} else {
		p.track(&operation{request: r, id: id, actions: actions, end: func(last *hcloudgo.Action) {
			switch {
			case last == nil:
				after = nil
			case last.Status != hcloudgo.ActionStatusSuccess:
				after = nil
				p.recordFailedOrder(r.order, p.recordRefusal(r, actionFailure(r, last, p.timing))) // The next attempt gets this error.
			case r.lifecycle != nil:
				r.log.Info(r.lifecycle.ended)
			}
			t.end(id, r, after)
		}})
	}
	// The message is also that of CheckIdle, so that the next reconcile leaves the condition as it is.
	busy := t.busy(item)
	return reconcile.Result{RequeueAfter: busy.RequeueAfter, Pending: []reconcile.Progress{{Reason: busy.Reason, Message: busy.Message, Transient: true, Action: r.what}}}
}

// end closes a change: it has had its effect, or the resource has to be read again. The lock is held.
func (t *Table[T]) end(id int64, r request, after effect[T]) {
	e := t.entries[id]
	e.changing = false
	defer t.project.endOnServer(r.server, after != nil)
	for _, serverID := range r.touches {
		t.project.Servers().invalidate(serverID)
	}
	if after == nil || !e.exists() {
		t.invalidate(id)
		return
	}
	e.stale = true // Subscribers are notified even if a read has shown the effect already.
	t.observe(id, after(e.item), t.project.clock.Now())
	e.inferred, e.deleted = true, r.deletes
}

// invalidate has a resource read again, by a read that begins from now on. The lock is held.
func (t *Table[T]) invalidate(id int64) {
	if e := t.entries[id]; e.exists() {
		e.stale, e.asOf = true, t.project.clock.Now()
		t.project.pollSoon()
	}
}

// create makes a resource at most once, whatever became of earlier attempts. meta holds its name and labels.
func (t *Table[T]) create(ctx context.Context, meta Meta, r request, call func() (T, []*hcloudgo.Action, error)) (reconcile.Result, error) {
	p := t.project
	r.log, r.caller = t.logger(ctx, meta.Name, 0), callerOf(ctx)
	if err := t.beginCreate(ctx, meta, r); err != nil {
		return reconcile.Result{}, err
	}
	began := p.clock.Now()
	item, actions, err := call()
	if err != nil {
		return reconcile.Result{}, t.createFailed(ctx, meta, r, p.requestFailed(r.what, err))
	}
	defer p.lock()()
	id := item.Info().ID
	r.log = t.logger(ctx, meta.Name, id)
	t.observe(id, item, began)
	t.entries[id].changing = true
	return t.accept(item, r, t.created, actions), nil
}

// beginCreate returns nil if the request may be sent, and no earlier attempt has made the resource.
func (t *Table[T]) beginCreate(ctx context.Context, meta Meta, r request) error {
	if err := t.project.Ready(t.kind); err != nil {
		return err
	}
	if err := t.project.checkBackoff(r); err != nil || t.uniqueNames || r.fixedName {
		return err
	}
	discovered, err := t.discover(ctx, OwnedBy(meta.Owner()))
	if err == nil && discovered {
		return waiting("found a %s of an earlier attempt", t.kind).RetryAfter(t.project.timing.PollInterval)
	}
	return err
}

func (t *Table[T]) createFailed(ctx context.Context, meta Meta, r request, why *reconcile.WaitError) error {
	p := t.project
	if why.Reason == infrav1.NameTakenReason {
		// It may be ours, from an attempt whose reply was lost.
		if discovered, err := t.discover(ctx, Query{Name: meta.Name}); err != nil {
			return err
		} else if discovered {
			r.logRefusal(why)
			return waiting("found a %s named %q", t.kind, meta.Name).RetryAfter(p.timing.PollInterval)
		}
	}
	defer p.lock()()
	if MayHaveRun(why) {
		p.unknownCreates[meta.Owner()] = p.clock.Now()
	}
	return p.recordRefusal(r, why)
}

func actionFailure(r request, action *hcloudgo.Action, timing Timing) *reconcile.WaitError {
	why := classifyCode(r.what, hcloudgo.ErrorCode(action.ErrorCode), action.ErrorMessage, timing)
	if why.Reason == infrav1.RequestRefusedReason {
		why.Reason = infrav1.ActionFailedReason
	}
	why.Cause = action.Error()
	return why
}

// actionsOf lists the actions that a reply has.
func actionsOf(actions ...*hcloudgo.Action) []*hcloudgo.Action {
	return slices.DeleteFunc(actions, func(a *hcloudgo.Action) bool { return a == nil || a.ID == 0 })
}
