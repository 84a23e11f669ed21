package hcloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"sigs.k8s.io/controller-runtime/pkg/log"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Every method that changes something returns a hold, since Hetzner works asynchronously: at best it
// has accepted the change. The caller is woken when the inventory shows the outcome, and decides anew.

// SetLabels replaces a resource's labels.
func (t *Table[T]) SetLabels(ctx context.Context, item T, labels Labels) error {
	r := request{what: "labelling " + t.describe(item), content: fmt.Sprint(labels)}
	r.rereads = t.kind == KindLoadBalancer // Its labels say whose its protection is, and that decides whether it is deleted.
	return t.change(ctx, item, r, func(ctx context.Context) (*hcloudgo.Action, *hcloudgo.Response, error) {
		return nil, nil, t.relabel(ctx, item.Info().ID, labels)
	})
}

// Delete deletes a resource.
func (t *Table[T]) Delete(ctx context.Context, item T) error {
	r := request{what: "deleting " + t.describe(item)}
	r.deletes = true
	return t.send(ctx, item, r, func(T) (none T) { return none }, func(ctx context.Context) ([]*hcloudgo.Action, error) {
		action, err := t.remove(ctx, item.Info().ID)
		return actionsOf(action), err
	})
}

// effect returns what a change makes of a resource when it succeeds, which spares a read. It leaves its
// argument alone, and that may already show the change. A nil effect is one that has to be read.
type effect[T Resource] func(T) T

// actionCall is one of hcloud-go's calls that start one action.
type actionCall func(context.Context) (*hcloudgo.Action, *hcloudgo.Response, error)

// change is send for an actionCall.
func (t *Table[T]) change(ctx context.Context, item T, r request, call actionCall) error {
	return t.changeTo(ctx, item, r, nil, call)
}

// changeTo is change with a known effect.
func (t *Table[T]) changeTo(ctx context.Context, item T, r request, after effect[T], call actionCall) error {
	return t.send(ctx, item, r, after, func(ctx context.Context) ([]*hcloudgo.Action, error) {
		action, _, err := call(ctx)
		return actionsOf(action), err
	})
}

// send asks for a change to a resource, provided that item is its latest state and nothing else is
// under way. So a change is never based on an outdated read, and ours never lock each other out.
func (t *Table[T]) send(ctx context.Context, item T, r request, after effect[T], call func(context.Context) ([]*hcloudgo.Action, error)) error {
	p, id := t.project, item.Info().ID
	r.content = fmt.Sprint(id, r.content)
	if err := t.reread(ctx, item, r); err != nil {
		return err
	}
	if err := t.begin(item, r); err != nil {
		return err
	}
	var actions []*hcloudgo.Action
	err := p.call(ctx, r.what, func(ctx context.Context) (err error) {
		actions, err = call(ctx)
		return err
	})

	defer p.lock()()
	why, failed := errors.AsType[*reconcile.WaitError](err)
	switch {
	case !failed:
		return t.accept(ctx, item, r, after, actions)
	case why.Reason == infrav1.WaitingForBudgetReason:
		t.entries[id].changing = false
		return why
	case hcloudgo.IsError(err, hcloudgo.ErrorCodeNotFound):
		// This resource or one that the request names is gone. The read that follows tells which.
		why = waiting("%s: it, or what it refers to, is gone", r.what).RetryAfter(p.timing.Fast)
	}
	t.end(id, r, nil)
	return p.refuse(r, why)
}

// reread makes the read that a request asks for, unless the request could not be sent anyway.
func (t *Table[T]) reread(ctx context.Context, item T, r request) error {
	if !r.rereads {
		return nil
	}
	unlock := t.project.lock()
	err := cmp.Or(t.project.permit(r), t.idle(item))
	unlock()
	if err != nil {
		return err
	}
	return t.project.ask("read before "+r.what, func() error {
		_, err := t.read(ctx, item.Info().ID)
		return err
	})
}

func (t *Table[T]) begin(item T, r request) error {
	defer t.project.lock()()
	if err := t.project.permit(r); err != nil {
		return err
	}
	if err := t.idle(item); err != nil {
		return err
	}
	e := t.entries[item.Info().ID]
	e.changing, e.asked = true, time.Now()
	return nil
}

