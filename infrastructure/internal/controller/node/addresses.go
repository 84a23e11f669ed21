package node

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
)

const (
	// providedIPAnnotation holds the --node-ip of a kubelet with --cloud-provider=external.
	providedIPAnnotation = "alpha.kubernetes.io/provided-node-ip"
	// addressesAnnotation marks a Node whose addresses the provider sets. A kubelet without a cloud provider keeps
	// its own, and would undo ours for ever.
	addressesAnnotation = infrav1.Prefix + "keeps-addresses"
)

// setAddresses gives a Node its machine's addresses, led by those that the kubelet was told to use.
func setAddresses(node *corev1.Node, machine machineindex.Machine) {
	if !metav1.HasAnnotation(node.ObjectMeta, addressesAnnotation) && !hasTaint(node, cloudTaint) && !inheritedAndOutdated(node, machine) {
		return
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, addressesAnnotation, "true")
	var first, rest []corev1.NodeAddress
	for _, a := range machine.Addresses {
		address := corev1.NodeAddress{Type: corev1.NodeAddressType(a.Type), Address: a.Address}
		if isProvided(node, a.Address) {
			first = append(first, address)
		} else if address.Type != corev1.NodeHostName {
			rest = append(rest, address)
		}
	}
	node.Status.Addresses = slices.Concat(first, rest, []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: node.Name}})
}

// inheritedAndOutdated reports whether a cloud controller manager set the addresses of a cloud server's Node, and the
// server no longer has one of them. Until then they stay, since ours may differ in order and number.
func inheritedAndOutdated(node *corev1.Node, machine machineindex.Machine) bool {
	// A kubelet never reports an ExternalIP by itself.
	inherited, outdated := metav1.HasAnnotation(node.ObjectMeta, providedIPAnnotation), false
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && isProvided(node, address.Address) {
			continue // It may be one that Hetzner does not know, such as a VPN's.
		}
		if address.Type == corev1.NodeExternalIP || address.Type == corev1.NodeInternalIP {
			inherited = inherited || address.Type == corev1.NodeExternalIP
			outdated = outdated || !hasAddress(machine, address.Address)
		}
	}
	return machine.ServerID != 0 && inherited && outdated
}

// isProvided reports whether the kubelet was told to use an address.
func isProvided(node *corev1.Node, address string) bool {
	return slices.Contains(strings.Split(node.Annotations[providedIPAnnotation], ","), address)
}

func hasAddress(machine machineindex.Machine, address string) bool {
	return slices.ContainsFunc(machine.Addresses, func(a clusterv1.MachineAddress) bool { return a.Address == address })
}
