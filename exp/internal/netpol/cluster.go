package netpol

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Cluster is what is known of another member. One whose addresses are to be withdrawn has no Namespaces.
type Cluster struct {
	Name     string
	PodCIDRs []netip.Prefix
	// Unseen is set while nothing is known of its pods. What a companion says of them is then kept.
	Unseen     bool
	Namespaces []corev1.Namespace
	// Pods lists the pods of a namespace that match a selector. They are only read.
	Pods func(namespace string, selector labels.Selector) ([]corev1.Pod, error)
}

func (c Cluster) owns(addr netip.Addr) bool {
	return slices.ContainsFunc(c.PodCIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(addr) })
}

// TrimPod returns the little of a pod that decides a companion.
func TrimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}}
	if len(podIPs(pod)) == 0 {
		return trimmed
	}
	trimmed.Labels, trimmed.Status.PodIPs = pod.Labels, pod.Status.PodIPs
	if ports := namedPorts(pod); len(ports) > 0 {
		trimmed.Spec.Containers = []corev1.Container{{Ports: ports}}
	}
	return trimmed
}

// podIPs leaves out a node's address, which all in its network share, and that of a finished pod, which may already
// be another's. A pod that is shutting down still has its own.
func podIPs(pod *corev1.Pod) []corev1.PodIP {
	if pod.Spec.HostNetwork || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	return pod.Status.PodIPs
}

// namedPorts are in the order in which a Service would look a name up: the containers', then the sidecars'.
func namedPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.Name != "" {
				ports = append(ports, port)
			}
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			add(container)
		}
	}
	return ports
}
