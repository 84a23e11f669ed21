package hcloud

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Kind is a kind of resource, in the words that messages use.
type Kind string

// The kinds in the inventory.
const (
	KindServer         Kind = "server"
	KindNetwork        Kind = "network"
	KindLoadBalancer   Kind = "load balancer"
	KindFirewall       Kind = "firewall"
	KindPlacementGroup Kind = "placement group"
	KindSSHKey         Kind = "SSH key"
)

// Labels are a resource's labels at Hetzner.
type Labels map[string]string

// Meta is what all resources have.
type Meta struct {
	ID     int64
	Name   string
	Labels Labels
	// Protected is true if Hetzner refuses to delete the resource.
	Protected bool
}

// Info returns the Meta of a resource.
func (m *Meta) Info() *Meta { return m }

// Owner returns the ID of the cluster that made the resource, or nothing.
func (m *Meta) Owner() string { return m.Labels[infrav1.OwnerLabel] }

// User returns the ID of the cluster that made or uses the resource, or nothing.
func (m *Meta) User() string { return cmp.Or(m.Owner(), m.Labels[infrav1.UsedByLabel]) }

// Resource is a pointer to a resource in the inventory. What it points to is shared and never changes:
// a new state gets a new pointer. Nil means none.
type Resource interface {
	comparable
	Info() *Meta
}

// Table is the inventory of one kind.
type Table[T Resource] struct {
	source[T]
	project *Project
	entries map[int64]*entry[T]
	// called holds the IDs of the resources that exist, by their name and by that of their machine.
	called map[string][]int64
	// listed is when the last full read ended.
	listed time.Time
}

type entry[T Resource] struct {
	// item is nil while the resource counts as gone. Hetzner never reuses an ID.
	item T
	// deleted is true once our own deletion has succeeded. Without that, a later list can bring it back.
	deleted bool
	// asOf is the time of what is known. A read that began earlier is ignored, so that a slow list
	// cannot undo what a later reply has shown.
	asOf time.Time
	// asked is when we last set out to change it, apart from creating it.
	asked time.Time
	// changing is true from our request until the end of its actions.
	changing bool
	// stale is true while the resource has to be read again.
	stale bool
	// inferred is true if item is an earlier read with our own change applied.
	inferred bool
}

func (e *entry[T]) exists() bool {
	var none T
	return e != nil && e.item != none
}

func (e *entry[T]) names() []string {
	if !e.exists() {
		return nil
	}
	meta := e.item.Info()
	return slices.Compact([]string{meta.Name, cmp.Or(meta.Machine(), meta.Name)})
}

func newTable[T Resource](p *Project, s source[T]) *Table[T] {
	return &Table[T]{source: s, project: p, entries: map[int64]*entry[T]{}, called: map[string][]int64{}}
}

// Kind returns the table's kind.
func (t *Table[T]) Kind() Kind { return t.kind }

// Get returns the resource with an ID, if the inventory has it.
func (t *Table[T]) Get(id int64) T {
	e, _ := t.lookup(id)
	return e.item
}

// lookup returns a copy of a resource's entry.
func (t *Table[T]) lookup(id int64) (e entry[T], known bool) {
	defer t.project.lock()()
	if found := t.entries[id]; found != nil {
		return *found, true
	}
	return e, false
}

// Where returns the resources that match, oldest first. match must not call the project.
func (t *Table[T]) Where(match func(T) bool) []T {
	defer t.project.lock()()
	var found []T
	for _, e := range t.entries {
		if e.exists() && match(e.item) {
			found = append(found, e.item)
		}
	}
	slices.SortFunc(found, func(a, b T) int { return cmp.Compare(a.Info().ID, b.Info().ID) })
	return found
}

// Owned returns the resources of an owner, oldest first.
func (t *Table[T]) Owned(ownerID string) []T {
	return t.Where(func(item T) bool { return ownerID != "" && item.Info().Owner() == ownerID })
}

// ForMachine returns an owner's oldest resource that has a machine's name or was made for it, or nil. Either
// mark will do, since a person can change each.
func (t *Table[T]) ForMachine(ownerID, name string) (found T) {
	defer t.project.lock()()
	for _, id := range slices.Sorted(slices.Values(t.called[name])) {
		if item := t.entries[id].item; item.Info().Owner() == ownerID {
			return item
		}
	}
	return found
}

