package mesh

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/internal/reconcile"
)

// summarize fills a mesh's status, and returns why it is not ready.
func summarize(m *meshv1.ClusterMesh, members []*meshv1.ClusterMeshMember, refusals map[string]error) error {
	rows := map[string]meshv1.MemberSummary{}
	var unready []string
	for _, member := range members {
		row := rowOf(member)
		rows[member.Name] = row
		if row.Admitted && !row.Ready {
			unready = append(unready, member.Name)
		}
	}
	var refused, notReady error
	for _, name := range slices.Sorted(maps.Keys(refusals)) {
		p, _ := errors.AsType[*reconcile.WaitError](refusals[name])
		row := rows[name]
		row.Name, row.Ready, row.Reason, row.Message = name, false, p.Reason, p.Message
		rows[name] = row
		refused = cmp.Or[error](refused, reconcile.Waitf(p.Reason, "Cluster %s is refused: %s", name, p.Message))
	}
	if len(unready) > 0 {
		notReady = reconcile.Waitf(meshv1.MembersNotReadyReason, "not ready: %s; status.members says why", frame.Names(unready))
	}

	m.Status.Members = slices.SortedFunc(maps.Values(rows), func(a, b meshv1.MemberSummary) int { return cmp.Compare(a.Name, b.Name) })
	frame.Report(m, meshv1.MembersAdmittedCondition, refused)
	frame.Report(m, meshv1.MembersReadyCondition, notReady)
	return cmp.Or(refused, notReady)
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
