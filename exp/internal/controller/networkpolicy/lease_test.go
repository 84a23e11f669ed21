package networkpolicy_test

import (
	"context"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/exp/internal/node"
	"github.com/werft-capi/werft/test/testenv"
)

// awaitRenewal waits until the member's Lease was renewed after a time.
func (s site) awaitRenewal(after time.Time) *coordinationv1.Lease {
	s.w.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: netpol.LeaseName}}
	s.w.eventually(func(c *assert.CollectT) {
		require.NoError(c, s.Reread(lease))
		assert.True(c, lease.Spec.RenewTime.After(after))
	})
	return lease
}

func TestTheLeaseIsRenewedWhileTheCompanionsAreCurrent(t *testing.T) {
	w := newWorld(t)
	east, west := w.east, w.west
	west.runPod(w.meta("client"), "client", "10.2.0.1")
	east.runPod(w.meta("client"), "client", "10.1.0.1")
	inEast, inWest := east.optIn("db", "*", fromClients), west.optIn("db", "*", fromClients)
	companion := east.awaitAllowed(inEast, "from 10.2.0.1/32")
	west.awaitAllowed(inWest, "from 10.1.0.1/32")
	renew := func() *coordinationv1.Lease {
		w.Advance(5 * time.Minute)
		return east.awaitRenewal(w.Now().Add(-time.Minute))
	}
	mesh := &meshv1.ClusterMesh{ObjectMeta: w.meta("mesh")}

	t.Log("the Lease is all that is written")
	assert.EqualValues(t, 1800, *renew().Spec.LeaseDurationSeconds)
	settled := east.version(companion)
	renew()
	assert.Equal(t, settled, east.version(companionOf(inEast)))

	t.Log("a new duration arrives before a renewal is due")
	w.management.Edit(mesh, func() { mesh.Spec.PolicyLeaseDuration = &metav1.Duration{Duration: 20 * time.Minute} })
	w.eventually(func(c *assert.CollectT) {
		assert.EqualValues(c, 1200, *east.awaitRenewal(time.Time{}).Spec.LeaseDurationSeconds)
	})

	t.Log("a member that leaves keeps neither the Lease nor the agents' rights")
	member, lease := west.member(), west.awaitRenewal(time.Time{})
	w.management.Delete(member)
	require.NoError(t, w.management.Reread(member))
	w.leave(member)
	global := metav1.ObjectMeta{Name: lease.Name}
	for _, obj := range []client.Object{lease, &rbacv1.ClusterRole{ObjectMeta: global}, &rbacv1.ClusterRoleBinding{ObjectMeta: global}} {
		west.AwaitGone(obj)
	}
}

// agent is a member's Expirer under the agents' account, with a clock of its own.
type agent struct {
	testenv.Clock
	w      *world
	client client.Client
	// cutOff fails its new requests, as if the API server were down.
	cutOff  atomic.Bool
	next    http.RoundTripper
	syncs   atomic.Int64
	blocked atomic.Pointer[[]netip.Addr]
}

func (a *agent) RoundTrip(req *http.Request) (*http.Response, error) {
	if a.cutOff.Load() {
		return nil, http.ErrServerClosed
	}
	return a.next.RoundTrip(req)
}

func (a *agent) Ensure(from, _ []netip.Addr) error {
	a.blocked.Store(&from)
	a.syncs.Add(1)
	return nil
}

// awaitSync waits for a sync that began after the call.
func (a *agent) awaitSync() {
	syncs := a.syncs.Load()
	a.w.eventually(func(c *assert.CollectT) { assert.Greater(c, a.syncs.Load(), syncs+1) })
}

// advanceUntil lets one lease duration after another go by, since the agent counts from when its watches deliver.
func (a *agent) advanceUntil(check func(c *assert.CollectT)) {
	a.w.Helper()
	a.w.eventually(func(c *assert.CollectT) {
		a.Advance(netpol.DefaultLeaseDuration)
		check(c)
	})
}

