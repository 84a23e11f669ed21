package runner

import (
	"context"
	"slices"
	"sync"

	"github.com/werft-capi/werft/test/bench/link"
)

// turns is a read-write lock whose order is fixed when a turn is asked for, not when it is waited for.
type turns struct {
	mu sync.Mutex
	// queue holds the granted tickets, and then those that wait.
	queue []*ticket
}

type ticket struct {
	turn    link.Turn
	granted context.Context
	grant   context.CancelFunc
}

func (t *turns) ask(turn link.Turn) *ticket {
	asked := &ticket{turn: turn}
	asked.granted, asked.grant = context.WithCancel(context.Background())
	if turn == link.Resting {
		asked.grant()
		return asked
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = append(t.queue, asked)
	t.advance()
	return asked
}

func (t *turns) release(held *ticket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = slices.DeleteFunc(t.queue, func(other *ticket) bool { return other == held })
	t.advance()
}

func (t *turns) advance() {
	for i, next := range t.queue {
		if i > 0 && (next.turn != link.Shared || t.queue[0].turn != link.Shared) {
			return
		}
		next.grant()
	}
}

func (t *ticket) wait(ctx context.Context) error {
	select {
	case <-t.granted.Done():
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
