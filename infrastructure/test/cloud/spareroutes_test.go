package cloud_test

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// The tests in this file use the one API server as their workload cluster too, so they do not run side by side.

// withSpareRoutes leaves the pod CIDRs to the provider, as the default template does.
func withSpareRoutes(f *fleet) {
	f.hetzner.Spec.InitializeNodes, f.hetzner.Spec.HCloudNetwork.PodRoutes = true, true
	withKubeadmControlPlane(f)
	edit(f.world, &controlplanev1.KubeadmControlPlane{ObjectMeta: f.meta("control-plane")}, func(c *controlplanev1.KubeadmControlPlane) {
		c.Spec.KubeadmConfigSpec.ClusterConfiguration.ControllerManager.ExtraArgs = []bootstrapv1.Arg{{Name: "allocate-node-cidrs", Value: new("false")}}
	})
}

// join adds a machine and a Node without a pod CIDR.
func (f *fleet) join(role string) (*machine, *corev1.Node) {
	m := f.addNamed(role)
	return m, f.register(m.hcloud.Name, "")
}

// awaitRouted returns a Node's route once the Node takes pods.
func (f *fleet) awaitRouted(m *machine, node *corev1.Node) (route hetznersim.Route) {
	f.t.Helper()
	f.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		node := read(f.world, c, node)
		require.Len(c, node.Spec.PodCIDRs, 1)
		route = hetznersim.Route{Destination: netip.MustParsePrefix(node.Spec.PodCIDR), Gateway: one(c, f.serverOf(c, m).PrivateNets).IP}
		assert.Contains(c, one(c, p.Networks).Routes, route)
		assert.False(c, slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == cloudTaint.Key || t.Key == corev1.TaintNodeNetworkUnavailable
		}))
	})
	return route
}

func (f *fleet) awaitRoutes(count int) {
	f.t.Helper()
	f.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Len(c, one(c, p.Networks).Routes, count) })
}

func TestNodesComeAndGoWithoutAChangeToTheNetwork(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(withSpareRoutes)
	f.connect()
	machines, nodes := make([]*machine, 5), make([]*corev1.Node, 5)
	for i := range machines {
		machines[i], nodes[i] = f.join(fmt.Sprint("worker-", i))
	}
	var routes []hetznersim.Route
	for i := range machines {
		routes = append(routes, f.awaitRouted(machines[i], nodes[i]))
	}
	f.awaitRoutes(95)

	// A Node that registers again keeps its pods' addresses, also under a new manager.
	w.delete(nodes[1])
	w.restart()
	assert.Equal(t, routes[1], f.awaitRouted(machines[1], f.register(nodes[1].Name, "")))

	w.delete(machines[0].hcloud)
	w.gone(machines[0].hcloud)
	w.delete(nodes[0])
	w.fullReads(2)
	assert.Equal(t, routes[0], f.awaitRouted(f.join("successor")))
	assert.Zero(t, w.writes("POST /networks/{id}/actions/*"))
}

func TestPodCIDRThatANodeStillHasIsNotGivenAgain(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(withSpareRoutes)
	f.connect()
	f.ready(f.hetzner)
	f.register(f.cluster.Namespace+"-earlier", "10.0.254.0/24") // That of the first address after the load balancer's.

	route := f.awaitRouted(f.join("worker"))
	assert.Equal(t, "10.0.160.0/24 10.0.0.3", fmt.Sprint(route.Destination, route.Gateway))
	f.awaitRoutes(95)
}

func TestWholePodRangeCanBeUsed(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(withSpareRoutes, managedGateway, func(f *fleet) { f.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = []string{"10.0.128.0/23"} })
	f.connect()
	f.ready(f.hetzner)

	// The load balancer and the NAT gateway have the addresses of the two routes.
	assert.NotEqual(t, f.awaitRouted(f.join("first")).Destination, f.awaitRouted(f.join("second")).Destination)
	f.awaitRoutes(2 + 1)
}

