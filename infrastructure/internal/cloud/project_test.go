package cloud

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hold"
	"github.com/werft-capi/werft/test/hetznersim"
)

// bench is a project whose rounds the test runs itself, on a simulator whose actions take minutes of
// a clock that the test moves. So every request count is exact.
type bench struct {
	*Project
	t       *testing.T
	sim     *hetznersim.Simulator
	changes []Change
}

func newBench(t *testing.T) *bench {
	sim, err := hetznersim.Start(hetznersim.Options{Timing: hetznersim.Timing{Action: 10 * time.Minute}})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	b := &bench{t: t, sim: sim}
	b.restart()
	return b
}

func (b *bench) restart() {
	options := NewPool(Options{Endpoint: b.sim.CloudEndpoint(), Timing: Timing{Settle: time.Hour, Slow: time.Hour}}).options
	b.Project = newProject(hetznersim.DefaultToken, options, func(c Change) { b.changes = append(b.changes, c) }, func() {})
	b.fullRead()
}

func (b *bench) fullRead() {
	b.schedule.cycle = time.Now()
	b.step()
}

func (b *bench) step() {
	cost, err := b.round(Urgent(b.t.Context()))
	b.plan(cost, err)
	require.NoError(b.t, err)
}

// finish lets all actions end, and runs a round.
func (b *bench) finish() {
	b.sim.Advance(time.Hour)
	b.step()
}

// requests returns the number of requests that work makes.
func (b *bench) requests(work func()) int {
	b.sim.ResetRequests()
	work()
	return b.sim.Counts(hetznersim.Filter{}).Total()
}

func (b *bench) order(name string) error {
	image, err := b.Image(b.t.Context(), "ubuntu-24.04", hcloud.ArchitectureX86)
	require.NoError(b.t, err)
	return b.CreateServer(b.t.Context(), ServerOrder{
		Name: name, Labels: Labels{infrav1.OwnerLabel: "owner"}, Type: "cpx22", Location: "fsn1", ImageID: image, IPv4: true,
	})
}

func (b *bench) orderMany(count int) []*Server {
	for i := range count {
		_, accepted := Accepted(b.order(fmt.Sprintf("server-%d", i)))
		require.True(b.t, accepted)
	}
	b.finish()
	return b.Servers.Owned("owner")
}

func TestServersAreFollowedInBatches(t *testing.T) {
	b := newBench(t)
	var servers []*Server
	// 2 to find the image, 4 for each of the two actions of a create, and 2 pages.
	assert.Equal(t, 100+2+4+4+2, b.requests(func() { servers = b.orderMany(100) }))
	for _, server := range servers {
		assert.True(t, server.Running())
		assert.NoError(t, b.Servers.Idle(server))
	}
	assert.Zero(t, b.requests(b.step), "nothing is read while nothing changes")
	assert.Equal(t, 4+2, b.requests(b.restart))

	assert.Equal(t, 100+4, b.requests(func() {
		for _, server := range b.Servers.Owned("owner") {
			assert.True(t, MayHaveRun(b.Servers.Delete(t.Context(), server)))
		}
		b.finish()
	}))
	assert.Empty(t, b.Servers.Owned("owner"))
}

func TestServerThatAListSkipsIsNotTakenForGone(t *testing.T) {
	b := newBench(t)
	servers := b.orderMany(60)
	// One on the first page goes between the pages, which moves another from the second to the first.
	b.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		if r.Route == "GET /servers" && strings.Contains(r.URL, "page=2") {
			assert.NoError(t, b.sim.RemoveServer(servers[59].ID))
		}
		return hetznersim.Effect{}
	}})
	b.fullRead()
	assert.NotNil(t, b.Servers.Get(servers[9].ID))
	assert.Equal(t, 1, b.sim.Counts(hetznersim.Filter{Route: "GET /servers/{id}"}).Total())

	b.sim.SetHooks(hetznersim.Hooks{})
	b.changes = nil
	b.fullRead()
	assert.Equal(t, []Change{{Kind: KindServer, Meta: servers[59].Meta}}, b.changes)
	assert.Zero(t, b.requests(func() {
		server, err := b.Servers.Confirm(t.Context(), servers[59].ID)
		assert.NoError(t, err)
		assert.Nil(t, server)
	}))
}

func TestChangeBasedOnAnOutdatedReadIsNotSent(t *testing.T) {
	b := newBench(t)
	old := b.orderMany(1)[0]
	relabel := func() error {
		return b.Servers.SetLabels(t.Context(), old, Labels{infrav1.OwnerLabel: "owner", "a": "b"})
	}
	assert.True(t, MayHaveRun(relabel()))
	assert.Zero(t, b.requests(func() { assert.False(t, MayHaveRun(relabel())) }))
	b.step()
	assert.Zero(t, b.requests(func() { assert.False(t, MayHaveRun(relabel())) }))
}

func TestSoldOutOfferCostsOneRequestForAllMachines(t *testing.T) {
	b := newBench(t)
	require.NoError(t, b.sim.SetOffer("cpx22", "fsn1", hetznersim.Offer{SoldOut: true}))
	for i := range 50 {
		assert.True(t, hold.Is(b.order(fmt.Sprintf("server-%d", i)), infrav1.SoldOutReason))
	}
	assert.Equal(t, 1, b.sim.Counts(hetznersim.Filter{Writes: true}).Total())
}

func TestEmptyBudgetHoldsOrdinaryWorkWithoutAsking(t *testing.T) {
	b := newBench(t)
	server := b.orderMany(1)[0]
	require.NoError(t, b.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3500, Refill: time.Hour}))
	b.fullRead()
	assert.Zero(t, b.requests(func() { assert.True(t, hold.Is(b.order("worker"), infrav1.WaitingForBudgetReason)) }))
	assert.True(t, MayHaveRun(b.Servers.Delete(Urgent(t.Context()), server)))
}

func TestProjectIsSharedAndEndsWithItsLastUser(t *testing.T) {
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	defer sim.Close()
	pool := NewPool(Options{Endpoint: sim.CloudEndpoint()})
	ctx, cancel := context.WithCancel(t.Context())
	defer func() {
		cancel()
		assert.NoError(t, pool.Start(ctx))
	}()

	shared := pool.Acquire("a", hetznersim.DefaultToken)
	assert.Same(t, shared, pool.Acquire("b", hetznersim.DefaultToken))
	pool.Release("a")
	assert.Same(t, shared, pool.Acquire("b", hetznersim.DefaultToken))
	assert.NotSame(t, shared, pool.Acquire("b", "rotated"))
	assert.Len(t, pool.projects, 1)
}
