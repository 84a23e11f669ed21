package baremetal

import (
	"crypto/ed25519"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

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
	r.reconcileTimes(1)
	assert.Contains(t, s.await(infrav1.SecretInvalidReason), "is not the public key")

	r.putKey(keyPair{private: "\ufeff" + strings.ReplaceAll(r.key.private, "\n", "\r\n"), public: r.key.public})
	r.putSecret("hetzner", map[string]string{"user": hetznersim.DefaultRobotUser, "password": "wrong"})
	assert.Contains(t, s.await(infrav1.RobotLoginRejectedReason), "Secret hetzner")
	r.reconcileTimes(5)
	assert.Equal(t, 1, r.sim.Counts(hetznersim.Filter{}).Total())

	require.NoError(t, r.sim.SpendRobotLimit(hetznersim.DefaultRobotUser, "POST /robot/reset/{id}", 50))
	r.putSecret("hetzner", map[string]string{"user": hetznersim.DefaultRobotUser, "password": hetznersim.DefaultRobotPassword})
	assert.Contains(t, s.await(infrav1.WaitingForBudgetReason), "POST /reset")
	requests := r.sim.Counts(hetznersim.Filter{}).Total()
	r.reconcileTimes(3)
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
	require.Empty(t, r.reconcileHosts())
	r.until("the machine's deletion", func() bool { return fresh(t, machine) == nil })
	r.addMachine("eager")
	r.reconcileTimes(1)
	assert.Contains(t, s.await(infrav1.MachineNotFoundReason), infrav1.ReleaseAnnotation)
	r.clock.skip(24 * time.Hour)
	r.reconcileTimes(3)
	assert.NotEmpty(t, s.file("/etc/kubernetes/kubelet.conf"))

	s.annotate(infrav1.ReleaseAnnotation, "true")
	s.reach(infrav1.HostAvailable)
	s.assertNoClusterFiles()
	assert.NotContains(t, s.get().Annotations, infrav1.ReleaseAnnotation)
}
