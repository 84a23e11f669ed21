package netpol

import (
	"cmp"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// Copy returns the NetworkPolicy that a declaration stands for, with the defaults that an API server would add.
func Copy(declared *meshv1.ClusterMeshNetworkPolicy) *networkingv1.NetworkPolicy {
	policy := &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: declared.Spec.TargetNamespace, Name: declared.Name,
			Labels:      map[string]string{meshv1.PolicyRoleLabel: meshv1.DeclaredRole},
			Annotations: map[string]string{meshv1.DeclaredByAnnotation: path.Join(declared.Namespace, declared.Name) + " for " + declared.Spec.TargetNamespace},
		},
		Spec: specOf(declared.Spec.Policy.DeepCopy()),
	}
	if peers := declared.Spec.PeerClusters; len(peers) > 0 {
		policy.Annotations[meshv1.PeerClustersAnnotation] = strings.Join(plain(peers), ",")
	}
	return policy
}

// IsCopy reports whether a policy was made by Copy. One that a user has modelled on it, under another name or in
// another namespace, was not.
func IsCopy(policy *networkingv1.NetworkPolicy) bool {
	return path.Base(policy.Annotations[meshv1.DeclaredByAnnotation]) == policy.Name+" for "+policy.Namespace
}

// DeclarationOf returns the key of the ClusterMeshNetworkPolicy of which a policy is the copy.
func DeclarationOf(policy *networkingv1.NetworkPolicy) (_ types.NamespacedName, isCopy bool) {
	return types.NamespacedName{Namespace: path.Dir(policy.Annotations[meshv1.DeclaredByAnnotation]), Name: policy.Name}, IsCopy(policy)
}

// ClusterSelector returns the selector for the Clusters that get a declared policy.
func ClusterSelector(declared *meshv1.ClusterMeshNetworkPolicy) (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(selectorOf(cmp.Or(declared.Spec.ClusterSelector, &meshv1.Selector{})))
}

func specOf(rules *meshv1.PolicyRules) networkingv1.NetworkPolicySpec {
	spec := networkingv1.NetworkPolicySpec{PodSelector: *selectorOf(&rules.PodSelector), PolicyTypes: rules.PolicyTypes}
	for _, r := range rules.Ingress {
		spec.Ingress = append(spec.Ingress, networkingv1.NetworkPolicyIngressRule{From: peersOf(r.From), Ports: portsOf(r.Ports)})
	}
	for _, r := range rules.Egress {
		spec.Egress = append(spec.Egress, networkingv1.NetworkPolicyEgressRule{To: peersOf(r.To), Ports: portsOf(r.Ports)})
	}
	if len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
	return spec
}

func peersOf(declared []meshv1.PolicyPeer) (peers []networkingv1.NetworkPolicyPeer) {
	for _, p := range declared {
		peer := networkingv1.NetworkPolicyPeer{PodSelector: selectorOf(p.PodSelector), NamespaceSelector: selectorOf(p.NamespaceSelector)}
		if p.IPBlock != nil {
			peer.IPBlock = &networkingv1.IPBlock{CIDR: string(p.IPBlock.CIDR), Except: plain(p.IPBlock.Except)}
		}
		peers = append(peers, peer)
	}
	return peers
}

func portsOf(declared []meshv1.PolicyPort) (ports []networkingv1.NetworkPolicyPort) {
	for _, p := range declared {
		ports = append(ports, networkingv1.NetworkPolicyPort{Protocol: new(cmp.Or(p.Protocol, corev1.ProtocolTCP)), Port: p.Port, EndPort: p.EndPort})
	}
	return ports
}

func selectorOf(declared *meshv1.Selector) *metav1.LabelSelector {
	if declared == nil {
		return nil
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for key, value := range declared.MatchLabels {
		selector.MatchLabels[key] = string(value)
	}
	for _, r := range declared.MatchExpressions {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key, Operator: r.Operator, Values: plain(r.Values)})
	}
	return selector
}

func plain[T ~string](typed []T) (values []string) {
	for _, value := range typed {
		values = append(values, string(value))
	}
	return values
}
