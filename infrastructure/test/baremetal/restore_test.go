package baremetal

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/backuptest"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// hostBackup is a backup of a rig's machines and its one host.
type hostBackup struct {
	backuptest.Backup
	record infrav1.HostRecord
}

func (s *server) backUp() hostBackup {
	kinds := []client.ObjectList{&clusterv1.MachineList{}, &infrav1.HetznerBareMetalMachineList{}, &infrav1.HetznerBareMetalHostList{}}
	return hostBackup{backuptest.Take(s.r.t, api, s.r.ns, kinds...), s.record()}
}

// step names how far the host had come.
func (b hostBackup) step() string {
	switch claim := b.record.Claim; {
	case claim != nil && claim.Untouched:
		return string(b.record.State) + ", untouched"
	case claim != nil && claim.Reboot != nil:
		return fmt.Sprintf("%s, reboot sent: %t", b.record.State, claim.Reboot.SentAt != nil)
	default:
		return string(b.record.State)
	}
}

// restore gives the objects new UIDs and no status, as Velero and clusterctl do.
func (s *server) restore(b hostBackup) {
	b.Clear(s.r.t)
	b.Restore(s.r.t, func(client.Object) {})
	s.r.restart()
}

// restoreSnapshot keeps status and the UID, as a snapshot of etcd does.
func (s *server) restoreSnapshot(b hostBackup) {
	s.restore(b)
	s.rewriteRecord(func(record *infrav1.HostRecord) { record.UID = s.get().UID })
}

func (s *server) rewriteRecord(change func(*infrav1.HostRecord)) {
	record := s.record()
	change(&record)
	encoded, err := json.Marshal(record)
	require.NoError(s.r.t, err)
	s.annotate(infrav1.RecordAnnotation, string(encoded))
	patchStatus(s.r.t, s.get(), `{"status":{"record":null}}`)
	patchStatus(s.r.t, s.get(), fmt.Sprintf(`{"status":{"record":%s}}`, encoded))
}

// observeActs returns a check that nothing has been done to the server since.
func (s *server) observeActs() (assertNone func(what string)) {
	observe := func() []any {
		inRobot := s.inRobot()
		return []any{inRobot.Name, inRobot.Boots, inRobot.On, inRobot.RescueArmed, s.DiskDigest(0), s.DiskDigest(1)}
	}
	before, commands := observe(), len(s.Commands())
	s.r.sim.ResetRequests()
	return func(what string) {
		s.r.t.Helper()
		require.Equal(s.r.t, before, observe(), what)
		require.Zero(s.r.t, s.r.sim.Counts(hetznersim.Filter{Writes: true}).Total(), what)
		for _, command := range s.Commands()[commands:] {
			require.NotRegexp(s.r.t, "sleep 1; reboot|Unpacks the tar", command, what)
		}
	}
}

// awaitReview lets time pass until the host stops for review, and returns its message. A Machine that fails
// meanwhile is deleted, as by its MachineHealthCheck.
func (s *server) awaitReview(what string) string {
	s.r.t.Helper()
	for range 60 {
		require.Empty(s.r.t, s.r.reconcileAll())
		if ready := s.condition(clusterv1.ReadyCondition); ready.Reason == infrav1.NeedsReviewReason {
			return ready.Message
		}
		if record := s.record(); record.State == infrav1.HostFailed {
			s.r.delete(&machineObject{ObjectMeta: s.r.meta(record.Claim.Machine)})
		}
		s.r.clock.skip(11 * time.Minute)
		s.r.sim.Advance(11 * time.Minute)
	}
	require.FailNow(s.r.t, "no review: "+what, "%+v\n%+v", s.condition(clusterv1.ReadyCondition), s.get().Annotations)
	return ""
}

// confirm follows the advice in a review's message.
func (s *server) confirm(message string) {
	s.r.t.Helper()
	advice := regexp.MustCompile(`run: kubectl annotate hetznerbaremetalhost .* (\S+)=(\w+)$`).FindStringSubmatch(message)
	require.NotNil(s.r.t, advice, message)
	s.annotate(advice[1], advice[2])
}

