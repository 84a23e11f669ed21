package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HeadscaleUserSpec describes a user. Headscale cannot edit one, so it is immutable.
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="Headscale cannot edit a user: delete this object and create it anew"
type HeadscaleUserSpec struct {
	// headscaleRef names the Headscale.
	HeadscaleRef LocalReference `json:"headscaleRef"`

	// username in Headscale. A user of that name who exists already is used as they are, and never deleted.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-zA-Z][a-zA-Z0-9._-]+$')",message="use two or more letters, digits, dots, dashes and underscores, a letter first"
	Username string `json:"username"`

	// displayName is shown in clients.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	DisplayName string `json:"displayName,omitempty"`

	// email is another name for the user in policies.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Email string `json:"email,omitempty"`

	// pictureURL is shown in clients.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	PictureURL string `json:"pictureURL,omitempty"`
}

// HeadscaleUserStatus is what was last seen of the user.
type HeadscaleUserStatus struct {
	CommonStatus `json:",inline"`

	// userID in Headscale.
	// +optional
	UserID string `json:"userID,omitempty"`

	// created identifies the user that this object made, and will delete.
	// It replaces an annotation werft-capi.github.io/created-user that is removed.
	// +optional
	Created string `json:"created,omitempty"`
}

// HeadscaleUser keeps a user in Headscale.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name="Headscale",type=string,JSONPath=`.spec.headscaleRef.name`
// +kubebuilder:printcolumn:name="Username",type=string,JSONPath=`.spec.username`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HeadscaleUser struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HeadscaleUserSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status HeadscaleUserStatus `json:"status,omitzero"`
}

// GetConditions returns the conditions.
func (u *HeadscaleUser) GetConditions() []metav1.Condition { return u.Status.Conditions }

// SetConditions replaces the conditions.
func (u *HeadscaleUser) SetConditions(conditions []metav1.Condition) {
	u.Status.Conditions = conditions
}

// HeadscaleName returns the name of the Headscale that it depends on.
func (u *HeadscaleUser) HeadscaleName() string { return u.Spec.HeadscaleRef.Name }

// HeadscaleUserList is a list of HeadscaleUser objects.
//
// +kubebuilder:object:root=true
type HeadscaleUserList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HeadscaleUser `json:"items"`
}
