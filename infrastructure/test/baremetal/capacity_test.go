package baremetal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func TestTemplateTellsItsHostsCapacityOnceTheyAreInspected(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	template := &infrav1.HetznerBareMetalMachineTemplate{ObjectMeta: r.meta("metal")}
	template.Spec.Template.Spec = machineSpec()
	r.create(template)
	r.startManager()
	await := func(reason string) infrav1.HetznerBareMetalMachineTemplateStatus {
		r.until(reason, func() bool { return conditions.GetReason(fresh(t, template), infrav1.CapacityKnownCondition) == reason })
		return fresh(t, template).Status
	}
	await(infrav1.NoHostAvailableReason)
	s := r.addServer(sshhost.Hardware{})
	assert.Empty(t, await(infrav1.HardwareUnknownReason).Capacity)

	r.provision(s, r.addMachine("worker"))
	status, hardware := await(clusterv1.ReadyReason), s.get().Status.Hardware
	assert.Equal(t, infrav1.NodeInfo{Architecture: "amd64", OperatingSystem: "linux"}, status.NodeInfo)
	assert.EqualValues(t, hardware.CPUThreads, status.Capacity.Cpu().Value())
	assert.Equal(t, hardware.MemoryMiB<<20, status.Capacity.Memory().Value())
	assert.InEpsilon(t, hardware.Disks[0].SizeGB*1e9, status.Capacity.StorageEphemeral().Value(), 0.2)

	hardware.NICs = nil
	assert.Equal(t, hardware, s.record().Hardware, "a move keeps it")

	edit(t, r.infra, func(c *infrav1.HetznerCluster) { c.Spec.NodeSetup.Enabled = true })
	r.until("the reservations", func() bool { return fresh(t, template).Status.Capacity.Memory().Cmp(*status.Capacity.Memory()) < 0 })
}
