package replacement

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machinesets,verbs=get;patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machinedeployments,verbs=get

// oldMachineSet is a MachineSet with a template that its MachineDeployment no longer has. It would replace a deleted
// Machine by one from that template. Once it is scaled down, the MachineDeployment scales the new one up.
type oldMachineSet struct {
	key client.ObjectKey
	// replicas is what it is scaled down to. That is by one at most, since after a restore it may have Machines with a
	// Node that it has yet to adopt, and never below its Machines that stay.
	replicas int32
	// paused says that the user has stopped the rollout.
	paused bool
}

// readOldMachineSet returns nil unless the Machine is in such a set. These kinds are not cached.
func (r *Reconciler) readOldMachineSet(ctx context.Context, machine *clusterv1.Machine) (*oldMachineSet, error) {
	owner := metav1.GetControllerOfNoCopy(machine)
	if owner.Kind != "MachineSet" || !ownerWantsOtherSpec(machine) {
		return nil, nil
	}
	set, err := reconcile.Get(ctx, r.APIReader, machine.Namespace, owner.Name, &clusterv1.MachineSet{})
	if set == nil {
		return nil, err
	}
	parent := metav1.GetControllerOfNoCopy(set)
	if parent == nil || parent.Kind != "MachineDeployment" {
		return nil, nil
	}
	deployment, err := reconcile.Get(ctx, r.APIReader, machine.Namespace, parent.Name, &clusterv1.MachineDeployment{})
	if deployment == nil {
		return nil, err
	}
	old := &oldMachineSet{
		key:    client.ObjectKeyFromObject(set),
		paused: ptr.Deref(deployment.Spec.Paused, false) || annotations.HasPaused(deployment) || annotations.HasPaused(set),
	}
	if old.paused {
		return old, nil
	}
	var machines metav1.PartialObjectMetadataList
	machines.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("MachineList"))
	if err := r.APIReader.List(ctx, &machines, client.InNamespace(machine.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: machine.Spec.ClusterName}); err != nil {
		return nil, fmt.Errorf("listing the Machines of MachineSet %s: %w", set.Name, err)
	}
	var others int32
	for i := range machines.Items {
		if other := &machines.Items[i]; other.Name != machine.Name && other.DeletionTimestamp.IsZero() && metav1.IsControlledBy(other, set) {
			others++
		}
	}
	old.replicas = max(others, ptr.Deref(set.Spec.Replicas, 0)-1)
	return old, nil
}

// scaleDown comes after the deletion, since the set would otherwise choose which Machine goes. If it is missed, the
// set makes another outdated Machine, and that is replaced in turn.
func (r *Reconciler) scaleDown(ctx context.Context, old *oldMachineSet) error {
	return retry.OnError(retry.DefaultRetry, reconcile.IsStale, func() error {
		set, err := reconcile.Get(ctx, r.APIReader, old.key.Namespace, old.key.Name, &clusterv1.MachineSet{})
		if set == nil || ptr.Deref(set.Spec.Replicas, 0) <= old.replicas {
			return err
		}
		if err := reconcile.Patch(ctx, r.Client, set, func(set *clusterv1.MachineSet) { set.Spec.Replicas = &old.replicas }); err != nil {
			return fmt.Errorf("scaling down MachineSet %s: %w", set.Name, err)
		}
		ctrl.LoggerFrom(ctx).Info("Scaled down the outdated MachineSet", "MachineSet", klog.KObj(set), "replicas", old.replicas)
		return nil
	})
}
