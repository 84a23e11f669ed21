package networkpolicy

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentmanifest"
	"github.com/werft-capi/werft/exp/internal/apply"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/companionlease"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// clean removes what allows remote pods from a member that leaves. The copies stay, since its pods would be open
// without them, unless their declaration is being deleted.
func (r *reconciler) clean(ctx context.Context, member client.Client) (reconcile.Result, error) {
	policies, err := listPolicies(ctx, member)
	if err != nil {
		return reconcile.Result{}, err
	}
	var errs []error
	for _, policy := range policies {
		_, unwanted := netpol.SourceOf(policy)
		if key, isCopy := netpol.DeclarationOf(policy); isCopy && len(validation.IsDNS1123Label(key.Namespace)) == 0 {
			declared := &meshv1.ClusterMeshNetworkPolicy{}
			errs = append(errs, client.IgnoreNotFound(r.Client.Get(ctx, key, declared)))
			unwanted = !declared.DeletionTimestamp.IsZero() && copyKey(declared) == client.ObjectKeyFromObject(policy) && r.isActive(declared)
		}
		if unwanted {
			errs = append(errs, remove(ctx, member, policy))
		}
	}
	for _, obj := range append(agentmanifest.CompanionRBAC(nil), companionlease.NewLease()) {
		errs = append(errs, apply.Remove(ctx, member, obj))
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// isAboutToLeave reports whether the mesh no longer selects the target. The labels that end a membership can also
// end a declaration's selection, and they arrive here before the mesh has deleted the member.
func isAboutToLeave(scope clusterset.Scope) bool {
	selector, err := metav1.LabelSelectorAsSelector(&scope.Mesh.Spec.ClusterSelector)
	return err == nil && !selector.Matches(labels.Set(scope.Target.Labels))
}

// awaitLeavingMembers keeps a deleted declaration for clean to find, as when it is deleted together with its mesh.
func (r *reconciler) awaitLeavingMembers(ctx context.Context, declared *meshv1.ClusterMeshNetworkPolicy) error {
	members, err := reconcile.List[*meshv1.ClusterMeshMember](ctx, r.Client, &meshv1.ClusterMeshMemberList{}, client.InNamespace(declared.Namespace))
	var leaving []string
	for _, member := range members {
		if waitsForMember(declared, member) {
			leaving = append(leaving, member.Name)
		}
	}
	if len(leaving) == 0 {
		return err
	}
	return reconcile.Waitf(meshv1.DeletionBlockedReason,
		"waiting for %s to leave the mesh; to let the policy stay there, remove the finalizer", runner.Names(leaving))
}

func waitsForMember(declared *meshv1.ClusterMeshNetworkPolicy, obj client.Object) bool {
	member, _ := obj.(*meshv1.ClusterMeshMember)
	return !declared.DeletionTimestamp.IsZero() && !member.DeletionTimestamp.IsZero() && member.Spec.MeshRef == declared.Spec.MeshRef
}
