package services_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
)

// addNode returns a Node and its agent, which is not ready yet.
func (s *site) addNode(name, cidr string) (*corev1.Node, *corev1.Pod) {
	s.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: agentconfig.Namespace}}
	require.NoError(s, client.IgnoreAlreadyExists(s.client.Create(s.Context(), namespace)))
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDRs: []string{cidr}}}
	agent := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: name, Labels: agentconfig.PodLabels(agentconfig.Name)},
		Spec:       corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "agent", Image: "agent"}}},
	}
	s.Create(node, agent)
	s.Cleanup(func() {
		for _, obj := range []client.Object{agent, node} {
			assert.NoError(s, client.IgnoreNotFound(s.client.Delete(context.Background(), obj, client.GracePeriodSeconds(0))))
		}
	})
	return node, agent
}

func (s *site) setReady(agent *corev1.Pod, status corev1.ConditionStatus) {
	s.Helper()
	require.NoError(s, s.Reread(agent))
	agent.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
	require.NoError(s, s.client.Status().Update(s.Context(), agent))
}

// What kube-proxy does with an endpoint.
const (
	used       = "used"
	lastResort = "last resort"
	unused     = "unused"
)

func (s *site) awaitUse(a app, want map[string]string) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) {
		var list discoveryv1.EndpointSliceList
		require.NoError(c, s.client.List(s.Context(), &list, client.InNamespace(a.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: a.derived().Name}))
		got := map[string]string{}
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				switch address, is := endpoint.Addresses[0], endpoint.Conditions; {
				case ptr.Deref(is.Ready, true):
					got[address] = used
				case ptr.Deref(is.Serving, true) && ptr.Deref(is.Terminating, false):
					got[address] = lastResort
				default:
					got[address] = unused
				}
			}
		}
		assert.Equal(c, want, got, s.name)
	})
}

func TestARemoteEndpointIsOnlyAsReadyAsItsNodesTunnel(t *testing.T) {
	w := newWorld(t)
	east, west, cart := w.east, w.west, w.app("cart")
	const one, two, failing = "10.2.1.5", "10.2.2.5", "10.2.1.6"
	inEast := func(first, second string) {
		t.Helper()
		east.awaitUse(cart, map[string]string{one: first, two: second, failing: unused})
	}
	importer, importersAgent := east.addNode("importer", "10.1.1.0/24")
	east.setReady(importersAgent, corev1.ConditionTrue)
	_, first := west.addNode("one", "10.2.1.0/24")
	west.setReady(first, corev1.ConditionTrue)
	slice := cart.slice(1, one, two, failing)
	slice.Endpoints[2].Conditions.Ready = new(false)
	west.Create(cart.service(), slice, cart.export())
	inEast(used, unused)

	t.Log("a new node counts once its agent is ready")
	_, second := west.addNode("two", "10.2.2.0/24")
	west.setReady(second, corev1.ConditionTrue)
	inEast(used, used)

	t.Log("an update takes out one node's endpoints before its tunnel stops, and none in its own cluster")
	west.Delete(first)
	inEast(lastResort, used)
	require.NoError(t, west.client.Delete(t.Context(), first, client.GracePeriodSeconds(0)))
	inEast(unused, used)
	west.setReady(second, corev1.ConditionFalse)
	inEast(unused, unused)
	west.awaitUse(cart, map[string]string{one: used, two: used, failing: unused})
	west.setReady(second, corev1.ConditionTrue)
	inEast(unused, used)

	t.Log("an importer needs a tunnel on some node, also if it has guards")
	east.Edit(importer, func() { metav1.SetMetaDataLabel(&importer.ObjectMeta, agentconfig.GuardedLabel, "true") })
	east.setReady(importersAgent, corev1.ConditionFalse)
	inEast(unused, unused)
	east.setReady(importersAgent, corev1.ConditionTrue)
	inEast(unused, used)

	t.Log("and must route the exporter's range, which it does not if its own Nodes lie in that")
	importer.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.2.9.1"}}
	require.NoError(t, east.client.Status().Update(t.Context(), importer))
	inEast(unused, unused)
}

func TestAJoiningImporterWaitsForAllOfItsNodes(t *testing.T) {
	w := newWorld(t)
	east, west, cart, later := w.east, w.west, w.app("cart"), w.app("later")
	const remote = "10.2.1.5"
	addLinuxNode := func(name, cidr string, ready corev1.ConditionStatus, taints ...corev1.Taint) (*corev1.Node, *corev1.Pod) {
		node, agent := east.addNode(name, cidr)
		east.Edit(node, func() { node.Labels, node.Spec.Taints = map[string]string{corev1.LabelOSStable: "linux"}, taints })
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
		require.NoError(t, east.client.Status().Update(t.Context(), node))
		return node, agent
	}
	slow, _ := addLinuxNode("slow", "10.1.1.0/24", corev1.ConditionTrue)
	addLinuxNode("down", "10.1.2.0/24", corev1.ConditionUnknown)
	addLinuxNode("new", "10.1.3.0/24", corev1.ConditionTrue, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	_, importersAgent := addLinuxNode("fast", "10.1.4.0/24", corev1.ConditionTrue)
	east.setReady(importersAgent, corev1.ConditionTrue)
	_, exportersAgent := west.addNode("exporter", "10.2.1.0/24")
	west.setReady(exportersAgent, corev1.ConditionTrue)
	west.Create(cart.service(), cart.slice(1, remote), cart.export())
	east.awaitImport(cart, "Ready", "west")
	east.takeWrites()
	east.awaitUse(cart, map[string]string{remote: unused})

	east.Edit(slow, func() { slow.Labels[agentconfig.GuardedLabel] = "true" })
	east.awaitUse(cart, map[string]string{remote: used})

	t.Log("from then on, one node without a guard cuts no import and holds up no new one")
	east.Edit(slow, func() { delete(slow.Labels, agentconfig.GuardedLabel) })
	east.takeWrites()
	west.Create(later.service(), later.slice(1, remote), later.export())
	east.awaitUse(later, map[string]string{remote: used})
	east.awaitUse(cart, map[string]string{remote: used})
}
