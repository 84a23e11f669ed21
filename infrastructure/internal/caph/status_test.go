package caph_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
)

func TestAdopting(t *testing.T) {
	const (
		finalizer = infrav1.HetznerClusterFinalizer
		record    = `{"ownerID":"0123456789"}`
	)
	adopted := func(status metav1.ConditionStatus) infrav1.HetznerClusterStatus {
		return infrav1.HetznerClusterStatus{Conditions: []metav1.Condition{{Type: infrav1.AdoptedCondition, Status: status, ObservedGeneration: 1}}}
	}
	for name, test := range map[string]struct {
		finalizer, record string
		status            infrav1.HetznerClusterStatus
		want              bool
	}{
		"new":                         {},
		"ours":                        {finalizer: finalizer, record: record},
		"CAPH's, moved":               {finalizer: finalizer, want: true},
		"an older CAPH's, moved":      {finalizer: "hetznercluster.infrastructure.cluster.x-k8s.io", want: true},
		"halfway":                     {finalizer: finalizer, record: record, status: adopted(metav1.ConditionFalse), want: true},
		"halfway, without its status": {finalizer: finalizer, record: `{"ownerID":"0123456789","adopting":{}}`, want: true},
		"adopted":                     {finalizer: finalizer, record: record, status: adopted(metav1.ConditionTrue)},
		"with CAPH's conditions":      {record: record, status: infrav1.HetznerClusterStatus{Conditions: []metav1.Condition{{Type: "Ready"}}}, want: true},
		"with CAPH's failure domains": {record: record, status: infrav1.HetznerClusterStatus{FailureDomains: infrav1.FailureDomains{}}, want: true},
	} {
		cluster := &infrav1.HetznerCluster{Status: test.status}
		cluster.Finalizers, cluster.Annotations = []string{test.finalizer}, map[string]string{infrav1.RecordAnnotation: test.record}
		assert.Equal(t, test.want, caph.Adopting(cluster), name)
	}
}

func TestReplaceStatusKeepsTheIDsAndSparesANewerVersion(t *testing.T) {
	cluster := &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta("a")}
	cluster.Status.Conditions, cluster.Status.Network.ID = []metav1.Condition{{Type: "Ready"}}, 7
	api, old := fakeapi.New(cluster), cluster.DeepCopy()
	require.NoError(t, caph.ReplaceStatus(t.Context(), api, cluster, metav1.Condition{Type: infrav1.AdoptedCondition, ObservedGeneration: 1}))
	require.NoError(t, caph.ReplaceStatus(t.Context(), api, old))

	require.NoError(t, api.Get(t.Context(), client.ObjectKeyFromObject(cluster), cluster))
	assert.False(t, caph.HasCAPHStatus(cluster))
	assert.Len(t, cluster.Status.Conditions, 1)
	assert.EqualValues(t, 7, cluster.Status.Network.ID)
}
