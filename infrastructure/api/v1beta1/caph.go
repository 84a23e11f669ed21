package v1beta1

import (
	"bytes"
	"encoding/json"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// CAPH's annotations, which keep their meaning. Their value is "true".
const (
	// AllowEmptyEndpointAnnotation on a HetznerCluster makes its regions and endpoint optional, for a
	// control plane that runs elsewhere and reports its own endpoint.
	AllowEmptyEndpointAnnotation = "capi.syself.com/allow-empty-control-plane-address"

	// SkipNamespaceAnnotation on a Namespace keeps the provider from reconciling anything in it.
	SkipNamespaceAnnotation = "capi.syself.com/skip-namespace"

	// ProxyProtocolAnnotation on a control plane machine says that it understands the proxy protocol.
	ProxyProtocolAnnotation = "capi.syself.com/proxy-protocol-for-controlplane-loadbalancer"

	// HTTPHealthCheckAnnotation on a control plane machine says that it answers the HTTP health check.
	HTTPHealthCheckAnnotation = "capi.syself.com/http-health-check-for-controlplane-loadbalancer"
)

// CAPH's labels on Hetzner resources, which users select on. They hold no namespace, so they never
// prove that a resource is a cluster's.
const (
	// ClusterLabelPrefix and the HetznerCluster's name make a key, whose value is ClusterLabelValue.
	ClusterLabelPrefix = "caph-cluster-"
	ClusterLabelValue  = "owned"

	// MachineNameLabel holds the name of a server's HCloudMachine, or its Hostname if that name is too long for a label.
	MachineNameLabel = "machine.caph-name"

	// MachineTypeLabel is MachineTypeControlPlane or MachineTypeWorker.
	MachineTypeLabel        = "machine_type"
	MachineTypeControlPlane = "control_plane"
	MachineTypeWorker       = "worker"

	// ImageNameLabel gives a snapshot, which has no name, one that imageName can refer to.
	ImageNameLabel = "caph-image-name"
)

// OldFinalizer returns the name that the finalizer of a kind had in older releases of CAPH.
func OldFinalizer(finalizer string) string {
	group, kind, _ := strings.Cut(finalizer, "/")
	return kind + "." + group
}

// AdoptedCondition is on the clusters and machines that come from CAPH. It is kept while they are paused. A
// HetznerCluster's turns true last, once all its machines' have.
const AdoptedCondition = "Adopted"

// Reasons for which an adoption has not ended.
const (
	AdoptingReason    = "Adopting"
	NeedsReviewReason = "NeedsReview"
)

// FailureDomains is a list of failure domains that also decodes from the map that CAPH stored, since one
// object that does not decode stops the informer of its whole kind.
type FailureDomains []clusterv1.FailureDomain

// UnmarshalJSON reads a list. It reads a map as a list that is empty but not nil.
func (f *FailureDomains) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		*f = FailureDomains{}
		return nil
	}
	return json.Unmarshal(data, (*[]clusterv1.FailureDomain)(f))
}

// StoredAsMap reports whether the value was decoded from CAPH's map.
func (f FailureDomains) StoredAsMap() bool { return f != nil && len(f) == 0 }
