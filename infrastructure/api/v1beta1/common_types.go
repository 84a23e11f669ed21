package v1beta1

import "slices"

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

// Regions returns the locations of a network zone.
func (z NetworkZone) Regions() []Region {
	return slices.DeleteFunc([]Region{"nbg1", "hel1", "fsn1", "ash", "hil", "sin"}, func(r Region) bool { return r.Zone() != z })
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
