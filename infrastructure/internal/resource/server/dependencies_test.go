package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestOnlyTheFirewallsOfItsRoleConcernAMachine(t *testing.T) {
	hetzner := &infrav1.HetznerCluster{}
	hetzner.Spec.HCloudFirewalls = []infrav1.FirewallSpec{{Name: "ssh", Role: infrav1.RoleAll}, {Name: "api", Role: infrav1.RoleControlPlane}}
	hetzner.Status.HCloudFirewalls = []infrav1.FirewallStatus{{Name: "ssh", ID: 1}}
	ids, err := firewallIDs(hetzner, false)
	require.NoError(t, err)
	assert.Equal(t, []int64{1}, ids)
	_, err = firewallIDs(hetzner, true)
	assert.True(t, reconcile.HasReason(err, infrav1.FirewallNotFoundReason))
}
