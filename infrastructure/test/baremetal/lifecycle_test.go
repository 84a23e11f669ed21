package baremetal

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

var clusterFiles = []string{
	"/etc/kubernetes/pki/ca.key", "/etc/kubernetes/kubelet.conf", "/var/lib/etcd/member/snap/db",
	"/var/lib/kubelet/pki/kubelet-client-current.pem", "/var/lib/cloud/seed/nocloud-net/user-data",
}

func (s *server) assertNoClusterFiles() {
	s.r.t.Helper()
	for _, path := range clusterFiles {
		_, err := s.ReadFile(path)
		assert.ErrorIs(s.r.t, err, fs.ErrNotExist, path)
	}
}

func TestHostIsProvisionedReleasedAndClaimedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServerAs(hetznersim.RobotServer{ReportsHostKeys: true}, sshhost.Hardware{UEFI: true}, func(s *server) {
		s.object.Spec.RootDeviceHints.WWN = strings.ToUpper(s.Disks[1].WWN)
		s.object.Spec.Addresses = []string{"10.0.1.2"}
	})
	script := "#!/bin/bash\r\necho \"it's\" '$(reboot) `x`' >/etc/motd\r\n"
	machine := r.provision(s, r.addMachine("first", func(m *machineObject) { m.Spec.InstallImage.PostInstallScript = script }))

	assert.Equal(t, fmt.Sprintf("hcloud://bm-%d", s.Ref.ID), machine.Spec.ProviderID)
	assert.Equal(t, []clusterv1.MachineAddress{
		{Type: clusterv1.MachineInternalIP, Address: "10.0.1.2"},
		{Type: clusterv1.MachineExternalIP, Address: s.IPv4.String()},
		{Type: clusterv1.MachineExternalIP, Address: s.inRobot().IPv6.Addr().Next().Next().String()},
		{Type: clusterv1.MachineHostName, Address: "bm-first"},
	}, machine.Status.Addresses)
	assert.Equal(t, "bm-first", s.inRobot().Name)
	assert.Equal(t, bootstrapData, s.file("/var/lib/cloud/seed/nocloud-net/user-data"))
	assert.Equal(t, "it's $(reboot) `x`\n", s.file("/etc/motd"))
	assert.Len(t, s.get().Status.Hardware.Disks, 2)
	assert.NotEmpty(t, s.record().Claim.System.HostKeys)
	assert.NotContains(t, strings.Join(append(s.Commands(), s.Calls()...), "\n"), secretLine)
	assert.LessOrEqual(t, r.sim.Counts(hetznersim.Filter{}).Total(), 10, "Robot requests for one host")

	// A settled host causes no writes, requests or logins.
	r.until("the key's condition", func() bool { return conditions.IsTrue(s.get(), infrav1.SSHKeyCurrentCondition) })
	r.reconcileTimes(2)
	observe := func() []any {
		return []any{s.get().ResourceVersion, fresh(t, machine).ResourceVersion, len(s.Commands()), r.sim.Counts(hetznersim.Filter{}).Total()}
	}
	before := observe()
	r.clock.skip(24 * time.Hour)
	r.restart()
	r.reconcileTimes(3)
	assert.Equal(t, before, observe())

	r.remove(machine)
	s.assertNoClusterFiles()
	assert.Equal(t, infrav1.CredentialsRemovedReason, s.condition(infrav1.CleanedCondition).Reason)
	assert.Equal(t, "first", s.inRobot().Name)
	assert.Nil(t, s.get().Spec.ConsumerRef)
	assert.Empty(t, s.get().Finalizers)

	s.SwapDiskNames()
	edit(t, r.infra, func(c *infrav1.HetznerCluster) {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, infrav1.HRobotProviderIDAnnotation, "true")
	})
	machine = r.provision(s, r.addMachine("second", func(m *machineObject) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.ConstantHostnameAnnotation, "true")
	}))
	assert.Equal(t, fmt.Sprintf("hrobot://%d", s.Ref.ID), machine.Spec.ProviderID)
	assert.Equal(t, fmt.Sprintf("bm-demo-%d\n", s.Ref.ID), s.file("/etc/hostname"))
	assert.Equal(t, 2, s.Installs())
	assert.Len(t, s.inRobot().Resets, 1, "a host that lets the key in is rebooted without Robot")
	s.assertUntouched(0)
}

