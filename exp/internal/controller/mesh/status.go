package mesh

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// setStatus sets status.members and the members' two conditions, and logs new refusals. It returns the first
// refusal, or else the progress of the members that are not ready.
func setStatus(ctx context.Context, m *meshv1.ClusterMesh, members map[string]*meshv1.ClusterMeshMember, refusals map[string]error) (reconcile.Result, error) {
	rows := map[string]meshv1.MemberSummary{}
	var unready []string
	for _, member := range members {
		row := rowOf(member)
		rows[member.Name] = row
		if row.Admitted && !row.Ready {
			unready = append(unready, member.Name)
		}
	}
	var refused error
	for _, name := range slices.Sorted(maps.Keys(refusals)) {
		row, why := rows[name], runner.ConditionFor(reconcile.Result{}, refusals[name])
		row.Name, row.Ready, row.Reason, row.Message = name, false, why.Reason, why.Message
		rows[name] = row
		refused = cmp.Or[error](refused, reconcile.Waitf(why.Reason, "Cluster %s is refused: %s", name, why.Message))
		if !slices.ContainsFunc(m.Status.Members, func(old meshv1.MemberSummary) bool { return old.Name == name && old.Message == why.Message }) {
			ctrl.LoggerFrom(ctx).Info("Refused a Cluster", "Cluster", klog.KRef(m.Namespace, name), "reason", why.Reason, "message", why.Message)
		}
	}
	var progress reconcile.Result
	if len(unready) > 0 {
		progress = reconcile.InProgress(meshv1.MembersNotReadyReason, "not ready: "+runner.Names(unready)+"; status.members says why", 0)
	}

	m.Status.Members = slices.SortedFunc(maps.Values(rows), func(a, b meshv1.MemberSummary) int { return cmp.Compare(a.Name, b.Name) })
	runner.SetCondition(m, meshv1.MembersAdmittedCondition, reconcile.Result{}, refused)
	runner.SetCondition(m, meshv1.MembersReadyCondition, progress, nil)
	if refused != nil {
		return reconcile.Result{}, refused
	}
	return progress, nil
}

func rowOf(member *meshv1.ClusterMeshMember) meshv1.MemberSummary {
	row := meshv1.MemberSummary{Name: member.Name, Admitted: member.DeletionTimestamp.IsZero(), NodeCounts: member.Status.NodeCounts}
	switch ready := conditions.Get(member, meshv1.ReadyCondition); {
	case ready != nil && ready.Status != metav1.ConditionTrue:
		row.Reason, row.Message = ready.Reason, ready.Message
	case !row.Admitted:
		row.Reason = meshv1.LeavingReason
	case ready == nil || ready.ObservedGeneration != member.Generation:
		row.Reason = meshv1.JoiningReason
	default:
		row.Ready = true
	}
	return row
}
