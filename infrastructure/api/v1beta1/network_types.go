package v1beta1

// NetworkSpec describes a cluster's private network.
// +kubebuilder:validation:XValidation:rule="self.enabled || (!self.?podRoutes.orValue(false) && self.?routes.orValue([]).size() == 0 && !has(self.name))",message="name, routes and podRoutes need a network: set enabled to true, or remove them"
type NetworkSpec struct {
	// enabled puts all cloud servers and the load balancer in a private network. Immutable.
	Enabled bool `json:"enabled"`

	// name selects an existing network instead of a new one. It is never deleted, and the subnets and
	// routes that the provider did not add are left alone. It cannot change once the network is in use.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name,omitempty"`

	// cidrBlock is the range of a new network: a /24 or larger inside 10.0.0.0/8, 172.16.0.0/12 or
	// 192.168.0.0/16. An existing network has its own. Host bits are ignored. Immutable.
	// +optional
	// +kubebuilder:default="10.0.0.0/16"
	// +kubebuilder:validation:MaxLength=43
	CIDRBlock string `json:"cidrBlock,omitempty"`

	// subnetCidrBlock is the subnet that servers get their address from. It is added to an existing
	// network that lacks it. Host bits are ignored. Immutable.
	// +optional
	// +kubebuilder:default="10.0.0.0/24"
	// +kubebuilder:validation:MaxLength=43
	SubnetCIDRBlock string `json:"subnetCidrBlock,omitempty"`

	// networkZone is the zone of the subnet, in which the regions and the load balancer must lie. It can
	// change only while the cluster waits for its load balancer to be created.
	// +optional
	// +kubebuilder:default=eu-central
	NetworkZone NetworkZone `json:"networkZone,omitempty"`

	// podRoutes keeps a route from each Node's pod CIDR to its server, so that pods need no overlay. The
	// Cluster's pod CIDR must lie inside the network's range and outside its subnets. A Node takes no pods
	// while its route is missing. Leave it off if the CNI or Hetzner's cloud controller manager routes pods.
	// If the control plane's allocate-node-cidrs is false, the provider gives the Nodes their pod CIDRs.
	// +optional
	PodRoutes bool `json:"podRoutes,omitempty"`

	// routes are further routes to keep, such as 0.0.0.0/0 to a NAT gateway of your own.
	// +optional
	// +listType=map
	// +listMapKey=destination
	// +kubebuilder:validation:MaxItems=100
	Routes []Route `json:"routes,omitempty"`
}

// Route sends a range of addresses to a server in the network.
type Route struct {
	// destination is a private range, or 0.0.0.0/0.
	// +kubebuilder:validation:XValidation:rule="!isCIDR(self) || self == '0.0.0.0/0' || ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16'].exists(r, cidr(r).containsCIDR(cidr(self)))",message="must be 0.0.0.0/0 or lie inside 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16"
	Destination CIDR `json:"destination"`

	// gateway is the private IPv4 address of the server that gets the packets.
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:XValidation:rule="isIP(self) && ip(self).family() == 4",message="must be an IPv4 address in the network, such as 10.0.0.2"
	Gateway string `json:"gateway"`
}

// NetworkStatus describes a cluster's private network at Hetzner.
type NetworkStatus struct {
	// id is the network's ID.
	// +optional
	ID int64 `json:"id,omitempty"`

	// existing is true if the provider did not create the network, which therefore outlives the cluster.
	// +optional
	Existing bool `json:"existing,omitempty"`
}
