package cloud

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
)

// priority says how far a request may drain the budget.
type priority int

const (
	// ordinary work leaves 5% of the limit, so that urgent work goes first.
	ordinary priority = iota
	// urgent work leaves 2% for the project's other clients.
	urgent
	// background is the inventory's own reading. It is urgent, and waits for its turn instead of failing.
	background
)

type priorityKey struct{}

// Urgent marks the requests made with the returned context as going before others when the budget is
// short. It is for control planes and deletions.
func Urgent(ctx context.Context) context.Context {
	return context.WithValue(ctx, priorityKey{}, urgent)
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
	// queued is when the last ordinary caller that was refused is due back.
	queued time.Time
}

// take books a request, or says how long to wait.
func (b *budget) take(level priority, now time.Time) (wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.limit > 0 {
		b.left = min(b.limit, b.left+now.Sub(b.asOf).Seconds()*b.refill)
		b.asOf = now
		reserve := b.limit * 0.02
		if level == ordinary {
			reserve = b.limit * 0.05
		}
		if short := reserve + 1 - b.left; short > 0 {
			return b.queue(level, now, short)
		}
		b.left--
	}
	b.inFlight++
	return 0
}

// low reports whether ordinary work is near its reserve, so that each request for looking holds up an order.
func (b *budget) low(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.left+now.Sub(b.asOf).Seconds()*b.refill < b.limit*0.1
}

// queue spaces ordinary callers by one refill each, so that a thousand do not come back for one request.
func (b *budget) queue(level priority, now time.Time, short float64) time.Duration {
	refillOf := func(requests float64) time.Duration { return time.Duration(requests / b.refill * float64(time.Second)) }
	wait := refillOf(short) + time.Millisecond
	if level == ordinary {
		wait = max(wait, min(b.queued.Sub(now)+refillOf(1), longestQueue))
		b.queued = now.Add(wait)
	}
	return wait
}

// settle ends a booked request. header is nil if there was no reply.
func (b *budget) settle(header http.Header, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	limit, limitErr := strconv.ParseFloat(header.Get("RateLimit-Limit"), 64)
	left, leftErr := strconv.ParseFloat(header.Get("RateLimit-Remaining"), 64)
	if limitErr != nil || leftErr != nil || limit <= 0 {
		return
	}
	b.limit, b.left, b.asOf = limit, left-float64(b.inFlight), now
	b.refill = limit / time.Hour.Seconds()
	// The reset is when the bucket is full. It is in whole seconds of another clock, so it is only
	// believed where it shows a clearly faster refill than Hetzner documents.
	if reset, err := strconv.ParseInt(header.Get("RateLimit-Reset"), 10, 64); err == nil && left < limit/2 {
		if shown := (limit - left) / max(1, time.Unix(reset, 0).Sub(now).Seconds()); shown > 2*b.refill {
			b.refill = shown
		}
	}
}

func outOfBudget(wait time.Duration) *hold.Hold {
	return hold.New(infrav1.WaitingForBudgetReason,
		"the project has used up its Hetzner API requests for now; work goes on as they refill, control planes and deletions first").Retry(wait)
}
