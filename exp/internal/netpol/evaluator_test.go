package netpol_test

import (
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file judges one connection at a time, as Kubernetes documents NetworkPolicy. It shares no code with the
// translator, not even the library for selectors, so that they cannot share a mistake.

// resident is a pod that holds its addresses, with the labels of its namespace.
type resident struct {
	*corev1.Pod
	namespaceLabels map[string]string
}

// enforced is a policy, and the pods that its enforcer knows by address.
type enforced struct {
	*networkingv1.NetworkPolicy
	known map[string]resident
}

// connection is between a local pod and an address. port is the destination's.
type connection struct {
	local    *corev1.Pod
	inbound  bool
	other    string
	protocol corev1.Protocol
	port     int32
}

func allows(policies []enforced, c connection) bool {
	direction := networkingv1.PolicyTypeEgress
	if c.inbound {
		direction = networkingv1.PolicyTypeIngress
	}
	isolated := false
	for _, p := range policies {
		if p.Namespace != c.local.Namespace || !selects(&p.Spec.PodSelector, c.local.Labels) || !slices.Contains(p.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		for _, r := range p.Spec.Ingress {
			if c.inbound && p.admitsPeer(r.From, c.other) && admitsPort(r.Ports, c.local, c) {
				return true
			}
		}
		for _, r := range p.Spec.Egress {
			if !c.inbound && p.admitsPeer(r.To, c.other) && admitsPort(r.Ports, p.known[c.other].Pod, c) {
				return true
			}
		}
	}
	return !isolated
}

func (p enforced) admitsPeer(peers []networkingv1.NetworkPolicyPeer, address string) bool {
	inside := func(cidr string) bool {
		_, network, _ := net.ParseCIDR(cidr)
		return network.Contains(net.ParseIP(address))
	}
	pod, isPod := p.known[address]
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		switch {
		case peer.IPBlock != nil:
			return inside(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, inside)
		case !isPod:
			return false
		case peer.NamespaceSelector == nil:
			return pod.Namespace == p.Namespace && selects(peer.PodSelector, pod.Labels)
		}
		return selects(peer.NamespaceSelector, pod.namespaceLabels) && (peer.PodSelector == nil || selects(peer.PodSelector, pod.Labels))
	})
}

// admitsPort takes nil for a destination that is no known pod.
func admitsPort(ports []networkingv1.NetworkPolicyPort, destination *corev1.Pod, c connection) bool {
	return len(ports) == 0 || slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool {
		switch {
		case *p.Protocol != c.protocol:
			return false
		case p.Port == nil:
			return true
		case p.Port.StrVal != "":
			return destination != nil && serves(destination, corev1.ContainerPort{Name: p.Port.StrVal, Protocol: c.protocol, ContainerPort: c.port})
		case p.EndPort != nil:
			return p.Port.IntVal <= c.port && c.port <= *p.EndPort
		}
		return p.Port.IntVal == c.port
	})
}

func serves(pod *corev1.Pod, port corev1.ContainerPort) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Ports, port) }) ||
		slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy != nil && slices.Contains(c.Ports, port) })
}

func selects(selector *metav1.LabelSelector, labels map[string]string) bool {
	for key, want := range selector.MatchLabels {
		if got, has := labels[key]; !has || got != want {
			return false
		}
	}
	for _, r := range selector.MatchExpressions {
		value, has := labels[r.Key]
		listed := has && slices.Contains(r.Values, value)
		if r.Operator == "In" && !listed || r.Operator == "NotIn" && listed || r.Operator == "Exists" && !has || r.Operator == "DoesNotExist" && has {
			return false
		}
	}
	return true
}
