package cloud_test

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/test/hetznersim"
)

// The tests in this file use the one API server as their workload cluster too, so they do not run side by side.

const addRouteRoute = "POST /networks/{id}/actions/add_route"

func initializing(f *fleet) { f.hetzner.Spec.InitializeNodes = true }

func routing(f *fleet) {
	f.hetzner.Spec.InitializeNodes, f.hetzner.Spec.HCloudNetwork.PodRoutes = true, true
}

func reportsReady(status corev1.ConditionStatus) func(*corev1.Node) {
	return func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse}, {Type: corev1.NodeReady, Status: status}}
	}
}

func tainted(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key && taint.Effect == corev1.TaintEffectNoSchedule })
}

// networkUnavailable returns the status of that condition, or nothing.
func networkUnavailable(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeNetworkUnavailable {
			return condition.Status
		}
	}
	return ""
}

// awaitNetwork waits until a Node is initialised, and has the condition NetworkUnavailable with its taint.
func (w *world) awaitNetwork(node *corev1.Node, unavailable corev1.ConditionStatus) *corev1.Node {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		node = read(w, c, node)
		assert.False(c, tainted(node, cloudTaint.Key))
		assert.Equal(c, unavailable, networkUnavailable(node))
		assert.Equal(c, unavailable == corev1.ConditionTrue, tainted(node, corev1.TaintNodeNetworkUnavailable))
	})
	return node
}

func TestWorkerTakesNoPodsUntilItHasItsRoute(t *testing.T) {
	w := newWorld(t, eventDriven)
	f := w.newFleet(routing)
	old := f.register(f.addNamed("old").hcloud.Name, "10.0.150.0/24")
	f.connect()
	old = w.awaitNetwork(old, corev1.ConditionFalse)

	w.inject(addRouteRoute, hetznersim.Always, hetznersim.Effect{Error: "invalid_input"})
	name := f.addNamed("new").hcloud.Name
	changes, err := env.Client.Watch(t.Context(), &corev1.NodeList{}, client.MatchingFields{"metadata.name": name})
	require.NoError(t, err)
	defer changes.Stop()
	node := f.register(name, "10.0.151.0/24", reportsReady(corev1.ConditionTrue))
	marked := w.awaitNetwork(node, corev1.ConditionTrue)
	for version := ""; version != marked.ResourceVersion; {
		seen, _ := (<-changes.ResultChan()).Object.(*corev1.Node)
		require.NotNil(t, seen, "the watch ended")
		require.True(t, tainted(seen, cloudTaint.Key) || tainted(seen, corev1.TaintNodeNetworkUnavailable), "no version of the Node takes pods")
		version = seen.ResourceVersion
	}
	assert.Subset(t, marked.Status.Conditions, node.Status.Conditions, "the kubelet's conditions stay")

	w.blocked(f.hetzner, infrav1.RequestRefusedReason, "10.0.151.0/24")
	attempts := w.writes(addRouteRoute)
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, w.writes(addRouteRoute), attempts) })
	for _, node := range []*corev1.Node{old, marked} {
		assert.Equal(t, node.ResourceVersion, read(w, t, node).ResourceVersion, "a lasting failure writes nothing")
	}

	w.sim.ClearFaults()
	w.awaitNetwork(node, corev1.ConditionFalse)
}

// Hetzner's cloud controller manager tolerates the cloud taint, but not that of a missing route.
func TestNodeGetsItsRouteBeforeACloudControllerManagerHasRun(t *testing.T) {
	w := newWorld(t, eventDriven)
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes, s.HCloudNetwork.PodRoutes = false, true }))
	node := f.register(f.addNamed("first").hcloud.Name, "10.0.155.0/24")
	f.connect()
	w.eventually(func(c *assert.CollectT) {
		node := read(w, c, node)
		assert.Equal(c, corev1.ConditionFalse, networkUnavailable(node))
		assert.False(c, tainted(node, corev1.TaintNodeNetworkUnavailable))
		assert.Empty(c, node.Spec.ProviderID)
	})
}

func TestOnlyARouteThatIsSeenMissingMarksAWorkingNode(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(routing)
	m, late := f.addNamed("working"), f.addNamed("late")
	node := f.register(m.hcloud.Name, "10.0.152.0/24", reportsReady(corev1.ConditionTrue))
	f.connect()
	w.awaitNetwork(node, corev1.ConditionFalse)
	f.settle()

	// A new version starts in an outage, on a Node that has never had the condition.
	w.process.Load().stop()
	editStatus(w, node, reportsReady(corev1.ConditionTrue))
	version := read(w, t, node).ResourceVersion
	w.inject("GET /networks*", hetznersim.Always, hetznersim.Effect{Error: "unavailable"})
	w.start()
	lateNode := w.awaitNetwork(f.register(late.hcloud.Name, "10.0.153.0/24"), corev1.ConditionTrue)
	w.blocked(f.hetzner, infrav1.HetznerUnreachableReason)
	assert.Equal(t, version, read(w, t, node).ResourceVersion)
	w.sim.ClearFaults()
	w.awaitNetwork(node, corev1.ConditionFalse)
	w.awaitNetwork(lateNode, corev1.ConditionFalse)

	w.inject(addRouteRoute, hetznersim.Always, hetznersim.Effect{Error: "invalid_input"})
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		route := hcloud.NetworkRoute{Destination: ipNet("10.0.152.0/24"), Gateway: w.serverOf(t, m).PrivateNets[0].IP.AsSlice()}
		return w.console.Network.DeleteRoute(t.Context(), &hcloud.Network{ID: w.project().Networks[0].ID}, hcloud.NetworkDeleteRouteOpts{Route: route})
	})
	w.awaitNetwork(node, corev1.ConditionTrue)

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes, s.HCloudNetwork.PodRoutes = false, false })
	assert.Len(t, w.awaitNetwork(node, "").Status.Conditions, 2)
}

