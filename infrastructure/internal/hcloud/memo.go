package hcloud

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/werft-capi/werft/internal/reconcile"
)

// memo remembers the answer to one question. Callers that ask at once share one request.
type memo[T any] struct {
	mu       sync.Mutex
	value    T
	read     time.Time
	failure  *reconcile.WaitError
	failures int
	retry    time.Time
}

// get returns the answer, asking anew if it was read before notBefore. If that fails, an older answer
// is better than none.
func (m *memo[T]) get(ctx context.Context, p *Project, what string, notBefore time.Time, ask func(context.Context) (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := time.Now(); m.read.Before(notBefore) && now.After(m.retry) {
		// Much may hang on one answer, and it serves many.
		err := p.call(Urgent(ctx), what, func(ctx context.Context) error {
			value, err := ask(ctx)
			if err == nil {
				m.value, m.read, m.failures = value, now, 0
			}
			return err
		})
		if m.failure, _ = errors.AsType[*reconcile.WaitError](err); m.failure != nil {
			m.failures++
			m.retry = now.Add(backoff(p.timing.Fast, m.failures, p.timing.Settle))
		}
	}
	if m.read.IsZero() {
		return m.value, m.failure.RetryAfter(max(time.Until(m.retry), p.timing.Fast))
	}
	return m.value, nil
}

// lastFailure returns why the last request failed, or nil if it did not.
func (m *memo[T]) lastFailure() *reconcile.WaitError {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}
