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

func TestServersAreFollowedInBatches(t *testing.T) {
	f := newFixture(t)
	var servers []*Server
	// 2 to find the image, and 2 pages.
	assert.Equal(t, 100+2+2, f.requests(func() { servers = f.orderMany(100) }))
	for _, server := range servers {
		assert.True(t, server.Running())
		assert.NoError(t, f.Servers().CheckIdle(server))
	}
	assert.Zero(t, f.requests(f.step), "nothing is read while nothing changes")
	assert.Equal(t, 2*4+2, f.requests(f.restart), "an empty list is read twice")

	assert.Equal(t, 100+4, f.requests(func() {
		for _, server := range f.Servers().Owned("owner") {
			assert.True(t, accepted(f.Servers().Delete(t.Context(), server)))
		}
		f.finish()
	}))
	assert.Empty(t, f.Servers().Owned("owner"))
}

func TestBurstIsListedSeldomAndOnlyItsFailuresArePolled(t *testing.T) {
	f := newFixture(t)
	_, err := f.sim.Inject(hetznersim.Fault{
		Filter: hetznersim.Filter{Route: "POST /servers"}, Times: 1, Effect: hetznersim.Effect{FailAction: "resource_unavailable"},
	})
	require.NoError(t, err)
	for i := range 30 {
		require.True(t, accepted(f.order(fmt.Sprintf("server-%d", i))))
	}
	f.changes = nil
	assert.Equal(t, 1, f.requests(f.step), "a page shows that all are on their way")
	assert.Empty(t, f.changes)

	f.sim.Advance(time.Hour)
	assert.Zero(t, f.requests(f.stepAtOnce), "the next poll is not due")
	f.step()
	assert.Equal(t, 1, f.sim.Counts(hetznersim.Filter{Route: "GET /actions"}).Total())
	assert.Empty(t, f.operations)
	assert.Len(t, f.Servers().Where((*Server).Running), 29)
	assert.Len(t, f.Servers().Owned("owner"), 29)
	assert.True(t, reconcile.HasReason(errOf(f.order("another")), infrav1.SoldOutReason), "the failed action has told why")
}

func TestLargeBurstIsListedWithoutTheServersThatHaveYetToStart(t *testing.T) {
	f := newFixture(t)
	f.fault("POST /servers", 1, hetznersim.Effect{FailAction: "resource_unavailable"})
	for i := range 3 * pageSize {
		require.True(t, accepted(f.order(fmt.Sprintf("server-%d", i))))
	}
	assert.Equal(t, 1, f.requests(f.step))
	assert.Len(t, f.operations, 3*pageSize)

	f.finish()
	assert.Len(t, f.Servers().Where((*Server).Running), 3*pageSize-1)
	f.step()
	assert.Empty(t, f.operations)
	assert.True(t, reconcile.HasReason(errOf(f.order("another")), infrav1.SoldOutReason), "the failed action has told why")
}

func TestLowBudgetIsNotSpentOnPolling(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3300, Refill: time.Hour}))
	require.True(t, accepted(f.order("lone")))
	assert.Equal(t, 1, f.requests(f.step))
	assert.Zero(t, f.requests(f.stepAtOnce))
	assert.Equal(t, 3*f.timing.ResyncPeriod, f.nextResync(f.clock.Now()).Sub(f.schedule.resyncAt))
}

func TestRouteCostsItsRequestAndOnePoll(t *testing.T) {
	f := newFixture(t)
	subnet := Subnet{Range: netip.MustParsePrefix("10.0.0.0/24"), Zone: "eu-central"}
	meta := Meta{Name: "net", Labels: Labels{infrav1.OwnerLabel: "owner"}}
	require.True(t, accepted(f.CreateNetwork(t.Context(), meta, netip.MustParsePrefix("10.0.0.0/16"), subnet)))
	f.finish()
	network := func() *Network { return f.Networks().Owned("owner")[0] }
	route := Route{Destination: netip.MustParsePrefix("10.0.128.0/24"), Gateway: netip.MustParseAddr("10.0.0.2")}
	cost := func(change func(context.Context, *Network, Route) (reconcile.Result, error)) int {
		return f.requests(func() {
			require.True(t, accepted(change(t.Context(), network(), route)))
			f.finish()
		})
	}

	assert.Equal(t, 2, cost(f.AddRoute))
	assert.Equal(t, []Route{route}, network().Routes)
	assert.Error(t, f.Networks().FreshAt(network(), f.clock.Now()), "what follows from our own change is no read")
	f.step()
	assert.NoError(t, f.Networks().FreshAt(network(), f.clock.Now()))

	_, err := f.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Writes: true}, Times: 1, Effect: hetznersim.Effect{FailAction: "action_failed"}})
	require.NoError(t, err)
	assert.Equal(t, 3, cost(f.DeleteRoute), "after a failure the network is read")
	assert.Equal(t, []Route{route}, network().Routes)
}

