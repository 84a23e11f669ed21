package hetznersim

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// bucket is a token bucket, kept as the time at which it will be full again.
type bucket struct {
	limit  int
	refill time.Duration
	full   time.Time
}

func newBucket(r RateLimit, now time.Time) bucket {
	b := bucket{limit: cmp.Or(max(r.Limit, 0), 3600), refill: cmp.Or(max(r.Refill, 0), time.Second)}
	b.full = now.Add(time.Duration(min(r.Spent, b.limit)) * b.refill)
	return b
}

// take spends one request if there is one, and describes the bucket in h.
func (b *bucket) take(now time.Time, h http.Header) bool {
	if b.full.Before(now) {
		b.full = now
	}
	remaining := b.limit - int((b.full.Sub(now)+b.refill-1)/b.refill)
	granted := remaining > 0
	if granted {
		remaining--
		b.full = b.full.Add(b.refill)
	}
	h.Set("RateLimit-Limit", strconv.Itoa(b.limit))
	h.Set("RateLimit-Remaining", strconv.Itoa(remaining))
	h.Set("RateLimit-Reset", strconv.FormatInt(b.full.Add(time.Second-1).Unix(), 10))
	return granted
}
