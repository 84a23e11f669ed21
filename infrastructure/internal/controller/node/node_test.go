package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	private  = corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "10.0.0.2"}
	public   = corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "192.0.2.1"}
	hostName = corev1.NodeAddress{Type: corev1.NodeHostName, Address: "node"}
)

// initialized returns what becomes of a Node with the cloud taint that adjust has changed.
func initialized(t *testing.T, adjust func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: cloudTaint}, {Key: "other"}}}}
	adjust(node)
	api := fakeapi.New(node)
	run := func() *corev1.Node {
		require.NoError(t, initialize(t.Context(), api, machineindex.Machine{
			NodeName: "node", ProviderID: "hcloud://1", Topology: machineindex.Topology{Region: "fsn1", Zone: "fsn1"},
			Addresses: []clusterv1.MachineAddress{{Type: clusterv1.MachineInternalIP, Address: private.Address}, {Type: clusterv1.MachineExternalIP, Address: public.Address}},
		}))
		node, err := reconcile.Get(t.Context(), api, "", "node", &corev1.Node{})
		require.NoError(t, err)
		return node
	}
	node = run()
	assert.Equal(t, node, run(), "a second reconcile writes nothing")
	return node
}

func TestNodeGetsItsMachinesFactsAndKeepsItsOwnLabels(t *testing.T) {
	node := initialized(t, func(n *corev1.Node) { n.Labels = map[string]string{corev1.LabelTopologyZone: "fsn1-dc14"} })
	assert.Equal(t, corev1.NodeSpec{ProviderID: "hcloud://1", Taints: []corev1.Taint{{Key: "other"}}}, node.Spec)
	assert.Equal(t, map[string]string{corev1.LabelTopologyRegion: "fsn1", corev1.LabelTopologyZone: "fsn1-dc14"}, node.Labels)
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
