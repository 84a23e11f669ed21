// Package finalizer removes infrav1.CreationFinalizer from objects that are deleted before work on them has begun.
package finalizer

import (
	"context"
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// SetupWithManager starts the controllers that remove the finalizer. They ignore pauses, watch filters and
// skipped namespaces, so that it blocks no deletion. An HCloudMachine's is left to its reconciler, which
// first looks for a server.
func SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	return errors.Join(
		removeOnDeletion(ctx, mgr, "hetznercluster-finalizer", &infrav1.HetznerCluster{}),
		removeOnDeletion(ctx, mgr, "hetznerbaremetalmachine-finalizer", &infrav1.HetznerBareMetalMachine{}),
	)
}

func removeOnDeletion[T client.Object](ctx context.Context, mgr ctrl.Manager, name string, kind T) error {
	due := func(obj client.Object) bool {
		return !obj.GetDeletionTimestamp().IsZero() && controllerutil.ContainsFinalizer(obj, infrav1.CreationFinalizer)
	}
	remove := func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		obj := reconcile.Copy(kind)
		if err := mgr.GetClient().Get(ctx, req.NamespacedName, obj); err != nil || !due(obj) {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		err := reconcile.Patch(ctx, mgr.GetClient(), obj, func(obj T) { controllerutil.RemoveFinalizer(obj, infrav1.CreationFinalizer) })
		return reconcile.ToControllerResult(reconcile.Result{}, err)
	}
	return reconcile.NewControllerManagedBy(mgr, controller.Options{}).Named(name).
		For(kind, builder.WithPredicates(predicate.NewPredicateFuncs(due))).
		Complete(ctx, ctrlreconcile.Func(remove))
}
