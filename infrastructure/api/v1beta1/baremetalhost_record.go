package v1beta1

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// HostState is where a host stands between one claim and the next.
type HostState string

// The states of a host.
const (
	// HostAvailable has no machine.
	HostAvailable HostState = "Available"
	// HostPreparing checks the claim and reads the server from Robot.
	HostPreparing HostState = "Preparing"
	// HostRescuing boots the rescue system.
	HostRescuing HostState = "Rescuing"
	// HostInspecting reads the hardware and matches the root device hints.
	HostInspecting HostState = "Inspecting"
	// HostPreProvisioning runs the manager's pre-provision command.
	HostPreProvisioning HostState = "PreProvisioning"
	// HostInstalling checks the disks and writes the image to them.
	HostInstalling HostState = "Installing"
	// HostBooting boots the installed system.
	HostBooting HostState = "Booting"
	// HostBootstrapping waits for cloud-init.
	HostBootstrapping HostState = "Bootstrapping"
	// HostProvisioned serves its machine.
	HostProvisioned HostState = "Provisioned"
	// HostRebooting reboots a provisioned host.
	HostRebooting HostState = "Rebooting"
	// HostFailed waits for its machine to be deleted.
	HostFailed HostState = "Failed"
	// HostNeedsReview was adopted in the middle of provisioning, and waits for a person.
	HostNeedsReview HostState = "NeedsReview"
	// HostReleasing removes the cluster's credentials and data.
	HostReleasing HostState = "Releasing"
	// HostRescuingToWipe boots the rescue system after a release.
	HostRescuingToWipe HostState = "RescuingToWipe"
	// HostWiping erases the disks that were installed on.
	HostWiping HostState = "Wiping"
)

// HostRecord is what the provider must remember about a host. Like a Record, it is kept both in an
// annotation and in status.
type HostRecord struct {
	// revision counts the changes. Of the two copies, the one with the higher revision is in force.
	// +optional
	Revision int64 `json:"revision,omitempty"`

	// uid is that of the host object that wrote the record. It differs after a move or a restore.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// state is where the host stands.
	// +optional
	State HostState `json:"state,omitempty"`

	// since is when the state's deadline began to run. It is unset while the host waits for something
	// that is not its fault, such as credentials.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`

	// misses counts the checks in a row that did not find what the state waits for.
	// +optional
	Misses *HostMisses `json:"misses,omitempty"`

	// server is what Robot said about the server.
	// +optional
	Server RobotServer `json:"server,omitempty,omitzero"`

	// hardware is status.hardware without the network interfaces. It is here to outlast a move.
	// +optional
	Hardware *Hardware `json:"hardware,omitempty"`

	// adoptedFrom is the state in which CAPH left the host, or idle. Once it is set, spec.status is ignored.
	// +optional
	AdoptedFrom string `json:"adoptedFrom,omitempty"`

	// claim is the host's current use. It outlasts the machine while the disks are wiped.
	// +optional
	Claim *HostClaim `json:"claim,omitempty"`

	// released is what this host left on the server at its last release. It is empty for a new host, and
	// unset if the server's last use, by CAPH or by a version without this field, is not on record.
	// +optional
	Released *ServerTraits `json:"released,omitempty"`

	// accepted is what was found on the server and may be replaced by the next install.
	// +optional
	Accepted *ServerTraits `json:"accepted,omitempty"`

	// review says why the server seems to be in other use. Nothing is done to it while this is set.
	// +optional
	Review *HostReview `json:"review,omitempty"`
}

// Wiping reports whether the machine has gone, and the claim stays only for its disks to be wiped.
func (r *HostRecord) Wiping() bool { return r.State == HostRescuingToWipe || r.State == HostWiping }

