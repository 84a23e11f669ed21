package v1beta1

// CAPH's bare-metal annotations, which keep their meaning.
const (
	// HostAnnotation on a HetznerBareMetalMachine names its host as <namespace>/<name>.
	HostAnnotation = "infrastructure.cluster.x-k8s.io/HetznerBareMetalHost"

	// HRobotProviderIDAnnotation, set to "true" on a HetznerCluster, gives new machines hrobot:// providerIDs.
	HRobotProviderIDAnnotation = "capi.syself.com/use-hrobot-provider-id-for-baremetal"

	// ConstantHostnameAnnotation, set to "true" on a Cluster or a HetznerBareMetalMachine, names a host
	// bm-<cluster>-<server ID> instead of bm-<machine>.
	ConstantHostnameAnnotation = "capi.syself.com/constant-bare-metal-hostname"

	// WipeDiskAnnotation on a host lists WWNs, or says "all". Those disks are erased before the next
	// install, and the annotation is removed.
	WipeDiskAnnotation = "capi.syself.com/wipe-disk"

	// IgnoreCheckDiskAnnotation on a host installs it although a disk reports bad health.
	IgnoreCheckDiskAnnotation = "capi.syself.com/ignore-check-disk"

	// RebootAnnotation on a provisioned host reboots it, and is removed once it is back. A new value during
	// the reboot moves on to the next harder method.
	RebootAnnotation = "capi.syself.com/reboot"

	// PermanentErrorAnnotation keeps a host from being claimed until a person removes it.
	PermanentErrorAnnotation = "capi.syself.com/permanent-error"
)

// ReleaseAnnotation frees a host whose machine no longer exists, if it is set to "true".
const ReleaseAnnotation = Prefix + "release"

// ReleasedDuringMoveAnnotation is set by the provider on a HetznerBareMetalMachine that is being deleted while
// clusterctl moves it. A move drops the deletion, and the annotation keeps the machine from claiming a host again.
const ReleasedDuringMoveAnnotation = Prefix + "released-during-move"

// ConfirmOverwriteAnnotation lets a host go on with a server that seems to be in other use. Its value is the
// code in the host's Ready condition, and it is removed once it has been read.
const ConfirmOverwriteAnnotation = Prefix + "confirm-overwrite"

// RenewingCertificatesAnnotation on a control plane Machine holds the time at which the provider began to renew its
// host's certificates. The control plane's other hosts wait meanwhile.
const RenewingCertificatesAnnotation = Prefix + "renewing-certificates"

// Bare-metal finalizers. They are named as CAPH's are.
const (
	HetznerBareMetalMachineFinalizer = "infrastructure.cluster.x-k8s.io/hetznerbaremetalmachine"
	HetznerBareMetalHostFinalizer    = "infrastructure.cluster.x-k8s.io/hetznerbaremetalhost"
)

// Bare-metal conditions.
const (
	// HostReadyCondition says that a HetznerBareMetalMachine has a host, and that the host is provisioned.
	HostReadyCondition = "HostReady"
	// CleanedCondition says that a host's last release removed the cluster's credentials and data.
	CleanedCondition = "Cleaned"
	// SSHKeyCurrentCondition says that a provisioned host lets in the key that is now in the Secret.
	SSHKeyCurrentCondition = "SSHKeyCurrent"
	// CertificatesCurrentCondition says that the certificates of a control plane host are not due for renewal.
	CertificatesCurrentCondition = "CertificatesCurrent"
)

// Reasons for which a host or its machine waits. While a host makes progress, the reason is its state.
const (
	NoHostAvailableReason    = "NoHostAvailable"
	HostNotFoundReason       = "HostNotFound"
	ReleasedDuringMoveReason = "ReleasedDuringMove"
	MachineNotFoundReason    = "MachineNotFound"
	DuplicateServerReason    = "DuplicateServer"
	RecordDamagedReason      = "RecordDamaged"
	MaintenanceReason        = "Maintenance"
	PermanentErrorReason     = "PermanentError"
	RobotLoginRejectedReason = "RobotLoginRejected"
	RootDeviceHintsReason    = "RootDeviceHintsUnmet"
	ImageUnavailableReason   = "ImageUnavailable"
	WaitingForEvictionReason = "WaitingForEviction"
	HostUnreachableReason    = "HostUnreachable"
	CredentialsRemovedReason = "CredentialsRemoved"
	NothingInstalledReason   = "NothingInstalled"
	WipedReason              = "Wiped"
	WipeSkippedReason        = "WipeSkipped"
	SSHKeyAuthorizedReason   = "SSHKeyAuthorized"
	CleanupIncompleteReason  = "CleanupIncomplete"
)

// Reasons for which a host's certificates are not current.
const (
	RenewingCertificatesReason = "RenewingCertificates"
	CertificatesExpiringReason = "CertificatesExpiring"
)

// HardwareUnknownReason says that a host which a template matches has not been inspected yet.
const HardwareUnknownReason = "HardwareUnknown"

// Reasons for which a host fails.
const (
	DeadlineExceededReason   = "DeadlineExceeded"
	RebootFailedReason       = "RebootFailed"
	RescueLostReason         = "RescueLost"
	PreProvisionFailedReason = "PreProvisionFailed"
	DiskUnhealthyReason      = "DiskUnhealthy"
	OtherSystemFoundReason   = "OtherSystemFound"
	InstallFailedReason      = "InstallFailed"
	CloudInitFailedReason    = "CloudInitFailed"
	WipeFailedReason         = "WipeFailed"
)
