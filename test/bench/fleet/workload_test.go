//go:build bench

package fleet

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/hollow"
	"github.com/werft-capi/werft/test/hetznersim"
)

// largePodRange is that of the flavor large. The default template leaves the pod CIDRs to werft-hetzner.
var largePodRange = netip.MustParsePrefix("10.128.0.0/12")

// newDefaultCluster returns a settled cluster of the default template, with a control plane and Ready workers.
func newDefaultCluster(t *testing.T, workers int) *cluster {
	t.Helper()
	c := newWorld(t, hollow.Options{PodNetwork: hollow.Held}).apply(frame.DefaultTemplate, "demo", hetznersim.DefaultProject)
	c.awaitClusters(1)
	c.grow(workers + 1)
	c.awaitRoutes(workers + 1)
	for _, name := range c.machines.names(provisioned) {
		c.makeReady(name)
	}
	c.awaitQuiet()
	return c
}

// awaitRoutes returns once that many Machines have a Node, and checks that the network has a route for each.
func (c *cluster) awaitRoutes(machines int) {
	c.t.Helper()
	frame.Await(c.t, patience, "Machines with a Node", machines, c.machines.counter(provisioned))
	c.assertRouted(machines)
}

// makeReady does what the kubelet and kube-controller-manager do once werft-node has started on a Node.
func (c *cluster) makeReady(name string) {
	c.t.Helper()
	c.editNode(name, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
	})
	ready := []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
	require.NoError(c.t, c.workload.Client.Status().Patch(c.t.Context(), &corev1.Node{ObjectMeta: named(name)}, client.RawPatch(types.StrategicMergePatchType, ready)))
}

func (c *cluster) editNode(name string, edit func(*corev1.Node)) {
	c.t.Helper()
	require.NoError(c.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		var node corev1.Node
		require.NoError(c.t, c.workload.Client.Get(c.t.Context(), client.ObjectKey{Name: name}, &node))
		edit(&node)
		return c.workload.Client.Update(c.t.Context(), &node)
	}))
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// watchSetUp follows nodes with node set-up. The returned function waits until that many are Ready and have their
// serving certificate approved.
func (w *world) watchSetUp() (await func(nodes int)) {
	ready := watchArrivals(w.t, w.workload, &corev1.Node{}, func(n *corev1.Node) bool { return hasCondition(n, corev1.NodeReady, corev1.ConditionTrue) })
	approved := watchArrivals(w.t, w.workload, &certificatesv1.CertificateSigningRequest{}, func(r *certificatesv1.CertificateSigningRequest) bool {
		return len(r.Status.Conditions) > 0 && r.Status.Conditions[0].Type == certificatesv1.CertificateApproved
	})
	return func(nodes int) {
		frame.Await(w.t, patience, "Ready Nodes", nodes, ready.count)
		frame.Await(w.t, patience, "approved serving certificates", nodes, approved.count)
	}
}

func hasCondition(node *corev1.Node, kind corev1.NodeConditionType, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind && c.Status == status })
}