// ServerTraits are what a server and the systems on it are recognised by.
type ServerTraits struct {
	// name is the server's name in Robot.
	// +optional
	Name string `json:"name,omitempty"`

	// claims are the IDs of the claims that the systems were installed for.
	// +optional
	// +listType=atomic
	Claims []string `json:"claims,omitempty"`

	// hostKeys are fingerprints of the systems' SSH host keys.
	// +optional
	// +listType=atomic
	HostKeys []string `json:"hostKeys,omitempty"`

	// disks identify the disks that an install wrote to.
	// +optional
	// +listType=atomic
	Disks []string `json:"disks,omitempty"`

	// volumes are the UUIDs of the file systems, RAIDs and other volumes.
	// +optional
	// +listType=atomic
	Volumes []string `json:"volumes,omitempty"`
}

// HostReview is a sign that the server is in other use.
type HostReview struct {
	// finding says what was found.
	Finding string `json:"finding"`

	// code is the value of the annotation werft-capi.github.io/confirm-overwrite that ends the review. It is
	// random, so it confirms no other finding.
	Code string `json:"code"`

	// found is what the confirmation accepts.
	// +optional
	Found ServerTraits `json:"found,omitempty,omitzero"`

	// onDisk says that it was found on a disk, from the rescue system.
	// +optional
	OnDisk bool `json:"onDisk,omitempty"`
}

// HostMisses is a run of checks with the same result.
type HostMisses struct {
	// reason names the result.
	Reason string `json:"reason"`

	// count is the number of checks.
	Count int32 `json:"count"`

	// last is when the last one was made.
	Last metav1.Time `json:"last"`
}

// RobotServer is what Robot says about a dedicated server.
type RobotServer struct {
	// ipv4 is its main address.
	// +optional
	IPv4 string `json:"ipv4,omitempty"`

	// ipv6 is the address ::2 of its network, or on an adopted host the one that CAPH chose.
	// +optional
	IPv6 string `json:"ipv6,omitempty"`

	// product is its model, such as AX42.
	// +optional
	Product string `json:"product,omitempty"`

	// datacenter is where it stands, such as FSN1-DC10.
	// +optional
	Datacenter string `json:"datacenter,omitempty"`
}

// HostClaim is one use of a host, from a machine's claim to the release.
type HostClaim struct {
	// id is random, and is written into the installed system.
	ID string `json:"id"`

	// machine names the HetznerBareMetalMachine.
	Machine string `json:"machine"`

	// cluster names its Cluster.
	// +optional
	Cluster string `json:"cluster,omitempty"`

	// hostname is the name of the installed system and its Node.
	// +optional
	Hostname string `json:"hostname,omitempty"`

	// credentials says where they are kept, for work that outlasts the machine or its cluster.
	// +optional
	Credentials *HostCredentials `json:"credentials,omitempty"`

	// untouched says that the server has yet to be checked for other use, and nothing has been done to it.
	// +optional
	Untouched bool `json:"untouched,omitempty"`

	// restored says that the claim came with a move or a restore, and the server has not proved since that
	// it still serves it.
	// +optional
	Restored bool `json:"restored,omitempty"`

	// attempts counts how often provisioning began again because the rescue system was lost.
	// +optional
	Attempts int32 `json:"attempts,omitempty"`

	// reboot is the reboot that is under way.
	// +optional
	Reboot *HostReboot `json:"reboot,omitempty"`

	// rescue identifies the boot of the rescue system in which disks may be written.
	// +optional
	Rescue *HostIdentity `json:"rescue,omitempty"`

	// disks identify the disks that were chosen for the install, by WWN or else serial number.
	// +optional
	// +listType=atomic
	Disks []string `json:"disks,omitempty"`

	// checkedDisks are the disks whose content was found fit to be overwritten.
	// +optional
	// +listType=atomic
	CheckedDisks []string `json:"checkedDisks,omitempty"`

	// volumes are the UUIDs of the volumes that the install made.
	// +optional
	// +listType=atomic
	Volumes []string `json:"volumes,omitempty"`

	// nodeSetupDigest identifies the nodeSetup and the content of its Secrets, as the install got them.
	// +optional
	NodeSetupDigest string `json:"nodeSetupDigest,omitempty"`

	// wipeRequest is the value of the wipe-disk annotation that the install serves.
	// +optional
	WipeRequest string `json:"wipeRequest,omitempty"`

	// system identifies the installed system. Once it is set, nothing is installed until a release.
	// +optional
	System *HostIdentity `json:"system,omitempty"`

	// authorizedKey is the fingerprint of the key that the installed system lets in.
	// +optional
	AuthorizedKey string `json:"authorizedKey,omitempty"`

	// revokedKey is the fingerprint of the rescue key, once that has been removed from the installed system.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	RevokedKey string `json:"revokedKey,omitempty"`

	// failure says why the host is in state Failed.
	// +optional
	Failure *HostFailure `json:"failure,omitempty"`
}

