//go:build bench

package services

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/test/bench/frame"
)

// observer watches what the manager writes in the members, as their kube-proxy and CoreDNS would.
type observer struct {
	mu sync.Mutex
	// events counts every creation, change and deletion.
	events          int
	imported, ready sets.Set[string]
	// arrivals holds when each member first had a slice that begins with an address.
	arrivals map[string]map[int]time.Time
}

func observe(t *testing.T, members []*frame.APIServer) *observer {
	o := &observer{imported: sets.New[string](), ready: sets.New[string](), arrivals: map[string]map[int]time.Time{}}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(func() { cancel(); running.Wait() })
	for i, member := range members {
		informers, err := cache.New(member.Config, cache.Options{
			Scheme: member.Scheme, DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"werft-capi.github.io/imported": "true"}),
		})
		require.NoError(t, err)
		for _, kind := range []client.Object{&discoveryv1.EndpointSlice{}, &corev1.Service{}, &mcsv1.ServiceImport{}} {
			informer, err := informers.GetInformer(ctx, kind)
			require.NoError(t, err)
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
				AddFunc:    func(obj any) { o.record(i, obj) },
				UpdateFunc: func(_, obj any) { o.record(i, obj) },
				DeleteFunc: func(any) { o.record(i, nil) },
			})
			require.NoError(t, err)
		}
		running.Go(func() { assert.NoError(t, informers.Start(ctx)) })
		require.True(t, informers.WaitForCacheSync(ctx))
	}
	return o
}

func (o *observer) record(member int, obj any) {
	now := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.events++
	switch obj := obj.(type) {
	case *mcsv1.ServiceImport:
		if meta.IsStatusConditionTrue(obj.Status.Conditions, string(mcsv1.ServiceImportConditionReady)) {
			o.ready.Insert(string(obj.UID))
		}
	case *discoveryv1.EndpointSlice:
		o.imported.Insert(string(obj.UID))
		address := obj.Endpoints[0].Addresses[0]
		if o.arrivals[address] == nil {
			o.arrivals[address] = map[int]time.Time{}
		}
		if _, had := o.arrivals[address][member]; !had {
			o.arrivals[address][member] = now
		}
	}
}

func (o *observer) count(read func() int) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return read()
}

func (o *observer) slices() int       { return o.count(o.imported.Len) }
func (o *observer) readyImports() int { return o.count(o.ready.Len) }
func (o *observer) writes() int       { return o.count(func() int { return o.events }) }

// delays returns, for each address that all members have, the time from its sending to the last arrival.
func (o *observer) delays(sent map[string]time.Time) (delays []time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for address, at := range sent {
		if arrivals := o.arrivals[address]; len(arrivals) == memberCount {
			delays = append(delays, slices.MaxFunc(slices.Collect(maps.Values(arrivals)), time.Time.Compare).Sub(at))
		}
	}
	return delays
}
