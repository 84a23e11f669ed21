package hcloud

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A list of all servers takes a request for every 50, but each of its pages tells how many there are. So one page of
// the running servers shows whether any has been switched off, started, created or deleted. Only then are all listed.
// The page is that of the server with the oldest read, so that other changes, such as to labels, show in turn.

const (
	// fewServers is how many are cheap enough to be listed in each resync, and after each count that differs.
	fewServers = 3 * pageSize
	// maxMiscounts is how many counts in a row may differ before a large project is only counted once in a resync
	// period. Another manager keeps changing it then, or Hetzner's counts cannot be used.
	maxMiscounts = 3
)

// notRunning are all other states of a server.
var notRunning = []hcloudgo.ServerStatus{
	hcloudgo.ServerStatusInitializing, hcloudgo.ServerStatusStarting, hcloudgo.ServerStatusStopping, hcloudgo.ServerStatusOff,
	hcloudgo.ServerStatusDeleting, hcloudgo.ServerStatusMigrating, hcloudgo.ServerStatusRebuilding, hcloudgo.ServerStatusUnknown,
}

// serverCount is the state of the counts. Only the loop uses it.
type serverCount struct {
	// calledAt is when the latest count was called for, and madeAt when the last one began.
	calledAt, madeAt time.Time
	// miscounts is how many in a row have differed from the inventory of a large project.
	miscounts int
	// listDiffered is true if the last list of a burst has told another number than the inventory.
	listDiffered bool
}

// nextCount returns when the running servers are next counted.
func (p *Project) nextCount(now time.Time) time.Time {
	period := p.timing.CountPeriod
	if p.count.miscounts >= maxMiscounts {
		period = p.timing.ResyncPeriod
	}
	return p.count.calledAt.Add(p.stretched(period, now))
}

// syncServers is the servers' sync, with their count and their cheaper resync before it.
func (p *Project) syncServers(ctx context.Context, mode pollMode) error {
	t, uncosted := p.Servers(), context.WithValue(ctx, costKey{}, nil)
	unlock := p.lock()
	began, first, resync, large := p.clock.Now(), t.listedAt.IsZero(), t.resyncIsDue(), p.isLarge()
	unlock()
	if !large {
		p.count.miscounts = 0
	}

	if first || (resync && !large) {
		if err := t.resync(uncosted); err != nil {
			return err
		}
		p.count.madeAt = began
	} else if p.count.madeAt.Before(p.count.calledAt) {
		err := p.countServers(uncosted)
		if err != nil && !resync && t.err == nil && !concernsProject(err) {
			// A resync shows whether the other kinds fail too. They then share their retries, and one change of health.
			defer p.lock()()
			p.schedule.resyncAt = p.clock.Now()
			p.pollSoon()
			return nil
		} else if err != nil {
			return err
		}
		p.count.madeAt = began
	}
	if err := p.resyncUncounted(uncosted); err != nil {
		return err
	}
	if err := p.listStopped(ctx, mode); err != nil {
		return err
	}
	return t.readOutdated(ctx, mode)
}

// isLarge reports whether a count covers more than fewServers. The lock is held.
func (p *Project) isLarge() bool {
	var counted int
	for _, e := range p.Servers().entries {
		if isCounted(e) {
			counted++
		}
	}
	return counted > fewServers
}

func isCounted(e *entry[*Server]) bool { return e.exists() && e.item.Running() && e.item.Owner() != "" }

// countServers reads one page of the running servers, and all servers if that is not as the inventory has it.
func (p *Project) countServers(ctx context.Context) error {
	t := p.Servers()
	page, expected, oldestID := p.oldestPage()
	began := p.clock.Now()
	servers, response, err := p.listServers(hcloudgo.ServerStatusRunning)(ctx, hcloudgo.ListOpts{Page: page, PerPage: pageSize, LabelSelector: t.scope.Selector}, "")
	if err != nil {
		return p.requestFailed("counting servers", err)
	}
	unlock := p.lock()
	least, most := p.expectedCount()
	for _, server := range servers {
		t.observe(server.ID, server, began)
	}
	unlock()

	pagination := response.Meta.Pagination
	sameCount := pagination != nil && least <= pagination.TotalEntries && pagination.TotalEntries <= most
	// Two changes may leave the count as it was, and move the pages between them. So do our own changes.
	samePage := least < most || slices.Equal(expected, mapSlice(servers, func(s *Server) int64 { return s.ID }))
	if sameCount && samePage && !p.count.listDiffered {
		p.count.miscounts = 0
		return t.readMissed(ctx, []int64{oldestID}, began)
	}
	if err := t.readAll(ctx, false); err != nil {
		return err
	}
	p.count.miscounts++
	p.count.listDiffered = false
	return nil
}

