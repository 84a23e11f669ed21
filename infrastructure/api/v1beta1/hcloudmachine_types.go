package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// ImageInstallLabel on a server that is installed from imageURL says whether the image may have run. A
// machine's record may come from a backup, so only this label allows or ends an install.
const (
	ImageInstallLabel = Prefix + "image-install"
	// ImageInstallPending is its value from the server's creation on.
	ImageInstallPending = "pending"
	// ImageInstallDone is set before the image's first boot.
	ImageInstallDone = "done"
)

// HCloudMachineSpec describes a cloud server. It is used to create the server. The type, image and keys
// can be corrected until the server exists.
type HCloudMachineSpec struct {
	// providerID is hcloud://<server ID>. The provider sets it once the server runs.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	ProviderID string `json:"providerID,omitempty"`

	// type is the server type, such as cpx22.
	// +kubebuilder:validation:MaxLength=256
	Type string `json:"type"`

	// fallbackTypes are tried, first to last, when type is sold out, retired, over a quota of cores or otherwise
	// not to be had. They must have its architecture.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=63
	FallbackTypes []string `json:"fallbackTypes,omitempty"`

	// fallbackLocations are tried, first to last, when a type is not to be had in the machine's location, before
	// the next type is. They are not used if the Machine has a failure domain.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	FallbackLocations []Region `json:"fallbackLocations,omitempty"`

	// imageName is the name of an image, such as ubuntu-24.04, or the value of a snapshot's caph-image-name
	// label, or a snapshot's ID. Exactly one image of the type's architecture must match.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	ImageName string `json:"imageName,omitempty"`

	// imageURL is an image that imageURLCommand installs from the rescue system, instead of imageName.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=8192
	ImageURL string `json:"imageURL,omitempty"`

	// imageURLCommand names the file in the manager's /shared folder that installs imageURL.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	ImageURLCommand string `json:"imageURLCommand,omitempty"`

	// sshKeys replace the cluster's keys for this server.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	SSHKeys []SSHKey `json:"sshKeys,omitempty"`

	// placementGroupName is one of the cluster's hcloudPlacementGroups.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	PlacementGroupName string `json:"placementGroupName,omitempty"`

	// publicNetwork says which public addresses the server gets. Left out, it gets both.
	// +optional
	PublicNetwork *PublicNetworkSpec `json:"publicNetwork,omitempty"`
}

// PublicNetworkSpec says which public addresses a server gets. With neither, it needs a private network.
type PublicNetworkSpec struct {
	// enableIPv4 gives the server a public IPv4 address, which is billed. In a cluster that was adopted from
	// CAPH and has no private network, the server gets one either way.
	// +optional
	// +kubebuilder:default=true
	EnableIPv4 bool `json:"enableIPv4"`

	// enableIPv6 gives the server a public IPv6 network.
	// +optional
	// +kubebuilder:default=true
	EnableIPv6 bool `json:"enableIPv6"`
}

// Public returns publicNetwork with its default filled in.
func (s *HCloudMachineSpec) Public() PublicNetworkSpec {
	if s.PublicNetwork == nil {
		return PublicNetworkSpec{EnableIPv4: true, EnableIPv6: true}
	}
	return *s.PublicNetwork
}

// HCloudMachineStatus is what the provider last saw of a server.
type HCloudMachineStatus struct {
	// conditions are Ready, Paused, Deleting, ServerReady and ServerInSync.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes. It is -1 until there is a Ready condition.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// initialization tells Cluster API when the server first ran.
	// +optional
	Initialization InitializationStatus `json:"initialization,omitempty,omitzero"`

	// addresses are the server's private address, then its public ones.
	// +optional
	Addresses []clusterv1.MachineAddress `json:"addresses,omitempty"`

	// serverID is the server's ID, which is known before providerID is set.
	// +optional
	ServerID int64 `json:"serverID,omitempty"`

	// serverType is the type that the server has, which may be a fallback.
	// +optional
	ServerType string `json:"serverType,omitempty"`

	// region is the server's location, which may be a fallback.
	// +optional
	Region string `json:"region,omitempty"`

	// failureDomain is the same as region. Cluster API reads it from here.
	// +optional
	FailureDomain string `json:"failureDomain,omitempty"`

	// instanceState is the server's state at Hetzner, such as running or off.
	// +optional
	InstanceState string `json:"instanceState,omitempty"`

	// monthlyCost is the price of the server and its addresses.
	// +optional
	MonthlyCost *Cost `json:"monthlyCost,omitempty"`

	// lastRemediatedAt is when a remediation last rebooted the server.
	// +optional
	LastRemediatedAt *metav1.Time `json:"lastRemediatedAt,omitempty"`

	// shutdownRequestedAt is when the server was asked to shut down before its deletion.
	// +optional
	ShutdownRequestedAt *metav1.Time `json:"shutdownRequestedAt,omitempty"`

	// record is a copy of the provider's record annotation.
	// +optional
	Record Record `json:"record,omitempty,omitzero"`
}