// NoSSH reports whether the installed system is not to be logged in to. The claim must have its credentials.
func (c *HostClaim) NoSSH() bool { return c.Credentials.System.NoSSHAfterInstallImage }

// HostCredentials names the Secrets with which a host is reached.
type HostCredentials struct {
	// robot names the Secret with the Robot webservice user.
	Robot HetznerSecretRef `json:"robot"`

	// rescue names the Secret with the rescue system's key pair.
	// +optional
	Rescue SSHSecretRef `json:"rescue,omitempty,omitzero"`

	// system says how to log in to the installed system.
	// +optional
	System SSHSpec `json:"system,omitempty,omitzero"`
}

// HostIdentity tells one running system from any other.
type HostIdentity struct {
	// hostKeys are fingerprints of its SSH host keys. With none, the next one seen is pinned.
	// +optional
	// +listType=atomic
	HostKeys []string `json:"hostKeys,omitempty"`

	// bootID is the kernel's ID of the boot that was last seen.
	// +optional
	BootID string `json:"bootID,omitempty"`
}

// RebootMethod is a way to reboot a host.
type RebootMethod string

// The reboot methods, from the gentlest to the hardest.
const (
	RebootBySSH      RebootMethod = "SSH"
	RebootBySoftware RebootMethod = "SoftwareReset"
	RebootByHardware RebootMethod = "HardwareReset"
)

// HostReboot is a reboot that is under way.
type HostReboot struct {
	// method is SSH, SoftwareReset or HardwareReset. It is saved before it is used.
	Method RebootMethod `json:"method"`

	// sentAt is when the host or Robot accepted it.
	// +optional
	SentAt *metav1.Time `json:"sentAt,omitempty"`

	// fromBootID is the boot that is to end.
	// +optional
	FromBootID string `json:"fromBootID,omitempty"`

	// fromNodeBootID is the boot that the Node reported beforehand.
	// +optional
	FromNodeBootID string `json:"fromNodeBootID,omitempty"`

	// request is the value of the reboot annotation that it serves.
	// +optional
	Request string `json:"request,omitempty"`
}

// Record returns the newer of the record's two copies. If the annotation is damaged, it returns the copy in
// status, and an error only if there is none. Of a record that CAPH's work has superseded, only the revision is left.
func (h *HetznerBareMetalHost) Record() (HostRecord, error) {
	inStatus := *h.Status.Record.DeepCopy()
	text, found := h.Annotations[RecordAnnotation]
	if !found {
		return inStatus, nil
	}
	var annotated HostRecord
	if err := json.Unmarshal([]byte(text), &annotated); err != nil {
		if inStatus.Revision == 0 {
			return HostRecord{}, fmt.Errorf("annotation %s is damaged: %w", RecordAnnotation, err)
		}
		return inStatus, nil
	}
	if annotated.Revision < inStatus.Revision {
		return inStatus, nil
	}
	if h.supersededByCAPH(annotated.Claim) {
		return HostRecord{Revision: annotated.Revision}, nil
	}
	return annotated, nil
}

// Consumer names the machine that holds the host, if any. The record outranks consumerRef, which a
// re-apply can strip.
func (h *HetznerBareMetalHost) Consumer() string {
	record, _ := h.Record() // A damaged record is empty, which leaves consumerRef.
	switch {
	case record.Wiping():
		return ""
	case record.Claim != nil:
		return record.Claim.Machine
	case h.Spec.ConsumerRef != nil:
		return h.Spec.ConsumerRef.Name
	default:
		return ""
	}
}
