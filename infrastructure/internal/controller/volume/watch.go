package volume

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

const controllerName = "volume"

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) (err error) {
	// With a priority queue, a cluster that is busy would keep those waiting whose events come from a first list.
	options.UsePriorityQueue = new(false)
	r.debouncer.Poll = r.Projects.Pool.Timing().PollInterval
	infrastructure := handler.EnqueueRequestsFromMapFunc(r.ToHetznerCluster)
	r.controller, err = r.NewController(mgr, options, &infrav1.HetznerCluster{}, &infrav1.HetznerClusterList{}).Named(controllerName).
		Watches(&clusterv1.Cluster{}, infrastructure, runner.ClusterChanged()).
		Watches(&infrav1.HCloudMachine{}, r.debouncer.Handler(r.ToHetznerCluster, 0), predicate.GenerationChangedPredicate{}).
		WatchesRawSource(r.Workloads.GetClusterSource(controllerName, r.ToHetznerCluster)).
		WatchesRawSource(r.Projects.Changes(r.enqueueForChange)).
		Build(ctx, r)
	return err
}

// enqueueForChange enqueues the cluster whose volume or server has changed. Any cluster may import a volume that has none.
func (r *Reconciler) enqueueForChange(ctx context.Context, change hcloud.Change, queue reconcile.Queue) {
	var options []client.ListOption
	switch user := change.Meta.User(); {
	case change.Kind == hcloud.KindServer, change.Kind == hcloud.KindVolume && user != "":
		options = append(options, client.MatchingFields{access.OwnerIndex: user})
	case change.Kind != hcloud.KindVolume && change.Kind != "":
		return
	}
	for _, request := range reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}, options...) {
		if _, served := r.states.Load(request); served && change.Kind == hcloud.KindServer {
			r.debouncer.Add(queue, request, 0)
		} else if served {
			queue.Add(request)
		}
	}
}

// connect returns the cached client of a workload cluster, and from now on enqueues request for the objects there.
func (r *Reconciler) connect(ctx context.Context, cluster client.ObjectKey, request ctrl.Request) (client.Client, error) {
	watchWith := func(name string, kind client.Object, enqueue handler.EventHandler, predicates ...predicate.Predicate) error {
		return r.Workloads.Watch(ctx, cluster, clustercache.NewWatcher(clustercache.WatcherOptions{
			Name: controllerName + "-" + name, Watcher: r.controller, Kind: kind, Predicates: predicates, EventHandler: enqueue,
		}))
	}
	watch := func(name string, kind client.Object, predicates ...predicate.Predicate) error {
		return watchWith(name, kind, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{request} }), predicates...)
	}
	type nodeView struct {
		Ready  bool
		Taints []corev1.Taint
	}
	notNew := predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }}
	err := errors.Join(
		watchWith("nodes", &corev1.Node{}, r.debouncer.HandlerFor(request), reconcile.Changed(func(n *corev1.Node) nodeView { return nodeView{isReady(n), n.Spec.Taints} })),
		watch("mounts", &corev1.Node{}, notNew, reconcile.Changed(func(n *corev1.Node) []corev1.UniqueVolumeName { return n.Status.VolumesInUse })),
		watch("claims", &corev1.PersistentVolumeClaim{}),
		watch("volumes", &corev1.PersistentVolume{}),
		watch("attachments", &storagev1.VolumeAttachment{}),
		watch("classes", &storagev1.StorageClass{}),
		watch("drivers", &storagev1.CSIDriver{}),
		watch("capacities", &storagev1.CSIStorageCapacity{}),
	)
	if err != nil {
		return nil, err
	}
	return r.Workloads.GetClient(ctx, cluster)
}
