package baremetal

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// happyPath is every state that a host passes through when all goes well.
var happyPath = []infrav1.HostState{
	infrav1.HostAvailable, infrav1.HostPreparing, infrav1.HostRescuing, infrav1.HostInspecting, infrav1.HostPreProvisioning,
	infrav1.HostInstalling, infrav1.HostBooting, infrav1.HostBootstrapping, infrav1.HostProvisioned, infrav1.HostRebooting,
	infrav1.HostReleasing, infrav1.HostRescuingToWipe, infrav1.HostWiping,
}

func (r *rig) withPreProvisionCommand(script string) *rig {
	r.options.PreProvisionCommand = filepath.Join(r.options.CommandDir, "check")
	require.NoError(r.t, os.WriteFile(r.options.PreProvisionCommand, []byte("#!/bin/bash\n"+script+"\n"), 0o600))
	r.restart()
	return r
}

// interruption sets a run up, and returns what to do each time the host's record has changed.
type interruption func(*rig, *server) (atEachStep func())

// TestEveryStateSurvives takes a host through all states, and interrupts each step within each.
func TestEveryStateSurvives(t *testing.T) {
	t.Parallel()
	runConcurrently(t, map[string]interruption{
		"a restart":                            func(r *rig, _ *server) func() { return r.restart },
		"a death between acting and saving":    dieBeforeSaving,
		"a lost status":                        loseStatus,
		"a re-apply that strips all it can":    reapply,
		"a pause":                              pause,
		"a connection dropped before a script": dropConnection(sshhost.DropBefore),
		"a connection dropped after a script":  dropConnection(sshhost.DropAfter),
		"a lost reply from Robot":              loseRobotReplies,
	}, func(t *testing.T, interrupt interruption) {
		r := newRig(t).withPreProvisionCommand("true")
		s := r.addServer(sshhost.Hardware{}, wipedOnRelease)
		atEachStep := interrupt(r, s)
		var visited []infrav1.HostState
		var revision int64
		reach := func(what string, done func(infrav1.HostRecord) bool) {
			r.until(what, func() bool {
				record := s.record()
				require.NotEqual(t, infrav1.HostFailed, record.State, "%+v", s.get().Status.LastFailure)
				if record.Revision != revision {
					revision, visited = record.Revision, append(visited, record.State)
					atEachStep()
				}
				return done(record)
			})
		}
		reach("a free host", func(record infrav1.HostRecord) bool { return record.State == infrav1.HostAvailable })
		machine := r.addMachine("worker")
		reach("provisioning", func(infrav1.HostRecord) bool { return fresh(t, machine).Spec.ProviderID != "" })
		assert.Equal(t, bootstrapData, s.file("/var/lib/cloud/seed/nocloud-net/user-data"))

		s.annotate(infrav1.RebootAnnotation, "")
		reach("the reboot", func(infrav1.HostRecord) bool {
			return !metav1.HasAnnotation(s.get().ObjectMeta, infrav1.RebootAnnotation)
		})
		r.delete(machine)
		reach("the release", func(record infrav1.HostRecord) bool {
			return record.State == infrav1.HostAvailable && fresh(t, machine) == nil
		})

		assert.Subset(t, visited, happyPath)
		assert.Equal(t, 1, s.Installs())
		assert.True(t, s.DiskIsErased(0))
		s.assertUntouched(1)
	})
}

// dyingClient fails to save each of a host's records during the first reconcile that tries.
type dyingClient struct {
	client.Client
	// tries counts by revision. A reconcile tries three times.
	tries map[int64]int
}

func (c dyingClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if h, ok := obj.(*hostObject); ok {
		if record, _ := h.Record(); record.Revision > h.Status.Record.Revision {
			if c.tries[record.Revision]++; c.tries[record.Revision] <= 3 {
				return context.Canceled
			}
		}
	}
	return c.Client.Patch(ctx, obj, patch, opts...)
}

func dieBeforeSaving(r *rig, _ *server) func() {
	r.client = dyingClient{managerAPI, map[int64]int{}}
	r.restart()
	return r.restart
}

func loseStatus(r *rig, s *server) func() {
	return func() {
		patchStatus(r.t, s.get(), `{"status":null}`)
		if machine := fresh(r.t, &machineObject{ObjectMeta: r.meta("worker")}); machine != nil {
			patchStatus(r.t, machine, `{"status":null}`)
		}
	}
}

func reapply(r *rig, s *server) func() {
	return func() {
		s.edit(func(h *hostObject) {
			h.Spec.ConsumerRef, h.Labels = nil, nil
			delete(h.Annotations, infrav1.RecordAnnotation)
		})
		if machine := fresh(r.t, &machineObject{ObjectMeta: r.meta("worker")}); machine != nil {
			edit(r.t, machine, func(m *machineObject) { m.Annotations = nil })
		}
	}
}

func pause(r *rig, s *server) func() {
	return func() {
		observe := func() []any { return []any{s.record(), len(s.Commands()), r.sim.Counts(hetznersim.Filter{}).Total()} }
		before := observe()
		r.setPaused(true)
		r.reconcileTimes(2)
		assert.Equal(r.t, before, observe(), "something was done while paused")
		r.setPaused(false)
	}
}

