package hcloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// pageSize is the most that Hetzner allows.
const pageSize = 50

// Query selects resources at Hetzner.
type Query struct {
	Name string
	// Selector is a label selector. Its values must be valid label values.
	Selector string
}

// OwnedBy returns the Query for the resources of an owner.
func OwnedBy(ownerID string) Query { return Query{Selector: infrav1.OwnerLabel + "=" + ownerID} }

// listCall reads one page of a list. name may be empty.
type listCall[T Resource] func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]T, *hcloudgo.Response, error)

// source is how one kind is read and written with hcloud-go. newSource sets kind and the four calls.
type source[T Resource] struct {
	kind    Kind
	list    listCall[T]
	get     func(ctx context.Context, id int64) (T, error)
	relabel func(ctx context.Context, id int64, labels Labels) error
	remove  func(ctx context.Context, id int64) (*hcloudgo.Action, error)

	// scope limits the regular lists. Without one they cover the whole project, since users bring their own resources.
	scope Query
	// onDemand leaves the kind out of Kinds, and out of resyncs unless it is followed.
	onDemand bool
	// newestFirst tells that list returns falling IDs.
	newestFirst bool
	// uniqueNames makes a create safe to repeat without a search before it.
	uniqueNames bool
	// rereadBeforeLabelling is for labels that must not be replaced on an old read.
	rereadBeforeLabelling bool
	// inTransition reports a state that will end by itself.
	inTransition func(T) bool
	// created is the effect of a create's actions.
	created effect[T]
	// deletion is the lifecycle of a request to delete.
	deletion *lifecycle
	// onGone is called, with the project's lock held, when a resource is found to be gone.
	onGone func(id int64)
}

// resourceClient is what hcloud-go's client for each kind offers. H is its resource, and L and U are its options.
type resourceClient[H, L, U any] interface {
	List(context.Context, L) ([]*H, *hcloudgo.Response, error)
	GetByID(context.Context, int64) (*H, *hcloudgo.Response, error)
	Update(context.Context, *H, U) (*H, *hcloudgo.Response, error)
	Delete(context.Context, *H) (*hcloudgo.Response, error)
}

// newSource returns the source of a kind whose deletion has no action. The last three functions make hcloud-go's
// arguments: the one that names a resource, the options of a list, and those that set labels.
func newSource[T Resource, H, L, U any](kind Kind, api resourceClient[H, L, U], convert func(*H) T,
	ref func(id int64) *H, listOpts func(page hcloudgo.ListOpts, name string) L, labelOpts func(Labels) U,
) source[T] {
	return source[T]{
		kind: kind,
		list: func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]T, *hcloudgo.Response, error) {
			items, response, err := api.List(ctx, listOpts(page, name))
			return mapSlice(items, convert), response, err
		},
		get: func(ctx context.Context, id int64) (T, error) {
			item, _, err := api.GetByID(ctx, id)
			return convertOne(item, convert), err
		},
		relabel: func(ctx context.Context, id int64, labels Labels) error {
			_, _, err := api.Update(ctx, ref(id), labelOpts(labels))
			return err
		},
		remove: func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
			_, err := api.Delete(ctx, ref(id))
			return nil, err
		},
	}
}

// listAll reads a whole list, and reports whether it had a resource that the inventory lacked. With verify, it reads
// it again if it is empty or has shrunk between two pages. That is for when no known resource would reveal a gap.
func (t *Table[T]) listAll(ctx context.Context, query Query, verify bool) (discovered bool, err error) {
	list, err := t.listPages(ctx, query, 0)
	if verify && err == nil && (list.empty || list.shrank) {
		_, err = t.listPages(ctx, query, 0)
	}
	return list.discovered, err
}

// listing is the outcome of reading a list.
type listing struct {
	// discovered is true if it had a resource that the inventory lacked.
	discovered bool
	empty      bool
	// shrank is true if a resource went between two pages. Pages are offsets, so another may have been skipped.
	shrank bool
	// total is the length of the whole list, as the last page that was read tells it.
	total int
}

// listPages reads a list page by page. With a floor, it may stop once all IDs from there upward have passed.
func (t *Table[T]) listPages(ctx context.Context, query Query, floor int64) (listing, error) {
	return t.listPagesOf(ctx, t.list, query, floor)
}

func (t *Table[T]) listPagesOf(ctx context.Context, call listCall[T], query Query, floor int64) (listing, error) {
	list := listing{empty: true}
	for page := 1; page != 0; {
		began := t.project.clock.Now()
		items, response, err := call(ctx, hcloudgo.ListOpts{Page: page, PerPage: pageSize, LabelSelector: query.Selector}, query.Name)
		if err != nil {
			return list, t.project.requestFailed(fmt.Sprintf("listing %ss", t.kind), err)
		}
		unlock := t.project.lock()
		for _, item := range items {
			list.discovered = t.observe(item.Info().ID, item, began) || list.discovered
			list.empty = false
		}
		unlock()

		page = 0
		if pagination := response.Meta.Pagination; pagination != nil {
			list.shrank, list.total = list.shrank || pagination.TotalEntries < list.total, pagination.TotalEntries
			if passedFloor := t.newestFirst && len(items) > 0 && items[len(items)-1].Info().ID <= floor; !passedFloor {
				page = pagination.NextPage
			}
		}
	}
	return list, nil
}

