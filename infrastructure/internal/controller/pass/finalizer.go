package pass

import (
	"context"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
)

// The API server reads an object once to decide whether a deletion has to wait for finalizers (Store.Delete in
// k8s.io/apiserver). If it saw none, it removes the object even if one has been added since. Neither the
// patch's optimistic lock nor a later read shows such a deletion.
//
// So nothing is created for an object until no deletion can have seen it without a finalizer. A webhook adds
// infrav1.CreationFinalizer at creation. An object that has missed the webhook gets it here, and then waits
// until any earlier request has ended.

// HasFinalizer reports whether obj has the finalizer of its kind, under its present or its former name.
func HasFinalizer(obj client.Object) bool {
	finalizer, _ := finalizerOf(obj)
	return finalizer != "" && (controllerutil.ContainsFinalizer(obj, finalizer) || controllerutil.ContainsFinalizer(obj, infrav1.OldFinalizer(finalizer)))
}

// finalizerOf returns the finalizer of a kind that creates or claims something, and whether obj has begun to.
func finalizerOf(obj client.Object) (finalizer string, begun bool) {
	switch obj := obj.(type) {
	case *infrav1.HetznerCluster:
		return infrav1.HetznerClusterFinalizer, RecordOf(obj).OwnerID != ""
	case *infrav1.HCloudMachine:
		return infrav1.HCloudMachineFinalizer, RecordOf(obj).OwnerID != "" || obj.Spec.ProviderID != ""
	case *infrav1.HetznerBareMetalMachine:
		return infrav1.HetznerBareMetalMachineFinalizer, obj.Status.Phase != "" || obj.Spec.ProviderID != ""
	default:
		return "", false
	}
}

// awaitFinalizer returns nil if the finalizer that the pass may add to obj will hold. It keeps obj up to date.
func (g Gate) awaitFinalizer(ctx context.Context, obj client.Object) error {
	finalizer, begun := finalizerOf(obj)
	protected := controllerutil.ContainsFinalizer(obj, infrav1.CreationFinalizer)
	switch {
	case finalizer == "" || !obj.GetDeletionTimestamp().IsZero():
		return nil
	case protected && HasFinalizer(obj):
		return Amend(ctx, g.Client, obj, dropCreationFinalizer)
	case HasFinalizer(obj) || g.DeleteTimeout == 0:
		return nil
	case begun:
		return nil // A re-apply has stripped the finalizer, which has to be back as soon as possible.
	case !protected:
		err := Amend(ctx, g.Client, obj, func(obj client.Object) {
			controllerutil.AddFinalizer(obj, infrav1.CreationFinalizer)
			annotations.AddAnnotations(obj, map[string]string{infrav1.FinalizerAddedAnnotation: time.Now().UTC().Format(time.RFC3339Nano)})
		})
		if err != nil {
			return err
		}
	}
	added, _ := time.Parse(time.RFC3339Nano, obj.GetAnnotations()[infrav1.FinalizerAddedAnnotation]) // Zero after the webhook.
	if left := time.Until(added.Add(g.DeleteTimeout)); left > 0 {
		return &hold.Hold{
			Reason: infrav1.WaitingForFinalizerReason, After: left, Brief: true,
			Message: "the provider's webhook did not give this object a finalizer at its creation, so work begins up to a minute later",
		}
	}
	return nil
}

// ReleaseInactive removes infrav1.CreationFinalizer from an object that is being deleted and that Run leaves
// alone. It keeps obj up to date. cluster may be nil.
func (g Gate) ReleaseInactive(ctx context.Context, cluster *clusterv1.Cluster, obj client.Object) error {
	if obj.GetDeletionTimestamp().IsZero() || !controllerutil.ContainsFinalizer(obj, infrav1.CreationFinalizer) {
		return nil
	}
	if active, err := g.Active(ctx, cluster, obj); active || err != nil {
		return err
	}
	return Amend(ctx, g.Client, obj, dropCreationFinalizer)
}

func dropCreationFinalizer(obj client.Object) {
	controllerutil.RemoveFinalizer(obj, infrav1.CreationFinalizer)
	delete(obj.GetAnnotations(), infrav1.FinalizerAddedAnnotation)
}
