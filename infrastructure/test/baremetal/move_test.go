package baremetal

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/test/backuptest"
	"github.com/werft-capi/werft/test/movetest"
	"github.com/werft-capi/werft/test/testenv"
)

func (s *server) moveBlock() string { return s.get().Annotations[clusterctlv1.BlockMoveAnnotation] }

func (r *rig) pauseAsClusterctl() {
	pause := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":true}}`))
	require.NoError(r.t, api.Patch(r.t.Context(), r.cluster, pause, client.FieldOwner("clusterctl")))
}

// Not parallel: it labels the CRDs, which another test replaces.
func TestMoveWaitsForAReleaseAndAWipe(t *testing.T) {
	r := newRig(t)
	s, machine := r.provisioned(wipedOnRelease)
	assert.Empty(t, s.moveBlock())
	owner := r.ownerOf(machine)
	edit(t, owner, func(m *clusterv1.Machine) { m.Finalizers = []string{clusterv1.MachineFinalizer} })
	r.delete(owner)
	r.delete(machine)
	s.reach(infrav1.HostReleasing)
	require.Contains(t, s.moveBlock(), "Releasing")

	target := testenv.New(t, testenv.Options{Scheme: provider.Scheme(), CRDPaths: []string{"infrastructure/config/crd"}})
	from, to := movetest.New(t, env, r.ns), movetest.New(t, target, r.ns)
	moved := make(chan error, 1)
	go func() { moved <- from.MoveTo(to) }()
	r.drive(func() []error { return nil }, "clusterctl's pause", func() bool {
		require.Empty(t, moved, "clusterctl has not waited")
		return fresh(t, r.cluster).Spec.Paused != nil
	})
	s.reach(infrav1.HostWiping)
	assert.Contains(t, s.moveBlock(), "Wiping")
	r.until("the block to clear", func() bool { return s.get() == nil || s.moveBlock() == "" })
	require.NoError(t, <-moved)

	assert.True(t, s.DiskIsErased(0))
	arrived := &hostObject{ObjectMeta: r.meta(s.object.Name)}
	require.NoError(t, target.User(t).Reread(arrived))
	record, err := arrived.Record()
	require.NoError(t, err)
	assert.Equal(t, infrav1.HostAvailable, record.State)
	assert.NotContains(t, arrived.Annotations, clusterctlv1.BlockMoveAnnotation)
	assert.Contains(t, fresh(t, owner).Annotations, clusterv1.DeleteMachineAnnotation, "a move drops the Machine's deletion")
	assert.Contains(t, fresh(t, owner).Annotations, clusterv1.RemediateMachineAnnotation)
}

func TestRestoredHostWaitsForTheEndOfThePauseAndThenLiftsItsBlock(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned(wipedOnRelease)
	r.delete(machine)
	s.reach(infrav1.HostWiping)
	r.pauseAsClusterctl()
	backup := backuptest.Take(t, api, r.ns, &infrav1.HetznerBareMetalHostList{})
	backup.Clear(t)
	backup.Restore(t, func(client.Object) {})
	require.NotEmpty(t, s.moveBlock())

	record, commands := s.record(), len(s.Commands())
	r.reconcileTimes(3)
	assert.Equal(t, record, s.record())
	assert.Len(t, s.Commands(), commands, "the source may still be at work")
	r.setPaused(false)
	s.reach(infrav1.HostAvailable)
	assert.Empty(t, s.moveBlock())
}

func TestHostThatWaitsForItsMachineBlocksNoMoveAndAUsersBlockStays(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned()
	s.annotate(infrav1.RebootAnnotation, "")
	s.reach(infrav1.HostRebooting)
	require.NotEmpty(t, s.moveBlock())
	edit(t, machine, func(m *machineObject) { m.Finalizers = nil })
	r.delete(machine)
	s.await(infrav1.MachineNotFoundReason)
	assert.Empty(t, s.moveBlock())

	s.annotate(clusterctlv1.BlockMoveAnnotation, "mine")
	s.annotate(infrav1.ReleaseAnnotation, "true")
	s.reach(infrav1.HostReleasing)
	assert.Equal(t, "mine", s.moveBlock())
}

func TestMachineReleasedDuringAMoveClaimsNoHostAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned()
	r.delete(machine)
	s.reach(infrav1.HostReleasing)
	r.pauseAsClusterctl()
	s.reach(infrav1.HostAvailable)

	// As in a move, the machine is created again without its deletionTimestamp.
	arrived := fresh(t, machine)
	edit(t, machine, func(m *machineObject) { m.Finalizers = nil })
	arrived.ResourceVersion = ""
	r.create(arrived)
	require.NotEmpty(t, arrived.Spec.ProviderID)
	r.setPaused(false)
	r.reconcileTimes(3)
	assert.Nil(t, s.get().Spec.ConsumerRef)
	assert.Equal(t, infrav1.ReleasedDuringMoveReason, conditions.GetReason(fresh(t, machine), infrav1.HostReadyCondition))
	assert.Contains(t, r.ownerOf(machine).Annotations, clusterv1.RemediateMachineAnnotation)
	r.remove(machine)
}

func TestClusterctlsPauseStopsAHostOnceClusterctlHasGivenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned(wipedOnRelease)
	r.delete(machine)
	s.reach(infrav1.HostRescuingToWipe)
	r.pauseAsClusterctl()
	assertStopped := func() {
		t.Helper()
		record, commands := s.record(), len(s.Commands())
		r.reconcileTimes(3)
		assert.True(t, conditions.IsTrue(s.get(), clusterv1.PausedCondition))
		assert.Equal(t, record, s.record())
		assert.Len(t, s.Commands(), commands)
	}

	s.annotate(clusterv1.PausedAnnotation, "")
	assertStopped()
	s.edit(func(h *hostObject) { delete(h.Annotations, clusterv1.PausedAnnotation) })
	r.reconcileTimes(1)
	require.True(t, conditions.IsFalse(s.get(), clusterv1.PausedCondition))
	r.clock.skip(7 * time.Minute)
	assertStopped()
}

func TestBlockOfAHostThatCannotGoOnNamesTheCauseAndTheWayOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, machine := r.provisioned(wipedOnRelease)
	r.delete(machine)
	s.reach(infrav1.HostRescuingToWipe)
	r.delete(&corev1.Secret{ObjectMeta: r.meta(keyRef.Name)})
	cause := s.await(infrav1.SecretNotFoundReason)
	assert.Contains(t, s.moveBlock(), cause)
	assert.Contains(t, s.moveBlock(), "spec.wipeOnRelease")
	version := s.get().ResourceVersion
	r.reconcileTimes(3)
	assert.Equal(t, version, s.get().ResourceVersion)

	s.edit(func(h *hostObject) { h.Spec.WipeOnRelease = false })
	s.reach(infrav1.HostAvailable)
	assert.Empty(t, s.moveBlock())
}
