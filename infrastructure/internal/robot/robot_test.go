package robot_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/test/hetznersim"
)

var valid = robot.Credentials{User: hetznersim.DefaultRobotUser, Password: hetznersim.DefaultRobotPassword}

type rig struct {
	*robot.Accounts
	sim   *hetznersim.Simulator
	clock *clocktesting.FakeClock
}

func newRig(t *testing.T, servers ...hetznersim.RobotServer) rig {
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	for _, server := range servers {
		_, err := sim.AddRobotServer(server)
		require.NoError(t, err)
	}
	clock := clocktesting.NewFakeClock(time.Now())
	return rig{robot.NewAccounts(sim.RobotEndpoint()+"/\n", clock, leaseIn(fake.NewClientBuilder().Build())), sim, clock}
}

func (r rig) skip(d time.Duration) {
	r.clock.Step(d)
	r.sim.Advance(d)
}

func (r rig) requests() int { return r.sim.Counts(hetznersim.Filter{}).Total() }

func newKey(t *testing.T) ssh.PublicKey {
	public, _, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key, err := ssh.NewPublicKey(public)
	require.NoError(t, err)
	return key
}

func TestFirstRejectionStopsAllCalls(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	wrong := r.Client(robot.Credentials{User: valid.User, Password: "wrong"})
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			_, err := wrong.Server(t.Context(), 1)
			assert.ErrorAs(t, err, new(*robot.LoginError))
		})
	}
	callers.Wait()
	assert.Equal(t, 1, r.requests())

	_, err := r.Client(valid).Server(t.Context(), 1)
	require.NoError(t, err, "changed credentials are tried at once")

	r.sim.AddRobotAccount(valid.User, "wrong")
	r.skip(time.Hour)
	_, err = wrong.Server(t.Context(), 1)
	assert.NoError(t, err, "unchanged ones after a long pause")
}

func TestGuessingNeverGetsTheAddressBlocked(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	_, err := r.Client(valid).Server(t.Context(), 1)
	require.NoError(t, err)
	for _, password := range []string{"one", "two", "three", "four"} {
		_, err := r.Client(robot.Credentials{User: valid.User, Password: password}).Server(t.Context(), 1)
		assert.ErrorAs(t, err, new(*robot.LoginError))
	}
	assert.Equal(t, 3, r.requests())
	_, err = r.Client(valid).Server(t.Context(), 1)
	assert.NoError(t, err)
}

func TestBudgetIsKeptPerEndpoint(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	client := r.Client(valid)
	for range 50 {
		_, err := client.Reset(t.Context(), 1, true, nil)
		require.NoError(t, err)
		r.skip(time.Second)
	}
	_, err := client.Reset(t.Context(), 1, true, nil)
	spent, ok := errors.AsType[*robot.BudgetError](err)
	require.True(t, ok, err)
	assert.Zero(t, r.sim.Counts(hetznersim.Filter{}).WithStatus(403))
	_, err = client.Server(t.Context(), 1)
	require.NoError(t, err)

	r.skip(spent.Until.Sub(r.clock.Now()) + time.Minute)
	_, err = client.Reset(t.Context(), 1, true, nil)
	assert.NoError(t, err)
}

func TestLimitSpentByOthersIsNotHammered(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	require.NoError(t, r.sim.SpendRobotLimit(valid.User, "GET /robot/server/{id}", 200))
	for range 3 {
		_, err := r.Client(valid).Server(t.Context(), 1)
		assert.ErrorAs(t, err, new(*robot.BudgetError))
	}
	assert.Equal(t, 1, r.requests())
}

func TestResetNeverSummonsATechnician(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1, ResetTypes: []string{"man"}}, hetznersim.RobotServer{Number: 2, ResetTypes: []string{"hw", "power", "man"}})
	for _, c := range []struct {
		number     int
		hard, sent bool
	}{{1, false, false}, {1, true, false}, {2, false, false}, {2, true, true}} {
		sent, err := r.Client(valid).Reset(t.Context(), c.number, c.hard, nil)
		require.NoError(t, err)
		assert.Equal(t, c.sent, sent, "%+v", c)
	}
	r.skip(time.Second)
	require.NoError(t, r.sim.GuestPowerOff(hetznersim.MachineRef{Robot: true, ID: 2}))
	_, err := r.Client(valid).Reset(t.Context(), 2, false, nil)
	require.NoError(t, err)
	servers := r.sim.State().RobotServers
	assert.Empty(t, servers[0].Resets)
	assert.Equal(t, []string{"hw", "power"}, servers[1].Resets, "a server that is off is switched on")
}

