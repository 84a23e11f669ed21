package hcloud

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// largeProject has eight pages of servers, and is at the start of a resync period and of a count's.
func largeProject(t *testing.T) (*fixture, []*Server) {
	f := newFixture(t)
	f.orderMany(8 * pageSize)
	f.replaceProject()
	f.runFor(time.Second)
	return f, f.Servers().Owned("owner")
}

// byHand returns a client that the inventory knows nothing of.
func (f *fixture) byHand() *hcloudgo.Client {
	return hcloudgo.NewClient(hcloudgo.WithEndpoint(f.sim.CloudEndpoint()), hcloudgo.WithToken(hetznersim.DefaultToken))
}

func TestIdleRequestsDoNotGrowWithTheProject(t *testing.T) {
	f, _ := largeProject(t)
	f.changes = nil
	assert.Equal(t, 60+12*5, f.requests(func() { f.runFor(time.Hour) }), "a count a minute, and a page of each kind in a resync")
	assert.Empty(t, f.changes)
}

func TestChangeOfPowerShowsWithinAMinute(t *testing.T) {
	f, servers := largeProject(t)
	off, deleted := servers[10], servers[120]
	require.NoError(t, f.sim.GuestPowerOff(f.sim.State().Project(hetznersim.DefaultProject).Servers[10].Ref()))
	f.runFor(time.Minute)
	assert.True(t, f.Servers().Get(off.ID).Off(), "no action tells of this")

	require.NoError(t, f.sim.RemoveServer(deleted.ID))
	f.runFor(time.Minute)
	assert.Nil(t, f.Servers().Get(deleted.ID))

	_, _, err := f.byHand().Server.Poweron(t.Context(), &hcloudgo.Server{ID: off.ID})
	require.NoError(t, err)
	f.sim.Advance(time.Hour)
	f.runFor(time.Minute)
	assert.True(t, f.Servers().Get(off.ID).Running())
}

func TestWhatNoCountShowsIsReadAllTheSame(t *testing.T) {
	f, servers := largeProject(t)
	api, owned := f.byHand(), Labels{infrav1.OwnerLabel: "owner"}
	create := func(name string, start bool) int64 {
		created, _, err := api.Server.Create(t.Context(), hcloudgo.ServerCreateOpts{
			Name: name, Labels: owned, ServerType: &hcloudgo.ServerType{Name: "cpx22"}, Image: &hcloudgo.Image{Name: "ubuntu-24.04"}, StartAfterCreate: &start,
		})
		require.NoError(t, err)
		f.sim.Advance(time.Hour)
		return created.Server.ID
	}

	stopped := create("stopped", false)
	f.runFor(f.timing.ResyncPeriod)
	assert.NotNil(t, f.Servers().Get(stopped), "a server that has never run")
	require.NoError(t, f.sim.RemoveServer(stopped))
	f.runFor(f.timing.ResyncPeriod)
	assert.Nil(t, f.Servers().Get(stopped))

	_, _, err := api.Server.Update(t.Context(), &hcloudgo.Server{ID: servers[200].ID}, hcloudgo.ServerUpdateOpts{Name: "renamed"})
	require.NoError(t, err)
	f.runFor(8 * time.Minute)
	assert.Equal(t, "renamed", f.Servers().Get(servers[200].ID).Name, "each count reads another page")

	require.NoError(t, f.sim.RemoveServer(servers[5].ID))
	replacement := create("replacement", true)
	f.runFor(9 * time.Minute)
	assert.Nil(t, f.Servers().Get(servers[5].ID), "two changes that leave the count as it was")
	assert.NotNil(t, f.Servers().Get(replacement))
}