func TestLateAttachCostsFewPolls(t *testing.T) {
	for servers, most := range map[int]int{1: 20, 40: 10} {
		f := newFixture(t)
		subnet := Subnet{Range: netip.MustParsePrefix("10.0.0.0/24"), Zone: "eu-central"}
		owned := Labels{infrav1.OwnerLabel: "owner"}
		require.True(t, accepted(f.CreateNetwork(t.Context(), Meta{Name: "net", Labels: owned}, netip.MustParsePrefix("10.0.0.0/16"), subnet)))
		f.finish()
		network := f.Networks().Owned("owner")[0]
		image, err := f.Image(t.Context(), "ubuntu-24.04", hcloudgo.ArchitectureX86)
		require.NoError(t, err)
		for i := range servers {
			require.True(t, accepted(f.CreateServer(t.Context(), ServerSpec{
				Name: fmt.Sprint("server-", i), Labels: owned, Type: &ServerType{Name: "cpx22"}, Location: "fsn1", ImageID: image, IPv4: true, NetworkID: network.ID,
			})))
		}
		f.sim.Advance(25 * time.Minute) // They run, and are not yet attached.

		polls := f.requests(func() { f.runFor(time.Minute) })
		t.Logf("%d servers: %d requests in a minute", servers, polls)
		assert.LessOrEqual(t, polls, most)
		assert.Error(t, f.Servers().CheckIdle(f.Servers().Owned("owner")[0]))

		f.finish()
		for _, server := range f.Servers().Owned("owner") {
			assert.NoError(t, f.Servers().CheckIdle(server))
			assert.True(t, server.Private.In(network.ID).IsValid())
		}
	}
}

func TestServerThatAListSkipsIsNotTakenForGone(t *testing.T) {
	f := newFixture(t)
	servers := f.orderMany(60)
	// One on the first page goes between the pages, which moves another from the second to the first.
	f.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		if r.Route == "GET /servers" && strings.Contains(r.URL, "page=2") {
			assert.NoError(t, f.sim.RemoveServer(servers[59].ID))
		}
		return hetznersim.Effect{}
	}})
	f.resync()
	assert.NotNil(t, f.Servers().Get(servers[9].ID))
	assert.Equal(t, 1, f.sim.Counts(hetznersim.Filter{Route: "GET /servers/{id}"}).Total())

	f.sim.SetHooks(hetznersim.Hooks{})
	f.changes = nil
	f.resync()
	assert.Equal(t, []Change{{Kind: KindServer, Meta: servers[59].Meta}}, f.changes)
	assert.Zero(t, f.requests(func() {
		server, err := f.Servers().Confirm(t.Context(), servers[59].ID)
		assert.NoError(t, err)
		assert.Nil(t, server)
	}))
}

func TestChangeBasedOnAnOutdatedReadIsNotSent(t *testing.T) {
	f := newFixture(t)
	old := f.orderMany(1)[0]
	relabel := func() (reconcile.Result, error) {
		return f.Servers().SetLabels(t.Context(), old, Labels{infrav1.OwnerLabel: "owner", "a": "b"})
	}
	assert.True(t, accepted(relabel()))
	assert.Zero(t, f.requests(func() { assert.False(t, accepted(relabel())) }))
	f.step()
	assert.Zero(t, f.requests(func() { assert.False(t, accepted(relabel())) }))
}

func TestSoldOutOfferCostsOneRequestForAllMachines(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.sim.SetOffer("cpx22", "fsn1", hetznersim.Offer{SoldOut: true}))
	for i := range 50 {
		assert.True(t, reconcile.HasReason(errOf(f.order(fmt.Sprintf("server-%d", i))), infrav1.SoldOutReason))
	}
	assert.Equal(t, 1, f.sim.Counts(hetznersim.Filter{Writes: true}).Total())
}

