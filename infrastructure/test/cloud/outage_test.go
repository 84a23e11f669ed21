package cloud_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

const (
	// kinds is how many are listed. Each fails once when an outage begins.
	kinds = 5
	// quickRetries come after 1, 3, 7, 15, 31 and 63 seconds. The last finds that the failure is no short one.
	quickRetries = 6
	// tenMinutes is the number of retries in that time: the quick ones, and then one a minute.
	tenMinutes = quickRetries + 9

	listGroups = "GET /placement_groups"
)

// gateway stands between the manager and the simulator. While it is down, each request fails in another way.
type gateway struct {
	// armed has it go down at the start of the next resync.
	armed, down atomic.Bool
	failed      atomic.Int64
}

func (g *gateway) install(w *world) {
	api, err := url.Parse(w.sim.CloudEndpoint())
	require.NoError(w.t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: api.Scheme, Host: api.Host})
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/networks") && g.armed.Swap(false) {
			g.down.Store(true)
		}
		if g.down.Load() {
			failRequest(w.t, reply, g.failed.Add(1))
		} else {
			proxy.ServeHTTP(reply, r)
		}
	}))
	w.t.Cleanup(server.Close)
	w.endpoint = server.URL + api.Path
}

func failRequest(t *testing.T, reply http.ResponseWriter, n int64) {
	answer := func(status int, code string) {
		reply.Header().Set("Content-Type", "application/json")
		reply.Header().Set("X-Correlation-Id", fmt.Sprint("id-", n))
		reply.WriteHeader(status)
		fmt.Fprintf(reply, `{"error":{"code":%q,"message":"backend 10.0.0.%d is down"}}`, code, n)
	}
	switch n % 7 {
	case 0:
		panic(http.ErrAbortHandler) // The client sees EOF.
	case 1:
		http.Error(reply, "<html>Bad Gateway</html>", http.StatusBadGateway)
	case 2:
		answer(http.StatusServiceUnavailable, "unavailable")
	case 3:
		answer(http.StatusGatewayTimeout, "timeout")
	default: // A reset, whose error names the client's port.
		conn, _, err := http.NewResponseController(reply).Hijack()
		if tcp, ok := conn.(*net.TCPConn); assert.NoError(t, err) && assert.True(t, ok) {
			assert.NoError(t, tcp.SetLinger(0))
			assert.NoError(t, tcp.Close())
		}
	}
}

func (g *gateway) awaitFailures(w *world, n int64) {
	w.t.Helper()
	want := g.failed.Load() + n
	w.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, g.failed.Load(), want) })
}

func TestOutageCostsEachMachineOneWrite(t *testing.T) {
	t.Parallel()
	var api gateway
	w := newWorld(t, watchful, api.install)
	f := w.newFleet()
	for i := range 30 {
		f.add(fmt.Sprint("worker-", i))
	}
	f.settle()
	writes := &w.process.Load().writes
	writes.Store(0)

	began := time.Now()
	api.armed.Store(true)
	api.awaitFailures(w, kinds+tenMinutes)
	for _, obj := range append(f.hcloudMachines(), f.hetzner) {
		w.blocked(obj, infrav1.HetznerUnreachableReason)
	}
	assert.EqualValues(t, len(f.machines)+1, writes.Load(), "one for each machine, and one for the cluster")
	// A new machine may first report that it waits for its Machine, which the manager can see later.
	w.blocked(f.add("latecomer").hcloud, infrav1.HetznerUnreachableReason)
	writes.Store(0)
	api.awaitFailures(w, 5)
	assert.Zero(t, writes.Load())
	// A busy test machine can only make the retries fewer.
	failed := api.failed.Load()
	assert.LessOrEqual(t, failed, kinds+quickRetries+int64(time.Since(began)/(2*watchful.HalfMinute)))

	api.down.Store(false)
	f.up()
}

// awaitLastingFailure returns once the list of placement groups has failed for longer than is tolerated.
func (w *world) awaitLastingFailure() {
	w.t.Helper()
	w.fullReads(1 + quickRetries + 2)
}

func TestFailingListOfPlacementGroupsLeavesAClusterWithoutAnyAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	empty := w.project()
	f := w.newFleet()
	old := f.add("first", controlPlane)
	f.settle()
	w.process.Load().writes.Store(0)
	w.inject(listGroups, hetznersim.Always, hetznersim.Effect{Error: "unavailable"})
	w.awaitLastingFailure()
	assert.Zero(t, w.process.Load().writes.Load())

	// The second manager has never seen a list of placement groups.
	for _, name := range []string{"second", "third"} {
		m := f.add(name, controlPlane)
		w.ready(m.hcloud)
		w.delete(old.hcloud)
		w.gone(old.hcloud)
		w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
			assert.Equal(c, one(c, p.Servers).ID, one(c, one(c, p.LoadBalancers).Targets).Server)
		})
		w.ready(f.hetzner)
		old = m
		w.restart()
	}

	// Nothing shows that the cluster has no placement group, so its deletion cannot end.
	w.delete(old.hcloud, f.hetzner)
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Empty(c, empty.Diff(p)) })
	w.condition(f.hetzner, clusterv1.DeletingCondition, infrav1.HetznerUnreachableReason)
	w.sim.ClearFaults()
	w.gone(f.hetzner)
}

func TestFailingListOfPlacementGroupsStopsOnlyWhatNeedsThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful, secondNamespace)
	f := w.newFleet(everything)
	running := f.add("running", spread)
	f.settle()
	w.inject(listGroups, hetznersim.Always, hetznersim.Effect{Error: "unavailable"})
	w.restart()

	w.condition(f.hetzner, infrav1.PlacementGroupsReadyCondition, infrav1.HetznerUnreachableReason)
	w.blocked(f.add("grouped", spread).hcloud, infrav1.HetznerUnreachableReason)
	w.ready(running.hcloud, f.add("plain").hcloud)
	for _, condition := range []string{infrav1.ProjectReadyCondition, infrav1.NetworkReadyCondition, infrav1.LoadBalancerReadyCondition, infrav1.FirewallsReadyCondition} {
		w.condition(f.hetzner, condition, clusterv1.ReadyReason)
	}
	assert.Len(t, read(w, t, f.hetzner).Status.HCloudPlacementGroups, 1)

	// A new cluster cannot tell whether it has a namesake.
	other := w.draft(w.namespaces[1], "other").apply(bare)
	w.blocked(other.hetzner, infrav1.HetznerUnreachableReason)
	assert.Empty(t, other.ownerID())

	w.sim.ClearFaults()
	f.up()
	other.up()
	assert.Equal(t, 1, w.writes("POST /placement_groups"))
}
