package mesh

import (
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func memberWith(name string, ready metav1.ConditionStatus, reason string) *meshv1.ClusterMeshMember {
	member := &meshv1.ClusterMeshMember{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1}}
	conditions.Set(member, metav1.Condition{Type: meshv1.ReadyCondition, Status: ready, Reason: reason})
	return member
}

func TestRowOf(t *testing.T) {
	edited, leaving := memberWith("", metav1.ConditionTrue, "Ready"), memberWith("", metav1.ConditionTrue, "Ready")
	edited.Generation, leaving.DeletionTimestamp = 2, new(metav1.Now())
	for member, want := range map[*meshv1.ClusterMeshMember]meshv1.MemberSummary{
		{}:      {Admitted: true, Reason: meshv1.JoiningReason},
		edited:  {Admitted: true, Reason: meshv1.JoiningReason},
		leaving: {Reason: meshv1.LeavingReason},
		memberWith("", metav1.ConditionTrue, "Ready"):   {Admitted: true, Ready: true},
		memberWith("", metav1.ConditionUnknown, "Down"): {Admitted: true, Reason: "Down"},
	} {
		assert.Equal(t, want, rowOf(member))
	}
}

func TestARefusalComesBeforeProgressAndIsLoggedOnce(t *testing.T) {
	lines := 0
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, _ string) { lines++ }, funcr.Options{}))
	m := &meshv1.ClusterMesh{}
	members := map[string]*meshv1.ClusterMeshMember{"west": memberWith("west", metav1.ConditionFalse, meshv1.NodesNotConnectedReason)}
	for range 3 {
		_, err := setStatus(ctx, m, members, map[string]error{"east": reconcile.Waitf(meshv1.OverlappingCIDRReason, "it overlaps")})
		assert.EqualError(t, err, "Cluster east is refused: it overlaps")
	}
	assert.Equal(t, 1, lines)
	assert.Equal(t, meshv1.MemberSummary{Name: "east", Reason: meshv1.OverlappingCIDRReason, Message: "it overlaps"}, m.Status.Members[0])
	assert.Equal(t, meshv1.MembersNotReadyReason, conditions.GetReason(m, meshv1.MembersReadyCondition))

	result, err := setStatus(ctx, m, members, nil)
	require.NoError(t, err)
	assert.False(t, result.Done())
	assert.Equal(t, meshv1.MembersAdmittedCondition, conditions.GetReason(m, meshv1.MembersAdmittedCondition))
}
