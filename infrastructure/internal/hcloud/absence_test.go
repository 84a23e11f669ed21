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

func (b *bench) fault(route string, times int, effect hetznersim.Effect) {
	_, err := b.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: route}, Times: times, Effect: effect})
	require.NoError(b.t, err)
}

var (
	notFound  = hetznersim.Effect{Error: "not_found"}
	emptyList = hetznersim.Effect{EmptyList: true}
)

// endPauses lets each remembered failure be tried again.
func (b *bench) endPauses() {
	for _, known := range b.refusals {
		known.until = time.Now()
	}
}

// forgetServers restarts with lists that show no server.
func (b *bench) forgetServers() {
	b.fault("GET /servers", hetznersim.Always, emptyList)
	b.restart()
	b.sim.ClearFaults()
	require.Empty(b.t, b.Servers.Owned("owner"))
}

func TestFailedSearchIsNotRememberedAsNotFound(t *testing.T) {
	b := newBench(t)
	b.orderMany(1)
	b.forgetServers()
	b.timing.Fast = time.Hour
	b.inject("GET /servers", "unavailable")
	assert.Equal(t, 1, b.requests(func() {
		for range 3 {
			_, err := b.Servers.Named(t.Context(), "server-0")
			assert.True(t, reconcile.HasReason(err, infrav1.HetznerUnreachableReason), err)
		}
	}))
	b.endPauses()
	b.fault("GET /servers", 1, emptyList)
	found, err := b.Servers.Named(t.Context(), "server-0")
	require.NoError(t, err)
	assert.Len(t, found, 1)

	assert.Equal(t, 2, b.requests(func() {
		for range 3 {
			found, err := b.Servers.Named(t.Context(), "another")
			assert.NoError(t, err)
			assert.Empty(t, found)
		}
	}), "an answer is remembered")
}

func TestFailedCatalogueReadIsNotTakenForNotFound(t *testing.T) {
	b := newBench(t)
	wanted := []infrav1.SSHKey{{Name: "new"}}
	_, err := b.SSHKeys(t.Context(), wanted)
	require.True(t, reconcile.HasReason(err, infrav1.SSHKeyNotFoundReason), err)
	b.catalog.sshKeys.read = time.Now().Add(-2 * time.Hour)
	b.fault("GET /ssh_keys", hetznersim.Always, hetznersim.Effect{Error: "unavailable"})
	_, err = b.SSHKeys(t.Context(), wanted)
	assert.True(t, reconcile.HasReason(err, infrav1.HetznerUnreachableReason), err)
}

func TestFalseNotFoundLosesNothing(t *testing.T) {
	for name, faults := range map[string]struct{ reads, lists int }{
		"each read is a 404, and lists show it":  {reads: hetznersim.Always},
		"one read is a 404, and lists are empty": {reads: 1, lists: hetznersim.Always},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			server := b.orderMany(1)[0]
			b.fault("GET /servers/{id}", faults.reads, notFound)
			if faults.lists != 0 {
				b.fault("GET /servers", faults.lists, emptyList)
			}
			require.Error(t, b.Servers.Fresh(server, time.Now().Add(2*time.Hour)))
			b.step()
			assert.Same(t, server, b.Servers.Get(server.ID))
			assert.NoError(t, b.Servers.Idle(server))
		})
	}
}

func TestListBringsBackWhatWeDidNotDelete(t *testing.T) {
	b := newBench(t)
	id := b.orderMany(1)[0].ID
	b.forgetServers()
	b.fault("GET /servers/{id}", hetznersim.Always, notFound)
	server, err := b.Servers.Confirm(t.Context(), id)
	require.NoError(t, err)
	require.Nil(t, server)

	b.changes = nil
	server, err = b.Servers.ConfirmNamed(t.Context(), id, "server-0")
	require.NoError(t, err)
	require.NotNil(t, server)
	assert.Equal(t, []Change{{Kind: KindServer, Meta: server.Meta}}, b.changes)

	require.True(t, MayHaveRun(b.Servers.Delete(t.Context(), server)))
	b.finish()
	assert.Zero(t, b.requests(func() {
		server, err := b.Servers.ConfirmNamed(t.Context(), id, "server-0")
		assert.NoError(t, err)
		assert.Nil(t, server)
	}), "our own deletion is proof enough")
}

func TestFirstListIsReadAgainIfItIsEmptyOrShrinks(t *testing.T) {
	b := newBench(t)
	console := hcloudgo.NewClient(hcloudgo.WithEndpoint(b.sim.CloudEndpoint()), hcloudgo.WithToken(b.sim.ConsoleToken(hetznersim.DefaultProject)))
	var all []*hcloudgo.Firewall
	for i := range pageSize + 1 {
		result, _, err := console.Firewall.Create(t.Context(), hcloudgo.FirewallCreateOpts{Name: fmt.Sprint("firewall-", i)})
		require.NoError(t, err)
		all = append(all, result.Firewall)
	}
	b.fault("GET /firewalls", 1, emptyList)
	b.restart()
	assert.NotNil(t, b.Firewalls.Get(all[0].ID))

	var once sync.Once
	b.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		if r.Route == "GET /firewalls" && strings.Contains(r.URL, "page=2") {
			once.Do(func() {
				_, err := console.Firewall.Delete(t.Context(), all[0])
				assert.NoError(t, err)
			})
		}
		return hetznersim.Effect{}
	}})
	b.restart()
	assert.NotNil(t, b.Firewalls.Get(all[pageSize].ID))
}

func TestLastSearchIsMadeTwice(t *testing.T) {
	b := newBench(t)
	b.orderMany(1)
	b.forgetServers()
	b.timing.Fast = time.Hour
	b.fault("GET /servers", 1, emptyList)
	require.Error(t, b.SearchAll(t.Context(), "owner"))
	assert.Zero(t, b.requests(func() { assert.Error(t, b.SearchAll(t.Context(), "owner")) }), "the second search waits")
	b.searches["owner"] = time.Now().Add(-time.Hour)
	require.NoError(t, b.SearchAll(t.Context(), "owner"))
	assert.Len(t, b.Servers.Owned("owner"), 1)
}

func TestTargetGoesWithItsServer(t *testing.T) {
	b := newBench(t)
	server := b.orderMany(1)[0]
	meta := Meta{Name: "api", Labels: Labels{infrav1.OwnerLabel: "owner"}}
	require.True(t, MayHaveRun(b.CreateLoadBalancer(t.Context(), LoadBalancerOrder{Meta: meta, Type: "lb11", Location: "fsn1", Algorithm: "round_robin", Public: true})))
	b.finish()
	lb := func() *LoadBalancer { return b.LoadBalancers.Owned("owner")[0] }
	require.True(t, MayHaveRun(b.AddTarget(t.Context(), lb(), Target{ServerID: server.ID})))
	b.finish()
	require.Len(t, lb().Targets, 1)

	require.True(t, MayHaveRun(b.Servers.Delete(t.Context(), server)))
	b.finish()
	assert.Empty(t, lb().Targets)
}