// HCloudMachine is the Hetzner Cloud server of one Machine.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hcloudmachines,scope=Namespaced,categories=cluster-api,shortName=hcma
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.metadata.labels['cluster\.x-k8s\.io/cluster-name']`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.status.serverType`
// +kubebuilder:printcolumn:name="Region",type=string,JSONPath=`.status.region`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.addresses[?(@.type=="ExternalIP")].address`
// +kubebuilder:printcolumn:name="Monthly",type=string,JSONPath=`.status.monthlyCost.net`,description="Monthly price without VAT"
// +kubebuilder:printcolumn:name="Currency",type=string,JSONPath=`.status.monthlyCost.currency`,priority=1
// +kubebuilder:printcolumn:name="Private",type=string,JSONPath=`.status.addresses[?(@.type=="InternalIP")].address`,priority=1
// +kubebuilder:printcolumn:name="ProviderID",type=string,JSONPath=`.spec.providerID`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HCloudMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The rules that span fields are here and not on the type, because a template's spec is only
	// complete once a ClusterClass has patched it.

	// spec is the desired state.
	// +kubebuilder:validation:XValidation:rule="has(self.imageName) != has(self.imageURL)",message="set exactly one of imageName and imageURL"
	// +kubebuilder:validation:XValidation:rule="has(self.imageURL) == (has(self.imageURLCommand) && self.imageURLCommand.size() > 0)",fieldPath=".imageURLCommand",message="belongs with imageURL: set both or neither"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.providerID) || oldSelf.providerID.size() == 0 || !has(self.providerID) || self.providerID.size() == 0 || self.providerID == oldSelf.providerID",fieldPath=".providerID",message="is immutable once set: delete the Machine to get another server"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.providerID) || self.type == oldSelf.type",fieldPath=".type",message="is immutable once the server exists: roll out a new HCloudMachineTemplate instead"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.providerID) || ((has(self.imageName) ? has(oldSelf.imageName) && self.imageName == oldSelf.imageName : !has(oldSelf.imageName)) && (has(self.imageURL) ? has(oldSelf.imageURL) && self.imageURL == oldSelf.imageURL : !has(oldSelf.imageURL)) && (has(self.imageURLCommand) && self.imageURLCommand.size() > 0 ? has(oldSelf.imageURLCommand) && self.imageURLCommand == oldSelf.imageURLCommand : !has(oldSelf.imageURLCommand) || oldSelf.imageURLCommand.size() == 0))",message="imageName, imageURL and imageURLCommand are immutable once the server exists: roll out a new HCloudMachineTemplate instead"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.providerID) || (has(self.sshKeys) && self.sshKeys.size() > 0 ? has(oldSelf.sshKeys) && self.sshKeys == oldSelf.sshKeys : !has(oldSelf.sshKeys) || oldSelf.sshKeys.size() == 0)",fieldPath=".sshKeys",message="is immutable once the server exists: roll out a new HCloudMachineTemplate instead"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.providerID) || (has(self.placementGroupName) && self.placementGroupName.size() > 0 ? has(oldSelf.placementGroupName) && self.placementGroupName == oldSelf.placementGroupName : !has(oldSelf.placementGroupName) || oldSelf.placementGroupName.size() == 0)",fieldPath=".placementGroupName",message="is immutable once the server exists: roll out a new HCloudMachineTemplate instead"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.providerID) || (self.?publicNetwork.enableIPv4.orValue(true) == oldSelf.?publicNetwork.enableIPv4.orValue(true) && self.?publicNetwork.enableIPv6.orValue(true) == oldSelf.?publicNetwork.enableIPv6.orValue(true))",fieldPath=".publicNetwork",message="is immutable once the server exists: roll out a new HCloudMachineTemplate instead"
	Spec HCloudMachineSpec `json:"spec"`

	// status is the observed state.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status HCloudMachineStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the conditions.
