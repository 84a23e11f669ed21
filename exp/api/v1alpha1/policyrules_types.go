package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// These types have the JSON of a NetworkPolicy's spec. Kubernetes' own carry neither limits nor rules, so a mistake
// in them would show only in the members.

// PolicyRules is the spec of a NetworkPolicy.
// +kubebuilder:validation:XValidation:rule="!has(self.policyTypes) || !has(self.ingress) || size(self.ingress) == 0 || 'Ingress' in self.policyTypes",message="the ingress rules would be ignored: add Ingress to policyTypes"
// +kubebuilder:validation:XValidation:rule="!has(self.policyTypes) || !has(self.egress) || size(self.egress) == 0 || 'Egress' in self.policyTypes",message="the egress rules would be ignored: add Egress to policyTypes"
type PolicyRules struct {
	// podSelector picks the pods that the policy isolates. {} picks all in the namespace.
	PodSelector Selector `json:"podSelector"`

	// policyTypes are the directions in which the pods are isolated. The default is Ingress, and also Egress if there
	// are egress rules.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:items:Enum=Ingress;Egress
	PolicyTypes []networkingv1.PolicyType `json:"policyTypes,omitempty"`

	// ingress lists what may reach the pods.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Ingress []IngressRule `json:"ingress,omitempty"`

	// egress lists what the pods may reach.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Egress []EgressRule `json:"egress,omitempty"`
}

// IngressRule allows connections from any of its peers to any of its ports.
type IngressRule struct {
	// from lists the sources. None means everyone.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	From []PolicyPeer `json:"from,omitempty"`

	// ports of the isolated pods. None means all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Ports []PolicyPort `json:"ports,omitempty"`
}

// EgressRule allows connections to any of its peers on any of its ports.
type EgressRule struct {
	// to lists the destinations. None means everyone.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	To []PolicyPeer `json:"to,omitempty"`

	// ports of the destinations. None means all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Ports []PolicyPort `json:"ports,omitempty"`
}

// PolicyPeer is the other end of a connection.
// +kubebuilder:validation:XValidation:rule="has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))",message="set either ipBlock, or one or both of podSelector and namespaceSelector"
type PolicyPeer struct {
	// podSelector picks pods. Without namespaceSelector, they are in the policy's namespace.
	// +optional
	PodSelector *Selector `json:"podSelector,omitempty"`

	// namespaceSelector picks namespaces, by the labels that they have in the pod's own cluster.
	// +optional
	NamespaceSelector *Selector `json:"namespaceSelector,omitempty"`

	// ipBlock picks addresses.
	// +optional
	IPBlock *IPBlock `json:"ipBlock,omitempty"`
}

// IPBlock is a range of addresses.
// +kubebuilder:validation:XValidation:rule="!has(self.except) || self.except.all(e, e != self.cidr && cidr(self.cidr).containsCIDR(e))",message="each range in except must be a part of cidr"
type IPBlock struct {
	// cidr is the range.
	CIDR CIDR `json:"cidr"`

	// except lists parts of it that are left out.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Except []CIDR `json:"except,omitempty"`
}

// PolicyPort is a port, a range of ports, or all ports of a protocol.
// +kubebuilder:validation:XValidation:rule="!has(self.endPort) || (has(self.port) && type(self.port) == int && self.port <= self.endPort)",message="endPort needs a port that is a number, and no higher than endPort"
type PolicyPort struct {
	// protocol is TCP, the default, UDP or SCTP.
	// +optional
	// +kubebuilder:validation:Enum=TCP;UDP;SCTP
	Protocol corev1.Protocol `json:"protocol,omitempty"`

	// port is a number, or the name of a container's port. Left out, it means all.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 65535 : self.matches('^([0-9]+-?)*[a-z](-?[a-z0-9])*$')",message="write a number from 1 to 65535 without quotes, or the name of a container's port"
	Port *intstr.IntOrString `json:"port,omitempty"`

	// endPort makes port the start of a range.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	EndPort *int32 `json:"endPort,omitempty"`
}

// Selector is a label selector. An empty one picks everything.
type Selector struct {
	// matchLabels must all be present, with these values.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`

	// matchExpressions must all hold.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement is a test of one label.
// +kubebuilder:validation:XValidation:rule="(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",message="In and NotIn need values; Exists and DoesNotExist take none"
type Requirement struct {
	// key of the label.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	Key string `json:"key"`

	// operator is In, NotIn, Exists or DoesNotExist.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`

	// values for In and NotIn.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Values []LabelValue `json:"values,omitempty"`
}

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string
