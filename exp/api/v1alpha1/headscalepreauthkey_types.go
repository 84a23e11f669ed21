package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HeadscalePreAuthKeySpec describes a key. Changing what the key grants, or its expiration, replaces it and expires the old one.
// +kubebuilder:validation:XValidation:rule="has(self.userRef) || (has(self.tags) && size(self.tags) > 0)",message="a key needs userRef or tags, to say whose its nodes are"
// +kubebuilder:validation:XValidation:rule="!has(self.renewBefore) || (duration(self.renewBefore) > duration('0s') && duration(self.renewBefore) + duration('1m') <= duration(self.expiration))",message="renewBefore must be positive, and at least 1m shorter than expiration"
// +kubebuilder:validation:XValidation:rule="has(self.secretRef) == has(oldSelf.secretRef) && (!has(self.secretRef) || self.secretRef == oldSelf.secretRef)",message="secretRef is immutable"
type HeadscalePreAuthKeySpec struct {
	// headscaleRef names the Headscale. It is immutable.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="headscaleRef is immutable"
	HeadscaleRef LocalReference `json:"headscaleRef"`

	// userRef names the HeadscaleUser who owns the key, and its nodes unless it has tags.
	// +optional
	UserRef *LocalReference `json:"userRef,omitempty"`

	// tags of the nodes that register with the key.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	Tags []Tag `json:"tags,omitempty"`

	// reusable lets more than one node register.
	// +optional
	Reusable bool `json:"reusable,omitempty"`

	// ephemeral makes Headscale remove the key's nodes once they have been offline for a while.
	// +optional
	Ephemeral bool `json:"ephemeral,omitempty"`

	// expiration is how long a key is valid, in h, m or s. Its nodes stay when it ends.
	// +optional
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m')",message="give at least 1m, in h, m or s"
	Expiration *metav1.Duration `json:"expiration,omitempty"`

	// renewBefore keeps a usable key in the Secret: it is replaced this long before its end, and once it is used up
	// or expired by hand. Without it, a key that has ended stays so.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	RenewBefore *metav1.Duration `json:"renewBefore,omitempty"`

	// secretRef names the Secret to create, with the key under "key". It defaults to this object's name, and is immutable.
	// +optional
	SecretRef LocalReference `json:"secretRef,omitzero"`
}

// HeadscalePreAuthKeyStatus is what was last seen of the key.
type HeadscalePreAuthKeyStatus struct {
	CommonStatus `json:",inline"`

	// keyID in Headscale.
	// +optional
	KeyID string `json:"keyID,omitempty"`

	// expiresAt is the end of the key in the Secret.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// HeadscalePreAuthKey keeps a key, with which nodes register, in a Secret.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name="Headscale",type=string,JSONPath=`.spec.headscaleRef.name`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.status.expiresAt`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HeadscalePreAuthKey struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HeadscalePreAuthKeySpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status HeadscalePreAuthKeyStatus `json:"status,omitzero"`
}

// SecretName returns the name of the Secret that holds the key.
func (k *HeadscalePreAuthKey) SecretName() string {
	return cmp.Or(k.Spec.SecretRef.Name, k.Name)
}

// GetConditions returns the conditions.
func (k *HeadscalePreAuthKey) GetConditions() []metav1.Condition { return k.Status.Conditions }

// SetConditions replaces the conditions.
func (k *HeadscalePreAuthKey) SetConditions(conditions []metav1.Condition) {
	k.Status.Conditions = conditions
}

// HeadscaleName returns the name of the Headscale that it depends on.
func (k *HeadscalePreAuthKey) HeadscaleName() string { return k.Spec.HeadscaleRef.Name }

// HeadscalePreAuthKeyList is a list of HeadscalePreAuthKey objects.
//
// +kubebuilder:object:root=true
type HeadscalePreAuthKeyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HeadscalePreAuthKey `json:"items"`
}
