package networkpolicy

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// listPlacements fills status.clusters.
func (r *reconciler) listPlacements(ctx context.Context, declared *meshv1.ClusterMeshNetworkPolicy, view clusterset.View) error {
	selector, err := selectorOf(declared)
	if err != nil {
		return err
	}
	var rows []meshv1.PolicyPlacement
	for _, member := range view.Members {
		want := goalOf(declared, selector.Matches(labels.Set(member.Labels)))
		latest, looked := r.results.get(declared, member.Name)
		i := slices.IndexFunc(declared.Status.Clusters, func(row meshv1.PolicyPlacement) bool { return row.Name == member.Name })
		switch {
		case !want.wanted && latest.goal == want && latest.err == nil:
			// It has no copy.
		case !want.wanted && latest.goal != want && !r.mayHoldCopy(ctx, declared, member, i >= 0):
		case i >= 0 && (member.Sight == clusterset.Unseen || member.Sight == clusterset.InSight && !looked) && r.isCatchingUp(declared, view):
			rows = append(rows, declared.Status.Clusters[i])
		default:
			rows = append(rows, rowOf(member.Name, latest.copy, outcome(member, want, latest)))
		}
	}
	declared.Status.Clusters = rows
	return nil
}

// mayHoldCopy judges a member that has not answered yet. For a deletion, a status that may have been lost is too
// little proof.
func (r *reconciler) mayHoldCopy(ctx context.Context, declared *meshv1.ClusterMeshNetworkPolicy, member clusterset.Member, listed bool) bool {
	if declared.DeletionTimestamp.IsZero() {
		return listed
	}
	cluster := &clusterv1.Cluster{}
	return member.Cache != nil || member.Paused ||
		r.Cache.Get(ctx, client.ObjectKey{Namespace: declared.Namespace, Name: member.Name}, cluster) != nil ||
		ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false)
}

// isCatchingUp reports whether this manager is so new that what the last one found still stands.
func (r *reconciler) isCatchingUp(declared *meshv1.ClusterMeshNetworkPolicy, view clusterset.View) bool {
	return declared.Status.ObservedGeneration == declared.Generation &&
		r.Clock.Since(r.running.Load().since) < view.Mesh.Spec.GracePeriod.Duration
}

func outcome(member clusterset.Member, want goal, latest result) error {
	switch {
	case member.Paused:
		return reconcile.Waitf(meshv1.ClusterPausedReason, "nothing is written to it while it is paused")
	case member.Sight != clusterset.InSight:
		return reconcile.Waitf(meshv1.ClusterUnreachableReason, "waiting for its API server; its ClusterMeshMember's condition %s says more", meshv1.PoliciesWatchedCondition)
	case latest.goal != want:
		return reconcile.Waitf(meshv1.SyncPendingReason, "it is being brought up to date")
	}
	return latest.err
}

func rowOf(member string, uid types.UID, outcome error) meshv1.PolicyPlacement {
	row := meshv1.PolicyPlacement{Name: member, UID: uid, Ready: outcome == nil}
	if p, ok := errors.AsType[*reconcile.WaitError](outcome); ok {
		row.Reason, row.Message = p.Reason, p.Message
	} else if outcome != nil {
		row.Reason, row.Message = meshv1.InternalErrorReason, outcome.Error()
	}
	return row
}

// whyNotReady excuses members that lack the namespace, and so have nothing to protect, unless all of them do.
func whyNotReady(declared *meshv1.ClusterMeshNetworkPolicy) error {
	rows := declared.Status.Clusters
	if len(rows) == 0 {
		return reconcile.Waitf(meshv1.NoClusterSelectedReason, "ClusterMesh %s has no member that spec.clusterSelector picks", declared.Spec.MeshRef.Name)
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row meshv1.PolicyPlacement) bool { return row.Reason == meshv1.NamespaceNotFoundReason })
	if len(rows) == 0 {
		return reconcile.Waitf(meshv1.NamespaceNotFoundReason, "no selected member has the namespace %s", declared.Spec.TargetNamespace)
	}
	rows = slices.DeleteFunc(rows, func(row meshv1.PolicyPlacement) bool { return row.Ready })
	if len(rows) == 0 {
		return nil
	}
	return reconcile.Waitf(rows[0].Reason, "not ready in %s. Cluster %s: %s", names(rows), rows[0].Name, rows[0].Message)
}

func whyNotRemoved(declared *meshv1.ClusterMeshNetworkPolicy) error {
	rows := declared.Status.Clusters
	if len(rows) == 0 {
		return nil
	}
	return reconcile.Waitf(meshv1.DeletionBlockedReason,
		"not yet removed from %s; to leave it there, remove the finalizer. Cluster %s: %s", names(rows), rows[0].Name, rows[0].Message)
}

func names(rows []meshv1.PolicyPlacement) string {
	var all []string
	for _, row := range rows {
		all = append(all, row.Name)
	}
	return runner.Names(all)
}

// selectorOf lets a declaration be deleted though its selector cannot be read.
func selectorOf(declared *meshv1.ClusterMeshNetworkPolicy) (labels.Selector, error) {
	if !declared.DeletionTimestamp.IsZero() {
		return labels.Nothing(), nil
	}
	selector, err := netpol.ClusterSelector(declared)
	if err != nil {
		return nil, reconcile.Waitf(meshv1.InvalidSelectorReason, "nothing is changed until spec.clusterSelector is corrected: %v", err)
	}
	return selector, nil
}
