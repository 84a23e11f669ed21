package v1beta1

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// The finalizers that older releases of CAPH set.
const (
	OldHetznerBareMetalMachineFinalizer = "hetznerbaremetalmachine.infrastructure.cluster.x-k8s.io"
	OldHetznerBareMetalHostFinalizer    = "hetznerbaremetalhost.infrastructure.cluster.x-k8s.io"
)

// CAPHHostState is what adoption needs of a host's spec.status.
// +kubebuilder:object:generate=false
type CAPHHostState struct {
	// ProvisioningState is empty for an idle host.
	ProvisioningState string `json:"provisioningState"`
	HetznerClusterRef string `json:"hetznerClusterRef"`
	IPv4              string `json:"ipv4"`
	IPv6              string `json:"ipv6"`
	// Rebooted says that CAPH has acted on the reboot annotation.
	Rebooted bool `json:"rebooted"`
	// Hardware is nil if the host has never been in the rescue system.
	Hardware *CAPHHardware `json:"hardwareDetails"`
}

// CAPHHardware is what CAPH found in a host.
// +kubebuilder:object:generate=false
type CAPHHardware struct {
	RAMGB int64 `json:"ramGB"`
	CPU   struct {
		Arch    string `json:"arch"`
		Model   string `json:"model"`
		Threads int32  `json:"threads"`
	} `json:"cpu"`
	NICs []struct {
		Name      string `json:"name"`
		MAC       string `json:"mac"`
		IP        string `json:"ip"`
		SpeedMbps int32  `json:"speedMbps"`
	} `json:"nics"`
	Storage []struct {
		Name         string `json:"name"`
		WWN          string `json:"wwn"`
		SerialNumber string `json:"serialNumber"`
		Vendor       string `json:"vendor"`
		Model        string `json:"model"`
		SizeBytes    int64  `json:"sizeBytes"`
		Rota         bool   `json:"rota"`
	} `json:"storage"`
}

// CAPHState returns the state in which CAPH left the host. One that cannot be read does not count as idle.
func (h *HetznerBareMetalHost) CAPHState() CAPHHostState {
	var state CAPHHostState
	if h.Spec.CAPHStatus != nil && json.Unmarshal(h.Spec.CAPHStatus.Raw, &state) != nil {
		return CAPHHostState{ProvisioningState: "unknown"}
	}
	return state
}

// AwaitsAdoption reports whether spec.status is to be consumed now. Once it has been, a re-apply that
// brings it back means nothing.
func (h *HetznerBareMetalHost) AwaitsAdoption() bool {
	return h.unconsumed() && !h.StrandedByCAPH()
}

// StrandedByCAPH reports whether CAPH had begun work on the host, and no machine has it.
func (h *HetznerBareMetalHost) StrandedByCAPH() bool {
	return h.unconsumed() && h.Consumer() == "" && h.CAPHState().ProvisioningState != ""
}

func (h *HetznerBareMetalHost) unconsumed() bool {
	if h.Spec.CAPHStatus == nil {
		return false
	}
	record, err := h.Record()
	return err == nil && record.AdoptedFrom == "" && record.Claim == nil
}

// supersededByCAPH reports whether CAPH has claimed, worked on or released the host since the record with this
// claim, which may be nil, was saved. CAPH keeps the record's annotation. Any write under its schema drops the
// copy in status, which tells its work from an old manifest that is applied again.
func (h *HetznerBareMetalHost) supersededByCAPH(claim *HostClaim) bool {
	if h.Spec.CAPHStatus == nil || h.Status.Record.Revision > 0 {
		return false
	}
	consumer, idle := h.Spec.ConsumerRef, h.CAPHState().ProvisioningState == ""
	if consumer == nil {
		return claim != nil && idle && h.Labels[clusterv1.ClusterNameLabel] == ""
	}
	// CAPH makes the machine the host's owner, and each save of the record undoes that.
	owned := slices.ContainsFunc(h.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return ref.Kind == "HetznerBareMetalMachine" && ref.Name == consumer.Name
	})
	return owned && (!idle || claim == nil || claim.Machine != consumer.Name)
}
