package hcloud

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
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

// step runs a round in which, if there is a rush, its look is due.
func (b *bench) step() {
	b.rush.nextLook = time.Time{}
	b.stepAtOnce()
}

func (b *bench) stepAtOnce() {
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

// inject has the next request to a route fail.
func (b *bench) inject(route, code string) {
	_, err := b.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: route}, Times: 1, Effect: hetznersim.Effect{Error: code}})
	require.NoError(b.t, err)
}

func (b *bench) order(name string) error {
	image, err := b.Image(b.t.Context(), "ubuntu-24.04", hcloudgo.ArchitectureX86)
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
	// 2 to find the image, and 2 pages.
	assert.Equal(t, 100+2+2, b.requests(func() { servers = b.orderMany(100) }))
	for _, server := range servers {
		assert.True(t, server.Running())
		assert.NoError(t, b.Servers.Idle(server))
	}
	assert.Zero(t, b.requests(b.step), "nothing is read while nothing changes")
	assert.Equal(t, 2*4+2, b.requests(b.restart), "an empty list is read twice")

	assert.Equal(t, 100+4, b.requests(func() {
		for _, server := range b.Servers.Owned("owner") {
			assert.True(t, MayHaveRun(b.Servers.Delete(t.Context(), server)))
		}
		b.finish()
	}))
	assert.Empty(t, b.Servers.Owned("owner"))
}

func TestRushIsLookedAtSeldomAndOnlyItsFailuresArePolled(t *testing.T) {
	b := newBench(t)
	_, err := b.sim.Inject(hetznersim.Fault{
		Filter: hetznersim.Filter{Route: "POST /servers"}, Times: 1, Effect: hetznersim.Effect{FailAction: "resource_unavailable"},
	})
	require.NoError(t, err)
	for i := range 30 {
		require.True(t, MayHaveRun(b.order(fmt.Sprintf("server-%d", i))))
	}
	b.changes = nil
	assert.Equal(t, 1, b.requests(b.step), "a page shows that all are on their way")
	assert.Empty(t, b.changes)

	b.sim.Advance(time.Hour)
	assert.Zero(t, b.requests(b.stepAtOnce), "the next look is not due")
	b.step()
	assert.Equal(t, 1, b.sim.Counts(hetznersim.Filter{Route: "GET /actions"}).Total())
	assert.Empty(t, b.operations)
	assert.Len(t, b.Servers.Where((*Server).Running), 29)
	assert.Len(t, b.Servers.Owned("owner"), 29)
	assert.True(t, reconcile.HasReason(b.order("another"), infrav1.SoldOutReason), "the failed action has told why")
}

func TestLowBudgetIsNotSpentOnLooking(t *testing.T) {
	b := newBench(t)
	require.NoError(t, b.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3300, Refill: time.Hour}))
	require.True(t, MayHaveRun(b.order("lone")))
	assert.Equal(t, 1, b.requests(b.step))
	assert.Zero(t, b.requests(b.stepAtOnce))
	assert.Equal(t, 3*b.timing.Slow, b.nextCycle(time.Now()).Sub(b.schedule.cycle))
}

func TestRouteCostsItsRequestAndOnePoll(t *testing.T) {
	b := newBench(t)
	subnet := Subnet{Range: netip.MustParsePrefix("10.0.0.0/24"), Zone: "eu-central"}
	meta := Meta{Name: "net", Labels: Labels{infrav1.OwnerLabel: "owner"}}
	require.True(t, MayHaveRun(b.CreateNetwork(t.Context(), meta, netip.MustParsePrefix("10.0.0.0/16"), subnet)))
	b.finish()
	network := func() *Network { return b.Networks.Owned("owner")[0] }
	route := Route{Destination: netip.MustParsePrefix("10.0.128.0/24"), Gateway: netip.MustParseAddr("10.0.0.2")}
	cost := func(change func(context.Context, *Network, Route) error) int {
		return b.requests(func() {
			require.True(t, MayHaveRun(change(t.Context(), network(), route)))
			b.finish()
		})
	}

	assert.Equal(t, 2, cost(b.AddRoute))
	assert.Equal(t, []Route{route}, network().Routes)
	assert.Error(t, b.Networks.Fresh(network(), time.Now()), "what follows from our own change is no read")
	b.step()
	assert.NoError(t, b.Networks.Fresh(network(), time.Now()))

	_, err := b.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Writes: true}, Times: 1, Effect: hetznersim.Effect{FailAction: "action_failed"}})
	require.NoError(t, err)
	assert.Equal(t, 3, cost(b.DeleteRoute), "after a failure the network is read")
	assert.Equal(t, []Route{route}, network().Routes)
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
		assert.True(t, reconcile.HasReason(b.order(fmt.Sprintf("server-%d", i)), infrav1.SoldOutReason))
	}
	assert.Equal(t, 1, b.sim.Counts(hetznersim.Filter{Writes: true}).Total())
}

