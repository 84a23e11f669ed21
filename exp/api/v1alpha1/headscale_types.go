package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// HeadscaleSpec says which server to run or to use, and what its policy starts from.
// +kubebuilder:validation:XValidation:rule="has(self.server) != has(self.external)",message="set either server, to run Headscale here, or external, to use one that you run"
// +kubebuilder:validation:XValidation:rule="has(self.server) == has(oldSelf.server)",message="cannot change between server and external: create another Headscale"
// +kubebuilder:validation:XValidation:rule="!has(self.server) || self.url.startsWith('https://')",message="url must start with https://, because nodes reach the relay over TLS only"
// +kubebuilder:validation:XValidation:rule="has(self.external) || !has(self.policy) || !has(self.policy.overwrite) || !self.policy.overwrite",message="policy.overwrite is for an external server: the policy of one that runs here is always kept as declared"
type HeadscaleSpec struct {
	// url is where nodes reach the server, such as https://headscale.example.com.
	URL ServerURL `json:"url"`

	// server runs Headscale in this namespace.
	// +optional
	Server *Server `json:"server,omitempty"`

	// external uses a Headscale that you run yourself.
	// +optional
	External *ExternalServer `json:"external,omitempty"`

	// policy is merged with HeadscaleAutoApprovers and the grants of ClusterMeshes.
	// Traffic that none of them allows is denied.
	// +optional
	Policy Policy `json:"policy,omitzero"`
}

// ServerURL is a scheme, a host and optionally a port.
// +kubebuilder:validation:MaxLength=300
// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/?#@ ]+/?$') && isURL(self) && size(url(self).getHostname()) > 0 && (size(url(self).getPort()) == 0 || (int(url(self).getPort()) > 0 && int(url(self).getPort()) < 65536))",message="write a scheme, a host and optionally a port, as in https://headscale.example.com"
type ServerURL string

