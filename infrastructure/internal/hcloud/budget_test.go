package hcloud

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func budgetWith(left int, now time.Time) *budget {
	b := &budget{}
	b.take(PriorityNormal, now)
	header := http.Header{}
	header.Set("RateLimit-Limit", "3600")
	header.Set("RateLimit-Remaining", strconv.Itoa(left))
	header.Set("RateLimit-Reset", strconv.FormatInt(now.Unix()+int64(3600-left), 10))
	b.finish(rateLimitOf(header), now)
	return b
}

func spend(b *budget, level Priority, now time.Time) (requests int) {
	for b.take(level, now) == 0 {
		requests++
	}
	return requests
}

func TestHighPriorityGoesFurtherAndLeavesAReserve(t *testing.T) {
	now := epoch
	b := budgetWith(200, now)
	assert.Equal(t, 20, spend(b, PriorityNormal, now), "down to 180")
	assert.Equal(t, 72, spend(b, PriorityMedium, now), "down to 108")
	assert.Equal(t, 36, spend(b, PriorityHigh, now), "down to 72")

	later := now.Add(10 * time.Second)
	assert.Zero(t, spend(b, PriorityNormal, later))
	assert.Equal(t, 10, spend(b, PriorityHigh, later), "the refill is one a second")
}

func TestRefusedCallersComeBackOneRefillApart(t *testing.T) {
	now := epoch
	for level, left := range map[Priority]int{PriorityNormal: 180, PriorityMedium: 108} {
		b := budgetWith(left, now)
		for i := 1; i <= 5; i++ {
			assert.InDelta(t, i, b.take(level, now).Seconds(), 0.01)
		}
		for range 1000 {
			assert.LessOrEqual(t, b.take(level, now), longestQueue)
		}
		assert.Zero(t, b.take(level+1, now), "the next priority does not queue behind them")
	}
}
