package baremetal

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

const imageURL = "https://user:hunter2hunter2@images.invalid/node.tar.gz?signature=very-private"

// installCommand is an imageURLCommand that works.
const installCommand = `set -e; root=$(write-system "/dev/$4"); mkdir -p "$root/root/.ssh"; cp /root/.ssh/authorized_keys "$root/root/.ssh"
cp /etc/ssh/ssh_host_* "$root/etc/ssh"; cp "$2" "$root/bootstrap"; echo "$3" >"$root/etc/hostname"; echo IMAGE_URL_DONE`

// byCommand makes a machine install with an imageURLCommand.
func (r *rig) byCommand(script string) func(*machineObject) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.options.CommandDir, "install"), []byte("#!/bin/bash\n"+script+"\n"), 0o600))
	return func(m *machineObject) {
		m.Spec.InstallImage = infrav1.InstallImage{Image: infrav1.Image{URL: imageURL}, ImageURLCommand: "install", SwraidLevel: 1}
	}
}

func byURL(checksum string) func(*machineObject) {
	return func(m *machineObject) {
		m.Spec.InstallImage.Image = infrav1.Image{URL: imageURL, Name: "Ubuntu-2404-noble-amd64-custom", Checksum: checksum}
	}
}

func TestNothingIsWritten(t *testing.T) {
	t.Parallel()
	systemOnSecond := func(r *rig) sshhost.Hardware {
		return sshhost.Hardware{Disks: []sshhost.Disk{{}, {System: true, AuthorizedKeys: []string{r.key.public}}}}
	}
	// Each case returns its server once the provider has refused it.
	runConcurrently(t, map[string]func(*testing.T, *rig) *server{
		"without hints, or with ambiguous or unknown ones": func(t *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{}, func(s *server) { s.object.Spec.RootDeviceHints = nil })
			r.addMachine("worker")
			assert.Contains(t, s.await(infrav1.RootDeviceHintsReason), fmt.Sprintf("rootDeviceHints: {wwn: %q}", s.Disks[0].WWN))
			r.clock.skip(24 * time.Hour)
			for want, hints := range map[string]infrav1.RootDeviceHints{"2 disks match": {MinSizeGB: 100}, "no disk has the WWN": {WWN: "0xdead"}} {
				s.edit(func(h *hostObject) { h.Spec.RootDeviceHints = &hints })
				r.reconcileTimes(2)
				assert.Contains(t, s.await(infrav1.RootDeviceHintsReason), want)
			}
			return s
		},
		"beside a system on another disk": func(t *testing.T, r *rig) *server {
			s := r.addServer(systemOnSecond(r), wipedOnRelease)
			machine := r.addMachine("worker")
			assert.Contains(t, s.await(infrav1.OtherSystemFoundReason), s.Disks[1].WWN)
			assert.Contains(t, r.ownerOf(machine).Annotations, clusterv1.RemediateMachineAnnotation)
			r.remove(machine)
			s.await(infrav1.PermanentErrorReason)
			return s
		},
		"by a command, beside a system on another disk": func(_ *testing.T, r *rig) *server {
			s := r.addServer(systemOnSecond(r))
			r.addMachine("worker", r.byCommand(installCommand))
			s.await(infrav1.OtherSystemFoundReason)
			return s
		},
		"on a failing disk": func(_ *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{Disks: []sshhost.Disk{{Failing: true}, {}}})
			r.addMachine("worker")
			s.await(infrav1.DiskUnhealthyReason)
			return s
		},
		"after a failed pre-provision command": func(t *testing.T, r *rig) *server {
			s := r.withPreProvisionCommand("echo the fans are loud; exit 3").addServer(sshhost.Hardware{})
			r.addMachine("worker")
			s.await(infrav1.PreProvisionFailedReason)
			assert.Contains(t, s.get().Status.LastFailure.Log, "the fans are loud")
			assert.Contains(t, s.get().Annotations, infrav1.PermanentErrorAnnotation)
			return s
		},
		"from an image with another checksum, even by the wipe annotation": func(t *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{})
			s.annotate(infrav1.WipeDiskAnnotation, "all")
			r.fleet.Serve(imageURL, sshhost.Download{Body: sshhost.Image()})
			r.addMachine("worker", byURL(strings.Repeat("0", 64)))
			assert.Contains(t, s.await(infrav1.InstallFailedReason), fmt.Sprintf("has the checksum sha256:%x", sha256.Sum256(sshhost.Image())))
			assert.Contains(t, s.get().Annotations, infrav1.WipeDiskAnnotation)
			return s
		},
		"from a server whose certificate is not trusted": func(t *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{})
			r.fleet.Serve(imageURL, sshhost.Download{Body: sshhost.Image(), Untrusted: true})
			r.addMachine("worker", byURL(""))
			s.await(infrav1.InstallFailedReason)
			assert.Contains(t, s.get().Status.LastFailure.Log, "certificate problem")
			return s
		},
		"with a configuration that installimage refuses": func(t *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{})
			machine := r.addMachine("worker", func(m *machineObject) { m.Spec.InstallImage.Partitions[1].FileSystem = "ntfs" })
			assert.Contains(t, s.await(infrav1.InstallFailedReason), "installimage refused its configuration")
			r.remove(machine)
			return s
		},
		"in a rescue system whose host key Robot does not list": func(t *testing.T, r *rig) *server {
			s := r.addServerAs(hetznersim.RobotServer{ReportsHostKeys: true}, sshhost.Hardware{})
			other := newKeyPair(t)
			s.SetCommandHook(func(string) sshhost.Drop {
				assert.NoError(t, r.sim.SetRescueHostKeys(s.Ref.ID, s.inRobot().Boots, []string{other.public}))
				return sshhost.Keep
			})
			r.addMachine("worker")
			r.until("the mismatch", func() bool {
				return strings.Contains(s.condition(clusterv1.ReadyCondition).Message, "not one that Robot lists")
			})
			assert.Nil(t, s.record().Claim.Rescue)
			return s
		},
		"when the hints change during the last checks": func(t *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{})
			s.SetCommandHook(func(command string) sshhost.Drop {
				if strings.Contains(command, "smartctl") {
					s.edit(func(h *hostObject) { h.Spec.RootDeviceHints = nil })
				}
				return sshhost.Keep
			})
			r.addMachine("worker")
			s.await(infrav1.RootDeviceHintsReason)
			return s
		},
		"when the hints change during the download": func(t *testing.T, r *rig) *server {
			return r.duringDownload(t, infrav1.RootDeviceHintsReason, func(h *hostObject) { h.Spec.RootDeviceHints = nil })
		},
		"when maintenance begins during the download": func(t *testing.T, r *rig) *server {
			return r.duringDownload(t, infrav1.MaintenanceReason, func(h *hostObject) { h.Spec.MaintenanceMode = new(true) })
		},
		"on a server that two hosts name": func(t *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{})
			machine := r.addMachine("worker")
			s.reach(infrav1.HostInspecting)
			r.create(&hostObject{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "twin"}, Spec: s.object.Spec})
			assert.Contains(t, s.await(infrav1.DuplicateServerReason), "/twin")
			r.remove(machine)
			return s
		},
		"for a machine that already ran, whatever else was lost": func(t *testing.T, r *rig) *server {
			s := r.addServer(sshhost.Hardware{Disks: []sshhost.Disk{{System: true}, {}}})
			waiting := r.addMachine("a-waiting-one")
			r.provision(s, r.addMachine("restored", func(m *machineObject) { m.Spec.ProviderID = fmt.Sprintf("hrobot://%d", s.Ref.ID) }))
			assert.Equal(t, infrav1.NoHostAvailableReason, conditions.GetReason(fresh(t, waiting), clusterv1.ReadyCondition))
			assert.Empty(t, s.inRobot().Resets)
			return s
		},
	}, func(t *testing.T, refuse func(*testing.T, *rig) *server) {
		s := refuse(t, newRig(t))
		assert.Zero(t, s.Installs())
		s.assertUntouched(0, 1)
	})
}