// accept follows an accepted request to its end. The lock is held.
func (t *Table[T]) accept(ctx context.Context, item T, r request, after effect[T], actions []*hcloudgo.Action) error {
	p, id := t.project, item.Info().ID
	log.FromContext(ctx).Info("Hetzner accepted a change", "change", r.what, "id", id)
	p.succeed(r)
	if len(actions) == 0 {
		t.end(id, r, after)
	} else {
		op := &operation{ready: r.ready, end: func(last *hcloudgo.Action) {
			if last != nil && last.Status == hcloudgo.ActionStatusError {
				_ = p.refuse(r, actionFailure(r, last, p.timing)) // The next attempt is told.
			}
			if last == nil || last.Status != hcloudgo.ActionStatusSuccess {
				after = nil
			}
			t.end(id, r, after)
		}}
		if t.kind == KindServer && (r.deletes || r.ready != nil) {
			op.server = id
		}
		p.follow(op, actions)
	}
	why := waiting("Hetzner is working on %s", t.describe(item))
	why.Cause = acceptedError{r.what}
	return why
}

// end closes a change: it has had its effect, or the resource has to be read again. The lock is held.
func (t *Table[T]) end(id int64, r request, after effect[T]) {
	e := t.entries[id]
	e.changing = false
	for _, serverID := range r.touches {
		t.project.Servers.outdate(serverID)
	}
	if after == nil || !e.exists() {
		t.outdate(id)
		return
	}
	e.stale = true // Those who wait are woken even if a read has shown the effect already.
	t.observe(id, after(e.item), time.Now())
	e.inferred, e.deleted = true, r.deletes
}

// outdate has a resource read again, by a read that begins from now on. The lock is held.
func (t *Table[T]) outdate(id int64) {
	if e := t.entries[id]; e.exists() {
		e.stale, e.asOf = true, time.Now()
		t.project.kick()
	}
}

// create makes a resource at most once, whatever became of earlier attempts. meta holds its name and labels.
func (t *Table[T]) create(ctx context.Context, meta Meta, r request, call func(context.Context) (T, []*hcloudgo.Action, error)) error {
	p := t.project
	unlock := p.lock()
	err := p.permit(r)
	unlock()
	if err != nil {
		return err
	}
	// A server's name is unique, which makes its create safe to repeat without this extra request.
	if t.kind != KindServer {
		if list, err := t.walk(ctx, ownedBy(meta.Owner()), 0); err != nil {
			return err
		} else if list.discovered {
			return waiting("found a %s of an earlier attempt", t.kind).RetryAfter(p.timing.Fast)
		}
	}

	var item T
	var actions []*hcloudgo.Action
	began := time.Now()
	err = p.call(ctx, r.what, func(ctx context.Context) (err error) {
		item, actions, err = call(ctx)
		return err
	})
	if why, failed := errors.AsType[*reconcile.WaitError](err); failed {
		return t.createFailed(ctx, meta, r, why)
	}
	defer p.lock()()
	id := item.Info().ID
	t.observe(id, item, began)
	t.entries[id].changing = true
	return t.accept(ctx, item, r, nil, actions)
}

func (t *Table[T]) createFailed(ctx context.Context, meta Meta, r request, why *reconcile.WaitError) error {
	p := t.project
	if why.Reason == infrav1.NameTakenReason {
		// It may be ours, from an attempt whose reply was lost.
		if list, err := t.walk(ctx, Query{Name: meta.Name}, 0); err != nil {
			return err
		} else if list.discovered {
			return waiting("found a %s named %q", t.kind, meta.Name).RetryAfter(p.timing.Fast)
		}
	}
	defer p.lock()()
	if MayHaveRun(why) {
		p.doubts[meta.Owner()] = time.Now()
	}
	return p.refuse(r, why)
}

func actionFailure(r request, action *hcloudgo.Action, timing Timing) *reconcile.WaitError {
	why := explain(r.what, hcloudgo.ErrorCode(action.ErrorCode), action.ErrorMessage, timing)
	if why.Reason == infrav1.RequestRefusedReason {
		why.Reason = infrav1.ActionFailedReason
	}
	return why
}

// actionsOf lists the actions that a reply has.
func actionsOf(actions ...*hcloudgo.Action) []*hcloudgo.Action {
	return slices.DeleteFunc(actions, func(a *hcloudgo.Action) bool { return a == nil || a.ID == 0 })
}
