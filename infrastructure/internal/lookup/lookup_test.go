package lookup_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
)

func TestClusterName(t *testing.T) {
	owner := func(apiVersion string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: "Cluster", Name: "owner"}}
	}
	for name, test := range map[string]struct {
		obj  metav1.Object
		want string
	}{
		"of a Cluster":               {&clusterv1.Cluster{ObjectMeta: fakeapi.Meta("itself")}, "itself"},
		"by the label first":         {&metav1.ObjectMeta{Labels: fakeapi.Meta("").Labels, OwnerReferences: owner("cluster.x-k8s.io/v1beta2")}, fakeapi.ClusterName},
		"by an owner of any version": {&metav1.ObjectMeta{OwnerReferences: owner("cluster.x-k8s.io/v1beta1")}, "owner"},
		"not by another group's":     {&metav1.ObjectMeta{OwnerReferences: owner("postgresql.cnpg.io/v1")}, ""},
	} {
		assert.Equal(t, test.want, lookup.ClusterName(test.obj), name)
	}
}

func TestHetznerClusterIsNilUnlessTheClusterNamesOne(t *testing.T) {
	api := fakeapi.New(&infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta(fakeapi.ClusterName)})
	own, foreign, dangling := fakeapi.Cluster(), fakeapi.Cluster(), fakeapi.Cluster()
	foreign.Spec.InfrastructureRef.Kind, dangling.Spec.InfrastructureRef.Name = "AWSCluster", "missing"
	for _, cluster := range []*clusterv1.Cluster{own, foreign, dangling, nil} {
		hetzner, err := lookup.HetznerCluster(t.Context(), api, cluster)
		require.NoError(t, err)
		assert.Equal(t, cluster == own, hetzner != nil)
	}
}
