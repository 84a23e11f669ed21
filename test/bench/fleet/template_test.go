//go:build bench

package fleet

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/hollow"
	"github.com/werft-capi/werft/test/hetznersim"
)

// TestDefaultTemplate counts everything from the first apply: the network, the firewall, the load balancer,
// a placement group for every ten workers, a route for every Node and the labels of the Services' targets.
// Its times come from watches and from the simulator's log, so no polling adds to them.
func TestDefaultTemplate(t *testing.T) {
	const name = "demo"
	size := frame.Size(t, 90)
	w := newWorld(t, hollow.Options{PodNetwork: hollow.Routes})
	registered := watchArrivals(t, w.workload, &corev1.Node{}, func(*corev1.Node) bool { return true })
	routed := watchArrivals(t, w.workload, &corev1.Node{}, takesPods)
	awaitSetUp := w.watchSetUp()
	objects := w.generate(frame.DefaultTemplate, name, hetznersim.DefaultProject, nil)
	defer w.hetzner.Profile(t, "create")()
	writes := w.countWrites()

	phase := w.measure()
	c := w.applyObjects(name, objects)
	w.awaitClusters(1)
	c.grow(size)
	frame.Await(t, patience, "Nodes that take pods", size, routed.count)
	frame.Await(t, patience, "Machines with a Node", size, w.machines.counter(provisioned))
	awaitSetUp(size)
	w.awaitRest(w.hetzner, w.kubeadm)

	requests := phase.requests()
	assert.Len(t, w.project().Servers, size)
	w.assertRouted(size)
	ownTime := time.Duration(size) * hetznerPace.Action // A network takes one change at a time.
	took := routed.last().Sub(phase.began)
	t.Logf("the cluster took machines after %s, and the last Node registered after %s", w.clusters.first().Sub(phase.began), registered.last().Sub(phase.began))
	writes.log(size)
	frame.Report(t,
		figure.Number("Machines", size),
		figure.Number("Cloud requests per machine, with its route and all that the cluster shares", each(requests.Total(), size)).Require(figure.AtMost(2.5)),
		refusals("creating", requests),
		figure.Duration("Time from the apply until the first Node registered", registered.first().Sub(phase.began)),
		figure.Duration("Time from the apply until all Nodes take pods", took),
		figure.Duration("The network's own time for as many routes, one by one", ownTime),
		figure.Quotient("Time from the apply, against the network's own", took, ownTime).Aim(figure.AtMost(1.15)),
	)
}

// assertRouted checks that the network leads each Node's pod CIDR to its address.
func (w *world) assertRouted(size int) {
	var nodes corev1.NodeList
	require.NoError(w.t, w.workload.Client.List(w.t.Context(), &nodes))
	require.Len(w.t, nodes.Items, size)
	routes := w.project().Networks[0].Routes
	for _, node := range nodes.Items {
		assert.Contains(w.t, routes, hetznersim.Route{Destination: netip.MustParsePrefix(node.Spec.PodCIDR), Gateway: netip.MustParseAddr(node.Status.Addresses[0].Address)})
	}
}

// takesPods reports whether a Node is initialised and has its route.
func takesPods(node *corev1.Node) bool {
	return hasCondition(node, corev1.NodeNetworkUnavailable, corev1.ConditionFalse) &&
		!slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == hollow.CloudTaint || t.Key == corev1.TaintNodeNetworkUnavailable
		})
}
