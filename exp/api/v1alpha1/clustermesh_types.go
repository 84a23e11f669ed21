package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterMeshSpec says which Clusters to connect, and through which Headscale.
type ClusterMeshSpec struct {
	// headscaleRef names the Headscale. It is immutable.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="headscaleRef is immutable"
	HeadscaleRef LocalReference `json:"headscaleRef"`

	// clusterSelector picks Clusters in this namespace.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="an empty selector would connect every Cluster: give matchLabels or matchExpressions"
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`

	// agent shapes the DaemonSet in each member.
	// +optional
	// +kubebuilder:default={}
	Agent Agent `json:"agent,omitzero"`

	// gracePeriod is how long a member's API server may be unreachable before the other members stop using the
	// addresses of its pods. Only time during which another member answers counts.
	// +optional
	// +kubebuilder:default="2m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+(s|m|h))+$') && duration(self) >= duration('10s')",message="give at least 10s, as in 90s or 5m"
	GracePeriod metav1.Duration `json:"gracePeriod,omitzero"`

	// policyLeaseDuration is how long a member's NetworkPolicies keep allowing the addresses of remote pods while
	// the manager cannot confirm them, as when it is down or the Cluster is paused. Left out, it is 30m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+(s|m|h))+$') && duration(self) >= duration('2m') && duration(self) <= duration('8760h')",message="give 2m to 8760h, as in 10m or 4h"
	PolicyLeaseDuration *metav1.Duration `json:"policyLeaseDuration,omitempty"`

	// services shapes the sharing of exported Services.
	// +optional
	// +kubebuilder:default={}
	Services Services `json:"services,omitzero"`
}

// Agent shapes the DaemonSet that runs tailscaled on every node. A change restarts its pods, one node at a time.
type Agent struct {
	// image replaces the one that was released with the manager, for members that pull from a mirror.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Image string `json:"image,omitempty"`

	// imagePullSecrets name Secrets of the type kubernetes.io/dockerconfigjson in this namespace.
	// They are copied into every member, whose administrators can read them.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	ImagePullSecrets []LocalReference `json:"imagePullSecrets,omitempty"`

	// port is WireGuard's UDP port. Where a firewall closes it, traffic takes the relay.
	// +optional
	// +kubebuilder:default=41641
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}

// NodeCounts says how much of a cluster is connected.
type NodeCounts struct {
	// nodes is the number of the cluster's Linux Nodes, as last seen.
	// +optional
	// +kubebuilder:default=0
	Nodes int32 `json:"nodes"`

	// nodesOnline is the number of the cluster's nodes that are connected to Headscale.
	// +optional
	// +kubebuilder:default=0
	NodesOnline int32 `json:"nodesOnline"`

	// routesApproved is the number of pod CIDRs that its nodes advertise and Headscale has approved.
	// +optional
	// +kubebuilder:default=0
	RoutesApproved int32 `json:"routesApproved"`
}

// MemberSummary describes a Cluster that is selected, or is still leaving.
type MemberSummary struct {
	// name of the Cluster.
	Name string `json:"name"`

	// admitted is false for a Cluster that is kept out or is leaving.
	Admitted bool `json:"admitted"`

	// ready is true when every Node is online with its pod CIDRs approved.
	Ready bool `json:"ready"`

	// reason why it is not ready.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message names the cause and the fix.
	// +optional
	Message string `json:"message,omitempty"`

	NodeCounts `json:",inline"`
}

// ClusterMeshStatus lists the members.
type ClusterMeshStatus struct {
	CommonStatus `json:",inline"`

	// members, by name.
	// +optional
	// +listType=map
	// +listMapKey=name
	Members []MemberSummary `json:"members,omitempty"`
}

// ClusterMesh connects the pod networks of the Clusters that it selects.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name="Headscale",type=string,JSONPath=`.spec.headscaleRef.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterMesh struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterMeshSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status ClusterMeshStatus `json:"status,omitzero"`
}

// SecretRefs returns the user's Secrets that it names.
func (m *ClusterMesh) SecretRefs() []LocalReference { return m.Spec.Agent.ImagePullSecrets }

// GetConditions returns the conditions.
func (m *ClusterMesh) GetConditions() []metav1.Condition { return m.Status.Conditions }

// SetConditions replaces the conditions.
func (m *ClusterMesh) SetConditions(conditions []metav1.Condition) { m.Status.Conditions = conditions }

// HeadscaleName returns the name of the Headscale that it depends on.
func (m *ClusterMesh) HeadscaleName() string { return m.Spec.HeadscaleRef.Name }

// ClusterMeshList is a list of ClusterMesh objects.
//
// +kubebuilder:object:root=true
type ClusterMeshList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterMesh `json:"items"`
}
