package baremetal

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// downFor restarts the manager after a time, and fails the dials of its first reconcile.
func (r *rig) downFor(d time.Duration) {
	var failing atomic.Bool
	r.options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if failing.Load() {
			return nil, syscall.EHOSTUNREACH
		}
		return r.fleet.Dial(ctx, network, address)
	}
	r.clock.skip(d)
	r.restart()
	failing.Store(true)
	require.Empty(r.t, r.reconcileHosts())
	failing.Store(false)
}

func TestTimeAndAFailedDialProveNothing(t *testing.T) {
	t.Parallel()
	planned := func(r *rig) (*server, *machineObject) {
		s := r.addServer(sshhost.Hardware{})
		machine := r.addMachine("worker", func(m *machineObject) { m.Spec.SSHSpec.NoSSHAfterInstallImage = true })
		s.reach(infrav1.HostBooting)
		r.until("the plan to reboot", func() bool { return s.record().Claim.Reboot != nil })
		return s, machine
	}
	runConcurrently(t, map[string]func(*testing.T, *rig){
		"that a system without SSH has booted": func(t *testing.T, r *rig) {
			s, machine := planned(r)
			r.downFor(time.Hour)
			assert.Equal(t, infrav1.HostBooting, s.record().State)
			r.provision(s, machine)
			r.until("the first boot", func() bool { return !s.inRobot().Rescue })
			assert.Len(t, s.inRobot().Resets, 1)
		},
		"nor does an answer from another rescue system": func(t *testing.T, r *rig) {
			s := r.addServerAs(hetznersim.RobotServer{ReportsHostKeys: true}, sshhost.Hardware{})
			machine := r.addMachine("worker", func(m *machineObject) { m.Spec.SSHSpec.NoSSHAfterInstallImage = true })
			s.reach(infrav1.HostBooting)
			r.until("the plan to reboot", func() bool { return s.record().Claim.Reboot != nil })
			r.rebootIntoRescueByHand(s)
			r.provision(s, machine)
			assert.False(t, s.inRobot().Rescue)
		},
		"nor does a long silence, before any reboot was accepted": func(t *testing.T, r *rig) {
			s, machine := planned(r)
			s.Unplug()
			r.clock.skip(11 * time.Minute)
			r.provision(s, machine)
			assert.Len(t, s.inRobot().Resets, 2)
			r.until("the first boot", func() bool { return !s.inRobot().Rescue })
		},
		"that a state has failed, or that a host needs a reset": func(t *testing.T, r *rig) {
			s := r.addServer(sshhost.Hardware{})
			machine := r.addMachine("worker")
			for _, state := range []infrav1.HostState{infrav1.HostInspecting, infrav1.HostInstalling, infrav1.HostBooting, infrav1.HostBootstrapping} {
				s.reach(state)
				if state == infrav1.HostBooting {
					r.until("the reboot", func() bool { return s.record().Claim.Reboot != nil && s.record().Claim.Reboot.SentAt != nil })
					require.Eventually(t, func() bool { return !s.inRobot().Rescue }, waitTimeout, tick)
				}
				r.downFor(2 * time.Hour)
				require.Equal(t, state, s.record().State)
			}
			r.provision(s, machine)
			assert.Len(t, s.inRobot().Resets, 1)

			r.delete(machine)
			s.reach(infrav1.HostReleasing)
			r.downFor(time.Hour)
			require.Equal(t, infrav1.HostReleasing, s.record().State)
		},
	}, func(t *testing.T, check func(*testing.T, *rig)) { check(t, newRig(t)) })
}

func TestOneReplyOfRobotDecidesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	failOnce := func(route, code string) {
		_, err := r.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: route}, Times: 1, Effect: hetznersim.Effect{Error: code}})
		require.NoError(t, err)
	}
	s := r.addServerAs(hetznersim.RobotServer{ResetTypes: []string{"hw"}}, sshhost.Hardware{})
	failOnce("GET /robot/server/{id}", "SERVER_NOT_FOUND")
	failOnce("POST /robot/reset/{id}", "RESET_FAILED")
	machine := r.provision(s, r.addMachine("worker"))

	failOnce("POST /robot/server/{id}", "SERVER_NOT_FOUND")
	r.remove(machine)
	assert.Equal(t, "worker", s.inRobot().Name)
}

