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

func ownedBy(ownerID string) Query { return Query{Selector: infrav1.OwnerLabel + "=" + ownerID} }

// source is how one kind is read and written with hcloud-go.
type source[T Resource] struct {
	kind Kind
	// scope limits the regular lists.
	scope Query
	// newestFirst tells that list returns falling IDs.
	newestFirst bool
	// inFlux reports a state that will end by itself. It may be nil.
	inFlux  func(T) bool
	list    func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]T, *hcloudgo.Response, error)
	get     func(ctx context.Context, id int64) (T, error)
	relabel func(ctx context.Context, id int64, labels Labels) error
	remove  func(ctx context.Context, id int64) (*hcloudgo.Action, error)
}

// Search asks Hetzner, and adds what it finds to the inventory. Nothing is known that would show a gap in
// the answer, so a list is read again if it is empty or has shrunk between two pages.
func (t *Table[T]) Search(ctx context.Context, query Query) error {
	list, err := t.walk(ctx, query, 0)
	if err == nil && (list.empty || list.shrank) {
		_, err = t.walk(ctx, query, 0)
	}
	return err
}

// listing is the outcome of reading a list.
type listing struct {
	requests int
	// discovered is true if it had a resource that the inventory lacked.
	discovered bool
	empty      bool
	// shrank is true if a resource went between two pages. Pages are offsets, so another may have been skipped.
	shrank bool
}

// walk reads a list page by page. With a floor, it may stop once all IDs from there upward have passed.
func (t *Table[T]) walk(ctx context.Context, query Query, floor int64) (listing, error) {
	list := listing{empty: true}
	var total int
	for page := 1; page != 0; {
		var items []T
		var response *hcloudgo.Response
		began := time.Now()
		list.requests++
		err := t.project.call(ctx, fmt.Sprintf("listing %ss", t.kind), func(ctx context.Context) (err error) {
			items, response, err = t.list(ctx, hcloudgo.ListOpts{Page: page, PerPage: pageSize, LabelSelector: query.Selector}, query.Name)
			return err
		})
		if err != nil {
			return list, err
		}
		unlock := t.project.lock()
		for _, item := range items {
			list.discovered = t.observe(item.Info().ID, item, began) || list.discovered
			list.empty = false
		}
		unlock()

		page = 0
		if pagination := response.Meta.Pagination; pagination != nil {
			list.shrank, total = list.shrank || pagination.TotalEntries < total, pagination.TotalEntries
			if passedFloor := t.newestFirst && len(items) > 0 && items[len(items)-1].Info().ID <= floor; !passedFloor {
				page = pagination.NextPage
			}
		}
	}
	return list, nil
}

// read reads one resource. Taking it for gone cannot be undone, since its Machine is then replaced or its
// finalizer removed. So a 404 counts only if a list by its name lacks it too, and a second read agrees.
func (t *Table[T]) read(ctx context.Context, id int64) (requests int, err error) {
	var item, none T
	var began time.Time
	get := func() error {
		began = time.Now()
		requests++
		return t.project.call(ctx, fmt.Sprintf("reading %s %d", t.kind, id), func(ctx context.Context) (err error) {
			item, err = t.get(ctx, id)
			return err
		})
	}
	if err := get(); err != nil {
		return requests, err
	}
	if item == none {
		if known := t.Get(id); known != none {
			list, err := t.walk(ctx, Query{Name: known.Info().Name}, 0)
			if requests += list.requests; err != nil || !t.missed(id, began) {
				return requests, err
			}
		}
		if err := get(); err != nil {
			return requests, err
		}
	}
	defer t.project.lock()()
	t.observe(id, item, began)
	return requests, nil
}

// refresh reads the whole table if that is due.
func (t *Table[T]) refresh(ctx context.Context) error {
	began := time.Now()
	unlock := t.project.lock()
	first, due := t.listed.IsZero(), !t.listed.After(t.project.schedule.cycle)
	unlock()
	if !due {
		return nil
	}
	var err error
	if first {
		err = t.Search(ctx, t.scope)
	} else {
		_, err = t.walk(ctx, t.scope, 0)
	}
	if err != nil {
		return err
	}

	unlock = t.project.lock()
	// Only a read under way could bring a deleted resource back, and none takes this long.
	maps.DeleteFunc(t.entries, func(_ int64, e *entry[T]) bool { return !e.exists() && began.Sub(e.asOf) > time.Hour })
	ids := slices.Collect(maps.Keys(t.entries))
	unlock()
	if _, err := t.readMissed(ctx, ids, began); err != nil {
		return err
	}

	defer t.project.lock()()
	t.listed = time.Now()
	return nil
}

// recheck reads the resources that are stale or in flux, by a list where that takes fewer requests.
func (t *Table[T]) recheck(ctx context.Context, pace pace) (requests int, err error) {
	if t.kind != KindServer {
		pace = calm
	} else if pace == lingering {
		return 0, nil
	}
	began := time.Now()
	unlock := t.project.lock()
	ids := t.unsettled()
	floor, pages := t.pagesFor(ids)
	unlock()
	// In a rush more will follow, and the list serves those too.
	if len(ids) > pages || (pace == looking && len(ids)*rushSize > pages) {
		list, err := t.walk(ctx, t.scope, floor)
		if requests = list.requests; err != nil {
			return requests, err
		}
	}
	reads, err := t.readMissed(ctx, ids, began)
	return requests + reads, err
}

// readMissed reads those of the resources that were missed since a time.
func (t *Table[T]) readMissed(ctx context.Context, ids []int64, since time.Time) (requests int, err error) {
	for _, id := range ids {
		if t.missed(id, since) {
			reads, err := t.read(ctx, id)
			if requests += reads; err != nil {
				return requests, err
			}
		}
	}
	return requests, nil
}

// missed reports whether nothing has shown a resource since a time, and we are not changing or deleting it ourselves.
func (t *Table[T]) missed(id int64, since time.Time) bool {
	defer t.project.lock()()
	e := t.entries[id]
	return e.exists() && !e.changing && e.asOf.Before(since)
}

// unsettled returns the resources that recheck has to read. The project's lock is held.
func (t *Table[T]) unsettled() []int64 {
	var ids []int64
	for id, e := range t.entries {
		if e.exists() && !e.changing && (e.stale || (t.inFlux != nil && t.inFlux(e.item))) {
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

// convertAll converts a page of hcloud-go's resources.
func convertAll[H any, T Resource](items []*H, convert func(*H) T) []T {
	converted := make([]T, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// convertOne converts the answer of a GetByID, which is nil if there is no such resource.
func convertOne[H any, T Resource](item *H, convert func(*H) T) T {
	if item == nil {
		var none T
		return none
	}
	return convert(item)
}
