package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	private  = corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "10.0.0.2"}
	public   = corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "192.0.2.1"}
	hostName = corev1.NodeAddress{Type: corev1.NodeHostName, Address: "node"}
)

func cloudMachine(location string) machineindex.Machine {
	return machineindex.Machine{
		Object: &infrav1.HCloudMachine{ObjectMeta: fakeapi.Meta("node")}, NodeName: "node", ProviderID: "hcloud://1", ServerID: 1,
		Topology:  machineindex.Topology{InstanceType: "cpx22", Location: location},
		Addresses: []clusterv1.MachineAddress{{Type: clusterv1.MachineInternalIP, Address: private.Address}, {Type: clusterv1.MachineExternalIP, Address: public.Address}},
	}
}

func hostMachine(location, datacenter string) machineindex.Machine {
	machine := cloudMachine(location)
	machine.ProviderID, machine.ServerID, machine.Topology.Datacenter = "hrobot://1", 0, datacenter
	return machine
}

// newReconciler returns the Reconciler of a cluster that has initializeNodes.
func newReconciler(adjust ...func(*infrav1.HetznerClusterSpec)) *Reconciler {
	hetzner := &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta(fakeapi.ClusterName), Spec: infrav1.HetznerClusterSpec{InitializeNodes: true}}
	hetzner.Annotations = map[string]string{infrav1.RecordAnnotation: `{"ownerID":"id"}`}
	for _, change := range adjust {
		change(&hetzner.Spec)
	}
	return &Reconciler{Client: fakeapi.New(fakeapi.Cluster(), hetzner), Clock: clock.RealClock{}}
}

func newNode() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: cloudTaint}, {Key: "other"}}}}
}

// reconciled returns what becomes of a machine's Node, in a workload cluster that holds the Nodes.
func reconciled(t *testing.T, r *Reconciler, machine machineindex.Machine, nodes ...client.Object) *corev1.Node {
	t.Helper()
	api := fakeapi.New(nodes...)
	run := func() *corev1.Node {
		require.NoError(t, r.reconcile(t.Context(), api, machine))
		node, err := reconcile.Get(t.Context(), api, "", machine.NodeName, &corev1.Node{})
		require.NoError(t, err)
		return node
	}
	node := run()
	assert.Equal(t, node, run(), "a second reconcile writes nothing")
	return node
}

// initialized returns what becomes of a cloud server's Node with the cloud taint that adjust has changed.
func initialized(t *testing.T, adjust func(*corev1.Node)) *corev1.Node {
	t.Helper()
	node := newNode()
	adjust(node)
	return reconciled(t, newReconciler(), cloudMachine("fsn1"), node)
}

func TestNodeGetsItsMachinesFactsAndKeepsItsOwnLabels(t *testing.T) {
	node := initialized(t, func(n *corev1.Node) {
		n.Labels = map[string]string{corev1.LabelTopologyZone: "rack-1", corev1.LabelInstanceType: "small"}
	})
	assert.Equal(t, corev1.NodeSpec{ProviderID: "hcloud://1", Taints: []corev1.Taint{{Key: "other"}}}, node.Spec)
	assert.Equal(t, map[string]string{
		corev1.LabelTopologyRegion: "fsn1", corev1.LabelFailureDomainBetaRegion: "fsn1",
		corev1.LabelTopologyZone: "rack-1", corev1.LabelFailureDomainBetaZone: "rack-1",
		corev1.LabelInstanceTypeStable: "small", corev1.LabelInstanceType: "small",
		providedByLabel: "cloud",
	}, node.Labels)
}

func TestExistingNodeOfAHostIsLabelledAsRobots(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{ProviderID: "hrobot://1"}}
	assert.Equal(t, "robot", reconciled(t, newReconciler(), hostMachine("fsn1", "fsn1-dc10"), node).Labels[providedByLabel])
}

func TestNodeIsLeftToACloudControllerManager(t *testing.T) {
	r := newReconciler(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes, s.HCloudNetwork.Enabled = false, true })
	machine := cloudMachine("fsn1")
	machine.Off = true
	node := reconciled(t, r, machine, newNode())
	assert.Equal(t, newNode().Spec, node.Spec)
	assert.Empty(t, node.Labels)
	assert.Zero(t, node.Status)
}

