package runner_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

type delayQueue struct {
	reconcile.Queue
	delay time.Duration
}

func (q *delayQueue) AddAfter(_ ctrl.Request, delay time.Duration) { q.delay = delay }

func TestDebounceGrowsWithTheCluster(t *testing.T) {
	d, queue := runner.Debouncer{Poll: time.Second}, &delayQueue{}
	for _, test := range []struct{ machines, polls, seconds int }{{39, 0, 0}, {39, 1, 1}, {400, 1, 10}, {3000, 0, 20}, {0, 0, 0}} {
		d.SetSize(ctrl.Request{}, test.machines)
		d.Add(queue, ctrl.Request{}, test.polls)
		assert.Equal(t, time.Duration(test.seconds)*time.Second, queue.delay, test)
	}
}
