package robot

import (
	"slices"
	"sync"
	"time"
)

// endpoint is a group of routes that share an hourly limit.
type endpoint struct {
	name    string
	perHour int
}

// The limits are those of https://robot.hetzner.com/doc/webservice/en.html.
var (
	serverEndpoint     = endpoint{"/server", 200}
	resetReadEndpoint  = endpoint{"GET /reset", 500}
	resetWriteEndpoint = endpoint{"POST /reset", 50}
	bootEndpoint       = endpoint{"/boot", 500}
	keyReadEndpoint    = endpoint{"GET /key", 500}
	keyWriteEndpoint   = endpoint{"POST /key", 200}

	endpoints = []endpoint{serverEndpoint, resetReadEndpoint, resetWriteEndpoint, bootEndpoint, keyReadEndpoint, keyWriteEndpoint}
)

// reservedRetry is when a caller comes back that found the last requests reserved, since some may not be sent.
const reservedRetry = time.Minute

// budget counts one user's requests of the last hour. Robot sends no rate limit headers, so what others
// spend, or an earlier process did, shows only as a refusal.
type budget struct {
	mu       sync.Mutex
	sent     map[endpoint][]time.Time
	refused  map[endpoint]time.Time
	reserved map[endpoint]int
}

func newBudget() *budget {
	return &budget{sent: map[endpoint][]time.Time{}, refused: map[endpoint]time.Time{}, reserved: map[endpoint]int{}}
}

// spend counts a request, or returns a *BudgetError.
func (b *budget) spend(e endpoint, now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.admit(e, now)
	if err == nil {
		b.sent[e] = append(b.sent[e], now)
	}
	return err
}

// reserve keeps a request from others who reserve, until release is called, or returns a *BudgetError.
func (b *budget) reserve(e endpoint, now time.Time) (release func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.admit(e, now); err != nil {
		return nil, err
	}
	if len(b.sent[e])+b.reserved[e] >= e.perHour {
		return nil, &BudgetError{Endpoint: e.name, Until: now.Add(reservedRetry)}
	}
	b.reserved[e]++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reserved[e]--
	}, nil
}

func (b *budget) remaining(e endpoint, now time.Time) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.admit(e, now) != nil {
		return 0
	}
	return e.perHour - len(b.sent[e])
}

func (b *budget) admit(e endpoint, now time.Time) error {
	if until := b.refused[e]; now.Before(until) {
		return &BudgetError{Endpoint: e.name, Until: until}
	}
	sent := slices.DeleteFunc(b.sent[e], func(at time.Time) bool { return now.Sub(at) >= time.Hour })
	b.sent[e] = sent
	if len(sent) >= e.perHour {
		return &BudgetError{Endpoint: e.name, Until: sent[0].Add(time.Hour)}
	}
	return nil
}

// refuse notes that Robot found the limit exceeded. Its period may be nearly over, so the next try comes
// after a part of it.
func (b *budget) refuse(e endpoint, now time.Time, period time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if period <= 0 {
		period = time.Hour
	}
	b.refused[e] = now.Add(period / 12)
	return &BudgetError{Endpoint: e.name, Until: b.refused[e]}
}
