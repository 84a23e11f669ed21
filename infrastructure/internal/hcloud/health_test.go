package hcloud

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

var unavailable = hetznersim.Effect{Error: "unavailable"}

// outage fails every request, each in another way than the one before.
func (f *fixture) outage() {
	effects := []hetznersim.Effect{
		{Error: "unavailable", LoseReply: true}, unavailable, {Error: "bad_gateway", HTML: true}, {Error: "timeout"},
		{Error: "maintenance"}, {Error: "never_heard_of", Status: http.StatusInternalServerError},
	}
	f.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect { return effects[r.Seq%len(effects)] }})
}

// untilResync lets time pass until just after the next resync has begun.
func (f *fixture) untilResync() {
	f.runFor(f.nextResync(f.clock.Now()).Sub(f.clock.Now()) + time.Millisecond)
}

// untilFailure lets time pass until just after a read has failed.
func (f *fixture) untilFailure() {
	for f.Servers().err == nil {
		f.runFor(100 * time.Millisecond)
	}
}

func (f *fixture) logged(words ...string) []string {
	return slices.DeleteFunc(slices.Clone(f.logs), func(line string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
	})
}

func TestShortOutageChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.changes = nil
	f.outage()
	f.untilFailure()
	f.runFor(55 * time.Second)
	assert.NoError(t, f.Ready(f.Kinds()...))

	f.sim.SetHooks(hetznersim.Hooks{})
	assert.Equal(t, len(f.Kinds()), f.requests(func() { f.runFor(30 * time.Second) }), "each kind is listed at the next retry")
	assert.Empty(t, f.changes)
	assert.Empty(t, f.logs)
}

func TestLongOutageIsOneChangeAndOneRequestForEachRetry(t *testing.T) {
	f := newFixture(t)
	f.changes = nil
	f.outage()
	// The count fails, and then each kind. Retries follow after 1, 3, 7, 15, 31 and 63 seconds, and then each minute.
	assert.Equal(t, 1+len(f.Kinds())+6+8, f.requests(func() {
		f.untilFailure()
		f.runFor(10 * time.Minute)
	}))
	assert.Equal(t, []Change{{}}, f.changes)
	for _, kind := range f.Kinds() {
		assert.Equal(t, unreachable(0), f.Ready(kind))
		assert.Len(t, f.logged("keep failing", fmt.Sprintf("%q", kind)), 1)
	}

	f.sim.SetHooks(hetznersim.Hooks{})
	f.runFor(time.Minute)
	assert.NoError(t, f.Ready(f.Kinds()...))
	assert.Equal(t, []Change{{}, {}}, f.changes)
	assert.Len(t, f.logged("work again"), len(f.Kinds()))
}

func TestEveryFailedRequestHasTheSameMessage(t *testing.T) {
	f := newFixture(t)
	server := f.orderMany(1)[0]
	f.outage()
	ctx := t.Context()
	for name, request := range map[string]func() error{
		"read":         func() error { _, err := f.Servers().Confirm(ctx, 4711); return err },
		"search":       func() error { _, err := f.Networks().Named(ctx, "net"); return err },
		"last search":  func() error { return f.SearchAll(ctx, "owner") },
		"prices":       func() error { _, err := f.Prices(ctx); return err },
		"server types": func() error { _, err := f.ServerType(ctx, "cpx22"); return err },
		"SSH keys":     func() error { _, err := f.SSHKeys(ctx, []infrav1.SSHKey{{Name: "a"}}); return err },
		"placeholder":  func() error { _, err := f.PlaceholderKey(ctx, "owner"); return err },
		"create":       func() error { return errOf(f.order("another")) },
		"delete":       func() error { return cmp.Or(f.Servers().CheckIdle(server), errOf(f.Servers().Delete(ctx, server))) },
	} {
		for range 6 {
			assert.EqualError(t, request(), unreachable(0).Message, name)
			assert.Zero(t, f.requests(func() { assert.EqualError(t, request(), unreachable(0).Message, name) }), "%s: nothing is sent during the backoff", name)
			f.clock.Step(time.Minute)
		}
	}
}

func TestFailingKindStopsNoOther(t *testing.T) {
	f := newFixture(t)
	f.fault("GET /placement_groups", hetznersim.Always, unavailable)
	f.untilResync()
	f.runFor(2 * time.Minute)
	assert.Equal(t, unreachable(0), f.Ready(KindPlacementGroup))
	assert.NoError(t, f.Ready(KindServer, KindNetwork, KindLoadBalancer, KindFirewall))
	assert.NoError(t, f.CheckListed(t.Context(), KindPlacementGroup))

	require.True(t, accepted(f.order("worker")))
	f.sim.Advance(time.Hour)
	f.runFor(2 * time.Second)
	server := f.Servers().ForMachine("owner", "worker")
	assert.True(t, server.Running())
	require.True(t, accepted(f.Servers().Delete(t.Context(), server)))
	f.sim.Advance(time.Hour)
	f.runFor(10 * time.Second)
	assert.Empty(t, f.Servers().Owned("owner"))
}

