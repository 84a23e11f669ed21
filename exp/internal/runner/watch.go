package runner

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capicontroller "sigs.k8s.io/cluster-api/util/controller"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// firstRetry is controller-runtime's default.
const firstRetry = 5 * time.Millisecond

// IgnoreStatus drops the events that only a write to status causes.
var IgnoreStatus = predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{})

// NewController returns a builder. Its backoff ends at PollInterval, so that one step that keeps failing does not
// stop the polling of the others. With zero workers it takes the manager's number.
func (r Runner) NewController(mgr ctrl.Manager, workers int) *capicontroller.Builder {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](firstRetry, r.PollInterval)
	return reconcile.NewControllerManagedBy(mgr, controller.Options{MaxConcurrentReconciles: workers, RateLimiter: backoff})
}

// Dependent is an object that names a Headscale.
type Dependent interface {
	client.Object
	HeadscaleName() string
}

// Enqueue enqueues the objects of list's kind that are in the namespace of a changed object and match it.
func Enqueue[T client.Object](cache client.Reader, list client.ObjectList, matches func(candidate T, changed client.Object) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (requests []ctrl.Request) {
		candidates, err := reconcile.List[T](ctx, cache, list, client.InNamespace(changed.GetNamespace()))
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot map an event; the next poll makes up for it")
		}
		for _, candidate := range candidates {
			if matches(candidate, changed) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(candidate)})
			}
		}
		return requests
	})
}

// EnqueueDependents enqueues the objects of list's kind that name a changed Headscale.
func EnqueueDependents(cache client.Reader, list client.ObjectList) handler.EventHandler {
	return Enqueue(cache, list, func(d Dependent, h client.Object) bool { return d.HeadscaleName() == h.GetName() })
}

// Dependents returns the objects of list's kind that name a Headscale.
func Dependents[T Dependent](ctx context.Context, c client.Reader, list client.ObjectList, headscale client.ObjectKey) ([]T, error) {
	items, err := reconcile.List[T](ctx, c, list, client.InNamespace(headscale.Namespace))
	return slices.DeleteFunc(items, func(item T) bool { return item.HeadscaleName() != headscale.Name }), err
}

// ShardLabels returns the labels that keep a child in the shard of its parent. The map may be nil.
func ShardLabels(parent client.Object) map[string]string {
	return reconcile.KeepKeys(parent.GetLabels(), clusterv1.WatchLabel)
}
