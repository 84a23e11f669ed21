package hcloud

import (
	"context"
	"errors"
	"fmt"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// The inventory may lack a resource that exists: a paged list is no snapshot, and a reply can be lost or
// wrong. These calls come before anything is decided on a resource's absence.

// Confirm is Get for an ID that should exist. It returns nil only once direct reads have said that there is no
// such resource, and costs no request for an ID that has been seen or read before.
func (t *Table[T]) Confirm(ctx context.Context, id int64) (T, error) {
	if e, known := t.lookup(id); known {
		return e.item, nil
	}
	err := t.project.ask(fmt.Sprintf("read %s %d", t.kind, id), func() error {
		_, err := t.read(ctx, id)
		return err
	})
	return t.Get(id), err
}

// ConfirmNamed is Confirm for a resource whose name is known. Unless we deleted it ourselves, it is searched
// by that too.
func (t *Table[T]) ConfirmNamed(ctx context.Context, id int64, name string) (T, error) {
	item, err := t.Confirm(ctx, id)
	if e, _ := t.lookup(id); err != nil || e.exists() || e.deleted {
		return item, err
	}
	_, err = t.Named(ctx, name)
	return t.Get(id), err
}

// Named returns the resources with a name, or if there are none, those that have it in another letter
// case. While there are none at all it asks Hetzner, whose answer holds for Timing.Settle.
func (t *Table[T]) Named(ctx context.Context, name string) ([]T, error) {
	p, question := t.project, fmt.Sprintf("find %s %s", t.kind, name)
	find := func() []T {
		return matching(t.Where(func(T) bool { return true }), name, func(item T) string { return item.Info().Name })
	}
	unlock := p.lock()
	answered := time.Since(p.answers[question]) < p.timing.Settle
	unlock()
	if found := find(); len(found) > 0 || answered {
		return found, nil
	}
	if err := p.ask(question, func() error { return t.Search(ctx, Query{Name: name}) }); err != nil {
		return nil, err
	}
	unlock = p.lock()
	p.answers[question] = time.Now()
	unlock()
	return find(), nil
}

// ask makes a reconciler's read, unless the same one has just failed. That failure is then returned again.
func (p *Project) ask(question string, read func() error) error {
	r := request{what: question}
	unlock := p.lock()
	err := p.permit(r)
	unlock()
	if err != nil {
		return err
	}
	err = read()
	if why, failed := errors.AsType[*reconcile.WaitError](err); failed {
		defer p.lock()()
		return p.refuse(r, why)
	}
	return err
}

// Settled returns a hold while a create by the owner could still take effect unseen: one whose outcome
// is unknown, or one that an earlier manager sent. Until then, absence proves nothing.
func (p *Project) Settled(ownerID string) error {
	defer p.lock()()
	since := p.started
	if doubt, ok := p.doubts[ownerID]; ok {
		since = doubt
	}
	if left := time.Until(since.Add(p.timing.Settle)); left > 0 {
		return waiting("making sure that no request is still on its way").RetryAfter(left)
	}
	delete(p.doubts, ownerID)
	return nil
}

// SearchAll asks Hetzner for every resource of an owner, and adds what it finds to the inventory. It asks
// twice, a few seconds apart, and returns a hold in between.
func (p *Project) SearchAll(ctx context.Context, ownerID string) error {
	pause := min(5*p.timing.Fast, p.timing.Settle)
	again := waiting("making sure that nothing is left at Hetzner")
	unlock := p.lock()
	first, second := p.searches[ownerID]
	unlock()
	if left := time.Until(first.Add(pause)); left > 0 {
		return again.RetryAfter(left)
	}

	for _, table := range p.tables() {
		if _, err := table.walk(ctx, ownedBy(ownerID), 0); err != nil {
			return err
		}
	}
	if _, err := p.LoadBalancers.walk(ctx, Query{Selector: infrav1.UsedByLabel + "=" + ownerID}, 0); err != nil {
		return err
	}

	defer p.lock()()
	if second {
		delete(p.searches, ownerID)
		return nil
	}
	p.searches[ownerID] = time.Now()
	return again.RetryAfter(pause)
}