// Server is a Headscale that runs as a StatefulSet of one pod.
type Server struct {
	// version of Headscale, v0.29.0 or later. It is the image's tag. Raise it by one minor version at a time.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^v?0\.[0-9]{1,4}\.[0-9]{1,4}(-[0-9A-Za-z.-]+)?$`
	// +kubebuilder:validation:XValidation:rule="int(self.split('.')[1]) >= 29",message="use v0.29.0 or later"
	// +kubebuilder:validation:XValidation:rule="int(self.split('.')[1]) <= int(oldSelf.split('.')[1]) + 1",message="Headscale cannot skip a minor version: upgrade to the next one first, and wait for Ready"
	Version string `json:"version"`

	// imageRepository is the image without a tag.
	// +optional
	// +kubebuilder:default="docker.io/headscale/headscale"
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="!self.matches('[:@][^/]*$')",message="leave out the tag: version sets it"
	ImageRepository string `json:"imageRepository,omitempty"`

	// imagePullSecrets are given to the pod, which runs Headscale's image and that of the mesh's agent.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	ImagePullSecrets []LocalReference `json:"imagePullSecrets,omitempty"`

	// tlsSecretRef names a Secret with tls.crt and tls.key for the host in url. If it has ca.crt, members of a mesh
	// trust that. The pod restarts when the certificate changes. Without it the pod serves plain HTTP,
	// and a proxy of yours must serve url.
	// +optional
	TLSSecretRef *LocalReference `json:"tlsSecretRef,omitempty"`

	// storage holds the database and the server's private keys.
	// +optional
	// +kubebuilder:default={}
	Storage Storage `json:"storage,omitzero"`

	// service exposes the pod on the port of url.
	// +optional
	// +kubebuilder:default={}
	Service Service `json:"service,omitzero"`

	// derp lists the relays that carry traffic between nodes with no direct path.
	// +optional
	// +kubebuilder:default={}
	DERP DERP `json:"derp,omitzero"`

	// apiKey sets how the key in the Secret <name>-api-key is rotated.
	// +optional
	// +kubebuilder:default={}
	APIKey APIKeyRotation `json:"apiKey,omitzero"`

	// config holds further keys of Headscale's config.yaml, such as dns or log.
	// Keys that follow from other fields, or that the pod's layout fixes, are refused.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Config *runtime.RawExtension `json:"config,omitempty"`

	// resources of the Headscale container.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	// nodeSelector of the pod.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// tolerations of the pod.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// DeletionPolicy says what happens to a volume claim when its Headscale is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The deletion policies.
const (
	RetainData DeletionPolicy = "Retain"
	DeleteData DeletionPolicy = "Delete"
)

// Storage is a volume claim: one of yours, or <name>-data, which is created if it is missing.
// +kubebuilder:validation:XValidation:rule="!has(self.claimRef) || !(has(self.size) || has(self.storageClassName) || (has(self.deletionPolicy) && self.deletionPolicy == 'Delete'))",message="a claim of yours is neither resized nor deleted: with claimRef, leave out size, storageClassName and deletionPolicy"
// +kubebuilder:validation:XValidation:rule="has(self.claimRef) == has(oldSelf.claimRef) && (!has(self.claimRef) || self.claimRef == oldSelf.claimRef)",message="claimRef is immutable: delete the Headscale and create it anew"
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="storageClassName is immutable"
type Storage struct {
	// claimRef names an existing PersistentVolumeClaim. It is immutable.
	// +optional
	ClaimRef *LocalReference `json:"claimRef,omitempty"`

	// size is the least that the claim requests; 1Gi if left out. Raising it expands the claim.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`

	// storageClassName of a new claim; the cluster's default if left out. It is immutable.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	StorageClassName *string `json:"storageClassName,omitempty"`

	// deletionPolicy Delete removes the claim with the Headscale. With Retain, a Headscale of the same name takes it up again.
	// +optional
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// Service shapes the Service, which has the Headscale's name.
type Service struct {
	// type of the Service. With NodePort, the port of url and derp.stunPort are the node ports.
	// +optional
	// +kubebuilder:default=ClusterIP
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	Type corev1.ServiceType `json:"type,omitempty"`

	// annotations of the Service.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`

	// exposeSTUN adds the embedded relay's UDP port. Turn it off for a load balancer that carries no UDP.
	// +optional
	// +kubebuilder:default=true
	ExposeSTUN *bool `json:"exposeSTUN,omitempty"`
}

// DERP configures the relays.
// +kubebuilder:validation:XValidation:rule="!has(self.embedded) || self.embedded || (has(self.urls) && size(self.urls) > 0)",message="Headscale needs a relay: leave embedded on, or give urls"
type DERP struct {
	// embedded runs a relay inside Headscale, at url.
	// +optional
	// +kubebuilder:default=true
	Embedded *bool `json:"embedded,omitempty"`

	// stunPort is the UDP port, at the host of url, on which nodes learn their public address.
	// +optional
	// +kubebuilder:default=3478
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	STUNPort int32 `json:"stunPort,omitempty"`

	// urls of further DERP maps for Headscale to download.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=2048
	// +kubebuilder:validation:items:Pattern=`^https?://`
	URLs []string `json:"urls,omitempty"`
}

// APIKeyRotation times the rotation of an API key.
// +kubebuilder:validation:XValidation:rule="!has(self.renewBefore) || (duration(self.renewBefore) >= duration('1m') && duration(self.renewBefore) + duration('1m') <= duration(self.expiration))",message="renewBefore must be at least 1m, and at least 1m shorter than expiration"
type APIKeyRotation struct {
	// expiration is how long a key is valid, in h, m or s.
	// +optional
	// +kubebuilder:default="2160h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	Expiration *metav1.Duration `json:"expiration,omitempty"`

	// renewBefore is how long before its end a key is replaced.
	// +optional
	// +kubebuilder:default="720h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	RenewBefore *metav1.Duration `json:"renewBefore,omitempty"`
}

// ExternalServer is a Headscale that runs elsewhere. To take a policy it needs policy.mode: database.
type ExternalServer struct {
	// secretRef names a Secret with the key api-key, which is yours to rotate.
	// If it has ca.crt, the manager and the members of a mesh trust that.
	SecretRef LocalReference `json:"secretRef"`

	// apiURL is where the manager reaches the server, if not at url.
	// +optional
	APIURL ServerURL `json:"apiURL,omitempty"`
}

// Policy is a Headscale's own part of its server's policy.
type Policy struct {
	// inline is a Headscale policy in HuJSON. While the server rejects it, the last one that it accepted stays in force.
	// +optional
	// +kubebuilder:validation:MaxLength=262144
	Inline string `json:"inline,omitempty"`

	// tagOwners declares tags, and the users, groups or tags that may assign them.
	// +optional
	// +listType=map
	// +listMapKey=tag
	// +kubebuilder:validation:MaxItems=256
	TagOwners []TagOwner `json:"tagOwners,omitempty"`

	// overwrite replaces a policy on an external server that this object did not write,
	// unless it carries another owner ID.
	// +optional
	Overwrite bool `json:"overwrite,omitempty"`
}

// TagOwner declares a tag.
type TagOwner struct {
	// tag to declare.
	Tag Tag `json:"tag"`

	// owners, such as alice@ or group:ops. With none, only a pre-auth key or an administrator assigns the tag.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=256
	Owners []string `json:"owners,omitempty"`
}

// HeadscaleStatus is what was last seen of the server.
type HeadscaleStatus struct {
	CommonStatus `json:",inline"`

	// ownerID is the ID in an external server's policy, while that policy is this object's.
	// It replaces an annotation werft-capi.github.io/owner-id that is removed or changed.
	// +optional
	OwnerID string `json:"ownerID,omitempty"`

	// version that the server reports.
	// +optional
	Version string `json:"version,omitempty"`

	// apiKeyExpiresAt is the end of the current API key of a server that runs here.
	// +optional
	APIKeyExpiresAt *metav1.Time `json:"apiKeyExpiresAt,omitempty"`
}

// Headscale is a coordination server for a tailnet.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')",message="the name is also a Service's and a StatefulSet's: use at most 52 lower-case letters, digits and dashes, a letter first"
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Headscale struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HeadscaleSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status HeadscaleStatus `json:"status,omitzero"`
}

// APIKeySecretName returns the name of the Secret that holds the server's API key.
func (h *Headscale) APIKeySecretName() string {
	if h.Spec.External != nil {
		return h.Spec.External.SecretRef.Name
	}
	return h.Name + "-api-key"
}

// SecretRefs returns the user's Secrets that it names.
func (h *Headscale) SecretRefs() []LocalReference {
	if h.Spec.External != nil {
		return []LocalReference{h.Spec.External.SecretRef}
	}
	if ref := h.Spec.Server.TLSSecretRef; ref != nil {
		return append([]LocalReference{*ref}, h.Spec.Server.ImagePullSecrets...)
	}
	return h.Spec.Server.ImagePullSecrets
}

// GetConditions returns the conditions.
func (h *Headscale) GetConditions() []metav1.Condition { return h.Status.Conditions }

// SetConditions replaces the conditions.
func (h *Headscale) SetConditions(conditions []metav1.Condition) { h.Status.Conditions = conditions }

// HeadscaleList is a list of Headscale objects.
//
// +kubebuilder:object:root=true
type HeadscaleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Headscale `json:"items"`
}
