package cluster

import (
	"context"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) (err error) {
	infrastructure := handler.EnqueueRequestsFromMapFunc(r.ToHetznerCluster)
	b := r.NewController(mgr, options, &infrav1.HetznerCluster{}, &infrav1.HetznerClusterList{}).
		Watches(&clusterv1.Cluster{}, infrastructure, runner.ClusterChanged()).
		Watches(&clusterv1.Machine{}, infrastructure, predicate.NewPredicateFuncs(inControlPlane), reconcile.Changed(standingOf)).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.Projects.ClustersUsing)).
		WatchesMetadata(providerconflict.Deployment(), handler.Funcs{}, caph.Provider.ComesOrGoes(mgr.GetLogger())). // Tells the log, once.
		WatchesRawSource(r.Workloads.GetClusterSource("hetznercluster", r.ToHetznerCluster)).
		WatchesRawSource(r.Projects.Changes(r.wake))
	for _, kind := range machineindex.Kinds() {
		b = b.Watches(kind, handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, queue reconcile.Queue) { r.wakeFor(ctx, e.Object, queue) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue reconcile.Queue) {
				r.wakeFor(ctx, e.ObjectNew, queue)
			},
			DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue reconcile.Queue) { r.wakeFor(ctx, e.Object, queue) },
		})
	}
	r.controller, err = b.Build(ctx, r)
	return err
}

func inControlPlane(machine client.Object) bool {
	_, is := machine.GetLabels()[clusterv1.MachineControlPlaneLabel]
	return is
}

// wakeFor queues the cluster of a machine.
func (r *Reconciler) wakeFor(ctx context.Context, machine client.Object, queue reconcile.Queue) {
	for _, request := range r.ToHetznerCluster(ctx, machine) {
		queue.AddAfter(request, r.lull(request, inControlPlane(machine)))
	}
}

// lull is how long a cluster lets the news of a machine wait, so that a burst of them costs one pass. A pass goes
// over all machines. So a cluster that is too large for a network, and has no routes to add, hears of its
// workers the less often the larger it is.
func (r *Reconciler) lull(request ctrl.Request, controlPlane bool) time.Duration {
	fast := r.Projects.Pool.Timing().PollInterval
	if controlPlane {
		return fast
	}
	stored, _ := r.sizes.Load(request)
	size, _ := stored.(int)
	return fast * time.Duration(max(1, size/hcloud.ServersPerNetwork))
}

// wake queues the clusters that a change at Hetzner may concern.
func (r *Reconciler) wake(ctx context.Context, change hcloud.Change, queue reconcile.Queue) {
	clusters := func(opts ...client.ListOption) []ctrl.Request {
		return reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}, opts...)
	}
	after := func(delay time.Duration, requests []ctrl.Request) {
		for _, request := range requests {
			queue.AddAfter(request, delay)
		}
	}
	owner := client.MatchingFields{access.OwnerIndex: change.Meta.Owner()}
	switch {
	case change.Kind == hcloud.KindServer:
		for _, request := range clusters(owner) {
			queue.AddAfter(request, r.lull(request, change.Meta.Labels[infrav1.MachineTypeLabel] != infrav1.MachineTypeWorker))
		}
	case change.Meta.Owner() == "":
		after(0, clusters())
	default:
		// Any cluster may name another's network, load balancer or firewall. Few do, so they hear of many changes at once.
		after(0, clusters(owner))
		after(10*r.Projects.Pool.Timing().PollInterval, clusters())
	}
}