func constantHostname(m *machineObject) {
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.ConstantHostnameAnnotation, "true")
}

// backUpEachStep takes a host through the whole life of a machine named old.
func (s *server) backUpEachStep(changes ...func(*machineObject)) (backups []hostBackup) {
	r := s.r
	reach := func(what string, done func() bool) {
		r.until(what, func() bool {
			if step := (hostBackup{record: s.record()}).step(); !slices.ContainsFunc(backups, func(b hostBackup) bool { return b.step() == step }) {
				backups = append(backups, s.backUp())
			}
			return done()
		})
	}
	s.reach(infrav1.HostAvailable)
	reach("a spare host", func() bool { return true })
	old := r.addMachine("old", changes...)
	reach("provisioning", func() bool { return fresh(r.t, old).Spec.ProviderID != "" })
	s.annotate(infrav1.RebootAnnotation, "")
	reach("the reboot", func() bool { return !metav1.HasAnnotation(s.get().ObjectMeta, infrav1.RebootAnnotation) })
	r.delete(old)
	reach("the release", func() bool { return s.record().State == infrav1.HostAvailable && fresh(r.t, old) == nil })
	return backups
}

func TestOldBackupLeavesALiveNodeAlone(t *testing.T) {
	t.Parallel()
	type setup struct {
		machine  func(*rig) func(*machineObject)
		snapshot bool
	}
	plain := func(*rig) func(*machineObject) { return func(*machineObject) {} }
	runConcurrently(t, map[string]setup{
		"without status":          {machine: plain},
		"from a snapshot of etcd": {machine: plain, snapshot: true},
		"with a constant hostname, installed by a command": {machine: func(r *rig) func(*machineObject) {
			return func(m *machineObject) { r.byCommand(installCommand)(m); constantHostname(m) }
		}},
	}, func(t *testing.T, c setup) {
		r := newRig(t).withPreProvisionCommand("true")
		s := r.addServer(sshhost.Hardware{}, wipedOnRelease)
		backups := s.backUpEachStep(c.machine(r))
		require.GreaterOrEqual(t, len(backups), len(happyPath))
		r.provision(s, r.addMachine("live", c.machine(r)))

		restoreAll := func(node string) {
			for _, b := range backups {
				// What the restored host is then asked to do. In most states it goes on by itself.
				acts := map[string]func(){"": func() {}}
				switch b.record.State {
				case infrav1.HostAvailable:
					acts = map[string]func(){"a claim": func() { r.addMachine("next", c.machine(r)) }}
				case infrav1.HostProvisioned:
					old := &machineObject{ObjectMeta: r.meta("old")}
					acts = map[string]func(){
						"a reboot": func() { s.annotate(infrav1.RebootAnnotation, "") },
						"a wipe":   func() { r.delete(old) },
						"a release": func() {
							s.edit(func(h *hostObject) { h.Spec.WipeOnRelease = false })
							r.delete(old)
						},
					}
				}
				for name, act := range acts {
					what := fmt.Sprintf("a backup in %s, a node that %s, %s", b.step(), node, name)
					assertNone := s.observeActs()
					if c.snapshot {
						s.restoreSnapshot(b)
					} else {
						s.restore(b)
					}
					act()
					assert.Contains(t, s.awaitReview(what), "other use", what)
					r.clock.skip(100 * time.Hour)
					r.reconcileTimes(2)
					assert.Equal(t, infrav1.NeedsReviewReason, s.condition(clusterv1.ReadyCondition).Reason, what)
					assertNone(what)
				}
			}
		}
		restoreAll("lets us in")
		require.NoError(t, s.WriteFile("/root/.ssh/authorized_keys", ""))
		if !c.snapshot { // The host key decides here, with any kind of backup.
			restoreAll("refuses our key")
		}
		// To SSH, that is the same as a closed port.
		require.NoError(t, r.sim.GuestPowerOff(s.Ref))
		restoreAll("is switched off")
	})
}

