package machineindex_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
)

func bareMetal() *infrav1.HetznerBareMetalMachine {
	machine := &infrav1.HetznerBareMetalMachine{ObjectMeta: fakeapi.Meta("a-metal"), Spec: infrav1.HetznerBareMetalMachineSpec{ProviderID: "hrobot://7"}}
	machine.Status.Server.IPv4, machine.Status.Server.Datacenter, machine.Status.Server.Product = "192.0.2.7", "FSN1-DC14", "Server Auction"
	machine.Status.Addresses = []clusterv1.MachineAddress{{Type: clusterv1.MachineExternalIP, Address: "192.0.2.7"}, {Type: clusterv1.MachineHostName, Address: "bm-7"}}
	return machine
}

func TestMachinesAreFoundOnlyInTheirOwnCluster(t *testing.T) {
	foreign := &infrav1.HCloudMachine{ObjectMeta: fakeapi.Meta("foreign")}
	foreign.Labels[clusterv1.ClusterNameLabel] = "other"
	api := fakeapi.New(foreign, bareMetal(), &infrav1.HCloudMachine{ObjectMeta: fakeapi.Meta("cloud")})
	cluster := client.ObjectKeyFromObject(fakeapi.Cluster())

	machines, err := machineindex.List(t.Context(), api, cluster)
	require.NoError(t, err)
	require.Len(t, machines, 2)
	assert.Equal(t, []string{"bm-7", "cloud"}, []string{machines[0].NodeName, machines[1].NodeName})

	for node, kind := range map[string]string{"cloud": "HCloudMachine", "bm-7": "HetznerBareMetalMachine", "foreign": "", "bm-8": "", "a-metal": ""} {
		machine, err := machineindex.ForNode(t.Context(), api, cluster, node)
		require.NoError(t, err)
		if kind == "" {
			assert.Nil(t, machine, node)
		} else if assert.NotNil(t, machine, node) {
			assert.Equal(t, kind, machine.Kind)
		}
	}
}

func TestBareMetalMachine(t *testing.T) {
	obj := bareMetal()
	machine := machineindex.From(obj)
	assert.True(t, machine.Observed())
	assert.Equal(t, machineindex.Topology{InstanceType: "Server-Auction", Location: "fsn1", Datacenter: "fsn1-dc14"}, machine.Topology)

	obj.Spec.ProviderID, obj.Status.Server.Product = "", "Dell PowerEdge™ R6515 ™"
	machine = machineindex.From(obj)
	assert.Equal(t, []netip.Addr{netip.MustParseAddr("192.0.2.7")}, machine.TargetIPs, "it is a target before it is provisioned")
	assert.Equal(t, "Dell-PowerEdge-R6515", machine.Topology.InstanceType, "it is a label value")

	obj = bareMetal()
	obj.Status.Server.IPv4 = ""
	assert.False(t, machineindex.From(obj).Observed(), "its addresses are CAPH's")
}
