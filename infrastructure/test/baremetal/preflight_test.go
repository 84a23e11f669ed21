package baremetal

import (
	"net"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func TestHostOfAMachineWithALongDottedNameGetsAHostname(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServer(sshhost.Hardware{})
	machine := r.provision(s, r.addMachine("eu."+strings.Repeat("x", 60)))
	hostname := machineindex.From(machine).NodeName
	assert.Empty(t, validation.IsDNS1123Label(hostname))
	assert.True(t, strings.HasPrefix(hostname, "bm-eu-x"), hostname)
	assert.Equal(t, hostname, s.inRobot().Name)
	assert.Equal(t, hostname+"\n", s.file("/etc/hostname"))
	r.remove(machine)
	s.assertNoClusterFiles()
}

func TestNoHostIsClaimedThatCannotReachAPrivateLoadBalancer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	spec := r.infra.Spec
	spec.ControlPlaneEndpoint, spec.HCloudNetwork = nil, infrav1.NetworkSpec{Enabled: true}
	spec.ControlPlaneLoadBalancer = infrav1.LoadBalancerSpec{Enabled: true, Region: "fsn1", PrivateOnly: true}
	r.delete(r.infra)
	r.infra = &infrav1.HetznerCluster{ObjectMeta: r.meta("demo"), Spec: spec}
	r.create(r.infra)
	r.startManager()
	r.until("the endpoint", func() bool { return fresh(t, r.infra).Status.Initialization.Done() })

	s, machine := r.addServer(sshhost.Hardware{}), r.addMachine("worker")
	r.until("the objection", func() bool {
		return conditions.GetReason(fresh(t, machine), clusterv1.ReadyCondition) == infrav1.EndpointUnreachableReason
	})
	assert.Empty(t, s.get().Consumer())

	console := hcloud.NewClient(hcloud.WithEndpoint(r.sim.CloudEndpoint()), hcloud.WithToken(r.sim.ConsoleToken(hetznersim.DefaultProject)))
	_, subnet, _ := net.ParseCIDR("10.0.1.0/24")
	_, _, err := console.Network.AddSubnet(t.Context(), &hcloud.Network{ID: fresh(t, r.infra).Status.Network.ID}, hcloud.NetworkAddSubnetOpts{
		Subnet: hcloud.NetworkSubnet{Type: hcloud.NetworkSubnetTypeVSwitch, IPRange: subnet, NetworkZone: "eu-central", VSwitchID: 1},
	})
	require.NoError(t, err)
	r.until("the claim", func() bool { return s.get().Consumer() == machine.Name })
}
