package baremetal

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

func TestWaitsNameTheirCauseAndEndWithIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServer(sshhost.Hardware{})
	r.addMachine("worker")

	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("open sesame"))
	require.NoError(t, err)
	r.putKey(keyPair{private: string(pem.EncodeToMemory(locked))})
	assert.Contains(t, s.await(infrav1.SecretInvalidReason), "passphrase")
	r.putKey(keyPair{private: r.key.private, public: newKeyPair(t).public})
	r.passes(1)
	assert.Contains(t, s.await(infrav1.SecretInvalidReason), "is not the public key")

	r.putKey(keyPair{private: "\ufeff" + strings.ReplaceAll(r.key.private, "\n", "\r\n"), public: r.key.public})
	r.putSecret("hetzner", map[string]string{"user": hetznersim.DefaultRobotUser, "password": "wrong"})
	assert.Contains(t, s.await(infrav1.RobotLoginRejectedReason), "Secret hetzner")
	r.passes(5)
	assert.Equal(t, 1, r.sim.Counts(hetznersim.Filter{}).Total())

	require.NoError(t, r.sim.SpendRobotLimit(hetznersim.DefaultRobotUser, "POST /robot/reset/{id}", 50))
	r.putSecret("hetzner", map[string]string{"user": hetznersim.DefaultRobotUser, "password": hetznersim.DefaultRobotPassword})
	assert.Contains(t, s.await(infrav1.WaitingForBudgetReason), "POST /reset")
	requests := r.sim.Counts(hetznersim.Filter{}).Total()
	r.passes(3)
	assert.Equal(t, requests, r.sim.Counts(hetznersim.Filter{}).Total(), "waiting for a reset uses up no other limit")
	r.clock.skip(61 * time.Minute)
	r.sim.Advance(61 * time.Minute)
	s.reach(infrav1.HostProvisioned)
}

func TestHostOfAnAbandonedMachineIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned()
	edit(t, machine, func(m *machineObject) { m.Annotations[infrav1.AbandonAnnotation] = "true" })
	r.delete(machine)
	require.Empty(t, r.passHosts())
	r.until("the machine's deletion", func() bool { return fresh(t, machine) == nil })
	r.addMachine("eager")
	r.passes(1)
	assert.Contains(t, s.await(infrav1.MachineNotFoundReason), infrav1.ReleaseAnnotation)
	r.clock.skip(24 * time.Hour)
	r.passes(3)
	assert.NotEmpty(t, s.file("/etc/kubernetes/kubelet.conf"))

	s.annotate(infrav1.ReleaseAnnotation, "true")
	s.reach(infrav1.HostAvailable)
	s.assertNoClusterFiles()
	assert.NotContains(t, s.get().Annotations, infrav1.ReleaseAnnotation)
}

// addAsLeftByCAPH adds a running server, with its host and machine as CAPH stores them.
func (r *rig) addAsLeftByCAPH(name, state string) (*server, *machineObject) {
	s := r.addServer(sshhost.Hardware{Disks: []sshhost.Disk{{System: true, AuthorizedKeys: []string{r.key.public}}, {}}}, func(s *server) {
		status, err := json.Marshal(map[string]any{"provisioningState": state, "ipv4": s.IPv4, "hetznerClusterRef": "demo", "errorCount": 0})
		require.NoError(r.t, err)
		s.object.Spec.CAPHStatus = &runtime.RawExtension{Raw: status}
		s.object.Spec.ConsumerRef = &corev1.ObjectReference{Kind: "HetznerBareMetalMachine", Namespace: r.ns, Name: name}
		s.object.Finalizers = []string{infrav1.OldHetznerBareMetalHostFinalizer}
		s.object.OwnerReferences = []metav1.OwnerReference{{APIVersion: infrav1.GroupVersion.String(), Kind: "HetznerBareMetalMachine", Name: name, UID: "1", Controller: new(true)}}
	})
	require.NoError(r.t, s.WriteFile("/etc/hostname", "bm-"+name+"\n"))
	require.NoError(r.t, s.WriteFile("/etc/kubernetes/kubelet.conf", "credentials"))
	return s, r.addMachine(name, func(m *machineObject) {
		m.Finalizers = []string{infrav1.OldHetznerBareMetalMachineFinalizer}
		m.Annotations = map[string]string{infrav1.HostAnnotation: r.ns + "/" + s.object.Name}
		if state == "provisioned" {
			m.Spec.ProviderID = fmt.Sprintf("hcloud://bm-%d", s.Ref.ID)
		}
	})
}

func TestAdoptionFromCAPH(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.setPaused(true)
	running, runningMachine := r.addAsLeftByCAPH("running", "provisioned")
	halfway, halfwayMachine := r.addAsLeftByCAPH("halfway", "image-installing")
	stripped := r.addServer(sshhost.Hardware{}, func(s *server) { s.object.Spec.CAPHStatus = running.object.Spec.CAPHStatus })
	r.addMachine("eager")
	r.passes(2)
	assert.Equal(t, infrav1.HostProvisioned, running.get().Status.Record.State, "adoption shows while paused")
	assert.Equal(t, infrav1.HostNeedsReview, halfway.get().Status.Record.State)
	assert.Empty(t, running.get().OwnerReferences)

	r.setPaused(false)
	assert.Contains(t, r.provision(running, runningMachine).Status.Addresses, clusterv1.MachineAddress{Type: clusterv1.MachineHostName, Address: "bm-running"})
	assert.Contains(t, halfway.await(string(infrav1.HostNeedsReview)), "image-installing")
	r.until("the first contact", func() bool { return conditions.IsTrue(running.get(), infrav1.SSHKeyCurrentCondition) })
	assert.Len(t, running.record().Claim.System.HostKeys, 1)
	assert.Zero(t, r.sim.Counts(hetznersim.Filter{Writes: true}).Total())

	assert.Contains(t, stripped.await(string(infrav1.HostNeedsReview)), "without a machine")
	r.remove(&machineObject{ObjectMeta: r.meta("eager")})

	for s, machine := range map[*server]*machineObject{running: runningMachine, halfway: halfwayMachine} {
		r.remove(machine)
		s.assertNoClusterFiles()
		assert.Nil(t, s.get().Spec.CAPHStatus)
		assert.Empty(t, s.get().Finalizers)
		assert.Equal(t, 1, s.inRobot().Boots)
	}
}
