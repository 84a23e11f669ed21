package baremetal

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func (s *server) renameInRobot(name string) {
	console := s.r.hosts.Robot.Client(robot.Credentials{User: hetznersim.DefaultRobotUser, Password: hetznersim.DefaultRobotPassword})
	require.NoError(s.r.t, console.Rename(s.r.t.Context(), int(s.Ref.ID), name))
}

func hintedBySize(s *server) {
	s.object.Spec.RootDeviceHints = &infrav1.RootDeviceHints{MinSizeGB: 100}
}

// withSystem has a system that lets the keys in on its only large disk.
func withSystem(keys ...string) sshhost.Hardware {
	return sshhost.Hardware{Disks: []sshhost.Disk{{System: true, AuthorizedKeys: keys}, {Size: 32e9}}}
}

var blankWithOneLargeDisk = sshhost.Hardware{Disks: []sshhost.Disk{{}, {Size: 32e9}}}

func TestServerInOtherUseIsLeftAlone(t *testing.T) {
	t.Parallel()
	named := hetznersim.RobotServer{Name: "billing-db"}
	// Each case returns its server, and words that the review must have.
	runConcurrently(t, map[string]func(*rig) (*server, string){
		"named, and silent": func(r *rig) (*server, string) {
			return r.addServerAs(named, blankWithOneLargeDisk, hintedBySize), `named "billing-db"`
		},
		"named, although it lets us in and has the hinted WWN": func(r *rig) (*server, string) {
			return r.addServerAs(named, withSystem(r.key.public)), `named "billing-db"`
		},
		"with a system that refuses our key": func(r *rig) (*server, string) {
			return r.addServer(withSystem()), "does not let the provider in"
		},
		"with a system that lets us in": func(r *rig) (*server, string) {
			return r.addServer(withSystem(r.key.public), hintedBySize), `"previous-system"`
		},
		"that was idle under CAPH, and is now a node of another kind": func(r *rig) (*server, string) {
			s := r.addServerAs(hetznersim.RobotServer{Name: "prod-k3s"}, withSystem(r.key.public))
			require.NoError(r.t, s.WriteFile("/etc/kubernetes/kubelet.conf", "credentials"))
			s.asUsedByCAPH()
			return s, "a cluster's node"
		},
		"that was idle under CAPH, and now has another system": func(r *rig) (*server, string) {
			s := r.addServerAs(named, withSystem(r.key.public))
			s.asUsedByCAPH()
			return s, `"previous-system"`
		},
		"with a kubelet, although it has the hinted WWN": func(r *rig) (*server, string) {
			s := r.addServer(withSystem(r.key.public))
			require.NoError(r.t, s.WriteFile("/etc/kubernetes/kubelet.conf", "credentials"))
			return s, "a cluster's node"
		},
	}, func(t *testing.T, add func(*rig) (*server, string)) {
		r := newRig(t)
		s, words := add(r)
		assertNone := s.observeActs()
		machine := r.addMachine("worker")
		assert.Contains(t, s.await(infrav1.NeedsReviewReason), words)
		r.reconcileTimes(2)
		assert.Contains(t, conditions.GetMessage(fresh(t, machine), infrav1.HostReadyCondition), words)

		for _, guess := range []string{"true", "billing-db", fmt.Sprint(s.Ref.ID)} {
			s.annotate(infrav1.ConfirmOverwriteAnnotation, guess)
			r.reconcileTimes(2)
		}
		s.Unplug()
		r.clock.skip(24 * time.Hour)
		before := r.versions()
		r.reconcileTimes(3)
		assert.Equal(t, before, r.versions(), "silence changes nothing")

		r.remove(machine)
		assert.Contains(t, s.await(infrav1.NeedsReviewReason), words)
		assertNone("the review")
	})
}

