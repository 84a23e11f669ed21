package baremetal

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

// countingClient counts the patches of hosts and machines.
type countingClient struct {
	client.Client
	patches, statusPatches, conflicts int
	// before, unless nil, runs once, ahead of the next patch of a host's record.
	before func()
}

func (c *countingClient) count(counter *int, err error) error {
	if *counter++; apierrors.IsConflict(err) {
		c.conflicts++
	}
	return err
}

func (c *countingClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if _, isHost := obj.(*hostObject); isHost && c.before != nil {
		c.before()
		c.before = nil
	}
	return c.count(&c.patches, c.Client.Patch(ctx, obj, patch, opts...))
}

func (c *countingClient) Status() client.SubResourceWriter {
	return countingStatus{c.Client.Status(), c}
}

type countingStatus struct {
	client.SubResourceWriter
	of *countingClient
}

func (s countingStatus) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.of.count(&s.of.statusPatches, s.SubResourceWriter.Patch(ctx, obj, patch, opts...))
}

func (r *rig) countWrites() *countingClient {
	counter := &countingClient{Client: r.client}
	r.client = counter
	r.restart()
	return counter
}

func TestNoWriteConflictsWithOurOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	writes := r.countWrites()
	s, machine := r.provisioned()
	r.remove(machine)

	assert.Zero(t, writes.conflicts)
	assert.GreaterOrEqual(t, int64(writes.statusPatches), s.record().Revision, "each record is copied to status")
}

func TestEditDuringAReconcileIsNeitherLostNorTakenForSeen(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	writes := r.countWrites()
	s := r.addServer(sshhost.Hardware{})
	r.addMachine("worker")
	s.reach(infrav1.HostRescuing)
	before := s.get()

	writes.before = func() { s.edit(func(h *hostObject) { h.Spec.Description = "edited" }) }
	require.Empty(t, r.reconcileHosts())
	after := s.get()
	require.Equal(t, "edited", after.Spec.Description)
	assert.NotNil(t, after.Status.Record.Claim.Reboot, "the record is saved all the same")
	assert.Equal(t, before.Generation, after.Status.ObservedGeneration)
	assert.Equal(t, before.Generation, s.condition(clusterv1.ReadyCondition).ObservedGeneration)

	require.Empty(t, r.reconcileHosts())
	assert.Equal(t, after.Generation, s.get().Status.ObservedGeneration)
}

func TestEditJustBeforeAnInstallStopsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.addServer(sshhost.Hardware{})
	r.addMachine("worker")
	s.reach(infrav1.HostInstalling)

	var once sync.Once
	s.SetCommandHook(func(string) sshhost.Drop {
		once.Do(func() {
			assert.NoError(t, api.Patch(t.Context(), &hostObject{ObjectMeta: r.meta(s.object.Name)}, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"description":"edited"}}`))))
		})
		return sshhost.Keep
	})
	require.Empty(t, r.reconcileHosts())
	assert.Contains(t, s.condition(clusterv1.ReadyCondition).Message, "has just changed")
	s.assertUntouched(0, 1)
}

// resettingServer returns the address of a server that resets each connection once it has sent something.
func resettingServer(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

// Go's error for a reset names the connection's local port, which is another in each try.
func TestLastingConnectionResetsCauseNoWrites(t *testing.T) {
	t.Parallel()
	breakRobot := func(r *rig) {
		leases := fake.NewClientBuilder().WithScheme(env.Scheme).Build()
		login := robot.LoginLease{APIReader: leases, Writer: forgetfulWriter{leases}, Namespace: r.ns}
		r.hosts.Robot = robot.NewAccounts("http://"+resettingServer(r.t), &r.clock, login)
	}
	breakSSH := func(r *rig) {
		address := resettingServer(r.t)
		r.hosts.Options.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}
	runConcurrently(t, map[string]func(*rig, *server, *machineObject) (want string){
		"Robot, while preparing": func(r *rig, _ *server, _ *machineObject) string {
			breakRobot(r)
			return "Robot does not answer"
		},
		"Robot, while releasing": func(r *rig, s *server, machine *machineObject) string {
			s.reach(infrav1.HostInspecting)
			breakRobot(r)
			r.delete(machine)
			return "updating Robot: Robot does not answer"
		},
		"SSH, in the rescue system": func(r *rig, s *server, _ *machineObject) string {
			s.reach(infrav1.HostInspecting)
			breakSSH(r)
			return "SSH does not answer"
		},
	}, func(t *testing.T, breakIt func(*rig, *server, *machineObject) string) {
		r := newRig(t)
		writes := r.countWrites()
		s, machine := r.addServer(sshhost.Hardware{}), r.addMachine("worker")
		want := breakIt(r, s, machine)
		r.until("the machine to say: "+want, func() bool {
			return strings.Contains(conditions.GetMessage(fresh(t, machine), clusterv1.ReadyCondition), want)
		})
		before := writes.patches + writes.statusPatches
		r.reconcileTimes(5)
		assert.Equal(t, before, writes.patches+writes.statusPatches)
	})
}

// forgetfulWriter creates nothing, so that logins without a reply never add up to a pause.
type forgetfulWriter struct{ client.Writer }

func (forgetfulWriter) Create(context.Context, client.Object, ...client.CreateOption) error {
	return nil
}