// duringDownload changes a host while its install waits for the image, and shows that the install has ended.
func (r *rig) duringDownload(t *testing.T, reason string, change func(*hostObject)) *server {
	s := r.addServer(sshhost.Hardware{})
	r.fleet.Serve(imageURL, sshhost.Download{Body: sshhost.Image()})
	release := s.Hold("curl")
	r.addMachine("worker", byURL(""))
	r.drive(r.reconcileHostsFirst, "the download", func() bool { return s.condition(clusterv1.ReadyCondition).Message == "fetching the image" })
	s.edit(change)
	s.await(reason)
	assert.True(t, slices.ContainsFunc(s.Commands(), func(command string) bool { return strings.Contains(command, "Ends the job") }))
	release()
	r.reconcileTimes(2)
	return s
}

func TestInstalls(t *testing.T) {
	t.Parallel()
	runConcurrently(t, map[string]func(*testing.T, *rig){
		"from a URL with a checksum, on the disk that size and rotation select": func(t *testing.T, r *rig) {
			s := r.addServer(sshhost.Hardware{Disks: []sshhost.Disk{{Rotational: true, Size: 4e12}, {Size: 2e12}, {}}}, func(s *server) {
				s.object.Spec.RootDeviceHints = &infrav1.RootDeviceHints{MinSizeGB: 1000, Rotational: new(false)}
			})
			r.fleet.Serve(imageURL, sshhost.Download{Body: sshhost.Image()})
			r.provision(s, r.addMachine("worker", byURL(fmt.Sprintf("SHA256:%X", sha256.Sum256(sshhost.Image())))))
			assert.NotContains(t, strings.Join(append(s.Commands(), s.Calls()...), "\n"), "hunter2")
			s.assertUntouched(0, 2)
		},
		"from a private registry": func(t *testing.T, r *rig) {
			const authorization = "Basic bWU6b3Blbi1zZXNhbWU="
			digest := fmt.Sprintf("sha256:%x", sha256.Sum256(sshhost.Image()))
			registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if request.Header.Get("Authorization") != authorization {
					w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
				fmt.Fprintf(w, `{"schemaVersion": 2, "config": {"digest": %[1]q}, "layers": [{"digest": %[1]q}]}`, digest)
			}))
			defer registry.Close()
			r.fleet.Serve(registry.URL+"/v2/images/node/blobs/"+digest, sshhost.Download{Body: sshhost.Image(), Header: "Authorization: " + authorization})
			r.options.Registry.Host, r.options.Registry.Token = registry.Listener.Addr().String(), "me:open-sesame"
			r.restart()
			s := r.addServer(sshhost.Hardware{})
			r.addMachine("worker", byURL(""), func(m *machineObject) {
				m.Spec.InstallImage.Image.URL = "oci://" + registry.Listener.Addr().String() + "/images/node:v1"
			})
			s.reach(infrav1.HostBooting)
			assert.True(t, s.DiskHasSystem(0))
			assert.NotContains(t, strings.Join(append(s.Commands(), s.Calls()...), "\n"), authorization)
		},
		"with RAID and LVM, and SSH on another port": func(t *testing.T, r *rig) {
			s := r.addServer(sshhost.Hardware{Disks: make([]sshhost.Disk, 3)}, func(s *server) {
				s.object.Spec.RootDeviceHints = &infrav1.RootDeviceHints{Raid: infrav1.RaidHints{WWN: []string{s.Disks[2].WWN, s.Disks[0].WWN}}}
			})
			r.provision(s, r.addMachine("worker", func(m *machineObject) {
				install := &m.Spec.InstallImage
				install.Swraid, install.Partitions[1] = 1, infrav1.Partition{Mount: "lvm", FileSystem: "vg0", Size: "all"}
				install.LogicalVolumes = []infrav1.LogicalVolume{{VG: "vg0", Name: "root", Mount: "/", FileSystem: "ext4", Size: "100G"}}
				install.PostInstallScript, m.Spec.SSHSpec.PortAfterInstallImage = "mkdir -p /etc/ssh/sshd_config.d; echo Port 2223 >/etc/ssh/sshd_config.d/port.conf", 2223
			}))
			assert.True(t, s.DiskHasSystem(0) && s.DiskHasSystem(2))
			s.assertUntouched(1)
		},
		"after erasing the disk that the annotation names, on a failing disk that is waved through": func(t *testing.T, r *rig) {
			s := r.addServer(sshhost.Hardware{Disks: []sshhost.Disk{{Failing: true}, {System: true, AuthorizedKeys: []string{r.key.public}}, {}}})
			s.annotate(infrav1.WipeDiskAnnotation, strings.ToUpper(s.Disks[1].WWN))
			s.annotate(infrav1.IgnoreCheckDiskAnnotation, "")
			r.provision(s, r.addMachine("worker"))
			assert.False(t, s.DiskHasSystem(1))
			assert.NotContains(t, s.get().Annotations, infrav1.WipeDiskAnnotation)
			s.assertUntouched(2)
		},
		"by a command": func(t *testing.T, r *rig) {
			s := r.addServer(sshhost.Hardware{})
			release := s.Hold("write-system")
			machine := r.addMachine("worker", r.byCommand(`echo '{"message": "half way"}' >/root/output.json; `+installCommand))
			r.until("the command's progress", func() bool { return s.condition(clusterv1.ReadyCondition).Message == "half way" })
			release()
			r.provision(s, machine)
			assert.Len(t, s.record().Claim.System.HostKeys, 1)
			assert.Equal(t, bootstrapData, s.file("/bootstrap"))
			s.assertUntouched(1)
		},
		"again from the start if the rescue system is lost": func(t *testing.T, r *rig) {
			s := r.addServer(sshhost.Hardware{})
			machine := r.addMachine("worker")
			s.reach(infrav1.HostInstalling)
			s.SwapDiskNames()
			r.rebootIntoRescueByHand(s)
			r.provision(s, machine)
			assert.Equal(t, int32(1), s.record().Claim.Attempts)
			s.assertUntouched(1)
		},
		"only once, though the host is restored from a backup taken meanwhile": func(t *testing.T, r *rig) {
			s := r.addServer(sshhost.Hardware{})
			machine := r.addMachine("worker")
			s.reach(infrav1.HostInstalling)
			backup := s.get().Annotations[infrav1.RecordAnnotation]
			s.reach(infrav1.HostBootstrapping)
			s.annotate(infrav1.RecordAnnotation, backup)
			patchStatus(t, s.get(), `{"status":null}`)
			r.provision(s, machine)
			assert.Equal(t, 1, s.Installs())
		},
	}, func(t *testing.T, check func(*testing.T, *rig)) { check(t, newRig(t)) })
}