func TestMistypedServerID(t *testing.T) {
	t.Parallel()
	runConcurrently(t, map[string]func(*testing.T, *rig, *server, *machineObject, string){
		"is deleted, and the machine takes another host": func(t *testing.T, r *rig, s *server, machine *machineObject, _ string) {
			assertNone := s.observeActs()
			r.delete(s.object)
			r.until("the host's deletion", func() bool { return s.get() == nil })
			assertNone("the deletion")
			r.provision(r.addServer(sshhost.Hardware{}), machine)
		},
		"is confirmed, and its data still needs a WWN": func(t *testing.T, r *rig, s *server, machine *machineObject, review string) {
			s.confirm(review)
			assert.Contains(t, s.await(infrav1.RootDeviceHintsReason), s.Disks[0].WWN)
			s.annotate(infrav1.WipeDiskAnnotation, "all")
			r.reconcileTimes(3)
			assert.Equal(t, infrav1.RootDeviceHintsReason, s.condition(clusterv1.ReadyCondition).Reason)
			s.assertUntouched(0, 1)
			s.annotate(infrav1.WipeDiskAnnotation, s.Disks[0].WWN)
			r.provision(s, machine)
		},
		"is confirmed, and loses its WWN just before the install": func(_ *testing.T, r *rig, s *server, machine *machineObject, review string) {
			hint := func(hints infrav1.RootDeviceHints) { s.edit(func(h *hostObject) { h.Spec.RootDeviceHints = &hints }) }
			hint(infrav1.RootDeviceHints{WWN: s.Disks[0].WWN})
			s.confirm(review)
			s.reach(infrav1.HostInstalling)
			hint(infrav1.RootDeviceHints{MinSizeGB: 100})
			s.await(infrav1.RootDeviceHintsReason)
			s.assertUntouched(0, 1)
			hint(infrav1.RootDeviceHints{SerialNumber: s.Disks[0].Serial})
			r.provision(s, machine)
		},
	}, func(t *testing.T, check func(*testing.T, *rig, *server, *machineObject, string)) {
		r := newRig(t)
		s := r.addServerAs(hetznersim.RobotServer{Name: "billing-db"}, withSystem(), hintedBySize)
		machine := r.addMachine("worker")
		check(t, r, s, machine, s.await(infrav1.NeedsReviewReason))
	})
}

func (s *server) asUsedByCAPH() {
	s.reach(infrav1.HostAvailable)
	s.rewriteRecord(func(record *infrav1.HostRecord) { record.AdoptedFrom = "provisioned" })
}

func TestSystemThatRefusesTheKeyIsJudgedByItsDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServerAs(hetznersim.RobotServer{Name: "billing-db"}, withSystem())
	s.asUsedByCAPH()
	machine := r.addMachine("worker")
	review := s.await(infrav1.NeedsReviewReason)
	assert.Contains(t, review, `holds the system "previous-system"`)
	s.assertUntouched(0, 1)
	s.confirm(review)
	r.provision(s, machine)
}

// forgetNewFields leaves the record as the first release wrote it.
func (s *server) forgetNewFields() {
	s.rewriteRecord(func(record *infrav1.HostRecord) {
		record.UID, record.Released, record.Accepted = "", nil, nil
		if record.Claim != nil {
			record.Claim.Volumes, record.Claim.CheckedDisks = nil, nil
		}
	})
}

