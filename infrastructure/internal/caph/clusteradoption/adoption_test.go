package clusteradoption

import (
	"testing"

	"github.com/stretchr/testify/assert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
)

func TestIDsAreRestoredOnlyIntoADroppedStatus(t *testing.T) {
	recorded := &infrav1.ResourceIDs{Network: 1, PlacementGroups: []int64{2, 3}, LoadBalancer: 4}
	for name, test := range map[string]struct {
		status infrav1.HetznerClusterStatus
		want   *infrav1.ResourceIDs
	}{
		"dropped":             {want: recorded},
		"emptied by the user": {status: infrav1.HetznerClusterStatus{Record: infrav1.Record{OwnerID: "id"}}},
		"written by CAPH":     {status: infrav1.HetznerClusterStatus{Network: infrav1.NetworkStatus{ID: 9}}, want: &infrav1.ResourceIDs{Network: 9}},
	} {
		c := &infrav1.HetznerCluster{Status: test.status}
		restoreIDs(&c.Status, recorded, caph.ResourceIDs(c))
		assert.Equal(t, test.want, caph.ResourceIDs(c), name)
	}
}
