package runner

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capicontroller "sigs.k8s.io/cluster-api/util/controller"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list;watch

// NewController returns the builder of a controller for obj's kind, whose list type is list. It also reconciles
// the objects when their namespace is no longer skipped, and when CAPH has gone.
func (r Runner) NewController(mgr ctrl.Manager, options controller.Options, obj client.Object, list client.ObjectList, opts ...builder.ForOption) *capicontroller.Builder {
	inNamespace := func(ctx context.Context, namespace client.Object) []ctrl.Request {
		return reconcile.Requests(ctx, r.Client, list, client.InNamespace(namespace.GetName()))
	}
	skipChanged := reconcile.Changed(func(namespace client.Object) map[string]string {
		return reconcile.KeepKeys(namespace.GetAnnotations(), infrav1.SkipNamespaceAnnotation)
	})
	return r.WatchCAPH(reconcile.NewControllerManagedBy(mgr, options), list, nil).
		For(obj, opts...).
		WatchesMetadata(namespaceMetadata(), handler.EnqueueRequestsFromMapFunc(inNamespace), skipChanged)
}

// WatchCAPH has a controller catch up once CAPH is gone. It enqueues what toRequests returns for each object
// of list's kind, or if that is nil, those objects.
func (r Runner) WatchCAPH(b *capicontroller.Builder, list client.ObjectList, toRequests handler.MapFunc) *capicontroller.Builder {
	all := func(ctx context.Context, _ client.Object) (requests []ctrl.Request) {
		if toRequests == nil {
			return reconcile.Requests(ctx, r.Client, list)
		}
		objects, _ := reconcile.List[client.Object](ctx, r.Client, list, client.UnsafeDisableDeepCopy) // The cache fails only while the manager stops.
		for _, obj := range objects {
			requests = append(requests, toRequests(ctx, obj)...)
		}
		return requests
	}
	return b.WatchesMetadata(providerconflict.Deployment(), handler.EnqueueRequestsFromMapFunc(all), caph.Provider.InstallationChanged(logr.Discard()))
}

// EnqueueSameCluster enqueues the objects of list's kind that belong to the Cluster that an event's object is, or
// belongs to.
func (r Runner) EnqueueSameCluster(list client.ObjectList) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []ctrl.Request {
		return reconcile.Requests(ctx, r.Client, list, lookup.InClusterOf(obj)...)
	})
}

// EnqueueSameName enqueues the object of kind's type that has the name of an event's object, if there is one.
func (r Runner) EnqueueSameName(kind client.Object) handler.EventHandler {
	return OnEach(func(ctx context.Context, obj client.Object, queue reconcile.Queue) {
		key := client.ObjectKeyFromObject(obj)
		if !apierrors.IsNotFound(r.Client.Get(ctx, key, reconcile.Copy(kind), client.UnsafeDisableDeepCopy)) {
			queue.Add(ctrl.Request{NamespacedName: key})
		}
	})
}

// ToHetznerCluster returns the request for the HetznerCluster of the Cluster that obj is, or belongs to.
func (r Runner) ToHetznerCluster(ctx context.Context, obj client.Object) []ctrl.Request {
	cluster, isCluster := obj.(*clusterv1.Cluster)
	if !isCluster {
		cluster, _ = lookup.Cluster(ctx, r.Client, obj) // The cache fails only while the manager stops.
	}
	if cluster != nil && cluster.Spec.InfrastructureRef.Kind == "HetznerCluster" {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.InfrastructureRef.Name}}}
	}
	// The Cluster may be gone before its infrastructure is.
	return reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}, lookup.InClusterOf(obj)...)
}

// EnqueueHetznerClusterAfter enqueues an object's HetznerCluster with a delay, so that the events of many machines
// share one reconcile.
func (r Runner) EnqueueHetznerClusterAfter(delay time.Duration) handler.EventHandler {
	return OnEach(func(ctx context.Context, obj client.Object, queue reconcile.Queue) {
		for _, request := range r.ToHetznerCluster(ctx, obj) {
			queue.AddAfter(request, delay)
		}
	})
}

// OnEach calls enqueue once for each event, with the object's latest version.
func OnEach(enqueue func(context.Context, client.Object, reconcile.Queue)) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue reconcile.Queue) { enqueue(ctx, e.Object, queue) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue reconcile.Queue) {
			enqueue(ctx, e.ObjectNew, queue)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue reconcile.Queue) { enqueue(ctx, e.Object, queue) },
	}
}

// ClusterChanged drops the updates of a Cluster that change neither its spec nor its initialization.
func ClusterChanged() predicate.Predicate {
	type view struct {
		Generation     int64
		Initialization clusterv1.ClusterInitializationStatus
	}
	return reconcile.Changed(func(c *clusterv1.Cluster) view { return view{c.Generation, c.Status.Initialization} })
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}