// overtaken returns a server that is a live node, and a backup from when it was spare or an older machine's.
func (r *rig) overtaken(held bool, changes ...func(*machineObject)) (*server, hostBackup) {
	s := r.addServer(sshhost.Hardware{}, wipedOnRelease)
	s.reach(infrav1.HostAvailable)
	backup := s.backUp()
	if held {
		old := r.provision(s, r.addMachine("old", changes...))
		backup = s.backUp()
		r.remove(old)
	}
	r.provision(s, r.addMachine("live", changes...))
	return s, backup
}

func TestWaysOutOfAReview(t *testing.T) {
	t.Parallel()
	// A node that has lost its name in Robot, and whose SSH is closed, shows only on the disk.
	hide := func(r *rig, s *server) {
		s.renameInRobot("")
		require.NoError(r.t, s.WriteFile("/etc/ssh/sshd_config.d/port.conf", "Port 2022\n"))
		require.NoError(r.t, r.sim.GuestReboot(s.Ref))
	}
	runConcurrently(t, map[string]func(*testing.T, *rig){
		"the code overwrites a node that is switched off, and no later one": func(t *testing.T, r *rig) {
			s, spare := r.overtaken(false)
			require.NoError(t, r.sim.GuestPowerOff(s.Ref))
			s.restore(spare)
			next := r.addMachine("next")
			message := s.await(infrav1.NeedsReviewReason)
			assert.Contains(t, message, `"bm-live"`)
			s.confirm(message)
			r.provision(s, next)
			assert.NotContains(t, s.get().Annotations, infrav1.ConfirmOverwriteAnnotation)

			assertNone := s.observeActs()
			s.restore(spare)
			s.confirm(message) // As from Git.
			r.addMachine("third")
			s.await(infrav1.NeedsReviewReason)
			r.reconcileTimes(3)
			assertNone("an old code")
		},
		"the live node's machine takes its host back": func(t *testing.T, r *rig) {
			s, spare := r.overtaken(false)
			assertNone := s.observeActs()
			s.restore(spare)
			r.addMachine("next")
			s.await(infrav1.NeedsReviewReason)
			r.provision(s, r.addMachine("live", func(m *machineObject) { m.Spec.ProviderID = infrav1.BareMetalProviderID(int(s.Ref.ID), false) }))
			assert.Equal(t, "live", s.record().Claim.Machine)
			assertNone("the machine's return")
		},
		"deleting the Machine and the host leaves the server": func(t *testing.T, r *rig) {
			s, held := r.overtaken(true)
			assertNone := s.observeActs()
			s.restore(held)
			assert.Contains(t, s.await(infrav1.NeedsReviewReason), "delete the Machine of old, and then this host")
			r.remove(&machineObject{ObjectMeta: r.meta("old")})
			assert.Equal(t, metav1.ConditionFalse, s.condition(infrav1.CleanedCondition).Status)
			r.delete(s.object)
			r.until("the host's deletion", func() bool { return s.get() == nil })
			assertNone("the deletions")
		},
		"a node that shows only on the disk is not installed over without the code": func(t *testing.T, r *rig) {
			s, spare := r.overtaken(false)
			hide(r, s)
			s.restore(spare)
			digest, next := s.DiskDigest(0), r.addMachine("next")
			message := s.await(infrav1.NeedsReviewReason)
			assert.Contains(t, message, `holds the system "bm-live"`)
			r.reconcileTimes(3)
			assert.Equal(t, digest, s.DiskDigest(0))
			s.confirm(message)
			r.provision(s, next)
		},
		"a node that shows only on the disk is not wiped": func(t *testing.T, r *rig) {
			s, held := r.overtaken(true)
			hide(r, s)
			s.restoreSnapshot(held)
			digest := s.DiskDigest(0)
			r.delete(&machineObject{ObjectMeta: r.meta("old")})
			s.reach(infrav1.HostReleasing)
			r.clock.skip(4 * time.Minute)
			assert.Contains(t, s.await(infrav1.NeedsReviewReason), "turn spec.wipeOnRelease off")
			s.edit(func(h *hostObject) { h.Spec.WipeOnRelease = false })
			s.reach(infrav1.HostAvailable)
			assert.Equal(t, digest, s.DiskDigest(0))
		},
		"a node is not taken for the old one because its image has the same host key": func(t *testing.T, r *rig) {
			key := newKeyPair(t)
			s, held := r.overtaken(true, r.byCommand(fmt.Sprintf(
				`set -e; root=$(write-system "/dev/$4"); mkdir -p "$root/root/.ssh"; cp /root/.ssh/authorized_keys "$root/root/.ssh"; echo "$3" >"$root/etc/hostname"
echo '%s' >"$root/etc/ssh/ssh_host_ed25519_key"; echo '%s' >"$root/etc/ssh/ssh_host_ed25519_key.pub"; echo IMAGE_URL_DONE`, key.private, key.public)))
			for _, authorized := range []string{r.key.public, ""} {
				require.NoError(t, s.WriteFile("/root/.ssh/authorized_keys", authorized))
				assertNone := s.observeActs()
				s.restoreSnapshot(held)
				r.delete(&machineObject{ObjectMeta: r.meta("old")})
				s.awaitReview("the release")
				assertNone("the release")
			}
		},
		"a snapshot does not reset a silent node that has the same constant hostname": func(t *testing.T, r *rig) {
			s, held := r.overtaken(true, constantHostname)
			s.Unplug()
			assertNone := s.observeActs()
			s.restoreSnapshot(held)
			r.delete(&machineObject{ObjectMeta: r.meta("old")})
			assert.Contains(t, s.awaitReview("the release"), "a later machine may have given it the name")
			assertNone("the release")
		},
	}, func(t *testing.T, check func(*testing.T, *rig)) { check(t, newRig(t)) })
}

