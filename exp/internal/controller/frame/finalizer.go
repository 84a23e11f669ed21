package frame

import (
	"context"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// The API server reads an object once to decide whether a deletion has to wait for finalizers. If it saw none, it
// removes the object even if one has been added since. So meshv1.Finalizer, which lets work begin, is added only
// when no deletion can have seen the object without any. A webhook adds meshv1.CreationFinalizer at creation.
// An object that missed the webhook gets it here, and then waits until any earlier request has ended.

// ensureFinalizer returns a hold until obj has meshv1.Finalizer. It keeps obj up to date.
func (e Env) ensureFinalizer(ctx context.Context, obj Object) error {
	protected := controllerutil.ContainsFinalizer(obj, meshv1.CreationFinalizer)
	finalized := controllerutil.ContainsFinalizer(obj, meshv1.Finalizer)
	if finalized && !protected {
		return nil
	}
	// With our first condition, work has begun, and a re-apply has stripped the finalizer.
	if begun := finalized || conditions.Has(obj, clusterv1.PausedCondition); !begun && e.DeleteTimeout > 0 {
		if err := e.awaitEarlierDeletions(ctx, obj, protected); err != nil {
			return err
		}
	}
	return e.Patch(ctx, obj, func() {
		dropCreationFinalizer(obj)
		controllerutil.AddFinalizer(obj, meshv1.Finalizer)
	})
}

func (e Env) awaitEarlierDeletions(ctx context.Context, obj Object, protected bool) error {
	if !protected {
		err := e.Patch(ctx, obj, func() {
			controllerutil.AddFinalizer(obj, meshv1.CreationFinalizer)
			annotations.AddAnnotations(obj, map[string]string{meshv1.FinalizerAddedAnnotation: e.Clock.Now().UTC().Format(time.RFC3339Nano)})
		})
		if err != nil {
			return err
		}
	}
	added, _ := time.Parse(time.RFC3339Nano, obj.GetAnnotations()[meshv1.FinalizerAddedAnnotation]) // Zero after the webhook.
	if left := added.Add(e.DeleteTimeout).Sub(e.Clock.Now()); left > 0 {
		return reconcile.Waitf(meshv1.WaitingForFinalizerReason,
			"the provider's webhook did not give this object a finalizer at its creation, so work begins up to a minute later").RetryAfter(left)
	}
	return nil
}

// releaseCreationFinalizer lets an object go on which no work has begun.
func (e Env) releaseCreationFinalizer(ctx context.Context, obj Object) error {
	if !controllerutil.ContainsFinalizer(obj, meshv1.CreationFinalizer) {
		return nil
	}
	return client.IgnoreNotFound(e.Patch(ctx, obj, func() { dropCreationFinalizer(obj) }))
}

func dropCreationFinalizer(obj Object) {
	controllerutil.RemoveFinalizer(obj, meshv1.CreationFinalizer)
	delete(obj.GetAnnotations(), meshv1.FinalizerAddedAnnotation)
}