// dropConnection cuts the first use of each script in each state.
func dropConnection(how sshhost.Drop) interruption {
	return func(_ *rig, s *server) func() {
		var mu sync.Mutex
		var state infrav1.HostState
		var seen []string
		s.SetCommandHook(func(command string) sshhost.Drop {
			mu.Lock()
			defer mu.Unlock()
			if slices.Contains(seen, command) {
				return sshhost.Keep
			}
			seen = append(seen, command)
			return how
		})
		return func() {
			now := s.record().State
			mu.Lock()
			defer mu.Unlock()
			if now != state {
				state, seen = now, nil
			}
		}
	}
}

// loseRobotReplies loses the reply to the first write to each route in each state.
func loseRobotReplies(r *rig, s *server) func() {
	var mu sync.Mutex
	var state infrav1.HostState
	var seen []string
	r.sim.SetHooks(hetznersim.Hooks{Before: func(request hetznersim.Request) hetznersim.Effect {
		mu.Lock()
		defer mu.Unlock()
		if strings.HasPrefix(request.Route, "GET") || slices.Contains(seen, request.Route) {
			return hetznersim.Effect{}
		}
		seen = append(seen, request.Route)
		return hetznersim.Effect{LoseReply: true}
	}})
	return func() {
		now := s.record().State
		mu.Lock()
		defer mu.Unlock()
		if now != state {
			state, seen = now, nil
		}
	}
}

func TestDeletionInEveryState(t *testing.T) {
	t.Parallel()
	in := func(state infrav1.HostState) func(*server) { return func(s *server) { s.reach(state) } }
	cases := map[string]func(*server){
		"before the host has noticed the claim": func(s *server) {
			for s.get().Spec.ConsumerRef == nil {
				_, err := s.r.machines.Reconcile(s.r.t.Context(), requestFor(s.r.ns, "worker"))
				require.NoError(s.r.t, err)
			}
		},
		"with rescue activated and the reset refused": func(s *server) {
			_, err := s.r.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: "POST /robot/reset/{id}"}, Times: hetznersim.Always, Effect: hetznersim.Effect{Error: "RESET_MANUAL_ACTIVE"}})
			require.NoError(s.r.t, err)
			s.await(infrav1.RequestRefusedReason)
		},
		"while installimage writes": func(s *server) {
			s.Hold(sshhost.ExtractImage)
			s.r.until("the install", func() bool { return s.Installs() == 1 })
		},
		"while rebooting into the system": func(s *server) {
			s.reach(infrav1.HostBooting)
			s.r.until("the reboot", func() bool { return s.record().Claim.Reboot != nil && s.record().Claim.Reboot.SentAt != nil })
		},
		"Rebooting": func(s *server) {
			s.reach(infrav1.HostProvisioned)
			s.annotate(infrav1.RebootAnnotation, "")
			s.reach(infrav1.HostRebooting)
			s.r.reconcileTimes(2)
		},
		"Failed": func(s *server) {
			s.SetCloudInitStatus("error")
			s.await(infrav1.CloudInitFailedReason)
		},
	}
	for _, state := range happyPath[1 : slices.Index(happyPath, infrav1.HostProvisioned)+1] {
		cases[string(state)] = in(state)
	}
	runConcurrently(t, cases, func(t *testing.T, arrive func(*server)) {
		r := newRig(t).withPreProvisionCommand("true")
		s := r.addServer(sshhost.Hardware{})
		machine := r.addMachine("worker")
		arrive(s)
		installs := s.Installs()
		r.remove(machine)

		r.reconcileTimes(1)
		assert.Equal(t, infrav1.HostAvailable, s.record().State)
		assert.Nil(t, s.get().Spec.ConsumerRef)
		assert.NotEqual(t, metav1.ConditionFalse, s.condition(infrav1.CleanedCondition).Status, s.condition(infrav1.CleanedCondition).Message)
		assert.NotContains(t, s.inRobot().Name, "bm-")
		assert.Equal(t, installs, s.Installs())
		s.assertNoClusterFiles()
		s.assertUntouched(1)
		if installs == 0 {
			s.assertUntouched(0)
		}
	})
}

// In the states after Provisioned the machine is gone or going, so it is the host that is deleted.
func TestDeletionOfTheHostAfterItsMachine(t *testing.T) {
	t.Parallel()
	cases := map[string]infrav1.HostState{}
	for _, state := range happyPath[slices.Index(happyPath, infrav1.HostReleasing):] {
		cases[string(state)] = state
	}
	runConcurrently(t, cases, func(t *testing.T, state infrav1.HostState) {
		r := newRig(t)
		s, machine := r.provisioned(wipedOnRelease)
		r.delete(machine)
		s.reach(state)
		r.delete(s.object)
		r.until("both deletions", func() bool { return s.get() == nil && fresh(t, machine) == nil })
		assert.True(t, s.DiskIsErased(0))
		s.assertUntouched(1)
	})
}
