package clusterset

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// terms are what the management cluster says of a member.
type terms struct {
	uid      types.UID
	labels   map[string]string
	podCIDRs []netip.Prefix
	paused   bool
}

func (a terms) equal(b terms) bool {
	return a.paused == b.paused && maps.Equal(a.labels, b.labels) && slices.Equal(a.podCIDRs, b.podCIDRs)
}

// seat is a member's place in a Tracker.
type seat[K comparable] struct {
	key, mesh client.ObjectKey
	// stop returns once the member's informers and workers have ended.
	stop func()
	// failures has a lock of its own.
	failures failures[K]

	terms
	sight Sight
	cache client.Reader
	// queue is nil unless the member is in sight.
	queue workqueue.TypedRateLimitingInterface[task[K]]
	// since is when the member came into sight, and heard when it last answered.
	since, heard time.Time
	// firstLook is set while the member is listed for the first time, which may outlast a grace period.
	firstLook, looked bool
}

func (s *seat[K]) member() Member {
	return Member{Name: s.key.Name, ID: idOf(s.key.Name), Labels: s.labels, PodCIDRs: s.podCIDRs, Paused: s.paused, Sight: s.sight, Cache: s.cache}
}

func (t *Tracker[K]) startSeat(key, mesh client.ObjectKey, terms terms) *seat[K] {
	log := ctrl.Log.WithValues("controller", t.feature.Name, "Cluster", key)
	ctx, cancel := context.WithCancel(ctrl.LoggerInto(context.Background(), log))
	var running sync.WaitGroup
	s := &seat[K]{key: key, mesh: mesh, terms: terms, heard: t.env.Clock.Now(), stop: func() { cancel(); running.Wait() }}
	running.Go(func() { t.follow(ctx, s) })
	return s
}

// seatsOf sorts by name. The caller holds mu.
func (t *Tracker[K]) seatsOf(mesh client.ObjectKey) []*seat[K] {
	var seats []*seat[K]
	for _, s := range t.seats {
		if s.mesh == mesh {
			seats = append(seats, s)
		}
	}
	slices.SortFunc(seats, func(a, b *seat[K]) int { return cmp.Compare(a.key.Name, b.key.Name) })
	return seats
}

// look returns a member and its mesh at one moment. ok is false once it has left.
func (t *Tracker[K]) look(s *seat[K]) (_ Member, _ View, ok bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return s.member(), t.views[s.mesh], t.seats[s.key] == s
}

func (t *Tracker[K]) markListing(s *seat[K]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.firstLook, s.looked = !s.looked, true
}

func (t *Tracker[K]) markInSight(s *seat[K], cache client.Reader, queue workqueue.TypedRateLimitingInterface[task[K]]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.sight, s.cache, s.queue = InSight, cache, queue
	s.since, s.heard = t.env.Clock.Now(), t.env.Clock.Now()
	t.publish(s.mesh)
}

func (t *Tracker[K]) markOutOfSight(s *seat[K]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.firstLook = false
	if s.sight == InSight {
		s.sight, s.queue = Silent, nil
		t.publish(s.mesh)
	}
}

// markHeard also ends the grace periods of other members. Only time during which the witness stayed in sight
// counts: while nobody answers, the fault is likely the manager's own, and the members still reach each other.
func (t *Tracker[K]) markHeard(witness *seat[K]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if witness.sight != InSight || t.seats[witness.key] != witness {
		return
	}
	witness.heard = t.env.Clock.Now()
	start := witness.heard.Add(-t.views[witness.mesh].Mesh.Spec.GracePeriod.Duration)
	if witness.since.After(start) {
		return
	}
	for _, s := range t.seatsOf(witness.mesh) {
		if (s.sight == Silent || s.sight == Unseen && !s.firstLook) && s.heard.Before(start) {
			s.sight, s.cache = Lost, nil
			t.publish(s.mesh)
		}
	}
}