func TestEmptyBudgetDefersNormalWorkWithoutAsking(t *testing.T) {
	f := newFixture(t)
	server := f.orderMany(1)[0]
	require.NoError(t, f.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3500, Refill: time.Hour}))
	f.resync()
	assert.Zero(t, f.requests(func() { assert.True(t, reconcile.HasReason(errOf(f.order("worker")), infrav1.WaitingForBudgetReason)) }))
	assert.True(t, accepted(f.Servers().Delete(WithPriority(t.Context(), PriorityHigh), server)))
}

func TestOrderThatTheBudgetDefersDoesNotProlongASoldOut(t *testing.T) {
	f := newFixture(t)
	f.inject("POST /servers", "resource_unavailable")
	require.True(t, reconcile.HasReason(errOf(f.order("first")), infrav1.SoldOutReason))
	f.clock.Step(f.timing.RefusalBackoff)
	require.NoError(t, f.sim.SetRateLimit(hetznersim.DefaultProject, hetznersim.RateLimit{Spent: 3450, Refill: time.Hour}))
	f.resync()
	for _, name := range []string{"second", "third"} {
		assert.True(t, reconcile.HasReason(errOf(f.order(name)), infrav1.WaitingForBudgetReason), name)
	}
}

func TestRateLimitLeavesTheInventoryUsable(t *testing.T) {
	f := newFixture(t)
	f.changes = nil
	for i := range 6 {
		f.inject("GET /networks", "rate_limit_exceeded")
		f.clock.Step(time.Minute)
		f.schedule.resyncAt, f.budget = f.clock.Now(), newBudget()
		assert.Equal(t, 1, f.requests(func() { f.round(WithPriority(t.Context(), PriorityHigh)) }), "no other kind is tried")
		require.Equal(t, i+1, f.schedule.stopped)
	}
	assert.NoError(t, f.Ready(f.Kinds()...))
	assert.Empty(t, f.changes)
}

func TestOnlyAReadCountsAsSeeing(t *testing.T) {
	f := newFixture(t)
	server := f.orderMany(1)[0]
	assert.True(t, f.Servers().SeenAfter(server, time.Time{}, time.Minute))

	unlock := f.lock()
	f.Servers().invalidate(server.ID)
	unlock()
	assert.False(t, f.Servers().SeenAfter(server, time.Time{}, time.Minute), "the read is still to come")

	f.step()
	require.True(t, accepted(f.Shutdown(t.Context(), server)))
	f.resync()
	assert.False(t, f.Servers().SeenAfter(server, time.Time{}, time.Minute), "the change has only just been asked for")
}

func TestServerIsFoundByItsNameOrItsLabel(t *testing.T) {
	f := newFixture(t)
	id := f.orderMany(2)[0].ID
	relabel := func(machine string) {
		require.True(t, accepted(f.Servers().SetLabels(t.Context(), f.Servers().Get(id), Labels{infrav1.OwnerLabel: "owner", infrav1.MachineNameLabel: machine})))
		f.finish()
	}
	relabel("before")
	relabel("after")
	server := f.Servers().Get(id)
	assert.Same(t, server, f.Servers().ForMachine("owner", "server-0"))
	assert.Same(t, server, f.Servers().ForMachine("owner", "after"))
	assert.Nil(t, f.Servers().ForMachine("owner", "before"))
	assert.Nil(t, f.Servers().ForMachine("another", "server-0"))

	require.True(t, accepted(f.Servers().Delete(t.Context(), server)))
	f.finish()
	assert.Nil(t, f.Servers().ForMachine("owner", "server-0"))
	assert.Len(t, f.Servers().byName, 1)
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

func TestUsersKeysStayOutOfTheInventory(t *testing.T) {
	f := newFixture(t)
	_, err := f.sim.AddSSHKey(hetznersim.DefaultProject, "admin", "")
	require.NoError(t, err)
	for _, owner := range []string{"first", "second"} {
		_, err := f.PlaceholderKey(t.Context(), owner)
		require.NoError(t, err)
	}
	assert.Equal(t, 1, f.requests(f.step), "one list reads both new keys")
	assert.Len(t, f.placeholderKeys().Where(func(*Meta) bool { return true }), 2)
}