func (m *HCloudMachine) GetConditions() []metav1.Condition { return m.Status.Conditions }

// SetObservedGeneration says which generation status describes.
func (m *HCloudMachine) SetObservedGeneration(generation int64) {
	m.Status.ObservedGeneration = generation
}

// SetConditions replaces the conditions.
func (m *HCloudMachine) SetConditions(conditions []metav1.Condition) {
	m.Status.Conditions = conditions
}

// StatusRecord returns the copy of the record that status holds.
func (m *HCloudMachine) StatusRecord() *Record { return &m.Status.Record }

// HCloudMachineList is a list of HCloudMachines.
// +kubebuilder:object:root=true
type HCloudMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HCloudMachine `json:"items"`
}

// HCloudMachineTemplateSpec holds the template.
type HCloudMachineTemplateSpec struct {
	// template describes the HCloudMachines that are made from it.
	Template HCloudMachineTemplateResource `json:"template"`
}

// HCloudMachineTemplateResource is an HCloudMachine without a name.
type HCloudMachineTemplateResource struct {
	// metadata holds labels and annotations for the HCloudMachines.
	// +optional
	ObjectMeta TemplateMeta `json:"metadata,omitempty,omitzero"`

	// spec is the HCloudMachines' spec. Immutable.
	// +kubebuilder:validation:XValidation:rule="!has(self.providerID) || self.providerID.size() == 0",fieldPath=".providerID",message="would give every machine the same server: remove it"
	Spec HCloudMachineSpec `json:"spec"`
}

// HCloudMachineTemplateStatus tells the cluster autoscaler what a node would be like, so that it can
// scale from zero.
type HCloudMachineTemplateStatus struct {
	// conditions are CapacityKnown and Paused.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// size is the least CPU, memory and disk among type and fallbackTypes, as Hetzner lists them.
	// +optional
	Size corev1.ResourceList `json:"size,omitempty"`

	// capacity is the CPU, memory, ephemeral storage and pods that each Node has, whichever type it gets. With
	// the cluster's nodeSetup, it is what is left for pods.
	// +optional
	Capacity corev1.ResourceList `json:"capacity,omitempty"`

	// nodeInfo is the platform of the server type.
	// +optional
	NodeInfo NodeInfo `json:"nodeInfo,omitempty,omitzero"`
}

// NodeInfo is a node's platform, as Kubernetes names it.
type NodeInfo struct {
	// architecture is amd64 or arm64.
	// +optional
	Architecture string `json:"architecture,omitempty"`

	// operatingSystem is linux.
	// +optional
	OperatingSystem string `json:"operatingSystem,omitempty"`
}

// HCloudMachineTemplate is the template from which HCloudMachines are created.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hcloudmachinetemplates,scope=Namespaced,categories=cluster-api,shortName=capihcmt
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.template.spec.type`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.template.spec.imageName`
// +kubebuilder:printcolumn:name="CPU",type=string,JSONPath=`.status.capacity.cpu`
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.status.capacity.memory`
// +kubebuilder:printcolumn:name="Arch",type=string,JSONPath=`.status.nodeInfo.architecture`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HCloudMachineTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the template.
	Spec HCloudMachineTemplateSpec `json:"spec"`

	// status describes the server type.
	// +optional
	Status HCloudMachineTemplateStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the conditions.
func (t *HCloudMachineTemplate) GetConditions() []metav1.Condition { return t.Status.Conditions }

// SetConditions replaces the conditions.
func (t *HCloudMachineTemplate) SetConditions(conditions []metav1.Condition) {
	t.Status.Conditions = conditions
}

// HCloudMachineTemplateList is a list of HCloudMachineTemplates.
// +kubebuilder:object:root=true
type HCloudMachineTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HCloudMachineTemplate `json:"items"`
}

func init() {
	kinds = append(kinds, &HCloudMachine{}, &HCloudMachineList{}, &HCloudMachineTemplate{}, &HCloudMachineTemplateList{})
}
