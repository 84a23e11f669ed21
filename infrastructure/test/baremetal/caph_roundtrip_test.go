package baremetal

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
)

// TestSecondAdoptionFromCAPH has hosts that Werft installed go to CAPH and come back. It swaps the CRDs' schemas,
// so it does not run beside other tests.
func TestSecondAdoptionFromCAPH(t *testing.T) {
	runAdoptions(t, map[string]adoptionCase{
		"given to another machine":             {installByWerft, giveToSuccessor, followsTheNewerClaim},
		"given to another, and then to v0.1.0": {installByWerft, giveToSuccessor, repairsTheOverriddenClaim},
		"installed again for its machine":      {installByWerft, installAgain, pinsTheNewSystem},
		"released in the middle of a wipe":     {beginWipe, storeIdle, staysIdle},
		"released":                             {installByWerft, releaseByCAPH, staysIdle},
	})
}

func installByWerft(l *legacy) { l.servers["worker"], _ = l.provisioned() }

func beginWipe(l *legacy) {
	s, machine := l.provisioned(wipedOnRelease)
	l.delete(machine)
	s.reach(infrav1.HostRescuingToWipe)
	require.Empty(l.t, l.reconcileMachines())
	l.servers["worker"] = s
}

func storeIdle(l *legacy) { l.store("worker", l.servers["worker"], caphtest.Host{}) }

func releaseByCAPH(l *legacy) {
	edit(l.t, l.machine("worker"), func(m *machineObject) { m.Finalizers = nil })
	l.delete(l.machine("worker"))
	l.servers["worker"].renameInRobot("worker")
	storeIdle(l)
}

// installByCAPH gives the server another system for a machine.
func (l *legacy) installByCAPH(name string) {
	s := l.servers["worker"]
	s.run("rm /etc/werft-claim /etc/ssh/ssh_host_* && ssh-keygen -A && echo bm-" + name + " >/etc/hostname")
	require.NoError(l.t, l.sim.GuestReboot(s.Ref))
	s.run(`test "$(hostname)" = bm-` + name)
	s.renameInRobot("bm-" + name)
	l.store(name, s, caphtest.Host{State: "provisioned"})
}

func installAgain(l *legacy) { l.installByCAPH("worker") }

func giveToSuccessor(l *legacy) {
	releaseByCAPH(l)
	l.addMachine("successor")
	l.installByCAPH("successor")
}

func followsTheNewerClaim(t *testing.T, l *legacy) {
	s := l.servers["successor"]
	assertNone := s.observeActs()
	l.reconcileTimes(6)
	require.Equal(t, clusterv1.ReadyReason, l.adoption("successor"), "while paused")
	l.assertServes(s, "successor")
	assertNone("the adoption")
}

// repairsTheOverriddenClaim starts from what v0.1.0 made of such a host.
func repairsTheOverriddenClaim(t *testing.T, l *legacy) {
	s := l.servers["successor"]
	s.edit(func(h *hostObject) { h.OwnerReferences, h.Spec.ConsumerRef.Name = nil, "worker" })
	patchStatus(t, s.object, fmt.Sprintf(`{"status":{"record":%s}}`, s.get().Annotations[infrav1.RecordAnnotation]))
	assertNone := s.observeActs()
	l.setPaused(false)
	l.reconcileTimes(8)
	require.Equal(t, clusterv1.ReadyReason, l.adoption("successor"))
	l.assertServes(s, "successor")
	assertNone("the repair")
}

func pinsTheNewSystem(t *testing.T, l *legacy) {
	s := l.servers["worker"]
	assertNone := s.observeActs()
	l.reconcileTimes(6)
	require.Empty(t, s.record().Claim.System.HostKeys, "those of the system that Werft installed")
	l.assertServes(s, "worker")
	assertNone("the adoption")
}

func (l *legacy) assertServes(s *server, machine string) {
	l.setPaused(false)
	l.provision(s, l.machine(machine))
	l.until("the first contact", func() bool { return conditions.IsTrue(s.get(), infrav1.SSHKeyCurrentCondition) })
	assert.Equal(l.t, machine, s.get().Spec.ConsumerRef.Name)
	assert.Equal(l.t, "bm-"+machine, s.record().Claim.Hostname)
	assert.Len(l.t, s.record().Claim.System.HostKeys, 1)
}

func staysIdle(t *testing.T, l *legacy) {
	s := l.servers["worker"]
	s.edit(func(h *hostObject) { h.Spec.WipeOnRelease = true }) // CAPH's schema has dropped it, and the manifest brings it back.
	assertNone := s.observeActs()
	l.setPaused(false)
	l.reconcileTimes(6)
	require.Equal(t, string(infrav1.HostAvailable), s.condition(clusterv1.ReadyCondition).Reason, s.condition(clusterv1.ReadyCondition).Message)
	assert.Nil(t, s.get().Spec.ConsumerRef)
	assertNone("the adoption")
}