func (s site) runAgent() *agent {
	a := &agent{w: s.w}
	config := rest.CopyConfig(s.server.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + agentconfig.Namespace + ":" + agentconfig.Name
	var err error
	a.client, err = client.New(config, client.Options{Mapper: s.server.Client.RESTMapper()})
	require.NoError(s.w, err)
	a.next, err = rest.TransportFor(config)
	require.NoError(s.w, err)
	ctx, cancel := context.WithCancel(s.w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		expirer := &node.Expirer{Filter: a, Clock: a, Interval: tick}
		assert.NoError(s.w, expirer.Run(ctx, &rest.Config{Host: config.Host, Transport: a, QPS: -1}))
	})
	s.w.Cleanup(func() { cancel(); running.Wait() })
	return a
}

func TestCompanionsExpireWhileTheManagerIsDown(t *testing.T) {
	w := newWorld(t)
	east := w.east
	w.west.runPod(w.meta("client"), "client", "10.2.0.1")
	policy := east.optIn("db", "*", fromClients)
	companion := east.awaitAllowed(policy, "from 10.2.0.1/32")
	agent := east.runAgent()

	t.Log("the agents can delete companions, and neither change them nor delete another policy")
	w.eventually(func(c *assert.CollectT) {
		assert.NoError(c, agent.client.Delete(t.Context(), companionOf(policy), client.DryRunAll))
	})
	assert.True(t, apierrors.IsForbidden(agent.client.Delete(t.Context(), policy, client.DryRunAll)))
	assert.True(t, apierrors.IsForbidden(agent.client.Update(t.Context(), companion.DeepCopy(), client.DryRunAll)))

	t.Log("short outages cost nothing, however many there are")
	settled := east.version(companion)
	for range 3 {
		w.Advance(5 * time.Minute)
		east.awaitRenewal(w.Now().Add(-time.Minute))
		agent.awaitSync()
		agent.Advance(20 * time.Minute)
		agent.awaitSync()
	}
	assert.Equal(t, settled, east.version(companion))
	assert.Empty(t, *agent.blocked.Load())

	t.Log("an agent that cannot reach the API server blocks the addresses")
	w.stopManager()
	agent.cutOff.Store(true)
	agent.advanceUntil(func(c *assert.CollectT) { assert.Contains(c, *agent.blocked.Load(), netip.MustParseAddr("10.2.0.1")) })

	t.Log("one that can deletes the companion")
	agent.cutOff.Store(false)
	agent.advanceUntil(func(c *assert.CollectT) {
		assert.True(c, apierrors.IsNotFound(east.Reread(companion)))
		assert.Empty(c, *agent.blocked.Load())
	})
	require.NoError(t, east.Reread(policy))

	t.Log("the manager brings it back, and it stays")
	agent.awaitSync()
	w.startManager()
	settled = east.awaitAllowed(policy, "from 10.2.0.1/32").ResourceVersion
	agent.awaitSync()
	assert.Equal(t, settled, east.version(companion))
}

func TestAddressesThatTheManagerCannotConfirmExpire(t *testing.T) {
	w := newWorld(t)
	east := w.east
	w.west.runPod(w.meta("client"), "client", "10.2.0.1")
	policy := east.optIn("db", "*", fromClients)
	east.awaitAllowed(policy, "from 10.2.0.1/32")
	w.Advance(5 * time.Minute)
	lease := east.awaitRenewal(w.Now().Add(-time.Minute))
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: netpol.LeaseName}}

	w.stopManager()
	w.west.setAnswering(false)
	w.Advance(5 * time.Minute)
	w.startManager()
	// Each sync of the Lease puts the role back first, so the second return proves the first sync complete.
	for range 2 {
		east.Delete(role)
		w.eventually(func(c *assert.CollectT) { assert.NoError(c, east.Reread(role)) })
	}
	assert.Equal(t, lease.ResourceVersion, east.version(lease.DeepCopy()))

	w.west.setAnswering(true)
	east.awaitRenewal(lease.Spec.RenewTime.Time)
}
