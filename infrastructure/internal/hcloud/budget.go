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

// priority says how far a request may drain the budget.
type priority int

const (
	// ordinary work is what makes and keeps workers.
	ordinary priority = iota
	// pressing work comes in numbers too, and goes before it.
	pressing
	// urgent work is little, and goes before both.
	urgent
	// background is the inventory's own reading. It is urgent, and waits for its turn instead of failing.
	background
)

// reserves is the share of the limit that each priority leaves. The last is for the project's other clients.
var reserves = [...]float64{ordinary: 0.05, pressing: 0.03, urgent: 0.02, background: 0.02}

type priorityKey struct{}

// Urgent marks the requests made with the returned context as going first when the budget is short. It is
// for control planes, and for what a cluster's machines share.
func Urgent(ctx context.Context) context.Context {
	return context.WithValue(ctx, priorityKey{}, urgent)
}

// Pressing marks them as going second. It is for deleting and rebooting workers.
func Pressing(ctx context.Context) context.Context {
	return context.WithValue(ctx, priorityKey{}, pressing)
}

func priorityOf(ctx context.Context) priority {
	level, _ := ctx.Value(priorityKey{}).(priority)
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
	queued [urgent]time.Time
}

// take books a request, or says how long to wait.
func (b *budget) take(level priority, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait := b.wait(level, now)
	if wait == 0 {
		b.left--
		b.inFlight++
	}
	return wait
}

// peek is take without the booking.
func (b *budget) peek(level priority, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.wait(level, now)
}

// wait spaces the callers that come in numbers by one refill each, so that a thousand do not come back for one request.
func (b *budget) wait(level priority, now time.Time) time.Duration {
	b.left = min(b.limit, b.left+now.Sub(b.asOf).Seconds()*b.refill)
	b.asOf = now
	short := b.limit*reserves[level] + 1 - b.left
	if b.limit == 0 || short <= 0 {
		return 0
	}
	refillOf := func(requests float64) time.Duration { return time.Duration(requests / b.refill * float64(time.Second)) }
	wait := refillOf(short) + time.Millisecond
	if level < urgent {
		wait = max(wait, min(b.queued[level].Sub(now)+refillOf(1), longestQueue))
		b.queued[level] = now.Add(wait)
	}
	return wait
}

// low reports whether ordinary work is near its reserve, so that each request for looking holds up an order.
func (b *budget) low(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit > 0 && b.left+now.Sub(b.asOf).Seconds()*b.refill < b.limit*0.1
}

// rateLimit is what a reply says of the bucket.
type rateLimit struct {
	limit, left float64
	// full is when it will be, and zero if the reply does not say.
	full time.Time
}

// rateLimitOf returns nil if the headers do not tell.
func rateLimitOf(header http.Header) *rateLimit {
	limit, limitErr := strconv.ParseFloat(header.Get("RateLimit-Limit"), 64)
	left, leftErr := strconv.ParseFloat(header.Get("RateLimit-Remaining"), 64)
	if limitErr != nil || leftErr != nil || limit <= 0 {
		return nil
	}
	told := &rateLimit{limit: limit, left: left}
	if reset, err := strconv.ParseInt(header.Get("RateLimit-Reset"), 10, 64); err == nil {
		told.full = time.Unix(reset, 0)
	}
	return told
}

// settle ends a booked request. told may be nil.
func (b *budget) settle(told *rateLimit, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	if told == nil {
		return
	}
	b.limit, b.left, b.asOf = told.limit, told.left-float64(b.inFlight), now
	b.refill = told.limit / time.Hour.Seconds()
	// That time is in whole seconds of another clock, so it is only believed where it shows a clearly faster
	// refill than Hetzner documents.
	if !told.full.IsZero() && told.left < told.limit/2 {
		if shown := (told.limit - told.left) / max(1, told.full.Sub(now).Seconds()); shown > 2*b.refill {
			b.refill = shown
		}
	}
}

// Affords returns the hold that a request would get from the budget now, and makes none.
func (p *Project) Affords(ctx context.Context) error {
	if wait := p.budget.peek(priorityOf(ctx), time.Now()); wait > 0 {
		p.meters.deferred.Inc()
		return outOfBudget(wait)
	}
	return nil
}

func outOfBudget(wait time.Duration) *reconcile.WaitError {
	return reconcile.Waitf(infrav1.WaitingForBudgetReason,
		"the project has used up its Hetzner API requests for now; work goes on as they refill, control planes and deletions first").RetryAfter(wait)
}