func TestBackupOfTheSameClaimIsNotInstalledAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServer(sshhost.Hardware{})
	machine := r.addMachine("worker")
	backups := map[string]hostBackup{}
	r.until("provisioning", func() bool {
		if b := s.backUp(); b.record.Claim != nil {
			backups[b.step()] = b
		}
		return fresh(t, machine).Spec.ProviderID != ""
	})
	for step, b := range backups {
		boots, digest := s.inRobot().Boots, s.DiskDigest(0)
		s.restore(b)
		r.provision(s, machine)
		assert.Equal(t, boots, s.inRobot().Boots, step)
		assert.Equal(t, digest, s.DiskDigest(0), step)
		assert.False(t, s.inRobot().RescueArmed, step)
	}

	// One broken connection hides the running system from one look, and not from the next.
	for broken := range int32(3) {
		boots := s.inRobot().Boots
		s.restoreSnapshot(backups["Rescuing, reboot sent: false"])
		var commands atomic.Int32
		s.SetCommandHook(func(string) sshhost.Drop {
			if commands.Add(1) == broken+1 {
				return sshhost.DropBefore
			}
			return sshhost.Keep
		})
		r.provision(s, machine)
		s.SetCommandHook(nil)
		assert.Equal(t, boots, s.inRobot().Boots, "command %d broke", broken)
	}

	// A snapshot cannot be told from an unbroken record, so a node that is off is booted into rescue. Its
	// disk then shows that it is this claim's.
	require.NoError(t, r.sim.GuestPowerOff(s.Ref))
	s.restoreSnapshot(backups["Rescuing"])
	r.provision(s, machine)
	assert.Equal(t, 1, s.Installs())
	assert.NotContains(t, r.events.String(), infrav1.NeedsReviewReason)
}

func TestSnapshotKnowsACommandsNodeByItsHostname(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServer(sshhost.Hardware{})
	machine := r.addMachine("worker", r.byCommand(installCommand), func(m *machineObject) { m.Spec.SSHSpec.NoSSHAfterInstallImage = true })
	s.reach(infrav1.HostRescuing)
	backup := s.backUp()
	r.provision(s, machine)
	require.NoError(t, s.WriteFile("/etc/kubernetes/kubelet.conf", "credentials"))

	require.NoError(t, r.sim.GuestPowerOff(s.Ref))
	s.restoreSnapshot(backup)
	r.provision(s, machine)
	assert.Equal(t, 1, s.Installs())
}
