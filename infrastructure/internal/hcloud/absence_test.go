package hcloud

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

// forgetServers restarts with lists that show no server.
func (f *fixture) forgetServers() {
	f.fault("GET /servers", hetznersim.Always, emptyList)
	f.restart()
	f.sim.ClearFaults()
	require.Empty(f.t, f.Servers().Owned("owner"))
}

func TestFailedSearchIsNotRememberedAsNotFound(t *testing.T) {
	f := newFixture(t)
	f.orderMany(1)
	f.forgetServers()
	f.inject("GET /servers", "unavailable")
	assert.Equal(t, 1, f.requests(func() {
		for range 3 {
			_, err := f.Servers().Named(t.Context(), "server-0")
			assert.True(t, reconcile.HasReason(err, infrav1.HetznerUnreachableReason), err)
		}
	}))
	f.clock.Step(time.Second)
	f.fault("GET /servers", 1, emptyList)
	found, err := f.Servers().Named(t.Context(), "server-0")
	require.NoError(t, err)
	assert.Len(t, found, 1)

	assert.Equal(t, 2, f.requests(func() {
		for range 3 {
			found, err := f.Servers().Named(t.Context(), "another")
			assert.NoError(t, err)
			assert.Empty(t, found)
		}
	}), "an answer is remembered")
}

func TestFailedCatalogueReadIsNotTakenForNotFound(t *testing.T) {
	f := newFixture(t)
	wanted := []infrav1.SSHKey{{Name: "new"}}
	_, err := f.SSHKeys(t.Context(), wanted)
	require.True(t, reconcile.HasReason(err, infrav1.SSHKeyNotFoundReason), err)
	f.clock.Step(time.Minute)
	f.fault("GET /ssh_keys", hetznersim.Always, hetznersim.Effect{Error: "unavailable"})
	_, err = f.SSHKeys(t.Context(), wanted)
	assert.True(t, reconcile.HasReason(err, infrav1.HetznerUnreachableReason), err)
}

func TestFalseNotFoundLosesNothing(t *testing.T) {
	for name, faults := range map[string]struct{ reads, lists int }{
		"each read is a 404, and lists show it":  {reads: hetznersim.Always},
		"one read is a 404, and lists are empty": {reads: 1, lists: hetznersim.Always},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			server := f.orderMany(1)[0]
			f.fault("GET /servers/{id}", faults.reads, notFound)
			if faults.lists != 0 {
				f.fault("GET /servers", faults.lists, emptyList)
			}
			require.Error(t, f.Servers().ReadWithin(server, 0))
			f.step()
			assert.Same(t, server, f.Servers().Get(server.ID))
			assert.NoError(t, f.Servers().CheckIdle(server))
		})
	}
}

func TestListBringsBackWhatWeDidNotDelete(t *testing.T) {
	f := newFixture(t)
	id := f.orderMany(1)[0].ID
	f.forgetServers()
	f.fault("GET /servers/{id}", hetznersim.Always, notFound)
	server, err := f.Servers().Confirm(t.Context(), id)
	require.NoError(t, err)
	require.Nil(t, server)

	f.changes = nil
	server, err = f.Servers().ConfirmNamed(t.Context(), id, "server-0")
	require.NoError(t, err)
	require.NotNil(t, server)
	assert.Equal(t, []Change{{Kind: KindServer, Meta: server.Meta}}, f.changes)

	require.True(t, accepted(f.Servers().Delete(t.Context(), server)))
	f.finish()
	assert.Zero(t, f.requests(func() {
		server, err := f.Servers().ConfirmNamed(t.Context(), id, "server-0")
		assert.NoError(t, err)
		assert.Nil(t, server)
	}), "our own deletion is proof enough")
}

func TestFirstListIsReadAgainIfItIsEmptyOrShrinks(t *testing.T) {
	f := newFixture(t)
	console := hcloudgo.NewClient(hcloudgo.WithEndpoint(f.sim.CloudEndpoint()), hcloudgo.WithToken(f.sim.ConsoleToken(hetznersim.DefaultProject)))
	var all []*hcloudgo.Firewall
	for i := range pageSize + 1 {
		result, _, err := console.Firewall.Create(t.Context(), hcloudgo.FirewallCreateOpts{Name: fmt.Sprint("firewall-", i)})
		require.NoError(t, err)
		all = append(all, result.Firewall)
	}
	f.fault("GET /firewalls", 1, emptyList)
	f.restart()
	assert.NotNil(t, f.Firewalls().Get(all[0].ID))

	var once sync.Once
	f.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		if r.Route == "GET /firewalls" && strings.Contains(r.URL, "page=2") {
			once.Do(func() {
				_, err := console.Firewall.Delete(t.Context(), all[0])
				assert.NoError(t, err)
			})
		}
		return hetznersim.Effect{}
	}})
	f.restart()
	assert.NotNil(t, f.Firewalls().Get(all[pageSize].ID))
}

func TestLastSearchIsMadeTwice(t *testing.T) {
	f := newFixture(t)
	f.orderMany(1)
	f.forgetServers()
	f.fault("GET /servers", 1, emptyList)
	require.Error(t, f.SearchAll(t.Context(), "owner"))
	assert.Zero(t, f.requests(func() { assert.Error(t, f.SearchAll(t.Context(), "owner")) }), "the second search waits")
	f.clock.Step(5 * time.Second)
	require.NoError(t, f.SearchAll(t.Context(), "owner"))
	assert.Len(t, f.Servers().Owned("owner"), 1)
}

func TestTargetGoesWithItsServer(t *testing.T) {
	f := newFixture(t)
	server := f.orderMany(1)[0]
	meta := Meta{Name: "api", Labels: Labels{infrav1.OwnerLabel: "owner"}}
	require.True(t, accepted(f.CreateLoadBalancer(t.Context(), LoadBalancerSpec{Meta: meta, Type: "lb11", Location: "fsn1", Algorithm: "round_robin", Public: true})))
	f.finish()
	lb := func() *LoadBalancer { return f.LoadBalancers().Owned("owner")[0] }
	require.True(t, accepted(f.AddTarget(t.Context(), lb(), Target{ServerID: server.ID})))
	f.finish()
	require.Len(t, lb().Targets, 1)

	require.True(t, accepted(f.Servers().Delete(t.Context(), server)))
	f.finish()
	assert.Empty(t, lb().Targets)
}
