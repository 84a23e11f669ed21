package pass

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Controller starts a controller for the kind of obj, whose list type is list. Besides the objects' own
// events, it is woken when their namespace is no longer skipped, and when CAPH has gone.
func (g Gate) Controller(mgr ctrl.Manager, obj client.Object, list client.ObjectList) *builder.Builder {
	inNamespace := func(ctx context.Context, namespace client.Object) []ctrl.Request {
		return g.Requests(ctx, list, client.InNamespace(namespace.GetName()))
	}
	skipChanged := Changed(func(namespace client.Object) map[string]string {
		return Only(namespace.GetAnnotations(), infrav1.SkipNamespaceAnnotation)
	})
	return g.WatchCAPH(ctrl.NewControllerManagedBy(mgr), list, nil).
		For(obj).
		WatchesMetadata(namespaceMetadata(), handler.EnqueueRequestsFromMapFunc(inNamespace), builder.WithPredicates(skipChanged))
}

// OfSameCluster wakes the objects of list's kind that belong to the Cluster that an event's object is, or
// belongs to.
func (g Gate) OfSameCluster(list client.ObjectList) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []ctrl.Request {
		return g.Requests(ctx, list, client.InNamespace(obj.GetNamespace()), client.MatchingFields{ClusterIndex: ClusterName(obj)})
	})
}

// Namesake wakes the object of kind's type that has the name of an event's object, if there is one.
func (g Gate) Namesake(kind client.Object) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []ctrl.Request {
		key := client.ObjectKeyFromObject(obj)
		if apierrors.IsNotFound(g.Client.Get(ctx, key, Copy(kind), client.UnsafeDisableDeepCopy)) {
			return nil
		}
		return []ctrl.Request{{NamespacedName: key}}
	})
}

// Queue is a controller's queue.
type Queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Infrastructure returns the request for the HetznerCluster of the Cluster that obj is, or belongs to.
func (g Gate) Infrastructure(ctx context.Context, obj client.Object) []ctrl.Request {
	cluster, isCluster := obj.(*clusterv1.Cluster)
	if !isCluster {
		cluster, _ = Cluster(ctx, g.Client, obj) // The cache only fails while the manager stops.
	}
	if cluster != nil && cluster.Spec.InfrastructureRef.Kind == "HetznerCluster" {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.InfrastructureRef.Name}}}
	}
	// The Cluster may be gone before its infrastructure is.
	return g.Requests(ctx, &infrav1.HetznerClusterList{}, client.InNamespace(obj.GetNamespace()), client.MatchingFields{ClusterIndex: ClusterName(obj)})
}

// ClusterChanged passes the events of a Cluster that concern its infrastructure.
func ClusterChanged() predicate.Predicate {
	type view struct {
		Generation     int64
		Initialization clusterv1.ClusterInitializationStatus
	}
	return Changed(func(c *clusterv1.Cluster) view { return view{c.Generation, c.Status.Initialization} })
}

// Requests returns a request for each cached object of list's kind that the options select.
func (g Gate) Requests(ctx context.Context, list client.ObjectList, opts ...client.ListOption) []ctrl.Request {
	var requests []ctrl.Request
	g.each(ctx, list, func(obj client.Object) {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
	}, opts...)
	return requests
}

// each visits the cached objects of list's kind that the options select. They must not be changed.
func (g Gate) each(ctx context.Context, list client.ObjectList, visit func(client.Object), opts ...client.ListOption) {
	found, _ := list.DeepCopyObject().(client.ObjectList)
	if err := g.Client.List(ctx, found, append(opts, client.UnsafeDisableDeepCopy)...); err != nil {
		if ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot list the objects that an event concerns")
		}
		return
	}
	_ = meta.EachListItem(found, func(item runtime.Object) error { // Fails only if the function does.
		if obj, ok := item.(client.Object); ok {
			visit(obj)
		}
		return nil
	})
}

// ClusterIndex finds objects by the name of their Cluster.
const ClusterIndex = "cluster"

// IndexByCluster adds ClusterIndex for each of the kinds.
func IndexByCluster(ctx context.Context, mgr ctrl.Manager, kinds ...client.Object) error {
	for _, kind := range kinds {
		err := mgr.GetFieldIndexer().IndexField(ctx, kind, ClusterIndex, func(obj client.Object) []string {
			return []string{ClusterName(obj)}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Changed lets an update pass only if it changes what view returns. All other events pass.
func Changed[T client.Object, V any](view func(T) V) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, _ := e.ObjectOld.(T)
		after, _ := e.ObjectNew.(T)
		return !equality.Semantic.DeepEqual(view(before), view(after))
	}}
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}