func TestUnansweredResetCountsAsSent(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	_, err := r.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: "POST /robot/reset/{id}"}, Effect: hetznersim.Effect{LoseReply: true}})
	require.NoError(t, err)
	sent, err := r.Client(valid).Reset(t.Context(), 1, true, nil)
	require.NoError(t, err)
	assert.True(t, sent)
	assert.Len(t, r.sim.State().RobotServers[0].Resets, 1)
}

func TestResetWhoseReplyBreaksOffCountsAsSent(t *testing.T) {
	var resets atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost {
			resets.Add(1)
			w.Header().Set("Content-Length", "1000")
		}
		_, _ = io.WriteString(w, `{"reset":{"type":["hw"]}}`)
	}))
	t.Cleanup(server.Close)
	accounts := robot.NewAccounts(server.URL, clocktesting.NewFakeClock(time.Now()), leaseIn(fake.NewClientBuilder().Build()))
	sent, err := accounts.Client(valid).Reset(t.Context(), 1, true, nil)
	require.NoError(t, err)
	assert.True(t, sent)
	assert.EqualValues(t, 1, resets.Load())
}

func TestArmRescueReplacesAnEarlierActivation(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	old, rotated := newKey(t), newKey(t)
	for _, key := range []ssh.PublicKey{old, rotated, rotated} {
		require.NoError(t, r.Client(valid).ArmRescue(t.Context(), 1, "same name", key))
	}
	_, err := r.Client(valid).Reset(t.Context(), 1, true, nil)
	require.NoError(t, err)
	r.skip(time.Second)
	server := r.sim.State().RobotServers[0]
	require.Len(t, server.RescueKeys, 1)
	assert.Contains(t, string(ssh.MarshalAuthorizedKey(rotated)), server.RescueKeys[0])
}

func TestUnknownServerIsNotFound(t *testing.T) {
	_, err := newRig(t).Client(valid).Server(t.Context(), 7)
	assert.True(t, robot.IsNotFound(err))
	assert.ErrorContains(t, err, "SERVER_NOT_FOUND")
}

func TestLastResetIsReservedForOneServer(t *testing.T) {
	r := newRig(t, hetznersim.RobotServer{Number: 1}, hetznersim.RobotServer{Number: 2, ResetTypes: []string{"hw"}})
	client := r.Client(valid)
	for range 49 {
		_, err := client.Reset(t.Context(), 1, true, nil)
		require.NoError(t, err)
		r.skip(time.Second)
	}
	never := func(context.Context) error { return errors.New("prepared for a reset that is not sent") }
	sent, err := client.Reset(t.Context(), 2, false, never)
	require.NoError(t, err)
	require.False(t, sent)

	sent, err = client.Reset(t.Context(), 2, true, func(ctx context.Context) error {
		before := r.requests()
		_, err := client.Reset(ctx, 1, true, never)
		assert.ErrorAs(t, err, new(*robot.BudgetError))
		assert.Equal(t, before, r.requests(), "waiting costs no requests")
		return nil
	})
	require.NoError(t, err, "a reset that was not sent is free again")
	assert.True(t, sent)
}

func TestHostsThatStartTogetherStoreTheirKeyOnce(t *testing.T) {
	r, key := newRig(t), newKey(t)
	var hosts sync.WaitGroup
	for number := 1; number <= 10; number++ {
		_, err := r.sim.AddRobotServer(hetznersim.RobotServer{Number: int64(number)})
		require.NoError(t, err)
		hosts.Go(func() { assert.NoError(t, r.Client(valid).ArmRescue(t.Context(), number, "shared", key)) })
	}
	hosts.Wait()
	listings := func() int { return r.sim.Counts(hetznersim.Filter{Route: "GET /robot/key"}).Total() }
	assert.Equal(t, 1, listings())
	assert.Equal(t, 1, r.sim.Counts(hetznersim.Filter{Route: "POST /robot/key"}).Total())

	r.skip(time.Minute)
	require.NoError(t, r.Client(valid).ArmRescue(t.Context(), 1, "shared", key))
	assert.Equal(t, 2, listings(), "the key may have been deleted since")
}