func TestShutdownTaint(t *testing.T) {
	for name, test := range map[string]struct {
		ready          corev1.ConditionStatus
		off, had, want bool
	}{
		"comes once the server is off":          {ready: corev1.ConditionUnknown, off: true, want: true},
		"is not for a server that runs":         {ready: corev1.ConditionFalse},
		"is not for a Node that reports":        {ready: corev1.ConditionTrue, off: true},
		"stays while the server boots":          {ready: corev1.ConditionUnknown, had: true, want: true},
		"goes before the server is seen to run": {ready: corev1.ConditionTrue, off: true, had: true},
	} {
		node, machine := newNode(), cloudMachine("fsn1")
		node.Status.Conditions, machine.Off = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: test.ready}}, test.off
		setTaint(node, shutdownTaint, test.had)
		assert.Equal(t, test.want, hasTaint(reconciled(t, newReconciler(), machine, node), shutdownTaint), name)
	}
}

func TestAddresses(t *testing.T) {
	for name, test := range map[string]struct {
		adjust func(*corev1.Node)
		want   []corev1.NodeAddress
	}{
		"are the machine's": {func(*corev1.Node) {}, []corev1.NodeAddress{private, public, hostName}},
		"begin with the kubelet's --node-ip": {
			func(n *corev1.Node) { n.Annotations = map[string]string{providedIPAnnotation: public.Address} }, []corev1.NodeAddress{public, private, hostName},
		},
		"are kept up once the taint is gone": {
			func(n *corev1.Node) {
				n.Spec.Taints, n.Annotations = nil, map[string]string{addressesAnnotation: "true"}
			}, []corev1.NodeAddress{private, public, hostName},
		},
		"stay as a cloud controller manager set them": {
			func(n *corev1.Node) { n.Spec.Taints, n.Status.Addresses = nil, []corev1.NodeAddress{hostName, public} }, []corev1.NodeAddress{hostName, public},
		},
		"replace that manager's once those are outdated": {
			func(n *corev1.Node) {
				n.Spec.Taints, n.Status.Addresses = nil, []corev1.NodeAddress{hostName, {Type: corev1.NodeExternalIP, Address: "192.0.2.9"}}
			}, []corev1.NodeAddress{private, public, hostName},
		},
		"keep a working Node's --node-ip that Hetzner does not know": {
			func(n *corev1.Node) {
				n.Annotations = map[string]string{providedIPAnnotation: "100.64.0.1"}
				n.Spec.Taints, n.Status.Addresses = nil, []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "100.64.0.1"}, public}
			}, []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "100.64.0.1"}, public},
		},
		"stay as a kubelet reports them": {
			func(n *corev1.Node) {
				n.Spec.Taints, n.Status.Addresses = nil, []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "100.64.0.1"}}
			}, []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "100.64.0.1"}},
		},
		"are left to a kubelet without a cloud provider": {func(n *corev1.Node) { n.Spec.Taints = nil }, nil},
	} {
		assert.Equal(t, test.want, initialized(t, test.adjust).Status.Addresses, name)
	}
}

func TestNodeOfAnotherServerIsLeftAlone(t *testing.T) {
	node := initialized(t, func(n *corev1.Node) { n.Spec.ProviderID = "hcloud://2" })
	assert.Len(t, node.Spec.Taints, 2)
	assert.Empty(t, node.Labels)
	assert.Empty(t, node.Status.Addresses)
}

func TestNodeThatHasChangedMeanwhileIsNoErrorAndKeepsItsTaint(t *testing.T) {
	latest := newNode()
	api := fakeapi.New(latest)
	require.NoError(t, api.Get(t.Context(), client.ObjectKeyFromObject(latest), latest))
	cached := latest.DeepCopy()
	latest.Labels = map[string]string{"changed": "true"}
	require.NoError(t, api.Update(t.Context(), latest))

	want := cached.DeepCopy()
	setAddresses(want, cloudMachine("fsn1"))
	setTaint(want, cloudTaint, false)
	require.NoError(t, (&Reconciler{}).save(t.Context(), api, cached, want))
	require.NoError(t, api.Get(t.Context(), client.ObjectKeyFromObject(latest), latest))
	assert.True(t, hasTaint(latest, cloudTaint))
	assert.Empty(t, latest.Status.Addresses)
}