func TestSilentHostIsReleasedAndSaysSo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned()
	s.Unplug()
	r.delete(machine)
	s.reach(infrav1.HostReleasing)
	r.reconcileTimes(3)
	assert.Contains(t, conditions.GetMessage(fresh(t, machine), clusterv1.DeletingCondition), "SSH does not answer")

	r.clock.skip(4 * time.Minute)
	r.until("the machine's deletion", func() bool { return fresh(t, machine) == nil })
	cleaned := s.condition(infrav1.CleanedCondition)
	assert.Equal(t, metav1.ConditionFalse, cleaned.Status)
	assert.Contains(t, cleaned.Message, "may still be on the disks")
}

func TestWipeOnRelease(t *testing.T) {
	t.Parallel()
	runConcurrently(t, map[string]func(*testing.T, *rig, *server, *machineObject){
		"outlasts the machine and its cluster": func(t *testing.T, r *rig, s *server, machine *machineObject) {
			s.Break("blkdiscard")
			s.SwapDiskNames()
			r.remove(machine)
			assert.False(t, s.DiskIsErased(0), "the machine went before the wipe")
			r.delete(r.cluster)
			r.delete(r.infra)
			s.reach(infrav1.HostAvailable)
			assert.True(t, s.DiskIsErased(0))
			assert.Equal(t, infrav1.WipedReason, s.condition(infrav1.CleanedCondition).Reason)
		},
		"never happens in maintenance mode": func(t *testing.T, r *rig, s *server, machine *machineObject) {
			s.edit(func(h *hostObject) { h.Spec.MaintenanceMode = new(true) })
			r.until("the eviction", func() bool { return len(r.ownerOf(machine).Annotations) > 0 })
			assert.Contains(t, r.ownerOf(machine).Annotations, clusterv1.RemediateMachineAnnotation)
			r.remove(machine)
			next := r.addMachine("next")
			r.reconcileTimes(4)
			assert.Equal(t, infrav1.HostAvailable, s.record().State)
			assert.True(t, s.DiskHasSystem(0))
			assert.Contains(t, conditions.GetMessage(fresh(t, next), infrav1.HostReadyCondition), "1 withheld (Maintenance)")
		},
		"is called off by maintenance mode": func(t *testing.T, r *rig, s *server, machine *machineObject) {
			r.remove(machine)
			s.reach(infrav1.HostWiping)
			s.edit(func(h *hostObject) { h.Spec.MaintenanceMode = new(true) })
			s.reach(infrav1.HostAvailable)
			assert.True(t, s.DiskHasSystem(0))
		},
		"follows neither changed hints nor the old ones": func(t *testing.T, r *rig, s *server, machine *machineObject) {
			s.edit(func(h *hostObject) { h.Spec.RootDeviceHints.WWN = s.Disks[1].WWN })
			r.remove(machine)
			s.await(infrav1.PermanentErrorReason)
			assert.True(t, s.DiskHasSystem(0))
			assert.Equal(t, infrav1.WipeFailedReason, s.condition(infrav1.CleanedCondition).Reason)
		},
		"comes before the deletion of the host": func(t *testing.T, r *rig, s *server, machine *machineObject) {
			r.delete(s.object)
			r.reconcileTimes(3)
			assert.Equal(t, infrav1.WaitingForEvictionReason, s.condition(clusterv1.DeletingCondition).Reason)
			assert.True(t, s.DiskHasSystem(0))
			r.remove(machine)
			r.until("the host's deletion", func() bool { return s.get() == nil })
			assert.True(t, s.DiskIsErased(0))
		},
	}, func(t *testing.T, check func(*testing.T, *rig, *server, *machineObject)) {
		r := newRig(t)
		s, machine := r.provisioned(wipedOnRelease)
		check(t, r, s, machine)
		s.assertUntouched(1)
	})
}

func TestKeyRotationKeepsTheHostReachable(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned()
	boots := s.inRobot().Boots

	plugIn := s.Unplug()
	next := newKeyPair(t)
	r.putKey(next)
	r.reconcileTimes(2)
	assert.Equal(t, metav1.ConditionFalse, s.condition(infrav1.SSHKeyCurrentCondition).Status)
	assert.True(t, conditions.IsTrue(fresh(t, machine), clusterv1.ReadyCondition))

	plugIn()
	r.until("the rotation", func() bool { return conditions.IsTrue(s.get(), infrav1.SSHKeyCurrentCondition) })
	assert.Contains(t, s.file("/root/.ssh/authorized_keys"), next.public)
	assert.NotContains(t, s.file("/root/.ssh/authorized_keys"), r.key.public)
	assert.Equal(t, boots, s.inRobot().Boots)

	// The new key has the old one's name in Robot.
	r.remove(machine)
	s.assertNoClusterFiles()
	r.provision(s, r.addMachine("second"))
}