// read reads one resource. Taking it for gone cannot be undone, since its Machine is then replaced or its
// finalizer removed. So a 404 counts only if a list by its name lacks it too, and a second read agrees.
func (t *Table[T]) read(ctx context.Context, id int64) error {
	var none T
	began := t.project.clock.Now()
	item, err := t.get(ctx, id)
	known := t.Get(id)
	if err == nil && item == none {
		if known != none {
			if _, err := t.listPages(ctx, Query{Name: known.Info().Name}, 0); err != nil || !t.missed(id, began) {
				return err
			}
		}
		began = t.project.clock.Now()
		item, err = t.get(ctx, id)
	}
	if err != nil {
		return t.project.requestFailed(fmt.Sprintf("reading %s %d", t.kind, id), err)
	}
	if item == none && known != none {
		t.logger(ctx, known.Info().Name, id).Info("Resource is gone at Hetzner")
	}
	defer t.project.lock()()
	t.observe(id, item, began)
	return nil
}

// resync reads the whole kind if that is due.
func (t *Table[T]) resync(ctx context.Context) error {
	unlock := t.project.lock()
	first, due := t.listedAt.IsZero(), t.resyncIsDue()
	unlock()
	if !due {
		return nil
	}
	return t.readAll(ctx, first)
}

// resyncIsDue is called with the project's lock held.
func (t *Table[T]) resyncIsDue() bool {
	return t.listedAt.Before(t.project.schedule.resyncAt) && (!t.onDemand || t.project.clock.Now().Before(t.followedUntil))
}

// readAll lists the whole kind, and reads each known resource that the list lacks.
func (t *Table[T]) readAll(ctx context.Context, verify bool) error {
	began := t.project.clock.Now()
	if _, err := t.listAll(ctx, t.scope, verify); err != nil {
		return err
	}
	unlock := t.project.lock()
	ids := slices.Collect(maps.Keys(t.entries))
	unlock()
	if err := t.readMissed(ctx, ids, began); err != nil {
		return err
	}
	defer t.project.lock()()
	t.finishResync(began)
	return nil
}

// finishResync is called with the project's lock held.
func (t *Table[T]) finishResync(began time.Time) {
	// Only a read under way could bring a deleted resource back, and none takes this long.
	maps.DeleteFunc(t.entries, func(_ int64, e *entry[T]) bool { return !e.exists() && began.Sub(e.asOf) > time.Hour })
	t.listedAt = began
}

// sync resyncs the kind if that is due, and reads what is outdated.
func (t *Table[T]) sync(ctx context.Context, _ pollMode) error {
	if err := t.resync(context.WithValue(ctx, costKey{}, nil)); err != nil {
		return err
	}
	return t.readOutdated(ctx, normalPoll)
}

// readOutdated reads the resources that are stale or in transition, by a list where that takes fewer requests.
func (t *Table[T]) readOutdated(ctx context.Context, mode pollMode) error {
	if mode == burstPause {
		return nil
	}
	began := t.project.clock.Now()
	unlock := t.project.lock()
	ids := t.outdated()
	floor, pages := t.pagesFor(ids)
	unlock()
	// In a burst more will follow, and the list serves those too.
	if len(ids) > pages || (mode == burstPoll && len(ids)*burstSize > pages) {
		if _, err := t.listPages(ctx, t.scope, floor); err != nil {
			return err
		}
	}
	return t.readMissed(ctx, ids, began)
}

// readMissed reads those of the resources that no read has shown since a time.
func (t *Table[T]) readMissed(ctx context.Context, ids []int64, since time.Time) error {
	for _, id := range ids {
		if t.missed(id, since) {
			if err := t.read(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// missed reports whether nothing has shown a resource since a time, and we are not changing or deleting it ourselves.
func (t *Table[T]) missed(id int64, since time.Time) bool {
	defer t.project.lock()()
	e := t.entries[id]
	return e.exists() && !e.changing && e.asOf.Before(since)
}

// outdated returns the resources that have to be read again. The project's lock is held.
func (t *Table[T]) outdated() []int64 {
	var ids []int64
	for id, e := range t.entries {
		if e.exists() && !e.changing && (e.stale || (t.inTransition != nil && t.inTransition(e.item))) {
			ids = append(ids, id)
		}
	}
	return ids
}

// pagesFor estimates how many pages of a list cover the IDs. The project's lock is held.
func (t *Table[T]) pagesFor(ids []int64) (floor int64, pages int) {
	if len(ids) == 0 {
		return 0, 0
	}
	if t.newestFirst {
		floor = slices.Min(ids)
	}
	var ahead int
	for id, e := range t.entries {
		if id >= floor && e.exists() {
			ahead++
		}
	}
	return floor, (ahead + pageSize - 1) / pageSize
}

// mapSlice converts each item. It returns nil for none.
func mapSlice[A, B any](items []A, convert func(A) B) (converted []B) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// convertOne converts a resource that may be nil.
func convertOne[H any, T Resource](item *H, convert func(*H) T) (converted T) {
	if item != nil {
		converted = convert(item)
	}
	return converted
}
