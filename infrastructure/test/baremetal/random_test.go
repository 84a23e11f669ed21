package baremetal

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/faulttest"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

var seeds = flag.Uint64("seeds", 4, "how many seeds TestRandomFaults runs")

// TestRandomFaults has machines come and go on one host and restores the objects from earlier moments,
// while Robot, SSH and the API server fail. A node that has been ready is not touched until the user
// deletes its machine or confirms a review, and nothing is installed twice or stuck.
func TestRandomFaults(t *testing.T) {
	t.Parallel()
	var total faulttest.Counts
	t.Cleanup(func() {
		// Printed, not logged, so that it shows without -v.
		fmt.Printf("Random faults on bare metal: %s.\n", &total)
	})
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed+1), func(t *testing.T) {
			t.Parallel()
			total.Add("seeds")
			newRandomRun(t, seed+1, &total).run()
		})
	}
}

// randomRun plays the user and Cluster API for one seed.
type randomRun struct {
	*rig
	server  *server
	rand    *rand.Rand
	faults  *faulttest.Faults
	backups []hostBackup
	added   int
	// claims holds the ID of each claim that the host has had.
	claims   map[string]bool
	restores int

	// live names the machine whose node runs on the server, and asLive is how the server then looked.
	live   string
	asLive serverCondition
}

// serverCondition is all that the provider could change on a server.
type serverCondition struct {
	name, disk  string
	boots       int
	rescueArmed bool
}

func newRandomRun(t *testing.T, seed uint64, counts *faulttest.Counts) *randomRun {
	r := &randomRun{rig: newRig(t), rand: rand.New(rand.NewPCG(seed, 0)), faults: faulttest.New(seed, counts), claims: map[string]bool{}}
	r.server = r.addServer(sshhost.Hardware{}, func(s *server) { s.object.Spec.WipeOnRelease = seed%2 == 0 })
	r.sim.SetHooks(hetznersim.Hooks{Before: func(request hetznersim.Request) (effect hetznersim.Effect) {
		switch {
		case r.faults.Strikes("errors", request.Route, 0.05):
			effect.Error = "INTERNAL_ERROR"
		case r.faults.Strikes("lost replies", request.Route, 0.1):
			effect.LoseReply = true
		case r.faults.Strikes("false 404s", request.Route, 0.02):
			effect.Error = "SERVER_NOT_FOUND"
		}
		return effect
	}})
	r.server.SetCommandHook(func(string) sshhost.Drop {
		for _, drop := range []sshhost.Drop{sshhost.DropBefore, sshhost.DropAfter} {
			if r.faults.Strikes("dropped connections", fmt.Sprint(drop), 0.03) {
				return drop
			}
		}
		return sshhost.Keep
	})
	r.client = failingClient{managerAPI, r.faults}
	r.restart()
	return r
}

// failingClient fails some patches, before or after they take effect.
type failingClient struct {
	client.Client
	faults *faulttest.Faults
}

func (c failingClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	lost := errors.New("the connection to the API server broke")
	switch {
	case c.faults.Strikes("failed saves", "before", 0.04):
		return lost
	case c.faults.Strikes("failed saves", "after", 0.04):
		return errors.Join(c.Client.Patch(ctx, obj.DeepCopyObject().(client.Object), patch, opts...), lost)
	default:
		return c.Client.Patch(ctx, obj, patch, opts...)
	}
}

func (r *randomRun) run() {
	r.backUp()
	steps := []func(){r.addMachine, r.deleteMachine, r.replaceMachine, r.addAndDeleteMachine, r.restartManager, r.restore, r.confirmReview}
	someSteps := func(most int) {
		for range r.rand.IntN(most + 1) {
			steps[r.rand.IntN(len(steps))]()
			for range r.rand.IntN(16) {
				r.step()
			}
		}
	}
	someSteps(3)
	if len(r.pool().Machines) == 0 || r.rand.IntN(2) == 0 {
		r.replaceMachine()
	}
	r.converge()
	r.restore()
	someSteps(2)
	r.replaceMachine()
	r.converge()

	for _, machine := range r.pool().Machines {
		r.deleteAsUser(&machine)
	}
	r.converge()
	if r.live == "" && r.server.condition(infrav1.CleanedCondition).Reason == infrav1.CredentialsRemovedReason {
		r.server.assertNoClusterFiles()
	}
	r.delete(r.server.object)
	r.await("the host's deletion", func() bool { return r.server.get() == nil })
	assert.LessOrEqual(r.t, r.server.Installs(), len(r.claims)+r.restores, "a claim was installed twice")
	r.server.assertUntouched(1)
}

func (r *randomRun) observe() serverCondition {
	inRobot := r.server.inRobot()
	return serverCondition{name: inRobot.Name, disk: r.server.DiskDigest(0), boots: inRobot.Boots, rescueArmed: inRobot.RescueArmed}
}

