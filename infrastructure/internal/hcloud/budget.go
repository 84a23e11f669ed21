package hcloud

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Priority says how far a request may drain the budget.
type Priority int

const (
	// PriorityNormal is the default, and for creating and keeping workers.
	PriorityNormal Priority = iota
	// PriorityMedium is for deleting and rebooting workers.
	PriorityMedium
	// PriorityHigh is for the few requests of control planes, and of what a cluster's machines share.
	PriorityHigh
	// priorityBackground is for the inventory's own reads. It is as high, and waits for the budget instead of failing.
	priorityBackground
)

// reserves is the share of the limit that each priority leaves. The last is for the project's other clients.
var reserves = [...]float64{PriorityNormal: 0.05, PriorityMedium: 0.03, PriorityHigh: 0.02, priorityBackground: 0.02}

type priorityKey struct{}

// WithPriority sets the priority of the requests that are made with the returned context.
func WithPriority(ctx context.Context, priority Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, priority)
}

func priorityOf(ctx context.Context) Priority {
	level, _ := ctx.Value(priorityKey{}).(Priority)
	return level
}

// longestQueue caps the wait that a refused caller is given.
const longestQueue = 2 * time.Minute

// budget mirrors Hetzner's token bucket. Each reply corrects it, which accounts for other clients.
type budget struct {
	mu       sync.Mutex
	limit    float64 // zero until the first reply
	left     float64
	refill   float64 // per second
	asOf     time.Time
	inFlight int
	// queued is when the last refused caller of a priority is due back.
	queued [PriorityHigh]time.Time
}

// take reserves one request, or returns how long to wait.
func (b *budget) take(level Priority, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait := b.wait(level, now)
	if wait == 0 {
		b.left--
		b.inFlight++
	}
	return wait
}

// peek is take without the reservation.
func (b *budget) peek(level Priority, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.wait(level, now)
}

// wait returns zero if a request may be sent. Below PriorityHigh, each refused caller waits one refill longer than
// the last, so that a thousand do not come back for one request.
func (b *budget) wait(level Priority, now time.Time) time.Duration {
	b.left = min(b.limit, b.left+now.Sub(b.asOf).Seconds()*b.refill)
	b.asOf = now
	short := b.limit*reserves[level] + 1 - b.left
	if b.limit == 0 || short <= 0 {
		return 0
	}
	refillOf := func(requests float64) time.Duration { return time.Duration(requests / b.refill * float64(time.Second)) }
	wait := refillOf(short) + time.Millisecond
	if level < PriorityHigh {
		wait = max(wait, min(b.queued[level].Sub(now)+refillOf(1), longestQueue))
		b.queued[level] = now.Add(wait)
	}
	return wait
}

// low reports whether PriorityNormal is near its reserve, so that each poll delays a new server.
func (b *budget) low(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit > 0 && b.left+now.Sub(b.asOf).Seconds()*b.refill < b.limit*0.1
}

// rateLimit is what a reply says of the bucket.
type rateLimit struct {
	limit, left float64
	// full is when the bucket will be full, and zero if the reply does not say.
	full time.Time
}

// rateLimitOf returns nil if the headers do not tell.
func rateLimitOf(header http.Header) *rateLimit {
	limit, limitErr := strconv.ParseFloat(header.Get("RateLimit-Limit"), 64)
	left, leftErr := strconv.ParseFloat(header.Get("RateLimit-Remaining"), 64)
	if limitErr != nil || leftErr != nil || limit <= 0 {
		return nil
	}
	reported := &rateLimit{limit: limit, left: left}
	if reset, err := strconv.ParseInt(header.Get("RateLimit-Reset"), 10, 64); err == nil {
		reported.full = time.Unix(reset, 0)
	}
	return reported
}

// finish ends a request that take has reserved. reported may be nil.
func (b *budget) finish(reported *rateLimit, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	if reported == nil {
		return
	}
	b.limit, b.left, b.asOf = reported.limit, reported.left-float64(b.inFlight), now
	b.refill = reported.limit / time.Hour.Seconds()
	// That time is in whole seconds of another clock, so it is only believed where it shows a clearly faster
	// refill than Hetzner documents.
	if !reported.full.IsZero() && reported.left < reported.limit/2 {
		if shown := (reported.limit - reported.left) / max(1, reported.full.Sub(now).Seconds()); shown > 2*b.refill {
			b.refill = shown
		}
	}
}

// CheckBudget returns the WaitError that a request would get from the budget now, and makes none.
func (p *Project) CheckBudget(ctx context.Context) error {
	if wait := p.budget.peek(priorityOf(ctx), p.clock.Now()); wait > 0 {
		p.metrics.deferred.Inc()
		return outOfBudget(wait)
	}
	return nil
}

func outOfBudget(wait time.Duration) *reconcile.WaitError {
	return reconcile.Waitf(infrav1.WaitingForBudgetReason,
		"the project has used up its Hetzner API requests for now; work goes on as they refill, control planes and deletions first").RetryAfter(wait)
}