func TestPodRouteToNoServerIsRemovedUnlessOthersAreInTheNetwork(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(routing)
	f.add("worker")
	f.up()
	network := &hcloud.Network{ID: w.project().Networks[0].ID}
	stranger := w.orderByHand("stranger", func(o *hcloud.ServerCreateOpts) { o.Networks = []*hcloud.Network{network} })
	for _, destination := range []string{"10.0.154.0/24", "192.168.0.0/24"} {
		w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
			route := hcloud.NetworkRoute{Destination: ipNet(destination), Gateway: netip.MustParseAddr("10.0.0.99").AsSlice()}
			return w.console.Network.AddRoute(t.Context(), network, hcloud.NetworkAddRouteOpts{Route: route})
		})
	}
	w.fullReads(3)
	assert.Len(t, w.project().Networks[0].Routes, 2)

	require.NoError(t, w.sim.RemoveServer(stranger.ID))
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Equal(c, "192.168.0.0/24", one(c, p.Networks[0].Routes).Destination.String())
	})
}

func TestPodRouteToAnAliasIPStays(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(routing)
	m := f.add("worker")
	f.up()
	network, alias := &hcloud.Network{ID: w.project().Networks[0].ID}, net.ParseIP("10.0.0.99")
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		aliases := hcloud.ServerChangeAliasIPsOpts{Network: network, AliasIPs: []net.IP{alias}}
		return w.console.Server.ChangeAliasIPs(t.Context(), &hcloud.Server{ID: w.serverOf(t, m).ID}, aliases)
	})
	w.fullReads(2)
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		route := hcloud.NetworkRoute{Destination: ipNet("10.0.156.0/24"), Gateway: alias}
		return w.console.Network.AddRoute(t.Context(), network, hcloud.NetworkAddRouteOpts{Route: route})
	})
	w.fullReads(3)
	f.settle()
	assert.Len(t, w.project().Networks[0].Routes, 1)
}

func TestNodeFollowsItsServerOffAndAway(t *testing.T) {
	const shutdown = "node.cloudprovider.kubernetes.io/shutdown"
	w := newWorld(t, watchful)
	f := w.newFleet(bare, initializing)
	f.add("bystander") // Its server shows that the token is of the right project.
	m, abandoned := f.addNamed("node"), f.addNamed("abandoned")
	node, leftover := f.register(m.hcloud.Name, ""), f.register(abandoned.hcloud.Name, "")
	foreign := f.register(f.cluster.Namespace+"-foreign", "", func(n *corev1.Node) { n.Spec.ProviderID = "hcloud://999999" })
	f.connect()
	f.settle()
	w.awaitNetwork(leftover, "")

	server := w.serverOf(t, m)
	require.NoError(t, w.sim.GuestPowerOff(server.Ref()))
	w.eventually(func(c *assert.CollectT) { assert.True(c, tainted(read(w, c, node), shutdown)) })
	editStatus(w, node, reportsReady(corev1.ConditionTrue))
	w.eventually(func(c *assert.CollectT) { assert.False(c, tainted(read(w, c, node), shutdown)) })

	// A Node stays while it is Ready, or while its server exists.
	annotate(w, abandoned.hcloud, infrav1.AbandonAnnotation, "true")
	w.delete(abandoned.hcloud)
	w.gone(abandoned.hcloud)
	require.NoError(t, w.sim.RemoveServer(server.ID))
	w.blocked(m.hcloud, infrav1.ServerNotFoundReason)
	w.fullReads(2)
	assert.NotNil(t, w.latest(t, node))
	assert.NotNil(t, w.latest(t, leftover))

	editStatus(w, node, reportsReady(corev1.ConditionUnknown))
	require.NoError(t, w.sim.RemoveServer(w.serverOf(t, abandoned).ID))
	w.gone(node, leftover)
	assert.NotNil(t, w.latest(t, foreign), "its server may be in another project")
}

func TestNewNodesGetTheZonesOfAFormerCloudControllerManager(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	first := f.addNamed("old")
	f.connect()
	f.up()
	old := f.register(first.hcloud.Name, "", func(n *corev1.Node) {
		n.Labels = map[string]string{corev1.LabelTopologyRegion: "fsn1", corev1.LabelTopologyZone: "fsn1-dc14"}
		n.Spec = corev1.NodeSpec{ProviderID: infrav1.CloudProviderID(w.serverOf(t, first).ID)}
	})
	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes = true })
	w.eventually(func(c *assert.CollectT) {
		assert.Subset(c, read(w, c, old).Labels, map[string]string{corev1.LabelTopologyZone: "fsn1-dc14", "instance.hetzner.cloud/provided-by": "cloud"})
		assert.Equal(c, []string{"fsn1-dc14"}, record.Of(read(w, c, f.hetzner)).Zones.Servers)
	})

	// As after a move, and with the last old Node gone.
	w.process.Load().stop()
	w.delete(old)
	editStatus(w, f.hetzner, func(c *infrav1.HetznerCluster) { c.Status = infrav1.HetznerClusterStatus{} })
	w.start()
	for location, want := range map[string]string{"fsn1": "fsn1-dc14", "hel1": "hel1-dc2"} {
		m := f.add(f.cluster.Namespace+"-"+location, func(m *machine) { m.owner.Spec.FailureDomain = location })
		node := w.awaitNetwork(f.register(m.hcloud.Name, ""), "")
		assert.Equal(t, want, node.Labels[corev1.LabelTopologyZone])
		w.delete(node)
	}
}
