package headscale

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/policy"
)

func TestARejectionReachesOnlyTheConditionThatItConcerns(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	hs := meshv1.LocalReference{Name: "hs"}
	member := func(name string, pods meshv1.CIDR, age time.Duration) *meshv1.ClusterMeshMember {
		return &meshv1.ClusterMeshMember{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, CreationTimestamp: metav1.NewTime(time.Now().Add(-age))},
			Spec:       meshv1.ClusterMeshMemberSpec{HeadscaleRef: hs, PodCIDRs: []meshv1.CIDR{pods}},
		}
	}
	approver := func(name string, route meshv1.CIDR) *meshv1.HeadscaleAutoApprover {
		return &meshv1.HeadscaleAutoApprover{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name},
			Spec:       meshv1.HeadscaleAutoApproverSpec{HeadscaleRef: hs, Routes: []meshv1.ApprovedRoute{{CIDR: route}}},
		}
	}
	older, younger := member("west", "10.1.0.0/16", time.Hour), member("east", "10.2.0.0/16", 0)
	r := &Reconciler{}
	r.Client = fake.NewClientBuilder().WithScheme(scheme).WithObjects(older, younger, approver("office", "192.168.0.0/16"), approver("wide", "10.0.0.0/8")).Build()

	contributors, err := r.contributors(t.Context(), client.ObjectKey{Namespace: "team", Name: "hs"}, policy.Owner{})
	require.NoError(t, err)
	require.Len(t, contributors, 4)
	rejections := map[string]string{policy.ForPair(policy.Owner{}, older, younger).Source: "a test denies it"}
	var rejected []string
	for _, c := range contributors {
		for conditionType := range c.parts {
			if c.rejectionError(conditionType, rejections) != nil {
				rejected = append(rejected, c.object.GetName()+" "+conditionType)
			}
		}
	}
	assert.ElementsMatch(t, []string{"wide Ready", "east PeersGranted"}, rejected)
}
