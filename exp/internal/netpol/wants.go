package netpol

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// want is a part of a rule that an enforcer cannot apply to pods that it does not know.
type want struct {
	direction networkingv1.PolicyType
	ports     []networkingv1.NetworkPolicyPort
	// namespace, unless empty, is the only one that counts.
	namespace        string
	namespaces, pods labels.Selector
	// block, if set, holds the only addresses that count.
	block *networkingv1.IPBlock
}

// wantsOf leaves out a peer whose selector cannot be read, as old API servers have stored them.
func wantsOf(policy *networkingv1.NetworkPolicy) (wants []want, warning error) {
	for _, r := range rulesOf(&policy.Spec) {
		// A rule that goes by address holds for remote pods as it is, except where it names a port of theirs.
		byAddress := want{direction: r.direction, namespaces: labels.Everything(), pods: labels.Everything()}
		if r.direction == networkingv1.PolicyTypeEgress {
			byAddress.ports = slices.DeleteFunc(slices.Clone(r.ports), func(p networkingv1.NetworkPolicyPort) bool { return !isNamed(p) })
		}
		if len(r.peers) == 0 && len(byAddress.ports) > 0 {
			wants = append(wants, byAddress)
		}
		for _, peer := range r.peers {
			if peer.IPBlock != nil {
				if byAddress.block = peer.IPBlock; len(byAddress.ports) > 0 {
					wants = append(wants, byAddress)
				}
			} else if w, err := bySelectors(r, peer, policy.Namespace); err != nil {
				warning = reconcile.Waitf(meshv1.InvalidSelectorReason, "a peer matches no remote pod until its selector is corrected: %v", err)
			} else {
				wants = append(wants, w)
			}
		}
	}
	return wants, warning
}

func bySelectors(r rule, peer networkingv1.NetworkPolicyPeer, namespace string) (want, error) {
	w := want{direction: r.direction, ports: r.ports}
	if peer.NamespaceSelector == nil {
		if peer.PodSelector == nil {
			return w, errors.New("it has none")
		}
		w.namespace = namespace
	}
	var errNamespaces, errPods error
	w.namespaces, errNamespaces = metav1.LabelSelectorAsSelector(cmp.Or(peer.NamespaceSelector, &metav1.LabelSelector{}))
	w.pods, errPods = metav1.LabelSelectorAsSelector(cmp.Or(peer.PodSelector, &metav1.LabelSelector{}))
	return w, cmp.Or(errNamespaces, errPods)
}

// MaySelect reports whether a policy's companion could hold the address of any of these remote pods, which may be nil.
// It does not ask for the labels of their namespaces.
func MaySelect(policy *networkingv1.NetworkPolicy, pods ...*corev1.Pod) bool {
	wants, _ := wantsOf(policy)
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod != nil && len(podIPs(pod)) > 0 && slices.ContainsFunc(wants, func(w want) bool {
			return w.looksIn(pod.Namespace) && w.pods.Matches(labels.Set(pod.Labels))
		})
	})
}

func (w want) looksIn(namespace string) bool { return w.namespace == "" || w.namespace == namespace }

// collect grants what is wanted of one cluster.
func (w want) collect(cluster Cluster, granted grants) error {
	for i := range cluster.Namespaces {
		namespace := &cluster.Namespaces[i]
		if !w.looksIn(namespace.Name) || !w.namespaces.Matches(labels.Set(namespace.Labels)) {
			continue
		}
		pods, err := cluster.Pods(namespace.Name, w.pods)
		if err != nil {
			return err
		}
		for j := range pods {
			// No ports would mean all.
			if ports := w.portsOn(&pods[j]); len(ports) > 0 || len(w.ports) == 0 {
				granted.add(w.direction, ports, w.addressesOf(&pods[j], cluster)...)
			}
		}
	}
	return nil
}

// addressesOf believes a cluster only about its own ranges.
func (w want) addressesOf(pod *corev1.Pod, cluster Cluster) (addresses []netip.Addr) {
	for _, ip := range podIPs(pod) {
		if addr, err := netip.ParseAddr(ip.IP); err == nil && cluster.owns(addr) && (w.block == nil || inBlock(w.block, addr)) {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}

// inBlock parses as leniently as the API server once did.
func inBlock(block *networkingv1.IPBlock, addr netip.Addr) bool {
	holds := func(cidr string) bool {
		_, network, err := netutils.ParseCIDRSloppy(cidr)
		return err == nil && network.Contains(addr.AsSlice())
	}
	return holds(block.CIDR) && !slices.ContainsFunc(block.Except, holds)
}

// portsOn looks up the names of an egress rule. Those of an ingress rule are the local pod's, which the enforcer knows.
func (w want) portsOn(pod *corev1.Pod) []networkingv1.NetworkPolicyPort {
	if w.direction == networkingv1.PolicyTypeIngress || !slices.ContainsFunc(w.ports, isNamed) {
		return w.ports
	}
	var ports []networkingv1.NetworkPolicyPort
	offered := namedPorts(pod)
	for _, port := range w.ports {
		if isNamed(port) {
			i := slices.IndexFunc(offered, func(p corev1.ContainerPort) bool {
				return p.Name == port.Port.StrVal && cmp.Or(p.Protocol, corev1.ProtocolTCP) == ptr.Deref(port.Protocol, corev1.ProtocolTCP)
			})
			if i < 0 {
				continue
			}
			port.Port = new(intstr.FromInt32(offered[i].ContainerPort))
		}
		ports = append(ports, port)
	}
	return ports
}

func isNamed(port networkingv1.NetworkPolicyPort) bool {
	return port.Port != nil && port.Port.Type == intstr.String
}
