package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// HetznerBareMetalMachineSpec says which hosts suit a machine, and what is installed on the one it gets.
type HetznerBareMetalMachineSpec struct {
	// providerID is hcloud://bm-<server ID>, or hrobot://<server ID> if the HetznerCluster has the annotation
	// capi.syself.com/use-hrobot-provider-id-for-baremetal. The provider sets it once the host is provisioned.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	ProviderID string `json:"providerID,omitempty"`

	// hostSelector limits the hosts that may be claimed. Left out, any host in the namespace may be.
	// +optional
	HostSelector HostSelector `json:"hostSelector,omitempty,omitzero"`

	// installImage says what is installed, and how the disks are laid out.
	InstallImage InstallImage `json:"installImage"`

	// sshSpec says how the provider logs in to the installed system.
	// +optional
	SSHSpec SSHSpec `json:"sshSpec,omitempty,omitzero"`

	// skipCheckDisk installs without asking the disks for their SMART health.
	// +optional
	SkipCheckDisk bool `json:"skipCheckDisk,omitempty"`
}

// HostSelector selects hosts by their labels.
type HostSelector struct {
	// matchLabels must all be on the host.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.size() <= 317 && self[k].size() <= 63)",message="a label's key may have 317 characters and its value 63: shorten it"
	MatchLabels map[string]string `json:"matchLabels,omitempty"`

	// matchExpressions must all hold.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	MatchExpressions []HostSelectorRequirement `json:"matchExpressions,omitempty"`
}

// HostSelectorRequirement is a condition on one label.
type HostSelectorRequirement struct {
	// key is the label's key.
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`

	// operator is In, NotIn, Exists, DoesNotExist, !, =, ==, !=, Gt or Lt, in any letter case.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.lowerAscii() in ['in', 'notin', 'exists', 'doesnotexist', '!', '=', '==', '!=', 'gt', 'lt']",message="must be In, NotIn, Exists, DoesNotExist, !, =, ==, !=, Gt or Lt"
	Operator string `json:"operator"`

	// values are what the label's value is compared with.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=63
	Values []string `json:"values"`
}

// SSHSpec says how the provider logs in to an installed system, as root.
type SSHSpec struct {
	// secretRef names the key pair. When the Secret changes, the new key replaces the old one on the host.
	SecretRef SSHSecretRef `json:"secretRef"`

	// portAfterInstallImage is the port of the installed system's SSH server.
	// +optional
	// +kubebuilder:default=22
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	PortAfterInstallImage int `json:"portAfterInstallImage,omitempty"`

	// noSSHAfterInstallImage keeps the provider from logging in. It then does not wait for cloud-init,
	// reboots by hardware reset, and cannot clean the host on release.
	// +optional
	NoSSHAfterInstallImage bool `json:"noSSHAfterInstallImage,omitempty"`

	// portAfterCloudInit is a second port, which is tried when portAfterInstallImage does not answer.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	PortAfterCloudInit int `json:"portAfterCloudInit,omitempty"`
}

// HetznerBareMetalMachineStatus is what the provider last saw of a machine's host.
type HetznerBareMetalMachineStatus struct {
	// conditions are Ready, Paused, Deleting and HostReady.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes. It is -1 until there is a Ready condition.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// initialization tells Cluster API when the host was provisioned.
	// +optional
	Initialization InitializationStatus `json:"initialization,omitempty,omitzero"`

	// addresses are the host's private addresses, its public ones and its hostname.
	// +optional
	Addresses []clusterv1.MachineAddress `json:"addresses,omitempty"`

	// host names the HetznerBareMetalHost.
	// +optional
	Host string `json:"host,omitempty"`

	// phase is the host's state.
	// +optional
	Phase HostState `json:"phase,omitempty"`

	// server is what Robot said about the host.
	// +optional
	Server RobotServer `json:"server,omitempty,omitzero"`

	// lastRemediatedAt is when a remediation last rebooted the host.
	// +optional
	LastRemediatedAt *metav1.Time `json:"lastRemediatedAt,omitempty"`
}

// HetznerBareMetalMachine is one Machine's claim on a dedicated server.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hetznerbaremetalmachines,scope=Namespaced,categories=cluster-api,shortName=hbmm
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.metadata.labels['cluster\.x-k8s\.io/cluster-name']`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Host",type=string,JSONPath=`.status.host`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.server.ipv4`
// +kubebuilder:printcolumn:name="ProviderID",type=string,JSONPath=`.spec.providerID`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HetznerBareMetalMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The rules that span fields stand here and not on the types, because a template's spec is only
	// complete once a ClusterClass has patched it.

	// spec is the desired state.
	// +kubebuilder:validation:XValidation:rule="self.installImage.?imageURLCommand.orValue(\"\").size() == 0 || (self.installImage.image.?url.orValue(\"\").size() > 0 && self.installImage.image.?path.orValue(\"\").size() == 0 && !has(self.installImage.image.checksum))",fieldPath=".installImage.imageURLCommand",message="needs image.url, and neither image.path nor image.checksum: the command fetches and verifies the image itself"
	// +kubebuilder:validation:XValidation:rule="self.installImage.?imageURLCommand.orValue(\"\").size() > 0 || self.installImage.image.?path.orValue(\"\").size() > 0 || (self.installImage.image.?url.orValue(\"\").size() > 0 && self.installImage.image.?name.orValue(\"\").size() > 0)",fieldPath=".installImage.image",message="needs path, or url and name"
	// +kubebuilder:validation:XValidation:rule="self.installImage.?imageURLCommand.orValue(\"\").size() > 0 || self.installImage.?partitions.orValue([]).size() > 0",fieldPath=".installImage.partitions",message="needs at least one, such as {mount: /, fileSystem: ext4, size: all}"
	// +kubebuilder:validation:XValidation:rule="oldSelf.?providerID.orValue('') == '' || self.?providerID.orValue('') in ['', oldSelf.providerID]",fieldPath=".providerID",message="is immutable once set: delete the Machine to get another host"
	// +kubebuilder:validation:XValidation:rule="self.installImage == oldSelf.installImage",fieldPath=".installImage",message="is immutable: roll out a new HetznerBareMetalMachineTemplate instead"
	// +kubebuilder:validation:XValidation:rule="!has(self.sshSpec) || !has(oldSelf.sshSpec) || self.sshSpec == oldSelf.sshSpec",fieldPath=".sshSpec",message="is immutable: change the Secret's content to rotate the key, or roll out a new HetznerBareMetalMachineTemplate"
	// +kubebuilder:validation:XValidation:rule="!has(self.hostSelector) || !has(oldSelf.hostSelector) || self.hostSelector == oldSelf.hostSelector",fieldPath=".hostSelector",message="is immutable: roll out a new HetznerBareMetalMachineTemplate instead"
	Spec HetznerBareMetalMachineSpec `json:"spec"`

	// status is the observed state.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status HetznerBareMetalMachineStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the conditions.
func (m *HetznerBareMetalMachine) GetConditions() []metav1.Condition { return m.Status.Conditions }

// SetObservedGeneration says which generation status describes.
func (m *HetznerBareMetalMachine) SetObservedGeneration(generation int64) {
	m.Status.ObservedGeneration = generation
}

// SetConditions replaces the conditions.
func (m *HetznerBareMetalMachine) SetConditions(conditions []metav1.Condition) {
	m.Status.Conditions = conditions
}

// HetznerBareMetalMachineList is a list of HetznerBareMetalMachines.
// +kubebuilder:object:root=true
type HetznerBareMetalMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HetznerBareMetalMachine `json:"items"`
}

