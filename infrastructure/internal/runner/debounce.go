package runner

import (
	"context"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// machinesPerPoll is the size of a cluster for which an event waits one poll interval.
	machinesPerPoll = 40
	maxDebounce     = 20
)

// Debouncer is for a controller that reads all of a cluster's machines or Nodes in each reconcile. It lets the events
// of single ones wait longer in a larger cluster, so that a burst does not cost the square of its size.
type Debouncer struct {
	// Poll is the poll interval.
	Poll time.Duration
	// delays holds the number of poll intervals that each cluster's last reconcile has set, by request.
	delays sync.Map
}

// SetSize sets a cluster's delay by its number of machines. Zero forgets the cluster.
func (d *Debouncer) SetSize(cluster ctrl.Request, machines int) {
	d.SetDelay(cluster, min(machines/machinesPerPoll, maxDebounce))
}

// SetDelay sets a cluster's delay in poll intervals. Zero forgets the cluster.
func (d *Debouncer) SetDelay(cluster ctrl.Request, polls int) {
	if polls == 0 {
		d.delays.Delete(cluster)
	} else {
		d.delays.Store(cluster, polls)
	}
}

// Add enqueues a cluster after its delay, and at least a number of poll intervals.
func (d *Debouncer) Add(queue reconcile.Queue, cluster ctrl.Request, polls int) {
	stored, _ := d.delays.Load(cluster)
	delay, _ := stored.(int)
	queue.AddAfter(cluster, time.Duration(max(polls, delay))*d.Poll)
}

// Handler calls Add for the clusters of each event's object.
func (d *Debouncer) Handler(toClusters handler.MapFunc, polls int) handler.EventHandler {
	return OnEach(func(ctx context.Context, obj client.Object, queue reconcile.Queue) {
		for _, cluster := range toClusters(ctx, obj) {
			d.Add(queue, cluster, polls)
		}
	})
}

// HandlerFor enqueues one cluster for each event, and a small one at once.
func (d *Debouncer) HandlerFor(cluster ctrl.Request) handler.EventHandler {
	return OnEach(func(_ context.Context, _ client.Object, queue reconcile.Queue) { d.Add(queue, cluster, 0) })
}
