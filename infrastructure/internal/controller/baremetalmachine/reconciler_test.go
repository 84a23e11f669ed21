package baremetalmachine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestMachineHasAddressesOnlyOnceItsSystemExists(t *testing.T) {
	machine := &infrav1.HetznerBareMetalMachine{}
	host := &infrav1.HetznerBareMetalHost{Spec: infrav1.HetznerBareMetalHostSpec{Addresses: []string{"192.0.2.1", "10.0.0.2"}}}
	record := infrav1.HostRecord{State: infrav1.HostInstalling, Server: infrav1.RobotServer{IPv4: "192.0.2.1"}, Claim: &infrav1.HostClaim{Hostname: "bm-a"}}
	setStatus(machine, host, record)
	assert.Empty(t, machine.Status.Addresses)
	assert.False(t, hostProgress(machine, host).Done())

	record.State, record.Claim.System = infrav1.HostProvisioned, &infrav1.HostIdentity{}
	setStatus(machine, host, record)
	assert.Equal(t, []clusterv1.MachineAddress{
		{Type: clusterv1.MachineInternalIP, Address: "10.0.0.2"},
		{Type: clusterv1.MachineExternalIP, Address: "192.0.2.1"},
		{Type: clusterv1.MachineHostName, Address: "bm-a"},
	}, machine.Status.Addresses)
	assert.True(t, hostProgress(machine, host).Done(), "a host without a status, as after a move, is judged by its record")

	host.Name, host.Status.Conditions = "h", []metav1.Condition{{Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: "Why", Message: "because"}}
	assert.Equal(t, reconcile.InProgress("Why", "host h: because", 0), hostProgress(machine, host))
}

func TestMachineThatCannotBeInstalledClaimsNoHost(t *testing.T) {
	type objects struct {
		cluster clusterv1.Cluster
		owner   *clusterv1.Machine
		machine infrav1.HetznerBareMetalMachine
	}
	for want, spoil := range map[string]func(*objects){
		infrav1.InvalidConfigurationReason:     func(o *objects) { o.machine.Spec.InstallImage.Image.URL = "" },
		infrav1.WaitingForMachineReason:        func(o *objects) { o.owner = nil },
		infrav1.WaitingForInfrastructureReason: func(o *objects) { o.cluster.Status = clusterv1.ClusterStatus{} },
		infrav1.WaitingForBootstrapDataReason:  func(o *objects) { o.owner.Spec.Bootstrap.DataSecretName = nil },
	} {
		o := objects{owner: &clusterv1.Machine{}}
		o.cluster.Status.Initialization.InfrastructureProvisioned, o.owner.Spec.Bootstrap.DataSecretName = new(true), new("data")
		o.machine.Spec.InstallImage = infrav1.InstallImage{ImageURLCommand: "install", Image: infrav1.Image{URL: "https://images.invalid/a"}}
		require.NoError(t, checkReadyToClaim(&o.cluster, o.owner, &o.machine))
		spoil(&o)
		assert.True(t, reconcile.HasReason(checkReadyToClaim(&o.cluster, o.owner, &o.machine), want), want)
		o.machine.Spec.ProviderID = "hrobot://1"
		assert.NoError(t, checkReadyToClaim(&o.cluster, o.owner, &o.machine), "one that has run needs no install")
	}
}
