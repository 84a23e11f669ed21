package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/werft-capi/werft/bootstrap/internal/initlock"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

const ttl = 15 * time.Minute

var errInjected = errors.New("injected failure")

// call is a request that would reach an API server.
type call struct {
	verb   string
	object string
}

func (c call) isWrite() bool { return c.verb != "get" && c.verb != "list" }

// around runs a request, or does not.
type around func(c call, do func() error) error

// intercept passes every request of api through hook.
func intercept(api client.WithWatch, hook around) client.WithWatch {
	name := func(verb string, o client.Object) call { return call{verb, fmt.Sprintf("%T %s", o, o.GetName())} }
	return interceptor.NewClient(api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
			return hook(call{"get", fmt.Sprintf("%T %s", o, key.Name)}, func() error { return c.Get(ctx, key, o, opts...) })
		},
		List: func(ctx context.Context, c client.WithWatch, l client.ObjectList, opts ...client.ListOption) error {
			return hook(call{"list", fmt.Sprintf("%T", l)}, func() error { return c.List(ctx, l, opts...) })
		},
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.CreateOption) error {
			return hook(name("create", o), func() error { return c.Create(ctx, o, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.UpdateOption) error {
			return hook(name("update", o), func() error { return c.Update(ctx, o, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, p client.Patch, opts ...client.PatchOption) error {
			return hook(name("patch", o), func() error { return c.Patch(ctx, o, p, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.DeleteOption) error {
			return hook(name("delete", o), func() error { return c.Delete(ctx, o, opts...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, sub string, o client.Object, p client.Patch, opts ...client.SubResourcePatchOption) error {
			return hook(name("patch "+sub, o), func() error { return c.SubResource(sub).Patch(ctx, o, p, opts...) })
		},
	})
}

// cachedClient reads from cache and writes through the embedded client, as a manager's does.
type cachedClient struct {
	client.Client
	cache client.Reader
}

func (c cachedClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
	return c.cache.Get(ctx, key, o, opts...)
}

func (c cachedClient) List(ctx context.Context, l client.ObjectList, opts ...client.ListOption) error {
	return c.cache.List(ctx, l, opts...)
}

// newReconciler stands for a manager process that has just started.
func newReconciler(api client.Client, cache client.Reader, cluster client.ObjectKey, clock *clocktesting.FakePassiveClock) *Reconciler {
	run := reconcile.NewRunner(idleManager, ProviderName, "", clock)
	run.Client, run.APIReader, run.Recorder = cachedClient{api, cache}, api, &events.FakeRecorder{}
	return &Reconciler{
		Runner:           run,
		Secrets:          secretcache.New(cache, api),
		ClusterCache:     clustercache.NewFakeClusterCache(api, cluster),
		InitLock:         &initlock.Locker{Reader: api, Writer: api},
		TokenTTL:         ttl,
		JoinWarningAfter: 10 * time.Minute,
	}
}

// driver runs a Reconciler one reconcile at a time, against the real API server, with a
// clock and requests that the test controls.
type driver struct {
	*fixture
	*Reconciler
	clock *clocktesting.FakePassiveClock
	// cache is what the next restart reads from.
	cache  client.Reader
	hook   around
	calls  []call
	events chan string
}

func (f *fixture) drive() *driver {
	d := &driver{fixture: f, cache: f.api, clock: clocktesting.NewFakePassiveClock(time.Now().Truncate(time.Second)), events: make(chan string, 100)}
	d.restart()
	return d
}

func (d *driver) restart() {
	record := func(c call, do func() error) error {
		d.calls = append(d.calls, c)
		if d.hook != nil {
			return d.hook(c, do)
		}
		return do()
	}
	d.Reconciler = newReconciler(intercept(managerAPI, record), d.cache, d.key(clusterName), d.clock)
	d.ClusterCache = clustercache.NewFakeClusterCache(intercept(d.api, record), d.key(clusterName)) // There it is an administrator.
	d.Recorder = &events.FakeRecorder{Events: d.events}
}

func (d *driver) try(name string) (ctrl.Result, error) {
	return d.Reconcile(d.Context(), request(d.namespace, name))
}

// reconcile runs the Reconciler once, and returns how soon the Reconciler wants to go on.
func (d *driver) reconcile(name string) time.Duration {
	d.Helper()
	result, err := d.try(name)
	require.NoError(d, err)
	return result.RequeueAfter
}

func (d *driver) advance(by time.Duration) { d.clock.SetTime(d.clock.Now().Add(by)) }

// during returns the requests that act causes.
func (d *driver) during(act func()) []call {
	d.calls = nil
	act()
	return d.calls
}

// requireSettled checks that a config causes no writes, also after a restart.
func (d *driver) requireSettled(name string) {
	d.Helper()
	for _, c := range d.during(func() { d.reconcile(name); d.restart(); d.reconcile(name) }) {
		require.False(d, c.isWrite(), "a settled config caused %v", c)
	}
}

// drainEvents returns the events so far, one a line.
func (d *driver) drainEvents() string {
	var lines []string
	for len(d.events) > 0 {
		lines = append(lines, <-d.events)
	}
	return strings.Join(lines, "\n")
}
