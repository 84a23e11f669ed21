package v1beta1

// Record is what the provider must remember about an object and cannot read back from Hetzner. It is
// kept twice, since either copy can be lost: as JSON in an annotation, which a move or a restore keeps,
// and in status, which a re-apply keeps.
type Record struct {
	// ownerID is the value of the owner label on the object's Hetzner resources. It is saved before the
	// first of them is created.
	// +optional
	OwnerID string `json:"ownerID,omitempty"`

	// hetznerCluster names the HetznerCluster whose credentials created a machine's server.
	// +optional
	HetznerCluster string `json:"hetznerCluster,omitempty"`

	// tokenDigest identifies, without revealing it, the token that last showed resources of the cluster.
	// It tells a token of another project from resources that are gone.
	// +optional
	TokenDigest string `json:"tokenDigest,omitempty"`

	// createdByCAPH says that a cluster was adopted. Without a private network its servers get IPv4 whatever
	// their publicNetwork says, as they did under CAPH.
	// +optional
	CreatedByCAPH bool `json:"createdByCAPH,omitempty"`

	// adopting lists a cluster's resources from CAPH until all are labelled. Only status names them otherwise,
	// and a move or a restore drops that.
	// +optional
	Adopting *ResourceIDs `json:"adopting,omitempty"`

	// imageInstall says how far a machine's install from imageURL has come.
	// +optional
	ImageInstall *ImageInstall `json:"imageInstall,omitempty"`

	// firstBoot is there from the order of a server with node set-up until its Node appears.
	// +optional
	FirstBoot *FirstBoot `json:"firstBoot,omitempty"`

	// labelKeys are the keys of the user's labels that the provider has put on resources, and so may remove.
	// +optional
	LabelKeys []string `json:"labelKeys,omitempty"`

	// placeholderKeys are the owner IDs of the placeholder SSH keys that go with a machine, and not with its cluster.
	// +optional
	PlaceholderKeys []string `json:"placeholderKeys,omitempty"`

	// firewalls are the IDs of the existing firewalls that were applied to a cluster's servers.
	// +optional
	Firewalls []int64 `json:"firewalls,omitempty"`

	// network says what the provider added to a cluster's network.
	// +optional
	Network NetworkRecord `json:"network,omitempty,omitzero"`

	// loadBalancer says what the provider added to or changed on a cluster's load balancer.
	// +optional
	LoadBalancer LoadBalancerRecord `json:"loadBalancer,omitempty,omitzero"`

	// natGateway is there while a cluster may have a NAT gateway, or a part of one.
	// +optional
	NATGateway *NATGatewayRecord `json:"natGateway,omitempty"`

	// volumes says that a cluster has had spec.volumes enabled, and so may have volumes.
	// +optional
	Volumes bool `json:"volumes,omitempty"`

	// zones are the zone labels that a cloud controller manager gave a cluster's Nodes. New Nodes get the same.
	// +optional
	Zones ZonesRecord `json:"zones,omitempty,omitzero"`

	// additions is how v0.1.0 stored labelKeys and the fields after it. It is still read, and no longer written.
	// +optional
	// +listType=atomic
	Additions []Addition `json:"additions,omitempty"`
}

// ZonesRecord is empty unless Nodes of the cluster have had a datacenter as their zone.
type ZonesRecord struct {
	// servers are the zones of cloud servers, such as fsn1-dc14. Each location has at most one.
	// +optional
	Servers []string `json:"servers,omitempty"`

	// hosts is Datacenter or Location, whichever the zones of dedicated servers have been.
	// +optional
	Hosts ZoneScope `json:"hosts,omitempty"`
}

// ZoneScope says what a Node's zone label names.
type ZoneScope string

// The scopes of a zone.
const (
	ZoneIsDatacenter ZoneScope = "Datacenter"
	ZoneIsLocation   ZoneScope = "Location"
)

// NetworkRecord lists what the provider added to a network. Others write to it as well, so only this is taken away.
type NetworkRecord struct {
	// subnets are the ranges of the subnets that were added to an existing network.
	// +optional
	Subnets []string `json:"subnets,omitempty"`

	// routes are the cluster's routes.
	// +optional
	Routes []RouteRecord `json:"routes,omitempty"`

	// spareRoutes is true if the network was created with pod routes for the servers to come. A pod route then
	// outlasts its server, for the next one with that address.
	// +optional
	SpareRoutes bool `json:"spareRoutes,omitempty"`
}

// RouteRecord is a route as Hetzner has it.
type RouteRecord struct {
	// destination is an address range.
	Destination string `json:"destination"`

	// gateway is an address in the network.
	Gateway string `json:"gateway"`
}

// LoadBalancerRecord lists what is undone on an existing load balancer when its cluster is deleted, and for any
// load balancer, the settings that the control plane has come to rely on.
type LoadBalancerRecord struct {
	// servicePorts are the listen ports of the services that were added.
	// +optional
	ServicePorts []int `json:"servicePorts,omitempty"`

	// ipTargets are the addresses of the IP targets that were added.
	// +optional
	IPTargets []string `json:"ipTargets,omitempty"`

	// attachments are the IDs of the networks that it was attached to.
	// +optional
	Attachments []int64 `json:"attachments,omitempty"`

	// formerAlgorithm is the algorithm that it had before the provider changed that.
	// +optional
	FormerAlgorithm string `json:"formerAlgorithm,omitempty"`

	// formerlyPublic is true if the provider switched its public interface off.
	// +optional
	FormerlyPublic bool `json:"formerlyPublic,omitempty"`

	// proxyProtocol is true once the API servers' service has used the proxy protocol.
	// +optional
	ProxyProtocol bool `json:"proxyProtocol,omitempty"`

	// httpHealthCheck is true once the API servers' service has had an HTTP health check.
	// +optional
	HTTPHealthCheck bool `json:"httpHealthCheck,omitempty"`
}

// ResourceIDs names the resources that a cluster's machines share.
type ResourceIDs struct {
	// network is the network's ID.
	// +optional
	Network int64 `json:"network,omitempty"`

	// placementGroups are the IDs of the placement groups.
	// +optional
	// +listType=atomic
	PlacementGroups []int64 `json:"placementGroups,omitempty"`

	// loadBalancer is the load balancer's ID.
	// +optional
	LoadBalancer int64 `json:"loadBalancer,omitempty"`
}

// Addition is one entry of a record as v0.1.0 stored it.
type Addition struct {
	// kind is Label, Subnet, Route, Service, Target, Attachment, Setting, Switch, Firewall or SSHKey.
	Kind string `json:"kind"`

	// value identifies the entry among its kind.
	Value string `json:"value"`
}