func TestSpareServerNeedsNoConfirmation(t *testing.T) {
	t.Parallel()
	noSSH := func(m *machineObject) { m.Spec.SSHSpec.NoSSHAfterInstallImage = true }
	used := func(r *rig, changes ...func(*machineObject)) (*server, *machineObject) {
		s := r.addServer(blankWithOneLargeDisk, hintedBySize)
		return s, r.provision(s, r.addMachine("first", changes...))
	}
	releaseSilent := func(r *rig, s *server, machine *machineObject) {
		defer s.Unplug()()
		r.delete(machine)
		s.reach(infrav1.HostReleasing)
		r.clock.skip(4 * time.Minute)
		s.reach(infrav1.HostAvailable)
	}
	runConcurrently(t, map[string]func(*rig) *server{
		"delivered in a rescue system that refuses our key": func(r *rig) *server {
			s := r.addServerAs(hetznersim.RobotServer{ReportsHostKeys: true}, blankWithOneLargeDisk, hintedBySize)
			r.putKey(newKeyPair(r.t))
			r.rebootIntoRescueByHand(s)
			r.putKey(r.key)
			return s
		},
		"delivered with a stock system": func(r *rig) *server {
			s := r.addServer(withSystem(r.key.public), func(s *server) { s.object.Spec.RootDeviceHints = nil })
			require.NoError(r.t, s.WriteFile("/etc/hostname", "Ubuntu-2404-noble-amd64-base\n"))
			machine := r.addMachine("first")
			s.await(infrav1.RootDeviceHintsReason)
			s.edit(func(h *hostObject) { h.Spec.RootDeviceHints = &infrav1.RootDeviceHints{WWN: s.Disks[0].WWN} })
			r.remove(machine)
			return s
		},
		"delivered with a stock system that misses the first dial": func(r *rig) *server {
			s := r.addServer(withSystem(r.key.public))
			require.NoError(r.t, s.WriteFile("/etc/hostname", "Ubuntu-2404-noble-amd64-base\n"))
			first := r.addMachine("first")
			s.reach(infrav1.HostPreparing)
			r.downFor(0)
			s.await(string(infrav1.HostRescuing))
			r.remove(first)
			return s
		},
		"released without SSH, and with nothing on record to know its node by": func(r *rig) *server {
			s := r.addServer(sshhost.Hardware{})
			machine := r.provision(s, r.addMachine("first", noSSH, r.byCommand(installCommand)))
			require.NoError(r.t, s.WriteFile("/etc/kubernetes/kubelet.conf", "credentials"))
			s.forgetNewFields()
			s.rewriteRecord(func(record *infrav1.HostRecord) { record.Claim.System = &infrav1.HostIdentity{} })
			r.remove(machine)
			return s
		},
		"named in Robot as its host is": func(r *rig) *server {
			s := r.addServer(withSystem())
			s.renameInRobot(s.object.Name)
			return s
		},
		"released while it was silent": func(r *rig) *server {
			s, machine := used(r)
			releaseSilent(r, s, machine)
			return s
		},
		"released without SSH, with a constant hostname": func(r *rig) *server {
			s, machine := used(r, noSSH, constantHostname)
			r.remove(machine)
			return s
		},
		"released in the middle of an install that failed": func(r *rig) *server {
			s := r.addServer(blankWithOneLargeDisk, hintedBySize)
			repair := s.Break(sshhost.ExtractImage)
			machine := r.addMachine("first")
			s.await(infrav1.InstallFailedReason)
			repair()
			r.remove(machine)
			return s
		},
		"released, then deleted and created again": func(r *rig) *server {
			s, machine := r.provisioned()
			r.remove(machine)
			r.delete(s.object)
			s.object.ResourceVersion = ""
			r.create(s.object)
			return s
		},
		"installed by the first release": func(r *rig) *server {
			s, machine := used(r)
			s.forgetNewFields()
			r.remove(machine)
			return s
		},
		"released by the first release": func(r *rig) *server {
			s, machine := used(r)
			r.remove(machine)
			s.forgetNewFields()
			return s
		},
		"released uncleaned by the first release": func(r *rig) *server {
			s, machine := used(r)
			releaseSilent(r, s, machine)
			s.forgetNewFields()
			return s
		},
		"released without SSH by the first release": func(r *rig) *server {
			s, machine := used(r, noSSH)
			r.remove(machine)
			s.forgetNewFields()
			return s
		},
	}, func(t *testing.T, prepare func(*rig) *server) {
		r := newRig(t)
		s := prepare(r)
		r.addMachine("next")
		r.drive(r.reconcileHostsFirst, "the install", func() bool {
			ready := s.condition(clusterv1.ReadyCondition)
			require.NotEqual(t, infrav1.NeedsReviewReason, ready.Reason, ready.Message)
			require.NotContains(t, ready.Message, "did not install")
			return s.record().State == infrav1.HostBooting
		})
	})
}
