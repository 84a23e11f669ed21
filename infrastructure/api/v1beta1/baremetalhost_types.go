package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// HetznerBareMetalHostSpec describes a dedicated server.
type HetznerBareMetalHostSpec struct {
	// serverID is the server's number in Robot. Only one host may have it. Immutable.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable: create another HetznerBareMetalHost for another server"
	ServerID int `json:"serverID"`

	// rootDeviceHints name the disks that an install overwrites. Without them nothing is installed: a
	// machine that claims the host boots it into the rescue system, and status shows its disks. A disk with
	// data that this host did not install is overwritten only if they name it by WWN or serial number.
	// +optional
	RootDeviceHints *RootDeviceHints `json:"rootDeviceHints,omitempty"`

	// addresses are IP addresses that the host has besides its main ones, such as one on a vSwitch. They
	// appear on its Node and may be in its kubelet's certificate. The provider does not configure them.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=45
	// +kubebuilder:validation:items:XValidation:rule="isIP(self)",message="must be an IP address without a prefix length, such as 10.0.1.2"
	Addresses []string `json:"addresses,omitempty"`

	// wipeOnRelease erases the disks that were installed on, from the rescue system, after the host's
	// machine has gone. Nothing is erased in maintenance mode.
	// +optional
	WipeOnRelease bool `json:"wipeOnRelease,omitempty"`

	// maintenanceMode has the host's machine replaced and keeps others from claiming it.
	// +optional
	MaintenanceMode *bool `json:"maintenanceMode,omitempty"`

	// description is a note for people.
	// +optional
	// +kubebuilder:validation:MaxLength=16384
	Description string `json:"description,omitempty"`

	// consumerRef names the HetznerBareMetalMachine that has claimed the host. The provider sets it.
	// +optional
	// +kubebuilder:validation:XValidation:rule="[self.?apiVersion, self.?kind, self.?__namespace__, self.?name, self.?uid, self.?resourceVersion, self.?fieldPath].all(f, f.orValue('').size() <= 317)",message="no part may have more than 317 characters: remove it, since the provider sets it"
	ConsumerRef *corev1.ObjectReference `json:"consumerRef,omitempty"`

	// status is where CAPH kept a host's state. It is read once, when the host is adopted.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	CAPHStatus *runtime.RawExtension `json:"status,omitempty"`
}

// RootDeviceHints select disks. A disk must match every hint that is set. Without software RAID exactly
// one disk must match; with it, all that match are used.
// +kubebuilder:validation:XValidation:rule="self.?wwn.orValue(\"\").size() == 0 || self.?raid.wwn.orValue([]).size() == 0",message="set wwn for one disk or raid.wwn for several, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.minSizeGB) || !has(self.maxSizeGB) || self.minSizeGB <= self.maxSizeGB",fieldPath=".maxSizeGB",message="must not be less than minSizeGB"
type RootDeviceHints struct {
	// wwn is a disk's World Wide Name, with or without its prefix (0x, eui., naa.), in any letter case. Quote it in YAML.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9 ._:-]*$`
	WWN string `json:"wwn,omitempty"`

	// raid names the disks of a software RAID.
	// +optional
	Raid RaidHints `json:"raid,omitempty,omitzero"`

	// serialNumber is a disk's serial number, in any letter case.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	SerialNumber string `json:"serialNumber,omitempty"`

	// model is a part of the disk's model name, in any letter case.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Model string `json:"model,omitempty"`

	// minSizeGB is the least size, in units of 10^9 bytes.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MinSizeGB int64 `json:"minSizeGB,omitempty"`

	// maxSizeGB is the greatest size, in units of 10^9 bytes.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MaxSizeGB int64 `json:"maxSizeGB,omitempty"`

	// rotational is true for a spinning disk and false for a solid-state one.
	// +optional
	Rotational *bool `json:"rotational,omitempty"`
}

// RaidHints name the disks of a software RAID.
type RaidHints struct {
	// wwn lists the World Wide Names of two or more disks.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9 ._:-]+$`
	// +kubebuilder:validation:XValidation:rule="self.size() != 1",message="needs two or more disks: use wwn for a single one"
	WWN []string `json:"wwn,omitempty"`
}

