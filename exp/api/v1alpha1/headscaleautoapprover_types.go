package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HeadscaleAutoApproverSpec says which tags may offer which routes. The Headscale's policy must declare the tags.
// +kubebuilder:validation:XValidation:rule="has(self.routes) || has(self.exitNodeTags)",message="set routes, exitNodeTags or both"
type HeadscaleAutoApproverSpec struct {
	// headscaleRef names the Headscale.
	HeadscaleRef LocalReference `json:"headscaleRef"`

	// routes are approved as soon as a node advertises them. They are withdrawn when they are taken out, or the object is deleted.
	// +optional
	// +listType=map
	// +listMapKey=cidr
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	Routes []ApprovedRoute `json:"routes,omitempty"`

	// exitNodeTags are the tags whose nodes may be exit nodes.
	// +optional
	ExitNodeTags ApproverTags `json:"exitNodeTags,omitempty"`
}

// ApprovedRoute is a range, and who may advertise it or a part of it.
type ApprovedRoute struct {
	// cidr is the range.
	CIDR CIDR `json:"cidr"`

	// tags whose nodes may advertise it.
	Tags ApproverTags `json:"tags"`
}

// ApproverTags are tags other than those of a mesh's members.
// +listType=set
// +kubebuilder:validation:MinItems=1
// +kubebuilder:validation:MaxItems=32
// +kubebuilder:validation:XValidation:rule="self.all(t, !t.startsWith('tag:werft-'))",message="tags that start with tag:werft- belong to members of a ClusterMesh, which advertise their pod CIDRs only"
type ApproverTags []Tag

// HeadscaleAutoApprover adds automatic approval of routes and exit nodes to a Headscale's policy.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name="Headscale",type=string,JSONPath=`.spec.headscaleRef.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HeadscaleAutoApprover struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HeadscaleAutoApproverSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status CommonStatus `json:"status,omitzero"`
}

// GetConditions returns the conditions.
func (a *HeadscaleAutoApprover) GetConditions() []metav1.Condition { return a.Status.Conditions }

// SetConditions replaces the conditions.
func (a *HeadscaleAutoApprover) SetConditions(conditions []metav1.Condition) {
	a.Status.Conditions = conditions
}

// HeadscaleName returns the name of the Headscale that it depends on.
func (a *HeadscaleAutoApprover) HeadscaleName() string { return a.Spec.HeadscaleRef.Name }

// HeadscaleAutoApproverList is a list of HeadscaleAutoApprover objects.
//
// +kubebuilder:object:root=true
type HeadscaleAutoApproverList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HeadscaleAutoApprover `json:"items"`
}
