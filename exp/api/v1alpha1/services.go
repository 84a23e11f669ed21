package v1alpha1

// Services says how the members of a mesh share Services.
type Services struct {
	// excludedNamespaces neither export nor import. A list that you give replaces the default.
	// +optional
	// +listType=set
	// +kubebuilder:default={kube-system}
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ExcludedNamespaces []string `json:"excludedNamespaces,omitzero"`

	// dns says who makes clusterset.local resolve. With CoreDNS, the mesh adds the zone to each member's CoreDNS.
	// With None, it takes back what it added and leaves DNS to you.
	// +optional
	// +kubebuilder:default=CoreDNS
	DNS ClusterSetDNS `json:"dns,omitempty"`
}

// ClusterSetDNS names what answers for clusterset.local.
// +kubebuilder:validation:Enum=CoreDNS;None
type ClusterSetDNS string

// The values of ClusterSetDNS.
const (
	ClusterSetDNSCoreDNS ClusterSetDNS = "CoreDNS"
	ClusterSetDNSNone    ClusterSetDNS = "None"
)

// Conditions of a ClusterMeshMember. Its Ready does not depend on them.
const (
	// ServicesSharedCondition says that the member's exports are read and its imports kept.
	ServicesSharedCondition = "ServicesShared"
	// DNSConfiguredCondition says that the member's CoreDNS is as the mesh's spec.services.dns asks.
	DNSConfiguredCondition = "DNSConfigured"
)

// Reasons of those conditions.
const (
	WritesFailingReason         = "WritesFailing"
	CRDUnusableReason           = "CRDUnusable"
	CoreDNSNotFoundReason       = "CoreDNSNotFound"
	CoreDNSTooOldReason         = "CoreDNSTooOld"
	CoreDNSVersionUnknownReason = "CoreDNSVersionUnknown"
	CoreDNSRollingOutReason     = "CoreDNSRollingOut"
	CorefileUnsupportedReason   = "CorefileUnsupported"
)

// Reasons that the Multi-Cluster Services API does not have, on a ServiceExport and on a ServiceImport.
const (
	NamespaceExcludedReason     = "NamespaceExcluded"
	DerivedServiceRefusedReason = "DerivedServiceRefused"
)
