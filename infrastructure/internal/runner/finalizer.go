package runner

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
)

// HasFinalizer reports whether obj has the finalizer of its kind, under its present or its former name.
func HasFinalizer(obj client.Object) bool {
	finalizer, _ := finalizerOf(obj)
	return finalizer != "" && caph.ContainsFinalizer(obj, finalizer)
}

// finalizerOf returns the finalizer of a kind that creates or claims something, and whether work on obj has begun.
func finalizerOf(obj client.Object) (finalizer string, begun bool) {
	switch obj := obj.(type) {
	case *infrav1.HetznerCluster:
		return infrav1.HetznerClusterFinalizer, record.Of(obj).OwnerID != ""
	case *infrav1.HCloudMachine:
		return infrav1.HCloudMachineFinalizer, record.Of(obj).OwnerID != "" || obj.Spec.ProviderID != ""
	case *infrav1.HetznerBareMetalMachine:
		return infrav1.HetznerBareMetalMachineFinalizer, obj.Status.Phase != "" || obj.Spec.ProviderID != ""
	default:
		return "", false
	}
}

// awaitFinalizer returns nil once no deletion can remove obj in spite of a finalizer that the steps add. See
// reconcile.CreationFinalizer.
func (r Runner) awaitFinalizer(ctx context.Context, obj client.Object) error {
	switch finalizer, begun := finalizerOf(obj); {
	case finalizer == "" || !obj.GetDeletionTimestamp().IsZero():
		return nil
	case HasFinalizer(obj):
		return r.RemoveCreationFinalizer(ctx, obj)
	case begun || r.DeleteTimeout == 0:
		return nil // A re-apply has stripped the finalizer, which has to be back as soon as possible.
	default:
		return record.CreationFinalizer.Await(ctx, r.Runner, obj, r.DeleteTimeout)
	}
}

// RemoveCreationFinalizer takes infrav1.CreationFinalizer off obj.
func (r Runner) RemoveCreationFinalizer(ctx context.Context, obj client.Object) error {
	if !controllerutil.ContainsFinalizer(obj, infrav1.CreationFinalizer) {
		return nil
	}
	return reconcile.Patch(ctx, r.Client, obj, record.CreationFinalizer.Remove)
}

// ReleaseInactive removes infrav1.CreationFinalizer from an object that is being deleted and that Run leaves
// alone. cluster may be nil.
func (r Runner) ReleaseInactive(ctx context.Context, cluster *clusterv1.Cluster, obj client.Object) error {
	if obj.GetDeletionTimestamp().IsZero() {
		return nil
	}
	if active, err := r.Active(ctx, cluster, obj); active || err != nil {
		return err
	}
	return r.RemoveCreationFinalizer(ctx, obj)
}
