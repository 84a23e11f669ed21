package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterMeshMemberSpec records the terms on which a Cluster was admitted.
// +kubebuilder:validation:XValidation:rule="self.meshRef == oldSelf.meshRef && self.headscaleRef == oldSelf.headscaleRef",message="meshRef and headscaleRef are immutable"
type ClusterMeshMemberSpec struct {
	// meshRef names the ClusterMesh.
	MeshRef LocalReference `json:"meshRef"`

	// headscaleRef names the mesh's Headscale.
	HeadscaleRef LocalReference `json:"headscaleRef"`

	// podCIDRs are the ranges that the cluster may advertise.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	PodCIDRs []CIDR `json:"podCIDRs"`

	// serviceCIDRs are kept out of the tunnel.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	ServiceCIDRs []CIDR `json:"serviceCIDRs,omitempty"`
}

// ClusterMeshMemberStatus is what was last seen of the cluster's nodes.
type ClusterMeshMemberStatus struct {
	CommonStatus `json:",inline"`
	NodeCounts   `json:",inline"`

	// tag of the cluster's nodes in Headscale.
	// +optional
	Tag Tag `json:"tag,omitempty"`
}

// ClusterMeshMember is a Cluster's place in a ClusterMesh, which creates and deletes it.
// It has the Cluster's name, so a Cluster can be in only one mesh.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:printcolumn:name="Mesh",type=string,JSONPath=`.spec.meshRef.name`
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.spec.podCIDRs[0]`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Online",type=integer,JSONPath=`.status.nodesOnline`
// +kubebuilder:printcolumn:name="Routes",type=integer,JSONPath=`.status.routesApproved`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterMeshMember struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterMeshMemberSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status ClusterMeshMemberStatus `json:"status,omitzero"`
}

// GetConditions returns the conditions.
func (m *ClusterMeshMember) GetConditions() []metav1.Condition { return m.Status.Conditions }

// SetConditions replaces the conditions.
func (m *ClusterMeshMember) SetConditions(conditions []metav1.Condition) {
	m.Status.Conditions = conditions
}

// HeadscaleName returns the name of the Headscale that it depends on.
func (m *ClusterMeshMember) HeadscaleName() string { return m.Spec.HeadscaleRef.Name }

// ClusterMeshMemberList is a list of ClusterMeshMember objects.
//
// +kubebuilder:object:root=true
type ClusterMeshMemberList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterMeshMember `json:"items"`
}
