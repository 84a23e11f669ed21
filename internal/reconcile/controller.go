package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/cluster-api/feature"
	capicontroller "sigs.k8s.io/cluster-api/util/controller"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// timeout bounds one reconcile. Cluster API's default of a minute is too short for work over SSH.
const timeout = 15 * time.Minute

// NewControllerManagedBy returns Cluster API's controller builder. It logs with the object as a key, and ignores
// resyncs of all kinds but the controller's own.
func NewControllerManagedBy(mgr ctrl.Manager, options controller.Options) *capicontroller.Builder {
	options.ReconciliationTimeout = cmp.Or(options.ReconciliationTimeout, timeout)
	return capicontroller.NewControllerManagedBy(mgr, logr.Discard()).WithOptions(options)
}

// DisableRateLimiting turns off Cluster API's limit of one reconcile a second for each object, which would add
// seconds to each machine. With it, the builder also replaces a controller's backoff by one that outlasts a
// bootstrap token. Call it before any controller is built.
func DisableRateLimiting() error {
	return feature.MutableGates.SetFromMap(map[string]bool{string(feature.ReconcilerRateLimiting): false})
}

// Queue is a controller's queue.
type Queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Requests returns a request for each cached object of list's kind that the options select.
func Requests(ctx context.Context, c client.Reader, list client.ObjectList, opts ...client.ListOption) []ctrl.Request {
	objects, err := List[client.Object](ctx, c, list, append(opts, client.UnsafeDisableDeepCopy)...)
	if err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the objects that an event concerns")
	}
	requests := make([]ctrl.Request, len(objects))
	for i, obj := range objects {
		requests[i].NamespacedName = client.ObjectKeyFromObject(obj)
	}
	return requests
}

// Changed lets an update pass only if it changes what view returns, or replaces the object by another of its name.
// All other events pass. The fields of what view returns must be exported.
func Changed[T client.Object, V any](view func(T) V) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, _ := e.ObjectOld.(T)
		after, _ := e.ObjectNew.(T)
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || !Equal(view(before), view(after))
	}}
}