func TestEmptyBudgetHoldsOrdinaryWorkWithoutAsking(t *testing.T) {
	b := newBench(t)
	server := b.orderMany(1)[0]
	require.NoError(t, b.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3500, Refill: time.Hour}))
	b.fullRead()
	assert.Zero(t, b.requests(func() { assert.True(t, reconcile.HasReason(b.order("worker"), infrav1.WaitingForBudgetReason)) }))
	assert.True(t, MayHaveRun(b.Servers.Delete(Urgent(t.Context()), server)))
}

func TestOrderThatTheBudgetHoldsDoesNotProlongASoldOut(t *testing.T) {
	b := newBench(t)
	b.inject("POST /servers", "resource_unavailable")
	require.True(t, reconcile.HasReason(b.order("first"), infrav1.SoldOutReason))
	for _, known := range b.refusals {
		known.until = time.Now()
	}
	require.NoError(t, b.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3450, Refill: time.Hour}))
	b.fullRead()
	for _, name := range []string{"second", "third"} {
		assert.True(t, reconcile.HasReason(b.order(name), infrav1.WaitingForBudgetReason), name)
	}
}

func TestRateLimitLeavesTheInventoryUsable(t *testing.T) {
	b := newBench(t)
	b.changes = nil
	for range 2 * patience {
		b.inject("GET /networks", "rate_limit_exceeded")
		b.schedule.cycle, b.budget = time.Now(), budget{}
		cost, err := b.round(Urgent(t.Context()))
		require.True(t, reconcile.HasReason(err, infrav1.WaitingForBudgetReason), err)
		b.plan(cost, err)
	}
	assert.NoError(t, b.Ready())
	assert.Empty(t, b.changes)
}

func TestOnlyAReadCountsAsSeeing(t *testing.T) {
	b := newBench(t)
	server := b.orderMany(1)[0]
	assert.True(t, b.Servers.SeenLater(server, time.Time{}, time.Minute))

	unlock := b.lock()
	b.Servers.outdate(server.ID)
	unlock()
	assert.False(t, b.Servers.SeenLater(server, time.Time{}, time.Minute), "the read is still to come")

	b.step()
	require.True(t, MayHaveRun(b.Shutdown(t.Context(), server)))
	b.fullRead()
	assert.False(t, b.Servers.SeenLater(server, time.Time{}, time.Minute), "the change has only just been asked for")
}

func TestServerIsFoundByItsNameOrItsLabel(t *testing.T) {
	b := newBench(t)
	id := b.orderMany(2)[0].ID
	relabel := func(machine string) {
		require.True(t, MayHaveRun(b.Servers.SetLabels(t.Context(), b.Servers.Get(id), Labels{infrav1.OwnerLabel: "owner", infrav1.MachineNameLabel: machine})))
		b.finish()
	}
	relabel("before")
	relabel("after")
	server := b.Servers.Get(id)
	assert.Same(t, server, b.Servers.ForMachine("owner", "server-0"))
	assert.Same(t, server, b.Servers.ForMachine("owner", "after"))
	assert.Nil(t, b.Servers.ForMachine("owner", "before"))
	assert.Nil(t, b.Servers.ForMachine("another", "server-0"))

	require.True(t, MayHaveRun(b.Servers.Delete(t.Context(), server)))
	b.finish()
	assert.Nil(t, b.Servers.ForMachine("owner", "server-0"))
	assert.Len(t, b.Servers.called, 1)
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
