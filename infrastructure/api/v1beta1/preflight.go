package v1beta1

// SkipEndpointCheckAnnotation on a HetznerCluster says, if "true", that its machines reach the control plane
// endpoint in a way that the provider cannot see, such as a tunnel.
const SkipEndpointCheckAnnotation = Prefix + "skip-endpoint-check"

// ConfigurationValidCondition is false on a HetznerCluster whose names, ranges or addresses cannot give working
// Nodes. It is absent otherwise, and once a machine has been started.
const ConfigurationValidCondition = "ConfigurationValid"

// Reasons for which a cluster or a machine is held before it is billed.
const (
	NameTooLongReason         = "NameTooLong"
	ServiceCIDRInvalidReason  = "ServiceCIDRInvalid"
	PodCIDRTooSmallReason     = "PodCIDRTooSmall"
	EndpointUnreachableReason = "EndpointUnreachable"
)