func TestAbsenceProvesNothingBeforeTheFirstList(t *testing.T) {
	f := newFixture(t)
	meta := Meta{Name: "spread", Labels: Labels{infrav1.OwnerLabel: "owner"}}
	f.fault("GET /placement_groups", hetznersim.Always, unavailable)
	f.replaceProject()
	f.runFor(time.Second)
	require.NoError(t, f.Ready(KindServer))

	f.sim.ClearFaults()
	assert.Zero(t, f.requests(func() {
		assert.Error(t, f.CheckListed(t.Context(), KindPlacementGroup))
		assert.Error(t, errOf(f.CreatePlacementGroup(t.Context(), meta)))
		assert.Error(t, f.SearchAll(t.Context(), "owner"))
		_, err := f.PlacementGroups().Named(t.Context(), "spread")
		assert.Error(t, err)
	}))
	f.runFor(time.Minute)
	assert.True(t, accepted(f.CreatePlacementGroup(t.Context(), meta)))
}

func TestFailingPollsShowOnlyOnWhatIsChanging(t *testing.T) {
	f := newFixture(t)
	servers := f.orderMany(2)
	f.fault("GET /actions", hetznersim.Always, unavailable)
	require.True(t, accepted(f.Reboot(t.Context(), servers[0])))
	f.runFor(2 * time.Minute)
	assert.Equal(t, unreachable(0), f.Servers().CheckIdle(servers[0]))
	assert.NoError(t, f.Servers().CheckIdle(servers[1]))
}

func TestOutageInABurstIsNoticed(t *testing.T) {
	f := newFixture(t)
	servers := f.orderMany(burstSize)
	f.outage()
	require.Error(t, f.Servers().ReadWithin(servers[0], 0))
	f.runFor(80 * time.Second)
	assert.Equal(t, unreachable(0), f.Ready(KindServer))
}

func TestRejectedTokenConcernsAllKindsUntilAListSucceeds(t *testing.T) {
	f := newFixture(t)
	f.fault("", hetznersim.Always, hetznersim.Effect{Error: "unauthorized"})
	_, err := f.Prices(t.Context())
	require.True(t, reconcile.HasReason(err, infrav1.TokenRejectedReason), err)
	assert.True(t, reconcile.HasReason(f.Ready(), infrav1.TokenRejectedReason))
	assert.Equal(t, 6, f.requests(func() { f.runFor(time.Minute) }), "one request for each retry")
	assert.Len(t, f.logged("rejects the token"), 1)

	f.sim.ClearFaults()
	f.runFor(time.Minute)
	assert.NoError(t, f.Ready(f.Kinds()...))
}

func TestLogHasAnIDOnceUnderTheKeyOfItsKind(t *testing.T) {
	f := newFixture(t)
	ctx := WithServerID(f.contextOf("worker"), 7)
	f.Servers().logger(ctx, "a", 7).Info("")
	f.LoadBalancers().logger(ctx, "a", 7).Info("")
	f.placeholderKeys().logger(ctx, "a", 8).Info("")
	assert.Len(t, f.logged(`"serverID"=7`), 3)
	assert.Empty(t, f.logged(`"resourceName"="a" "serverID"`))
	assert.Len(t, f.logged(`"loadBalancerID"=7`), 1)
	assert.Len(t, f.logged(`"sshKeyID"=8`), 1)
}

func TestLogTellsAServersLife(t *testing.T) {
	f := newFixture(t)
	f.fault("POST /servers", 2, hetznersim.Effect{Error: "resource_limit_exceeded"})
	for range 2 {
		require.Error(t, errOf(f.order("worker")))
		f.clock.Step(time.Minute)
	}
	require.True(t, accepted(f.order("worker")))
	f.finish()
	id := f.Servers().ForMachine("owner", "worker").ID
	f.fault("DELETE /servers/{id}", 1, hetznersim.Effect{FailAction: "action_failed"})
	for range 2 {
		require.True(t, accepted(f.Servers().Delete(f.contextOf("worker"), f.Servers().Get(id))))
		f.finish()
		f.clock.Step(time.Minute)
	}

	story := []string{"refused a request", "Creating server", "Server is created", "Deleting server", "Action failed", "Deleting server", "Server is deleted"}
	require.Len(t, f.logs, len(story), f.logs)
	for i, message := range story {
		assert.Contains(t, f.logs[i], message)
		assert.Contains(t, f.logs[i], `"HCloudMachine"="worker" "kind"="server" "resourceName"="worker"`)
	}
	assert.Len(t, f.logged(fmt.Sprintf(`"serverID"=%d`, id)), len(story)-1)
	assert.Len(t, f.logged(`"code"="resource_limit_exceeded"`), 1)
	assert.Len(t, f.logged(`"code"="action_failed"`), 1)
}