func (r *rig) rebootIntoRescueByHand(s *server) {
	ctx, number, boots := r.t.Context(), int(s.Ref.ID), s.inRobot().Boots
	key, err := r.hosts.Secrets.KeyPair(ctx, r.ns, keyRef, "")
	require.NoError(r.t, err)
	login, err := r.hosts.Secrets.Robot(ctx, r.ns, r.infra.Spec.HetznerSecretRef)
	require.NoError(r.t, err)
	require.NoError(r.t, r.hosts.Robot.Client(login).ArmRescue(ctx, number, key.Name, key.PublicKey()))
	_, err = r.hosts.Robot.Client(login).Reset(ctx, number, true, nil)
	require.NoError(r.t, err)
	require.Eventually(r.t, func() bool { return s.inRobot().Boots > boots }, waitTimeout, tick)
}

func TestFailuresAreShownWithoutSecrets(t *testing.T) {
	t.Parallel()
	// Each case returns its server, and words that the failure must have.
	runConcurrently(t, map[string]func(*rig) (*server, string){
		"a post-install script, which installimage ignores": func(r *rig) (*server, string) {
			s := r.addServer(sshhost.Hardware{})
			r.addMachine("worker", func(m *machineObject) { m.Spec.InstallImage.PostInstallScript = "echo no space left; exit 7" })
			assert.Contains(r.t, s.await(infrav1.InstallFailedReason), "the post-install script failed")
			return s, "no space left"
		},
		"a command that prints its input": func(r *rig) (*server, string) {
			s := r.addServer(sshhost.Hardware{})
			r.addMachine("worker", r.byCommand(`echo "fetching $1"; cat "$2"; echo all is well`))
			s.await(infrav1.InstallFailedReason)
			return s, "does not say IMAGE_URL_DONE"
		},
		"cloud-init": func(r *rig) (*server, string) {
			s := r.addServer(sshhost.Hardware{})
			s.SetCloudInitStatus("error")
			r.addMachine("worker")
			s.reach(infrav1.HostBootstrapping)
			require.NoError(r.t, s.WriteFile("/var/log/cloud-init-output.log", "kubeadm join --token "+joinToken+"\n"+secretLine+"\npreflight failed\n"))
			s.await(infrav1.CloudInitFailedReason)
			return s, "preflight failed"
		},
		"an install that never ends": func(r *rig) (*server, string) {
			s := r.addServer(sshhost.Hardware{})
			s.Hold(sshhost.ExtractImage)
			r.addMachine("worker")
			r.until("the install", func() bool { return s.Installs() == 1 })
			r.clock.skip(61 * time.Minute)
			s.await(infrav1.DeadlineExceededReason)
			return s, "running installimage"
		},
		"a system whose host key is not the one from the install": func(r *rig) (*server, string) {
			s := r.addServer(sshhost.Hardware{})
			r.addMachine("worker")
			s.reach(infrav1.HostBooting)
			require.NoError(r.t, s.WriteFile("/etc/cloud/cloud.cfg.d/zz-werft.cfg", ""))
			r.until("the failure", func() bool {
				if strings.Contains(s.condition(clusterv1.ReadyCondition).Message, "another host key") && !s.inRobot().Rescue {
					r.clock.skip(11 * time.Minute)
				}
				return s.record().State == infrav1.HostFailed
			})
			return s, "another host key"
		},
	}, func(t *testing.T, fail func(*rig) (*server, string)) {
		r := newRig(t)
		s, words := fail(r)
		failure := s.get().Status.LastFailure
		assert.Contains(t, failure.Message+failure.Log, words)
		everything, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.get())
		require.NoError(t, err)
		for _, secret := range []string{secretLine, joinToken, "hunter2", "very-private"} {
			assert.NotContains(t, fmt.Sprint(everything, &r.events), secret)
		}
	})
}