// step runs each reconciler once, and lets time pass if nothing has changed.
func (r *randomRun) step() {
	before := r.versions()
	r.reconcileAll()
	if r.live != "" {
		r.faults.Add("checks of a live disk")
		require.Equal(r.t, r.asLive, r.observe(), "the live node of %s was touched\n%s", r.live, &r.events)
	}
	if r.server.get() == nil {
		return
	}
	record := r.server.record()
	if record.Claim != nil {
		r.claims[record.Claim.ID] = true
	}
	if record.State == infrav1.HostFailed {
		if machine := r.machineOfHost(); machine != nil && machine.DeletionTimestamp.IsZero() {
			r.faults.Add("machines replaced after a failure")
			r.delete(machine) // As its MachineHealthCheck would, and without the user's leave to touch a live node.
		}
	}
	if machine := r.machineOfHost(); r.live == "" && machine != nil && machine.DeletionTimestamp.IsZero() &&
		conditions.IsTrue(machine, clusterv1.ReadyCondition) && r.server.inRobot().Name == record.Claim.Hostname && r.runs(record.Claim) {
		r.live, r.asLive = machine.Name, r.observe()
	}
	if r.versions() != before {
		r.backUp()
		return
	}
	time.Sleep(tick / 4)
	r.skip(15 * time.Second)
}

// runs reports whether the server runs a claim's system, with its credentials.
func (r *randomRun) runs(claim *infrav1.HostClaim) bool {
	data, _ := r.server.ReadFile("/var/lib/cloud/seed/nocloud-net/user-data")
	inRobot := r.server.inRobot()
	return claim.System != nil && data == bootstrapData && inRobot.On && !inRobot.Rescue && !inRobot.RescueArmed
}

func (r *randomRun) skip(d time.Duration) {
	r.clock.skip(d)
	r.sim.Advance(d)
}

func (r *randomRun) machineOfHost() *machineObject {
	if claim := r.server.record().Claim; claim != nil {
		return fresh(r.t, &machineObject{ObjectMeta: r.meta(claim.Machine)})
	}
	return nil
}

func (r *randomRun) await(what string, done func() bool) {
	for deadline := time.Now().Add(waitTimeout); !done(); r.step() {
		if time.Now().After(deadline) {
			require.FailNow(r.t, "stuck: "+what, "%+v\n%s", r.server.get(), &r.events)
		}
	}
}

// converge runs until each deletion has ended, and the host serves a machine, is free, or needs a review.
func (r *randomRun) converge() {
	r.await("convergence", func() bool {
		machines, ready := r.pool().Machines, r.server.condition(clusterv1.ReadyCondition)
		switch {
		case ready.Reason == infrav1.MachineNotFoundReason:
			r.server.annotate(infrav1.ReleaseAnnotation, "true") // As the message advises.
			return false
		case slices.ContainsFunc(machines, func(m machineObject) bool { return !m.DeletionTimestamp.IsZero() }):
			return false
		case ready.Reason == infrav1.NeedsReviewReason:
			r.faults.Add("reviews")
			return true
		case len(machines) == 0:
			return r.server.record().State == infrav1.HostAvailable
		default:
			machine := r.machineOfHost()
			return machine != nil && conditions.IsTrue(machine, clusterv1.ReadyCondition)
		}
	})
}

func (r *randomRun) addMachine() { r.newMachine() }

func (r *randomRun) newMachine() *machineObject {
	r.added++
	return r.rig.addMachine(fmt.Sprint("machine-", r.added))
}

func (r *randomRun) deleteAsUser(machine *machineObject) {
	if machine.Name == r.live {
		r.live = ""
	}
	require.NoError(r.t, client.IgnoreNotFound(api.Delete(r.t.Context(), machine)))
}

func (r *randomRun) deleteMachine() {
	if machine := r.machineOfHost(); machine != nil {
		r.deleteAsUser(machine)
	}
}

func (r *randomRun) replaceMachine() {
	r.deleteMachine()
	r.addMachine()
}

func (r *randomRun) addAndDeleteMachine() {
	r.faults.Add("quick deletes")
	machine := r.newMachine()
	for range r.rand.IntN(3) {
		r.step()
	}
	r.deleteAsUser(machine)
}

func (r *randomRun) restartManager() {
	r.faults.Add("restarts")
	r.skip(time.Duration(r.rand.IntN(3)) * time.Hour)
	r.restart()
}

func (r *randomRun) confirmReview() {
	if ready := r.server.condition(clusterv1.ReadyCondition); ready.Reason == infrav1.NeedsReviewReason {
		r.live = ""
		r.server.confirm(ready.Message)
	}
}

func (r *randomRun) backUp() { r.backups = append(r.backups, r.server.backUp()) }

// restore goes back to a random backup, in a quarter of the cases with status, as from a snapshot of etcd.
func (r *randomRun) restore() {
	r.faults.Add("restores")
	r.restores++
	r.backups = r.backups[:r.rand.Int()%len(r.backups)+1]
	if backup := r.backups[len(r.backups)-1]; r.rand.IntN(4) == 0 {
		r.server.restoreSnapshot(backup)
	} else {
		r.server.restore(backup)
	}
}