func TestRebootEscalates(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, _ := r.provisioned()
	resets := len(s.inRobot().Resets)
	done := func() bool {
		return !metav1.HasAnnotation(s.get().ObjectMeta, infrav1.RebootAnnotation) && s.record().State == infrav1.HostProvisioned
	}
	sentBy := func(method infrav1.RebootMethod) {
		t.Helper()
		r.until("a reboot by "+string(method), func() bool {
			reboot := s.record().Claim.Reboot
			return reboot != nil && reboot.Method == method && reboot.SentAt != nil
		})
	}

	boots := s.inRobot().Boots
	s.annotate(infrav1.RebootAnnotation, "")
	r.until("the reboot", done)
	assert.Equal(t, boots+1, s.inRobot().Boots)
	assert.Len(t, s.inRobot().Resets, resets)

	s.IgnoreSoftwareResets()
	s.annotate(infrav1.RebootAnnotation, "")
	sentBy(infrav1.RebootBySSH)
	r.clock.skip(11 * time.Minute)
	sentBy(infrav1.RebootBySoftware)
	r.clock.skip(11 * time.Minute)
	r.until("the reboot", done)
	require.Equal(t, []string{"sw", "hw"}, s.inRobot().Resets[resets:])

	s.Unplug()
	s.annotate(infrav1.RebootAnnotation, "1")
	sentBy(infrav1.RebootBySoftware)
	s.annotate(infrav1.RebootAnnotation, "2")
	sentBy(infrav1.RebootByHardware)
	r.clock.skip(11 * time.Minute)
	assert.Contains(t, s.await(infrav1.RebootFailedReason), "even by hardware reset")
	assert.NotContains(t, s.inRobot().Resets, "man")
	assert.Equal(t, 1, s.Installs())
}

func TestNoSSHAfterInstall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServer(sshhost.Hardware{})
	machine := r.provision(s, r.addMachine("worker", func(m *machineObject) { m.Spec.SSHSpec.NoSSHAfterInstallImage = true }))
	r.until("the first boot", func() bool { return !s.inRobot().Rescue })
	commands := len(s.Commands())
	nodeBooted := func(id string) {
		patch := fmt.Sprintf(`{"status":{"nodeInfo":{"bootID":%q,"machineID":"","systemUUID":"","kernelVersion":"","osImage":"",`+
			`"containerRuntimeVersion":"","kubeletVersion":"","kubeProxyVersion":"","operatingSystem":"","architecture":""}}}`, id)
		patchStatus(t, r.ownerOf(machine), patch)
	}

	nodeBooted("one")
	s.annotate(infrav1.RebootAnnotation, "")
	r.until("the reset", func() bool { return len(s.inRobot().Resets) == 2 })
	r.reconcileTimes(2)
	assert.Equal(t, "hw", s.inRobot().Resets[1])
	assert.Equal(t, infrav1.HostRebooting, s.record().State)
	nodeBooted("two")
	s.reach(infrav1.HostProvisioned)

	r.remove(machine)
	assert.Contains(t, s.condition(infrav1.CleanedCondition).Message, "noSSHAfterInstallImage")
	assert.Len(t, s.Commands(), commands)
}

func TestHostGetsNodeSetupAndIsNotDisturbedUntilThatCanWork(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	edit(t, r.infra, func(c *infrav1.HetznerCluster) { c.Spec.NodeSetup.Enabled = true })
	s := r.addServer(sshhost.Hardware{})
	machine := r.addMachine("first")
	assert.Contains(t, s.await(infrav1.InvalidConfigurationReason), "set version")
	assert.Empty(t, s.Commands())

	edit(t, r.ownerOf(machine), func(m *clusterv1.Machine) { m.Spec.Version = "v1.37.2" })
	r.provision(s, machine)
	seed := s.file("/var/lib/cloud/seed/nocloud-net/user-data")
	for _, part := range []string{bootstrapData, `"nodeName":"bm-first","cloud":false`, `"metadataAddresses":[]`} {
		assert.Contains(t, seed, part)
	}
}
