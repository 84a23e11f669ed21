package v1beta1

// LoadBalancerSpec describes the load balancer in front of a cluster's API servers.
type LoadBalancerSpec struct {
	// enabled is false for a cluster whose endpoint is served by something else. Immutable.
	// +optional
	// +kubebuilder:default=true
	Enabled bool `json:"enabled"`

	// name selects an existing load balancer instead of a new one. It is never deleted or resized, and the
	// services and targets that the provider did not add are left alone. It cannot change once in use.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name,omitempty"`

	// region is the location of a new load balancer. It can change until the control plane has a server. A load
	// balancer that exists by then stays where it is, so the new location must be in the same network zone.
	// +optional
	Region Region `json:"region,omitempty"`

	// type is the size of a load balancer that the provider created.
	// +optional
	// +kubebuilder:default=lb11
	// +kubebuilder:validation:Enum=lb11;lb21;lb31
	Type string `json:"type,omitempty"`

	// algorithm says how connections are spread.
	// +optional
	// +kubebuilder:default=round_robin
	// +kubebuilder:validation:Enum=round_robin;least_connections
	Algorithm string `json:"algorithm,omitempty"`

	// port is where the API servers listen, and so where connections are sent. Immutable.
	// +optional
	// +kubebuilder:default=6443
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// privateOnly switches the public interface off. The endpoint is then the private address, which the
	// management cluster must be able to reach. Immutable.
	// +optional
	PrivateOnly bool `json:"privateOnly,omitempty"`

	// deleteProtection has Hetzner refuse to delete the load balancer while the cluster exists. The provider
	// removes its own protection when the cluster is deleted or this is switched off, and never one that you set.
	// +optional
	DeleteProtection bool `json:"deleteProtection,omitempty"`

	// enableProxyProtocol sends the proxy protocol to the API servers' port. A load balancer that is in use
	// switches once every control plane machine has the annotation
	// capi.syself.com/proxy-protocol-for-controlplane-loadbalancer. It cannot be switched off again.
	// +optional
	EnableProxyProtocol bool `json:"enableProxyProtocol,omitempty"`

	// targetAddressFamily says by which addresses bare-metal control planes are targets. Left out, it is dualstack.
	// +optional
	TargetAddressFamily AddressFamily `json:"targetAddressFamily,omitempty"`

	// healthCheck says how API servers are probed. Left out, the check is left as it is. A load balancer
	// that is in use switches from tcp to http or https once every control plane machine has the annotation
	// capi.syself.com/http-health-check-for-controlplane-loadbalancer.
	// +optional
	HealthCheck *HealthCheckSpec `json:"healthCheck,omitempty"`

	// extraServices are further ports that are forwarded to the control plane machines. Each needs a listenPort
	// of its own. Where an adopted or copied cluster repeats one, the API server gets that port, or else the last service that names it.
	// +optional
	// +kubebuilder:validation:MaxItems=29
	ExtraServices []ServiceSpec `json:"extraServices,omitempty"`
}

// AddressFamily selects IP versions.
// +kubebuilder:validation:Enum=ipv4;ipv6;dualstack
type AddressFamily string

// The address families.
const (
	AddressFamilyIPv4      AddressFamily = "ipv4"
	AddressFamilyIPv6      AddressFamily = "ipv6"
	AddressFamilyDualStack AddressFamily = "dualstack"
)

// Protocol is the protocol of a service or a health check.
// +kubebuilder:validation:Enum=tcp;http;https
type Protocol string

// The protocols.
const (
	ProtocolTCP   Protocol = "tcp"
	ProtocolHTTP  Protocol = "http"
	ProtocolHTTPS Protocol = "https"
)

