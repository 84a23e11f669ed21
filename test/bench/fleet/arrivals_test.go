//go:build bench

package fleet

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/test/bench/frame"
)

// arrivals holds when each object of a kind first reached a state, by its name.
type arrivals struct {
	mu    sync.Mutex
	times map[string]time.Time
	// grown wakes await.
	grown chan struct{}
}

func watchArrivals[T client.Object](t *testing.T, api *frame.APIServer, kind T, reached func(T) bool) *arrivals {
	t.Helper()
	a := &arrivals{times: map[string]time.Time{}, grown: make(chan struct{}, 1)}
	watch(t, api, kind, onChange(func(object T) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if reached(object) && a.times[object.GetName()].IsZero() {
			a.times[object.GetName()] = time.Now()
			select {
			case a.grown <- struct{}{}:
			default:
			}
		}
	}))
	return a
}

// onChange passes on each new or updated object.
func onChange[T client.Object](see func(T)) toolscache.ResourceEventHandler {
	add := func(obj any) {
		if object, ok := obj.(T); ok {
			see(object)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{AddFunc: add, UpdateFunc: func(_, obj any) { add(obj) }}
}

// watch calls handlers for a kind until the test ends.
func watch(t *testing.T, api *frame.APIServer, kind client.Object, handlers ...toolscache.ResourceEventHandler) {
	t.Helper()
	objects, err := cache.New(api.Config, cache.Options{Scheme: api.Scheme, DefaultTransform: cache.TransformStripManagedFields()})
	require.NoError(t, err)
	informer, err := objects.GetInformer(t.Context(), kind)
	require.NoError(t, err)
	for _, handler := range handlers {
		_, err = informer.AddEventHandler(handler)
		require.NoError(t, err)
	}
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, objects.Start(t.Context())) })
	t.Cleanup(running.Wait)
}

// await returns at the moment when that many have arrived.
func (a *arrivals) await(t *testing.T, what string, want int) {
	t.Helper()
	for limit := time.After(patience); a.count() < want; {
		select {
		case <-a.grown:
		case <-limit:
			t.Fatalf("%s: only %d of %d after %s", what, a.count(), want, patience)
		}
	}
}

func (a *arrivals) all() map[string]time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.times)
}

func (a *arrivals) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.times)
}

func (a *arrivals) first() time.Time {
	return slices.MinFunc(slices.Collect(maps.Values(a.all())), time.Time.Compare)
}

func (a *arrivals) last() time.Time {
	return slices.MaxFunc(slices.Collect(maps.Values(a.all())), time.Time.Compare)
}
