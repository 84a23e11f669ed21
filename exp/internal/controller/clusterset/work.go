package clusterset

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// workers is the number of requests that a feature has in flight to one member.
	workers = 4
	// triesInSilence take about five seconds. A task that has failed more often shows in the feature's condition.
	triesInSilence = 8
)

// task is a key to reconcile, or the order to queue them all.
type task[K comparable] struct {
	key K
	all bool
}

func newQueue[K comparable](name string) workqueue.TypedRateLimitingInterface[task[K]] {
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[task[K]](20*time.Millisecond, 30*time.Second),
		workqueue.TypedRateLimitingQueueConfig[task[K]]{Name: name},
	)
}

func (t *Tracker[K]) work(ctx context.Context, s *seat[K], queue workqueue.TypedRateLimitingInterface[task[K]], remote client.Client) {
	for {
		next, closed := queue.Get()
		if closed {
			return
		}
		if err := t.do(ctx, s, next, remote); err == nil || ctx.Err() != nil {
			queue.Forget(next)
			s.failures.set(next, nil)
		} else {
			// These two only say that the cache is behind.
			if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
				ctrl.LoggerFrom(ctx).Error(err, "Cannot bring the member up to date", "key", next.key)
			}
			if queue.NumRequeues(next) >= triesInSilence {
				s.failures.set(next, err)
			}
			queue.AddRateLimited(next)
		}
		queue.Done(next)
	}
}

// do drops the task of a paused member. Unpausing changes the View, which queues everything.
func (t *Tracker[K]) do(ctx context.Context, s *seat[K], next task[K], remote client.Client) error {
	target, view, ok := t.look(s)
	if !ok || target.Paused || ctx.Err() != nil {
		return nil
	}
	pass := Pass{View: view, Target: target, Client: remote}
	if !next.all {
		return t.feature.Reconcile(ctx, pass, next.key)
	}
	keys, err := t.feature.Keys(ctx, pass)
	for _, key := range keys {
		t.Enqueue(s.key, key)
	}
	return err
}

// failures are the tasks in a member that keep failing.
type failures[K comparable] struct {
	mu       sync.Mutex
	messages map[task[K]]string
}

func (f *failures[K]) set(failed task[K], err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.messages, failed); err != nil {
		f.messages[failed] = fmt.Sprintf("%v: %v", failed.key, err)
	}
}

func (f *failures[K]) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.messages = map[task[K]]string{}
}

// summary quotes one failure, and the same one each time.
func (f *failures[K]) summary() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.messages) == 0 {
		return nil
	}
	return reconcile.Waitf(meshv1.WritesFailingReason, "%d failing and being retried, such as %s", len(f.messages), slices.Min(slices.Collect(maps.Values(f.messages))))
}
