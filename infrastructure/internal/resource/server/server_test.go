package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestBelongsTo(t *testing.T) {
	for name, test := range map[string]struct {
		name   string
		labels hcloud.Labels
		want   bool
	}{
		"one without labels goes by its name":    {"worker", nil, true},
		"one without a role is a machine's":      {"worker", hcloud.Labels{infrav1.OwnerLabel: owner}, true},
		"a renamed one goes by its label":        {"renamed", hcloud.Labels{infrav1.MachineNameLabel: "worker"}, true},
		"another machine's":                      {"other", hcloud.Labels{infrav1.OwnerLabel: owner}, false},
		"another owner's":                        {"worker", hcloud.Labels{infrav1.OwnerLabel: "other"}, false},
		"another cluster's with the same ID":     {"worker", hcloud.Labels{infrav1.OwnerLabel: owner, "caph-cluster-other": "owned"}, false},
		"one with the labels of both clusters":   {"worker", hcloud.Labels{"caph-cluster-demo": "owned", "caph-cluster-other": "owned"}, true},
		"one in another role, whatever its name": {"worker", hcloud.Labels{infrav1.OwnerLabel: owner, infrav1.RoleLabel: "gateway", infrav1.MachineNameLabel: "worker"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.want, belongsTo(&hcloud.Server{Meta: hcloud.Meta{Name: test.name, Labels: test.labels}}, owner, "demo", "worker"))
		})
	}
}

func TestServerInAnotherRoleIsNeitherTakenNorDeleted(t *testing.T) {
	f := newFixture(t)
	id := f.addServer("worker", map[string]string{
		infrav1.OwnerLabel: owner, infrav1.RoleLabel: "gateway", infrav1.MachineNameLabel: "gone", infrav1.MachineTypeLabel: infrav1.MachineTypeControlPlane,
	})
	found, err := Find(t.Context(), f.Scope)
	require.NoError(t, err)
	assert.Nil(t, found)

	// Nor does it count as a control plane server that a backup lacks.
	f.Machine.Labels, f.Record.OwnerID = map[string]string{clusterv1.MachineControlPlaneLabel: ""}, owner
	assert.Equal(t, infrav1.NameTakenReason, reasonOf(reconcile.Result{}, f.Create(t.Context(), f.Scope)))

	deleter, _ := f.startDeletion()
	f.await(clusterv1.ReadyReason, deleter.Delete)
	f.HCloudMachine.Spec.ProviderID = infrav1.CloudProviderID(id)
	_, err = Find(t.Context(), f.Scope)
	assert.True(t, reconcile.HasReason(err, infrav1.OwnershipConflictReason))
	f.await(clusterv1.ReadyReason, deleter.Delete)
	assert.Len(t, f.servers(), 1)
}