func TestNodeIsToldThatNoPodCIDRIsFree(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(withSpareRoutes, func(f *fleet) { f.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = []string{"10.0.128.0/23"} })
	f.connect()
	f.ready(f.hetzner)
	earlier := f.register(f.cluster.Namespace+"-first", "10.0.128.0/24")
	f.register(f.cluster.Namespace+"-second", "10.0.129.0/24")

	m, node := f.join("worker")
	w.eventually(func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, env.Client.List(t.Context(), &events, client.MatchingFields{"involvedObject.name": node.Name, "reason": "CIDRNotAvailable"}))
		assert.Contains(c, one(c, events.Items).Message, "is taken")
	})
	w.delete(earlier)
	assert.Equal(t, "10.0.128.0/24", f.awaitRouted(m, node).Destination.String())
}

func TestSpareRoutesMakeRoomAndLeadToNoStranger(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(withSpareRoutes)
	f.connect()
	route := f.awaitRouted(f.join("worker"))

	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		for i := range 8 {
			s.HCloudNetwork.Routes = append(s.HCloudNetwork.Routes, infrav1.Route{Destination: infrav1.CIDR(fmt.Sprintf("192.168.%d.0/24", i)), Gateway: "10.0.0.200"})
		}
	})
	f.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		routes := one(c, p.Networks).Routes
		assert.Len(c, routes, 95)
		assert.Len(c, slices.DeleteFunc(routes, func(r hetznersim.Route) bool { return r.Gateway.String() != "10.0.0.200" }), 8)
	})
	assert.Equal(t, 8, w.writes("POST /networks/{id}/actions/add_route"), "none was refused")

	w.addStranger()
	f.awaitRoutes(8 + 1)
	assert.Contains(t, w.project().Networks[0].Routes, route)
}

// addStranger puts a server that is not the cluster's into its network.
func (w *world) addStranger() (*hcloud.Server, *hcloud.Network) {
	network := &hcloud.Network{ID: w.project().Networks[0].ID}
	return w.orderByHand("stranger", func(o *hcloud.ServerCreateOpts) { o.Networks = []*hcloud.Network{network} }), network
}

func TestRouteToAStrangerOutlastsAFailedReadOfIt(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(withSpareRoutes)
	f.connect()
	f.ready(f.hetzner)
	_, network := w.addStranger()
	f.awaitRoutes(0)
	route := hetznersim.Route{Destination: netip.MustParsePrefix("10.0.128.0/24"), Gateway: one(t, one(t, w.project().Servers).PrivateNets).IP}
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		_, destination, _ := net.ParseCIDR(route.Destination.String())
		return w.console.Network.AddRoute(t.Context(), network, hcloud.NetworkAddRouteOpts{Route: hcloud.NetworkRoute{Destination: destination, Gateway: route.Gateway.AsSlice()}})
	})

	w.sim.ResetRequests()
	w.inject("GET /servers/{id}", 1, hetznersim.Effect{Error: "server_error"})
	w.restart()
	w.eventually(func(c *assert.CollectT) {
		assert.GreaterOrEqual(c, w.sim.Counts(hetznersim.Filter{Route: "GET /servers/{id}"}).Total(), 2)
	})
	w.fullReads(2)
	assert.Equal(t, []hetznersim.Route{route}, w.project().Networks[0].Routes)
}

func TestDeletionGoesOnOnceAStrangerHasLeftTheNetwork(t *testing.T) {
	w := newWorld(t, eventDriven)
	f := w.newFleet(withSpareRoutes)
	f.connect()
	f.ready(f.hetzner)
	stranger, network := w.addStranger()
	w.restart()
	f.awaitRoutes(0)

	w.delete(f.hetzner)
	w.condition(f.hetzner, clusterv1.DeletingCondition, infrav1.InUseReason, "take them out")
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return w.console.Server.DetachFromNetwork(t.Context(), stranger, hcloud.ServerDetachFromNetworkOpts{Network: network})
	})
	w.gone(f.hetzner)
}

func TestNetworkWhoseRoutesAreRefusedIsCreatedWithout(t *testing.T) {
	w := newWorld(t, watchful)
	w.inject("POST /networks", 1, hetznersim.Effect{Error: "invalid_input"})
	f := w.newFleet(withSpareRoutes)
	f.connect()
	first, second := f.awaitRouted(f.join("first")), f.awaitRouted(f.join("second"))
	assert.ElementsMatch(t, []hetznersim.Route{first, second}, one(t, w.project().Networks).Routes)
}
