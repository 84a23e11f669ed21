package cloud_test

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

// mishap is what goes wrong at one request.
type mishap string

const (
	errorBefore mishap = "error before the effect"
	lostReply   mishap = "reply lost after the effect"
	crash       mishap = "manager killed after the effect"
	deletion    mishap = "objects deleted at that moment"
	notFound    mishap = "false 404"
	emptyList   mishap = "empty list"
	// failedAction fails all of a request's actions, or with a saboteur's command, that one.
	failedAction mishap = "failed action"
)

// saboteursOf returns one for each thing that can go wrong at the nth request of a route.
func saboteursOf(r hetznersim.Request, nth int) []*saboteur {
	mishaps := []mishap{errorBefore, lostReply, crash, deletion}
	if strings.Contains(r.Route, "{id}") {
		mishaps = append(mishaps, notFound)
	} else if !r.IsWrite() && r.Route != "GET /pricing" && r.Route != "GET /server_types" {
		mishaps = append(mishaps, emptyList)
	}
	if len(r.Actions) > 0 {
		mishaps = append(mishaps, failedAction)
	}
	var all []*saboteur
	for _, m := range mishaps {
		all = append(all, &saboteur{route: r.Route, nth: nth, mishap: m})
	}
	if len(r.Actions) > 1 {
		for _, command := range r.Actions {
			all = append(all, &saboteur{route: r.Route, nth: nth, mishap: failedAction, command: command})
		}
	}
	return all
}

// voyage is a cluster's life, from creation to deletion.
type voyage struct {
	name string
	// prepare puts into the project what the user brings.
	prepare func(*world)
	adjust  func(*fleet)
	machine []func(*machine)
	// only limits the requests to those that another voyage does not have too. Nil means all.
	only func(route string) bool
	// midway, unless nil, changes the cluster once it works, and waits for the outcome unless the objects get deleted.
	midway func(f *fleet, deleted *atomic.Bool)
	// servers is how many it creates besides the machine's.
	servers int
}

var voyages = []voyage{
	{name: "own resources", prepare: func(*world) {}, adjust: everything, machine: []func(*machine){controlPlane, spread}},
	{
		name: "existing resources", prepare: bringResources, adjust: useBrought, machine: []func(*machine){controlPlane},
		only: func(route string) bool { return !strings.HasPrefix(route, http.MethodGet) },
	},
	{
		name: "protected load balancer", prepare: func(*world) {}, machine: []func(*machine){controlPlane},
		adjust: spec(func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneLoadBalancer.DeleteProtection = true }),
		only: func(route string) bool {
			return strings.HasSuffix(route, "/change_protection") || route == "PUT /load_balancers/{id}"
		},
	},
	{
		name: "spare routes", prepare: func(*world) {}, adjust: withSpareRoutes, machine: []func(*machine){controlPlane},
		only: func(route string) bool { return strings.Contains(route, "/networks") },
	},
	{
		name: "no SSH key", prepare: func(*world) {}, adjust: keyless, machine: []func(*machine){controlPlane},
		only: func(route string) bool { return strings.Contains(route, "/ssh_keys") },
	},
	{
		name: "NAT gateway", prepare: func(*world) {}, adjust: managedGateway, machine: []func(*machine){controlPlane, privateOnly},
		midway: replaceGateway, servers: 2,
		only: func(route string) bool {
			write := !strings.HasPrefix(route, http.MethodGet)
			return strings.Contains(route, "/primary_ips") || (write && (strings.Contains(route, "/servers") || strings.Contains(route, "/firewalls") || strings.HasSuffix(route, "_route")))
		},
	},
	{
		name: "existing primary IP", prepare: bringAddress, machine: []func(*machine){controlPlane, privateOnly}, servers: 1,
		adjust: func(f *fleet) { managedGateway(f); useBroughtAddress(f) },
		only:   func(route string) bool { return strings.Contains(route, "/primary_ips") },
	},
}

// TestSweep takes a cluster through its life once for each request that it makes and each thing that can
// go wrong there. No run may create anything twice, leave anything behind, or leave an object stuck.
func TestSweep(t *testing.T) {
	var cases, struck atomic.Int64
	t.Cleanup(func() {
		// Printed, not logged, so that it shows without -v.
		fmt.Printf("The sweep ran %d cases, and the fault struck in %d. The others aimed at a poll that their run did not need.\n", cases.Load(), struck.Load())
	})
	count := func(s *saboteur) {
		if cases.Add(1); s.struck.Load() {
			struck.Add(1)
		}
	}
	t.Run("Services", func(t *testing.T) { sweepServices(t, count) })
	t.Run("volumes", func(t *testing.T) {
		t.Parallel()
		sweepVolumes(t, count)
	})
	for _, v := range voyages {
		var requests map[string][]hetznersim.Request
		require.True(t, t.Run(v.name+"/undisturbed", func(t *testing.T) { requests = v.run(t, &saboteur{}) }))
		for _, route := range slices.Sorted(maps.Keys(requests)) {
			if v.only != nil && !v.only(route) {
				continue
			}
			for i, request := range requests[route] {
				for _, s := range saboteursOf(request, i+1) {
					name := fmt.Sprintf("%s/%s #%d/%s %s", v.name, strings.ReplaceAll(route, "/", " "), s.nth, s.mishap, s.command)
					t.Run(strings.TrimSpace(name), func(t *testing.T) {
						t.Parallel()
						v.run(t, s)
						if count(s); !s.struck.Load() {
							assert.NotEqual(t, 1, s.nth, "each kind of request is made in every run")
						}
					})
				}
			}
		}
	}
}

