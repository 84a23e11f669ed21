package v1beta1

import "encoding/json"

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
	IPv4              string `json:"ipv4"`
	IPv6              string `json:"ipv6"`
}

// CAPHState returns the state in which CAPH left the host. One that cannot be read does not count as idle.
func (h *HetznerBareMetalHost) CAPHState() CAPHHostState {
	var state CAPHHostState
	if h.Spec.CAPHStatus != nil && json.Unmarshal(h.Spec.CAPHStatus.Raw, &state) != nil {
		return CAPHHostState{ProvisioningState: "unknown"}
	}
	return state
}