// HetznerBareMetalMachineTemplateSpec holds the template.
type HetznerBareMetalMachineTemplateSpec struct {
	// template describes the HetznerBareMetalMachines that are made from it.
	Template HetznerBareMetalMachineTemplateResource `json:"template"`
}

// HetznerBareMetalMachineTemplateResource is a HetznerBareMetalMachine without a name.
type HetznerBareMetalMachineTemplateResource struct {
	// metadata holds labels and annotations for the HetznerBareMetalMachines.
	// +optional
	ObjectMeta TemplateMeta `json:"metadata,omitempty,omitzero"`

	// spec is the HetznerBareMetalMachines' spec. Immutable.
	// +kubebuilder:validation:XValidation:rule="self.?providerID.orValue('') == ''",fieldPath=".providerID",message="would give every machine the same host: remove it"
	Spec HetznerBareMetalMachineSpec `json:"spec"`
}

// HetznerBareMetalMachineTemplateStatus tells the cluster autoscaler what a node would be like, so that it can
// scale from zero.
type HetznerBareMetalMachineTemplateStatus struct {
	// conditions are CapacityKnown and Paused.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// capacity is the least CPU, memory, ephemeral storage and pods among the matching hosts whose hardware is
	// known. With the cluster's nodeSetup, it is what is left for pods.
	// +optional
	Capacity corev1.ResourceList `json:"capacity,omitempty"`

	// nodeInfo is the platform of those hosts.
	// +optional
	NodeInfo NodeInfo `json:"nodeInfo,omitempty,omitzero"`
}

// HetznerBareMetalMachineTemplate is the pattern from which HetznerBareMetalMachines are made.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hetznerbaremetalmachinetemplates,scope=Namespaced,categories=cluster-api,shortName=hbmmt
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="CPU",type=string,JSONPath=`.status.capacity.cpu`
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.status.capacity.memory`
// +kubebuilder:printcolumn:name="Arch",type=string,JSONPath=`.status.nodeInfo.architecture`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HetznerBareMetalMachineTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the template.
	Spec HetznerBareMetalMachineTemplateSpec `json:"spec"`

	// status describes the matching hosts.
	// +optional
	Status HetznerBareMetalMachineTemplateStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the conditions.
func (t *HetznerBareMetalMachineTemplate) GetConditions() []metav1.Condition {
	return t.Status.Conditions
}

// SetConditions replaces the conditions.
func (t *HetznerBareMetalMachineTemplate) SetConditions(conditions []metav1.Condition) {
	t.Status.Conditions = conditions
}

// HetznerBareMetalMachineTemplateList is a list of HetznerBareMetalMachineTemplates.
// +kubebuilder:object:root=true
type HetznerBareMetalMachineTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HetznerBareMetalMachineTemplate `json:"items"`
}

func init() {
	kinds = append(kinds, &HetznerBareMetalMachine{}, &HetznerBareMetalMachineList{},
		&HetznerBareMetalMachineTemplate{}, &HetznerBareMetalMachineTemplateList{})
}