// SeenLater reports whether a read has shown item more than d after a time, and after we last set out to change it.
func (t *Table[T]) SeenLater(item T, since time.Time, d time.Duration) bool {
	defer t.project.lock()()
	e := t.entries[item.Info().ID]
	return e != nil && e.item == item && !e.stale && e.asOf.Sub(since) > d && e.asOf.Sub(e.asked) > d
}

// Idle returns a hold while a resource is being changed or read again, or if item is not its latest state.
func (t *Table[T]) Idle(item T) error {
	defer t.project.lock()()
	return t.idle(item)
}

func (t *Table[T]) idle(item T) error {
	if e := t.entries[item.Info().ID]; e == nil || e.item != item || e.changing || e.stale {
		return waiting("Hetzner is working on %s", t.describe(item))
	}
	return nil
}

// Fresh is Idle, and also has the resource read again if it was last read more than Timing.Settle before
// a time. Many such reads become one list.
func (t *Table[T]) Fresh(item T, at time.Time) error {
	defer t.project.lock()()
	if err := t.idle(item); err != nil {
		return err
	}
	if e := t.entries[item.Info().ID]; e.inferred || at.Sub(e.asOf) > t.project.timing.Settle {
		e.stale = true
		t.project.kick()
	}
	return t.idle(item)
}

// Await returns why, for a resource that a person has to change at Hetzner. It is read again about once a
// minute, so that they need not wait for the next full read.
func (t *Table[T]) Await(item T, why *reconcile.WaitError) error {
	_ = t.Fresh(item, time.Now()) // why says more than that a read is under way.
	return why.RetryAfter(2 * t.project.timing.Settle)
}

func (t *Table[T]) describe(item T) string { return fmt.Sprintf("%s %q", t.kind, item.Info().Name) }

// observe records the outcome of a read that began at asOf. item is nil if the resource is gone. It
// reports whether the resource is new to the inventory. The project's lock is held.
func (t *Table[T]) observe(id int64, item T, asOf time.Time) (discovered bool) {
	e, known := t.entries[id]
	if !known {
		e = &entry[T]{}
		t.entries[id] = e
	} else if asOf.Before(e.asOf) || e.deleted {
		return false
	}
	var none T
	discovered = !e.exists() && item != none
	if t.kind == KindServer && item == none && (!known || e.exists()) {
		t.project.outdateLoadBalancersOf(id)
	}
	if e.changing && e.exists() && item != none && t.inFlux != nil && t.inFlux(item) {
		// A step on the way to the end of our own change is nothing to wake anyone for.
		e.asOf = asOf
		return false
	}
	if differs := !reflect.DeepEqual(e.item, item); differs || e.stale {
		t.announce(e)
		if differs {
			t.replace(id, e, item)
			t.announce(e)
		}
	}
	e.asOf, e.stale, e.inferred = asOf, false, false
	return discovered
}

func (t *Table[T]) replace(id int64, e *entry[T], item T) {
	for _, name := range e.names() {
		if t.called[name] = slices.DeleteFunc(t.called[name], func(other int64) bool { return other == id }); len(t.called[name]) == 0 {
			delete(t.called, name)
		}
	}
	e.item = item
	for _, name := range e.names() {
		t.called[name] = append(t.called[name], id)
	}
}

func (t *Table[T]) announce(e *entry[T]) {
	// While the project is unusable, its recovery wakes everything at once.
	if e.exists() && t.project.health == nil {
		t.project.changes = append(t.project.changes, Change{Kind: t.kind, Meta: *e.item.Info()})
	}
}

func (t *Table[T]) shows(ownerID string) bool {
	for _, e := range t.entries {
		if e.exists() && e.item.Info().User() == ownerID {
			return true
		}
	}
	return false
}

// matching returns the items with a name, or if there are none, those that have it in another letter case.
func matching[T any](items []T, name string, nameOf func(T) string) []T {
	var exact, folded []T
	for _, item := range items {
		switch has := nameOf(item); {
		case has == name:
			exact = append(exact, item)
		case strings.EqualFold(has, strings.TrimSpace(name)):
			folded = append(folded, item)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return folded
}
