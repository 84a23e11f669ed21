package netpol_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/netpol"
)

// Few names and values, so that selectors and ports often match.
var (
	namespaceNames = []string{"shop", "ops"}
	portNames      = []string{"http", "dns"}
	portNumbers    = []int32{53, 80, 81}
	protocols      = []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP}
)

// site is a cluster with the ranges 10.<number>.0.0/16 and fd00:<number>::/32.
type site struct {
	name       string
	number     int
	namespaces []corev1.Namespace
	pods       []corev1.Pod
	// residents are the pods that really hold an address, by that address.
	residents map[string]resident
}

// cluster shows a site as the manager's cache does.
func (s *site) cluster() netpol.Cluster {
	pods := map[string][]corev1.Pod{}
	for i := range s.pods {
		pods[s.pods[i].Namespace] = append(pods[s.pods[i].Namespace], *netpol.TrimPod(&s.pods[i]))
	}
	return netpol.Cluster{
		Name: s.name, Namespaces: s.namespaces,
		PodCIDRs: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.%d.0.0/16", s.number)), netip.MustParsePrefix(fmt.Sprintf("fd00:%d::/32", s.number))},
		Pods: func(namespace string, selector labels.Selector) (found []corev1.Pod, _ error) {
			for i := range pods[namespace] {
				if selector.Matches(labels.Set(pods[namespace][i].Labels)) {
					found = append(found, pods[namespace][i])
				}
			}
			return found, nil
		},
	}
}

type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func upTo[T any](d dice, n int, next func() T) (items []T) {
	for range d.IntN(n + 1) {
		items = append(items, next())
	}
	return items
}

func (d dice) labels() map[string]string {
	set := map[string]string{}
	for range d.IntN(4) {
		set[pick(d, "app", "tier")] = pick(d, "a", "b")
	}
	return set
}

func (d dice) selector() *metav1.LabelSelector {
	selector := &metav1.LabelSelector{}
	if d.oneIn(3) {
		selector.MatchLabels = d.labels()
	}
	selector.MatchExpressions = upTo(d, 1, func() metav1.LabelSelectorRequirement {
		r := metav1.LabelSelectorRequirement{Key: pick(d, "app", "tier"), Operator: pick[metav1.LabelSelectorOperator](d, "In", "NotIn", "Exists", "DoesNotExist")}
		if strings.HasSuffix(string(r.Operator), "In") {
			r.Values = pick(d, []string{"a"}, []string{"b"}, []string{"a", "b"})
		}
		return r
	})
	return selector
}

func (d dice) site(name string, number int) *site {
	s := &site{name: name, number: number, residents: map[string]resident{}}
	for _, namespace := range namespaceNames {
		s.namespaces = append(s.namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: d.labels()}})
	}
	for i := range 5 {
		namespace := pick(d, s.namespaces...)
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: fmt.Sprint("pod-", i), Labels: d.labels()}, Spec: d.podSpec()}
		pod.Status.Phase = pick(d, corev1.PodRunning, corev1.PodPending)
		pod.Status.PodIPs = []corev1.PodIP{{IP: fmt.Sprintf("10.%d.0.%d", number, i)}, {IP: fmt.Sprintf("fd00:%d::%d", number, i+1)}}[:1+d.IntN(2)]
		switch d.IntN(12) {
		case 0:
			pod.Spec.HostNetwork = true
		case 1: // It still shows an address, which may have gone to another pod.
			pod.Status.Phase = pick(d, corev1.PodSucceeded, corev1.PodFailed)
			pod.Status.PodIPs = []corev1.PodIP{{IP: fmt.Sprintf("10.%d.0.%d", number, d.IntN(5))}}
		case 2:
			pod.Status.PodIPs = nil
		case 3: // Its cluster claims an address of another.
			pod.Status.PodIPs = []corev1.PodIP{{IP: fmt.Sprintf("10.%d.0.%d", number%3+1, d.IntN(5))}}
		case 4:
			pod.DeletionTimestamp = new(metav1.Unix(1, 0))
			fallthrough
		default:
			for _, ip := range pod.Status.PodIPs {
				s.residents[ip.IP] = resident{&pod, namespace.Labels}
			}
		}
		s.pods = append(s.pods, pod)
	}
	return s
}

// podSpec has a container, a sidecar and an init container, and each port's name in at most one of them.
func (d dice) podSpec() corev1.PodSpec {
	spec := corev1.PodSpec{
		Containers:     []corev1.Container{{}},
		InitContainers: []corev1.Container{{RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}, {}},
	}
	for _, name := range append([]string{""}, portNames...) {
		holder := pick(d, &spec.Containers[0], &spec.Containers[0], &spec.InitContainers[0], &spec.InitContainers[1])
		holder.Ports = append(holder.Ports, corev1.ContainerPort{Name: name, Protocol: pick(d, protocols...), ContainerPort: pick(d, portNumbers...)})
	}
	return spec
}

func (d dice) peer() networkingv1.NetworkPolicyPeer {
	return pick(d,
		networkingv1.NetworkPolicyPeer{PodSelector: d.selector()},
		networkingv1.NetworkPolicyPeer{NamespaceSelector: d.selector()},
		networkingv1.NetworkPolicyPeer{PodSelector: d.selector(), NamespaceSelector: d.selector()},
		networkingv1.NetworkPolicyPeer{IPBlock: pick(d,
			&networkingv1.IPBlock{CIDR: "10.2.0.0/30"},
			&networkingv1.IPBlock{CIDR: "fd00::/16"},
			&networkingv1.IPBlock{CIDR: "0.0.0.0/0", Except: []string{"10.3.0.2/31"}},
		)},
	)
}

func (d dice) port() networkingv1.NetworkPolicyPort {
	port := networkingv1.NetworkPolicyPort{Protocol: new(pick(d, protocols...))}
	switch d.IntN(6) {
	case 0:
	case 1:
		port.Port, port.EndPort = new(intstr.FromInt32(53)), new(pick(d, portNumbers...))
	case 2:
		port.Port = new(intstr.FromInt32(pick(d, portNumbers...)))
	default:
		port.Port = new(intstr.FromString(pick(d, portNames...)))
	}
	return port
}

// policy returns a policy of the cluster "home", and the names of the other clusters that it chooses.
func (d dice) policy(name string) (*networkingv1.NetworkPolicy, []string) {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: pick(d, namespaceNames...), Name: name}}
	policy.Spec = networkingv1.NetworkPolicySpec{
		PodSelector: *d.selector(),
		PolicyTypes: pick(d, []networkingv1.PolicyType{"Ingress"}, []networkingv1.PolicyType{"Egress"}, []networkingv1.PolicyType{"Ingress", "Egress"}),
		Ingress: upTo(d, 3, func() networkingv1.NetworkPolicyIngressRule {
			return networkingv1.NetworkPolicyIngressRule{From: upTo(d, 3, d.peer), Ports: upTo(d, 2, d.port)}
		}),
		Egress: upTo(d, 3, func() networkingv1.NetworkPolicyEgressRule {
			return networkingv1.NetworkPolicyEgressRule{To: upTo(d, 3, d.peer), Ports: upTo(d, 2, d.port)}
		}),
	}
	if d.oneIn(8) {
		return policy, nil
	}
	chosen := pick(d, []string{"*"}, []string{"*"}, []string{"east"}, []string{"home", "west"}, []string{"west", "east"})
	policy.Annotations = map[string]string{meshv1.PeerClustersAnnotation: strings.Join(chosen, ",")}
	if slices.Contains(chosen, "*") {
		chosen = []string{"east", "west"}
	}
	return policy, chosen
}