// Hardware is what the rescue system found in a host.
type Hardware struct {
	// architecture is the processor's, such as x86_64.
	// +optional
	Architecture string `json:"architecture,omitempty"`

	// cpuModel is the processor's name.
	// +optional
	CPUModel string `json:"cpuModel,omitempty"`

	// cpuThreads is the number of logical processors.
	// +optional
	CPUThreads int32 `json:"cpuThreads,omitempty"`

	// memoryMiB is the usable memory.
	// +optional
	MemoryMiB int64 `json:"memoryMiB,omitempty"`

	// uefi says that the host boots with UEFI.
	// +optional
	UEFI bool `json:"uefi,omitempty"`

	// nics are the network interfaces that have an address.
	// +optional
	// +listType=atomic
	NICs []NIC `json:"nics,omitempty"`

	// disks are the host's disks.
	// +optional
	// +listType=atomic
	Disks []Disk `json:"disks,omitempty"`
}

// NIC is a network interface.
type NIC struct {
	// name is the interface's name in the rescue system.
	Name string `json:"name"`

	// mac is its hardware address.
	// +optional
	MAC string `json:"mac,omitempty"`

	// speedMbps is the speed of its link.
	// +optional
	SpeedMbps int32 `json:"speedMbps,omitempty"`

	// addresses are its IP addresses.
	// +optional
	// +listType=atomic
	Addresses []string `json:"addresses,omitempty"`
}

// Disk is a disk of a host.
type Disk struct {
	// name is the device's name, which may change from one boot to the next.
	Name string `json:"name"`

	// wwn is its World Wide Name.
	// +optional
	WWN string `json:"wwn,omitempty"`

	// serialNumber is its serial number.
	// +optional
	SerialNumber string `json:"serialNumber,omitempty"`

	// model is its vendor and model name.
	// +optional
	Model string `json:"model,omitempty"`

	// sizeGB is its size in units of 10^9 bytes, rounded down.
	SizeGB int64 `json:"sizeGB"`

	// rotational says that it spins.
	// +optional
	Rotational bool `json:"rotational,omitempty"`
}

// HostFailure describes why a host's provisioning or reboot was given up.
type HostFailure struct {
	// reason is the reason that the Ready condition had.
	Reason string `json:"reason"`

	// message says what failed.
	Message string `json:"message"`

	// step is the step of the first boot that failed, if the node set-up has named one.
	// +optional
	Step string `json:"step,omitempty"`

	// time is when it failed.
	Time metav1.Time `json:"time"`

	// log is the end of the failed step's output, without secrets.
	// +optional
	Log string `json:"log,omitempty"`
}

// HetznerBareMetalHostStatus is what the provider last saw of a host.
type HetznerBareMetalHostStatus struct {
	// conditions are Ready, Paused, Deleting, Cleaned, SSHKeyCurrent and CertificatesCurrent.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes. It is -1 until there is a Ready condition.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// hardware is what the rescue system last found.
	// +optional
	Hardware *Hardware `json:"hardware,omitempty"`

	// lastFailure stays after the failed machine has gone, until the host is next provisioned.
	// +optional
	LastFailure *HostFailure `json:"lastFailure,omitempty"`

	// record is a copy of the provider's record annotation, which holds the host's state.
	// +optional
	Record HostRecord `json:"record,omitempty,omitzero"`
}

// HetznerBareMetalHost is a dedicated server that machines in its namespace may claim and install.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hetznerbaremetalhosts,scope=Namespaced,categories=cluster-api,shortName=hbmh
// +kubebuilder:metadata:labels={"cluster.x-k8s.io/v1beta2=v1beta1","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Server",type=integer,JSONPath=`.spec.serverID`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.record.state`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Machine",type=string,JSONPath=`.spec.consumerRef.name`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.record.server.ipv4`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HetznerBareMetalHost struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the server.
	Spec HetznerBareMetalHostSpec `json:"spec"`

	// status is the observed state.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status HetznerBareMetalHostStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the conditions.
func (h *HetznerBareMetalHost) GetConditions() []metav1.Condition { return h.Status.Conditions }

// SetObservedGeneration says which generation status describes.
func (h *HetznerBareMetalHost) SetObservedGeneration(generation int64) {
	h.Status.ObservedGeneration = generation
}

// SetConditions replaces the conditions.
func (h *HetznerBareMetalHost) SetConditions(conditions []metav1.Condition) {
	h.Status.Conditions = conditions
}

// InMaintenance reports whether maintenanceMode is on.
func (h *HetznerBareMetalHost) InMaintenance() bool {
	return h.Spec.MaintenanceMode != nil && *h.Spec.MaintenanceMode
}

// HetznerBareMetalHostList is a list of HetznerBareMetalHosts.
// +kubebuilder:object:root=true
type HetznerBareMetalHostList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HetznerBareMetalHost `json:"items"`
}

func init() {
	kinds = append(kinds, &HetznerBareMetalHost{}, &HetznerBareMetalHostList{})
}
