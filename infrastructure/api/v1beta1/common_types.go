package v1beta1

// Region is a Hetzner Cloud location.
// +kubebuilder:validation:Enum=fsn1;hel1;nbg1;ash;hil;sin
type Region string

// NetworkZone is a group of locations that a private network can span.
// +kubebuilder:validation:Enum=eu-central;us-east;us-west;ap-southeast
type NetworkZone string

// Zone returns the network zone that the location lies in.
func (r Region) Zone() NetworkZone {
	switch r {
	case "ash":
		return "us-east"
	case "hil":
		return "us-west"
	case "sin":
		return "ap-southeast"
	default:
		return "eu-central"
	}
}

// CIDR is an address range, such as 10.0.0.0/16.
// +kubebuilder:validation:MaxLength=43
// +kubebuilder:validation:XValidation:rule="isCIDR(self) && cidr(self) == cidr(self).masked()",message="must be an address range without host bits, such as 10.0.0.0/16; write a single address as 192.0.2.1/32"
type CIDR string

// SSHKey names an SSH key that is stored in the Hetzner Cloud project.
type SSHKey struct {
	// name is the key's name in the project.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Name string `json:"name"`

	// fingerprint is the key's MD5 fingerprint. It finds the key if no key has the name.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Fingerprint string `json:"fingerprint,omitempty"`
}

// SSHSecretRef names a Secret, in the same namespace, that holds an SSH key pair.
type SSHSecretRef struct {
	// name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// key says where in the Secret each value is.
	Key SSHSecretKeyRef `json:"key"`
}

// SSHSecretKeyRef says where in a Secret the parts of an SSH key pair are.
type SSHSecretKeyRef struct {
	// name is the entry that holds the key pair's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// publicKey is the entry that holds the public key.
	// +kubebuilder:validation:MaxLength=253
	PublicKey string `json:"publicKey"`

	// privateKey is the entry that holds the private key.
	// +kubebuilder:validation:MaxLength=253
	PrivateKey string `json:"privateKey"`
}

// Cost is a monthly price at today's list prices, without traffic, backups and volumes.
type Cost struct {
	// net is the price without VAT, as a decimal number.
	Net string `json:"net"`

	// gross is the price with the account's VAT, as a decimal number.
	Gross string `json:"gross"`

	// currency is the ISO 4217 code of the account's currency.
	Currency string `json:"currency"`
}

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

	// additions lists what the provider added in places that others write to as well, so that it takes
	// away only that.
	// +optional
	// +listType=atomic
	Additions []Addition `json:"additions,omitempty"`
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

// Addition is one thing that the provider added to a resource.
type Addition struct {
	// kind is Label, Subnet, Route, Service, Target, Attachment, Setting, Switch, Firewall or SSHKey.
	Kind AdditionKind `json:"kind"`

	// value identifies the thing among its kind.
	Value string `json:"value"`
}

// AdditionKind says what an Addition is.
type AdditionKind string

// The kinds of additions.
const (
	// AddedLabel is the key of a user's label.
	AddedLabel AdditionKind = "Label"
	// AddedSubnet is the range of a subnet in an existing network.
	AddedSubnet AdditionKind = "Subnet"
	// AddedRoute is "<destination> via <gateway>".
	AddedRoute AdditionKind = "Route"
	// AddedService is the listen port of a service on an existing load balancer.
	AddedService AdditionKind = "Service"
	// AddedTarget is the address of an IP target on an existing load balancer.
	AddedTarget AdditionKind = "Target"
	// AddedAttachment is the ID of a network that an existing load balancer was attached to.
	AddedAttachment AdditionKind = "Attachment"
	// AddedSetting is a setting that an existing load balancer had before, and gets back.
	AddedSetting AdditionKind = "Setting"
	// AddedSwitch is a setting of the API servers' service that the control plane has come to rely on.
	AddedSwitch AdditionKind = "Switch"
	// AddedFirewall is the ID of an existing firewall that was applied to the cluster's servers.
	AddedFirewall AdditionKind = "Firewall"
	// AddedSSHKey is the owner ID of a placeholder SSH key that goes with a machine, and not with its cluster.
	AddedSSHKey AdditionKind = "SSHKey"
)