func TestChangedMembershipShowsInTheNextResync(t *testing.T) {
	f, servers := largeProject(t)
	api, first := f.byHand(), &hcloudgo.Server{ID: servers[0].ID}
	firewall, _, err := api.Firewall.Create(t.Context(), hcloudgo.FirewallCreateOpts{
		Name: "nodes", ApplyTo: []hcloudgo.FirewallResource{{Type: hcloudgo.FirewallResourceTypeServer, Server: &hcloudgo.FirewallResourceServer{ID: first.ID}}},
	})
	require.NoError(t, err)
	subnet := Subnet{Range: netip.MustParsePrefix("10.0.0.0/24"), Zone: "eu-central"}
	network, _, err := api.Network.Create(t.Context(), hcloudgo.NetworkCreateOpts{Name: "net", IPRange: ipNetOf(subnet.Range), Subnets: []hcloudgo.NetworkSubnet{subnet.wire()}})
	require.NoError(t, err)
	f.sim.Advance(time.Hour)
	_, _, err = api.Server.AttachToNetwork(t.Context(), &hcloudgo.Server{ID: servers[1].ID}, hcloudgo.ServerAttachToNetworkOpts{Network: network})
	require.NoError(t, err)
	f.sim.Advance(time.Hour)
	resync := func() {
		f.clock.Step(time.Second)
		f.resync() // Without a count, whose page could show the change.
	}

	resync()
	assert.Equal(t, []int64{firewall.Firewall.ID}, f.Servers().Get(first.ID).FirewallIDs)
	assert.True(t, f.Servers().Get(servers[1].ID).Private.In(network.ID).IsValid())

	_, _, err = api.Firewall.RemoveResources(t.Context(), firewall.Firewall, []hcloudgo.FirewallResource{
		{Type: hcloudgo.FirewallResourceTypeServer, Server: &hcloudgo.FirewallResourceServer{ID: first.ID}},
	})
	require.NoError(t, err)
	f.sim.Advance(time.Hour)
	resync()
	assert.Empty(t, f.Servers().Get(first.ID).FirewallIDs)
	assert.Equal(t, 5, f.requests(resync))
}

func TestOwnChangesAreNoReasonToListAllServers(t *testing.T) {
	f, servers := largeProject(t)
	require.True(t, accepted(f.Servers().Delete(t.Context(), servers[0])))
	require.True(t, accepted(f.PowerOff(t.Context(), servers[1])))
	require.True(t, accepted(f.order("new")))
	f.sim.Advance(time.Hour)
	assert.Equal(t, 1, f.requests(func() { require.NoError(t, f.countServers(t.Context())) }))
}

func TestWrongCountsCostNoMoreThanAListInEachResync(t *testing.T) {
	f, servers := largeProject(t)
	f.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		return hetznersim.Effect{EmptyList: r.Route == "GET /servers" && strings.Contains(r.URL, "status=running")}
	}})
	f.runFor(maxMiscounts * time.Minute)
	assert.Len(t, f.Servers().Owned("owner"), len(servers))

	require.NoError(t, f.sim.RemoveServer(servers[0].ID))
	f.runFor(f.timing.ResyncPeriod)
	assert.Nil(t, f.Servers().Get(servers[0].ID))
	assert.Equal(t, 10*(5+1+8), f.requests(func() { f.runFor(10 * f.timing.ResyncPeriod) }))

	f.sim.SetHooks(hetznersim.Hooks{})
	f.runFor(f.timing.ResyncPeriod)
	assert.Zero(t, f.count.miscounts)
}

func TestProjectThatHasShrunkIsCountedEachMinuteAgain(t *testing.T) {
	f := newFixture(t)
	server := f.orderMany(3)[0]
	f.count.miscounts = maxMiscounts
	f.resync()

	require.NoError(t, f.sim.RemoveServer(server.ID))
	f.runFor(time.Minute + time.Second)
	assert.Nil(t, f.Servers().Get(server.ID))
}

// grow orders a server every three seconds, each of which runs by the time of the next.
func (f *fixture) grow(name string, d time.Duration) {
	for i := range int(d / (3 * time.Second)) {
		require.True(f.t, accepted(f.order(fmt.Sprint(name, i))))
		f.runFor(3 * time.Second)
		f.sim.Advance(time.Hour)
	}
}

func TestListsOfABurstServeAsCounts(t *testing.T) {
	f, servers := largeProject(t)
	f.grow("first-", 30*time.Second)
	f.requests(func() { f.grow("second-", 3*time.Minute) })
	assert.Equal(t, 18, f.sim.Counts(hetznersim.Filter{Route: "GET /servers"}).Total(), "one list every ten seconds")

	require.NoError(t, f.sim.GuestPowerOff(f.sim.State().Project(hetznersim.DefaultProject).Servers[10].Ref()))
	f.grow("third-", time.Minute)
	assert.True(t, f.Servers().Get(servers[10].ID).Off(), "the burst does not hide this")
}

func TestBurstInALargeProjectOutlastsAPause(t *testing.T) {
	f, _ := largeProject(t)
	f.grow("first-", 30*time.Second)
	f.runFor(time.Minute)
	require.True(t, accepted(f.order("straggler")))
	f.requests(func() { f.runFor(15 * time.Second) })
	assert.Zero(t, f.sim.Counts(hetznersim.Filter{Route: "GET /actions"}).Total())
}

func TestServerThatStaysOffIsNotLeftOutOfABurst(t *testing.T) {
	f, _ := largeProject(t)
	for i := range burstSize {
		require.True(t, accepted(f.order(fmt.Sprint("stopped-", i), func(s *ServerSpec) { s.Stopped = true })))
	}
	f.finish()
	assert.Empty(t, f.operations)
}
