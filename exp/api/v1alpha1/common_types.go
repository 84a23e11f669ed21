package v1alpha1

// Finalizer keeps an object until what it made in Headscale or in a cluster is gone.
const Finalizer = "werft-capi.github.io/mesh"

// CreationFinalizer keeps a new object until work on it begins. Finalizer then replaces it.
const CreationFinalizer = "werft-capi.github.io/mesh-creation"

// Annotations that the controllers write. They are not in status because a move or a restore drops that.
const (
	// OwnerIDAnnotation, on a Headscale with an external server, holds the random ID that marks its policy and tags there.
	OwnerIDAnnotation = "werft-capi.github.io/owner-id"
	// IssuedKeysAnnotation lists the keys that were requested for an object and may still be valid.
	IssuedKeysAnnotation = "werft-capi.github.io/issued-keys"
	// CreatedUserAnnotation marks a HeadscaleUser that made its user, and so may delete it.
	CreatedUserAnnotation = "werft-capi.github.io/created-user"
	// DataVersionAnnotation, on a volume claim, is the last version of Headscale that ran on it.
	DataVersionAnnotation = "werft-capi.github.io/headscale-version"
)

// HeadscaleLabel names the Headscale that a pod or a volume claim was made for.
const HeadscaleLabel = "werft-capi.github.io/headscale"

// Keys of the Secrets that hold credentials.
const (
	// APIKeyField holds a Headscale's API key.
	APIKeyField = "api-key"
	// PreAuthKeyField holds a pre-auth key.
	PreAuthKeyField = "key"
	// CAField holds PEM certificates to trust.
	CAField = "ca.crt"
)

// MemberTagPrefix starts the tag of every member of a mesh.
const MemberTagPrefix = "tag:werft-"

// LocalReference names an object in the same namespace.
type LocalReference struct {
	// name of the object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// Tag is a Headscale tag, such as tag:router.
// +kubebuilder:validation:MaxLength=100
// +kubebuilder:validation:XValidation:rule="self.matches('^tag:[a-z][a-z0-9-]*$')",message="write tag: and then lower-case letters, digits and dashes, a letter first, as in tag:router"
type Tag string

// CIDR is an IPv4 or IPv6 range, such as 10.1.0.0/16.
// +kubebuilder:validation:MaxLength=43
// +kubebuilder:validation:XValidation:rule="isCIDR(self) && cidr(self) == cidr(self).masked()",message="write a range with no host bits set, as in 10.1.0.0/16"
type CIDR string