// saboteur strikes at the nth request of a route.
type saboteur struct {
	route  string
	nth    int
	mishap mishap
	// command is the one action that fails, or empty for all.
	command string

	mu     sync.Mutex
	seen   int
	victim int // the request's sequence number
	struck atomic.Bool
}

func (s *saboteur) hooks(w *world, deleteAll func()) hetznersim.Hooks {
	chosen := func(r hetznersim.Request, count bool) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if count && r.Route == s.route {
			if s.seen++; s.seen == s.nth {
				s.victim = r.Seq
				s.struck.Store(true)
			}
		}
		return r.Seq == s.victim
	}
	return hetznersim.Hooks{
		Before: func(r hetznersim.Request) (effect hetznersim.Effect) {
			if chosen(r, true) {
				switch s.mishap {
				case errorBefore:
					effect.Error = "unavailable"
				case notFound:
					effect.Error = "not_found"
				case emptyList:
					effect.EmptyList = true
				case failedAction:
					effect.FailAction, effect.FailOnly = "action_failed", s.command
				case deletion:
					deleteAll()
				}
			}
			return effect
		},
		After: func(r hetznersim.Request) (effect hetznersim.Effect) {
			if chosen(r, false) {
				effect.LoseReply = s.mishap == lostReply || s.mishap == crash
				w.process.Load().dead.Store(s.mishap == crash)
			}
			return effect
		},
	}
}

// run returns the requests that were made, by route.
func (v voyage) run(t *testing.T, s *saboteur) map[string][]hetznersim.Request {
	w := newWorld(t, eventDriven)
	v.prepare(w)
	before := w.project()

	// The hooks may delete the objects at any time, so all exist before the first request.
	f := w.newFleet(v.adjust, func(f *fleet) { f.cluster.Spec.Paused = new(true) })
	m := f.add("cp", v.machine...)
	var deleted atomic.Bool
	w.sim.SetHooks(s.hooks(w, func() {
		deleted.Store(true)
		w.delete(m.hcloud, f.hetzner)
	}))
	edit(w, f.cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = nil })

	// The manager has to have seen the target come and go, or runs would differ in the kinds of their requests.
	targeted := func(c *assert.CollectT) bool {
		hetzner, _ := w.latest(c, f.hetzner).(*infrav1.HetznerCluster)
		if hetzner == nil || hetzner.Status.ControlPlaneLoadBalancer == nil {
			return false
		}
		return slices.ContainsFunc(hetzner.Status.ControlPlaneLoadBalancer.Targets, func(t infrav1.TargetStatus) bool { return t.ServerID != 0 })
	}
	w.survive(func(c *assert.CollectT) {
		if deleted.Load() {
			return
		}
		require.True(c, targeted(c))
		assertWorks(c, read(w, c, f.hetzner), w.project())
		for _, obj := range []client.Object{m.hcloud, f.hetzner} {
			fresh, _ := w.latest(c, obj).(reconcile.Object)
			require.True(c, fresh != nil && conditions.IsTrue(fresh, clusterv1.ReadyCondition), conditionsOf(fresh))
		}
	})
	if v.midway != nil {
		v.midway(f, &deleted)
	}
	for _, obj := range []client.Object{m.hcloud, f.hetzner} {
		w.delete(obj)
		w.survive(func(c *assert.CollectT) {
			fresh := w.latest(c, obj)
			assert.Nil(c, fresh, "%T is stuck: %s", obj, conditionsOf(fresh))
			if own := f.hetzner.Spec.ControlPlaneLoadBalancer.Name == ""; own && !deleted.Load() {
				assert.False(c, targeted(c), "the server is still a target")
			}
		})
	}
	w.process.Load().stop()

	assert.Empty(t, before.Diff(w.project()), "leaked or harmed")
	requests, created := map[string][]hetznersim.Request{}, map[string]int{"POST /servers": -v.servers}
	for _, r := range w.sim.Requests(hetznersim.Filter{}) {
		requests[r.Route] = append(requests[r.Route], r)
		// A server or a load balancer goes with its failed create action.
		undone := r.Seq == s.victim && s.mishap == failedAction && strings.HasPrefix(cmp.Or(s.command, strings.Join(r.Actions, " ")), "create_")
		if r.Status == http.StatusCreated && !strings.Contains(r.Route, "{id}") && !undone {
			created[r.Route]++
			assert.LessOrEqual(t, created[r.Route], 1, "%s succeeded once too often", r.Route)
		}
	}
	return requests
}