// countByList takes the total of a burst's list, which began at a time, in place of the next count. If it differs, that
// count lists all servers: its own total would tell less, since it does not know which new ones run. starting is how
// many new servers the list has shown not to run. The lock is held.
func (p *Project) countByList(total, starting int, began time.Time) {
	least, most := p.expectedCount()
	if total < least || most < total {
		p.count.listDiffered = true
		return
	}
	p.count = serverCount{calledAt: began, madeAt: began}
	if allKnown := most-starting == least; allKnown && total == least {
		p.stopped.knownAt = began
	}
}

// oldestPage returns the page that should have the counted server with the oldest read, its servers, and that one.
func (p *Project) oldestPage() (page int, ids []int64, oldestID int64) {
	defer p.lock()()
	counted := slices.DeleteFunc(slices.Collect(maps.Values(p.Servers().entries)), func(e *entry[*Server]) bool { return !isCounted(e) })
	if len(counted) == 0 {
		return 1, nil, 0
	}
	slices.SortFunc(counted, func(a, b *entry[*Server]) int { return cmp.Compare(b.item.ID, a.item.ID) })
	oldest := slices.MinFunc(counted, func(a, b *entry[*Server]) int { return a.asOf.Compare(b.asOf) })
	before := slices.Index(counted, oldest) / pageSize
	onPage := counted[before*pageSize : min(len(counted), (before+1)*pageSize)]
	return before + 1, mapSlice(onPage, func(e *entry[*Server]) int64 { return e.item.ID }), oldest.item.ID
}

// expectedCount returns how many servers run, by the inventory. One that is being changed may or may not. The lock is held.
func (p *Project) expectedCount() (least, most int) {
	for _, e := range p.Servers().entries {
		if e.exists() && (e.changing || e.stale || e.item.InTransition()) {
			most++
		} else if isCounted(e) {
			least, most = least+1, most+1
		}
	}
	return least, most
}

// resyncUncounted is the resync of a large project's servers, if one is due. It reads what no count can tell about.
func (p *Project) resyncUncounted(ctx context.Context) error {
	t := p.Servers()
	unlock := p.lock()
	began, due := p.clock.Now(), t.resyncIsDue()
	unlock()
	if !due {
		return nil
	}
	if _, err := t.listPagesOf(ctx, p.listServers(notRunning...), t.scope, 0); err != nil {
		return err
	}
	var uncounted, hanging []int64
	unlock = p.lock()
	for id, e := range t.entries {
		if e.exists() && e.changing && began.Sub(e.asOf) > p.timing.ResyncPeriod {
			hanging = append(hanging, id)
		} else if !isCounted(e) {
			uncounted = append(uncounted, id)
		}
	}
	unlock()
	for _, id := range hanging {
		if err := t.read(ctx, id); err != nil {
			return err
		}
	}
	if err := t.readMissed(ctx, uncounted, began); err != nil {
		return err
	}
	defer p.lock()()
	invalidateChangedMembers(p.Networks())
	invalidateChangedMembers(p.Firewalls())
	invalidateChangedMembers(p.PlacementGroups())
	t.finishResync(began)
	return nil
}

// invalidateChangedMembers has each server read again that a later read of a group shows to have joined or left it.
// The project's lock is held.
func invalidateChangedMembers[G interface {
	Resource
	Group
}](groups *Table[G]) {
	servers := groups.project.Servers()
	for _, group := range groups.entries {
		if !group.exists() || group.inferred {
			continue
		}
		listed := sets.New(group.item.listed()...)
		for id, e := range servers.entries {
			if e.exists() && !e.changing && e.asOf.Before(group.asOf) && group.item.has(e.item) != listed.Has(id) {
				servers.invalidate(id)
			}
		}
	}
}