func TestClaimOfAVanishedMachine(t *testing.T) {
	t.Parallel()
	// A deletion that overtakes the finalizer's patch removes the machine as this does.
	vanish := func(r *rig, machine *machineObject) {
		edit(r.t, machine, func(m *machineObject) { m.Finalizers = nil })
		r.delete(machine)
	}
	for hostReconciles := range 2 {
		t.Run(fmt.Sprintf("is dropped after %d reconciles of the host", hostReconciles), func(t *testing.T) {
			r := newRig(t)
			s := r.addServer(sshhost.Hardware{})
			assertNone, machine := s.observeActs(), r.addMachine("worker")
			require.Empty(t, r.reconcileMachines())
			require.NotNil(t, s.get().Spec.ConsumerRef)
			for range hostReconciles {
				require.Empty(t, r.reconcileHosts())
			}
			vanish(r, machine)
			s.await(string(infrav1.HostAvailable))
			assert.Nil(t, s.get().Spec.ConsumerRef)
			assert.Empty(t, s.get().Finalizers)
			assertNone("the claim")
		})
	}
	t.Run("is kept if work may have begun", func(t *testing.T) {
		r := newRig(t)
		s := r.addServer(sshhost.Hardware{}, func(s *server) { s.object.Spec.ConsumerRef = &corev1.ObjectReference{Name: "late"} })
		s.await(infrav1.MachineNotFoundReason)
	})
}

func TestAnnotationsAreReadInOneWay(t *testing.T) {
	t.Parallel()
	annotate := func(meta *metav1.ObjectMeta, key, value string) { metav1.SetMetaDataAnnotation(meta, key, value) }
	runConcurrently(t, map[string]func(*testing.T, *rig){
		"abandon and release": func(t *testing.T, r *rig) {
			s, machine := r.provisioned(wipedOnRelease)
			assertNone := s.observeActs()
			edit(t, machine, func(m *machineObject) { annotate(&m.ObjectMeta, infrav1.AbandonAnnotation, "ture") })
			r.delete(machine)
			r.reconcileTimes(3)
			assert.Equal(t, infrav1.InvalidAnnotationReason, conditions.GetReason(fresh(t, machine), clusterv1.DeletingCondition))
			assert.Equal(t, infrav1.HostProvisioned, s.record().State)
			edit(t, machine, func(m *machineObject) { annotate(&m.ObjectMeta, infrav1.AbandonAnnotation, "True") })
			require.Empty(t, r.reconcileHosts())
			s.await(infrav1.MachineNotFoundReason)
			r.until("the machine's deletion", func() bool { return fresh(t, machine) == nil })

			s.annotate(infrav1.ReleaseAnnotation, "please")
			s.await(infrav1.InvalidAnnotationReason)
			s.annotate(infrav1.ReleaseAnnotation, " TRUE\n")
			s.reach(infrav1.HostReleasing)

			s.annotate(infrav1.AbandonAnnotation, "ture")
			r.delete(s.object)
			r.reconcileTimes(3)
			assert.Equal(t, infrav1.InvalidAnnotationReason, s.condition(clusterv1.DeletingCondition).Reason)
			s.annotate(infrav1.AbandonAnnotation, "True")
			r.until("the host's deletion", func() bool { return s.get() == nil })
			assertNone("abandoning")
		},
		"the name and providerID of a new machine": func(t *testing.T, r *rig) {
			set := func(hrobot, constant string) {
				edit(t, r.infra, func(c *infrav1.HetznerCluster) { annotate(&c.ObjectMeta, infrav1.HRobotProviderIDAnnotation, hrobot) })
				edit(t, r.cluster, func(c *clusterv1.Cluster) { annotate(&c.ObjectMeta, infrav1.ConstantHostnameAnnotation, constant) })
			}
			s := r.addServer(sshhost.Hardware{})
			assertNone, machine := s.observeActs(), r.addMachine("worker")
			set("ture", "ture")
			r.reconcileTimes(2)
			assert.Contains(t, conditions.GetMessage(fresh(t, machine), infrav1.HostReadyCondition), infrav1.HRobotProviderIDAnnotation)
			set("True", "ture")
			assert.Contains(t, s.await(infrav1.InvalidAnnotationReason), infrav1.ConstantHostnameAnnotation)
			assertNone("an unreadable value")
			set("True", "True")
			assert.Equal(t, fmt.Sprint("hrobot://", s.Ref.ID), r.provision(s, machine).Spec.ProviderID)
			assert.Equal(t, fmt.Sprint("bm-demo-", s.Ref.ID), s.inRobot().Name)
		},
		"but not those of one that runs, even if its record is lost": func(t *testing.T, r *rig) {
			s, machine := r.provisioned()
			edit(t, r.infra, func(c *infrav1.HetznerCluster) { annotate(&c.ObjectMeta, infrav1.HRobotProviderIDAnnotation, "ture") })
			edit(t, r.cluster, func(c *clusterv1.Cluster) { annotate(&c.ObjectMeta, infrav1.ConstantHostnameAnnotation, "True") })
			s.rewriteRecord(func(record *infrav1.HostRecord) { *record = infrav1.HostRecord{} })
			r.reconcileTimes(4)
			now := r.provision(s, machine)
			assert.Equal(t, machine.Spec.ProviderID, now.Spec.ProviderID)
			assert.Equal(t, machine.Status.Addresses, now.Status.Addresses)
		},
	}, func(t *testing.T, check func(*testing.T, *rig)) { check(t, newRig(t)) })
}