// assertWorks checks that Hetzner has what a ready cluster with one control plane machine says that it has.
func assertWorks(c *assert.CollectT, hetzner *infrav1.HetznerCluster, p hetznersim.ProjectState) {
	if hetzner.Spec.NATGateway.Enabled {
		assertGateway(c, hetzner, p)
		p.Servers = slices.DeleteFunc(p.Servers, isGateway)
	}
	server, lb := one(c, p.Servers), one(c, p.LoadBalancers)
	assert.True(c, server.On)
	assert.NotEmpty(c, server.SSHKeys)
	assert.Len(c, server.PrivateNets, 1)
	assert.Len(c, server.Firewalls, len(hetzner.Spec.HCloudFirewalls))
	assert.Equal(c, lb.IPv4.String(), hetzner.Spec.ControlPlaneEndpoint.Host)
	assert.Contains(c, lb.Targets, hetznersim.Target{Server: server.ID, UsePrivateIP: true})
	assert.GreaterOrEqual(c, len(one(c, p.Networks).Routes), len(hetzner.Spec.HCloudNetwork.Routes))
	for i, firewall := range hetzner.Spec.HCloudFirewalls {
		assert.Len(c, p.Firewalls[i].Rules, len(firewall.Rules))
	}
}

// replaceGateway changes the gateway's type, which moves its address to a second server.
func replaceGateway(f *fleet, deleted *atomic.Bool) {
	before, _ := f.latest(f.t, f.hetzner).(*infrav1.HetznerCluster)
	if deleted.Load() {
		return
	}
	after := before.DeepCopy()
	after.Spec.NATGateway.Type = "cpx32"
	require.NoError(f.t, client.IgnoreNotFound(env.Client.Patch(f.t.Context(), after, client.MergeFrom(before))))
	f.survive(func(c *assert.CollectT) {
		if hetzner, _ := f.latest(c, f.hetzner).(*infrav1.HetznerCluster); !deleted.Load() {
			gateway := assertGateway(c, hetzner, f.project())
			assert.Equal(c, "cpx32", gateway.Type)
			assert.Equal(c, before.Status.NATGateway.IPv4, gateway.IPv4.String())
		}
	})
}

// survive is eventually with a supervisor that restarts a dead manager.
func (w *world) survive(check func(c *assert.CollectT)) {
	w.t.Helper()
	for done := false; !done; {
		w.eventually(func(c *assert.CollectT) {
			if done = !w.process.Load().dead.Load(); done {
				check(c)
			}
		})
		if !done {
			w.restart()
		}
	}
}

// bringResources creates a user's network with a subnet and a route of theirs, a load balancer with a
// service of theirs, and a firewall.
func bringResources(w *world) {
	ctx := w.t.Context()
	_, _, err := w.console.Network.Create(ctx, hcloud.NetworkCreateOpts{
		Name: "shared", IPRange: ipNet("10.0.0.0/16"), Labels: map[string]string{"owner": "terraform"},
		Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, IPRange: ipNet("10.0.0.0/24"), NetworkZone: "eu-central"}},
		Routes:  []hcloud.NetworkRoute{{Destination: ipNet("10.0.64.0/24"), Gateway: netip.MustParseAddr("10.0.0.9").AsSlice()}},
	})
	require.NoError(w.t, err)
	lb, _, err := w.console.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
		Name: "front", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb21"}, Location: &hcloud.Location{Name: "fsn1"},
		Services: []hcloud.LoadBalancerCreateOptsService{{Protocol: hcloud.LoadBalancerServiceProtocolTCP, ListenPort: new(25), DestinationPort: new(25)}},
	})
	require.NoError(w.t, err)
	require.NoError(w.t, w.console.Action.WaitFor(ctx, lb.Action))
	_, _, err = w.console.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "corporate"})
	require.NoError(w.t, err)
}

func useBrought(f *fleet) {
	s := &f.hetzner.Spec
	s.HCloudNetwork = infrav1.NetworkSpec{Enabled: true, Name: "shared", SubnetCIDRBlock: "10.0.7.0/24", Routes: []infrav1.Route{{Destination: "10.0.65.0/24", Gateway: "10.0.7.9"}}}
	s.ControlPlaneLoadBalancer.Name = "front"
	s.HCloudFirewalls = []infrav1.FirewallSpec{{Name: "corporate", Existing: true}}
}

func ipNet(text string) *net.IPNet {
	_, network, err := net.ParseCIDR(text)
	if err != nil {
		panic(err)
	}
	return network
}