// ServiceSpec is a port that the load balancer forwards.
type ServiceSpec struct {
	// protocol is tcp if left out.
	// +optional
	Protocol Protocol `json:"protocol,omitempty"`

	// listenPort is where clients connect. Left out, it is 80 for http and 443 for https. tcp needs it.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	ListenPort int32 `json:"listenPort,omitempty"`

	// destinationPort is where connections are sent. Left out, it is listenPort for tcp and 80 otherwise.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	DestinationPort int32 `json:"destinationPort,omitempty"`
}

// Port returns the port that the service listens on, or 0 if it lacks a listenPort that it needs.
func (s ServiceSpec) Port() int32 {
	switch {
	case s.ListenPort == 0 && s.Protocol == ProtocolHTTP:
		return 80
	case s.ListenPort == 0 && s.Protocol == ProtocolHTTPS:
		return 443
	default:
		return s.ListenPort
	}
}

// HealthCheckSpec says how the load balancer probes an API server.
// +kubebuilder:validation:XValidation:rule="self.protocol != 'tcp' || ((!has(self.path) || self.path.size() == 0) && (!has(self.domain) || self.domain.size() == 0) && (!has(self.response) || self.response.size() == 0) && self.?statusCodes.orValue([]).size() == 0)",message="path, domain, response and statusCodes have no meaning for tcp: set protocol to http or https, or remove them"
type HealthCheckSpec struct {
	// protocol is the protocol of the check.
	// +kubebuilder:default=tcp
	Protocol Protocol `json:"protocol"`

	// port is the port that is probed. Left out, it is the API servers' port.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// intervalSeconds is the time between two checks. Left out, it is 15.
	// +optional
	// +kubebuilder:validation:Minimum=3
	// +kubebuilder:validation:Maximum=60
	IntervalSeconds int32 `json:"intervalSeconds,omitempty"`

	// timeoutSeconds is how long one check may take. Left out, it is 10, or the interval if that is shorter.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=60
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`

	// retries is how many checks must fail before a target is unhealthy. Left out, it is 3.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5
	Retries int32 `json:"retries,omitempty"`

	// path is the URL path, such as /readyz. Left out, it is /.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Path string `json:"path,omitempty"`

	// domain is the Host header.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Domain string `json:"domain,omitempty"`

	// response is text that the answer must contain.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Response string `json:"response,omitempty"`

	// statusCodes are the codes that count as healthy, where ? stands for a digit. Left out, they are 2?? and 3??.
	// +optional
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:items:MaxLength=16
	StatusCodes []string `json:"statusCodes,omitempty"`
}

// LoadBalancerStatus describes a load balancer at Hetzner.
type LoadBalancerStatus struct {
	// id is the load balancer's ID.
	// +optional
	ID int64 `json:"id,omitempty"`

	// region is its location.
	// +optional
	Region string `json:"region,omitempty"`

	// ipv4 is its public IPv4 address.
	// +optional
	IPv4 string `json:"ipv4,omitempty"`

	// ipv6 is its public IPv6 address.
	// +optional
	IPv6 string `json:"ipv6,omitempty"`

	// internalIP is its address in the private network.
	// +optional
	InternalIP string `json:"internalIP,omitempty"`

	// protected is true if it is protected from deletion. Unless deleteProtection did that, it outlives the cluster.
	// +optional
	Protected bool `json:"protected,omitempty"`

	// proxyProtocolEnabled is true if the API servers get the proxy protocol.
	// +optional
	ProxyProtocolEnabled bool `json:"proxyProtocolEnabled,omitempty"`

	// targets are where it sends connections.
	// +optional
	Targets []TargetStatus `json:"targets,omitempty"`
}

// TargetStatus is a target of a load balancer.
type TargetStatus struct {
	// type is server or ip.
	Type string `json:"type"`

	// serverID is the ID of a cloud server.
	// +optional
	ServerID int64 `json:"serverID,omitempty"`

	// ip is the address of a bare-metal host.
	// +optional
	IP string `json:"ip,omitempty"`

	// leaving is true for an ip target whose machine is being deleted, or has been.
	// +optional
	Leaving bool `json:"leaving,omitempty"`
}
