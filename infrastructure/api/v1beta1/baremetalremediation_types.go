package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ExhaustionAction says what becomes of a host that reboots did not cure.
// +kubebuilder:validation:Enum=Reuse;Retire
type ExhaustionAction string

// The exhaustion actions.
const (
	// ReuseHost lets another machine claim the host.
	ReuseHost ExhaustionAction = "Reuse"
	// RetireHost keeps the host out of the pool until a person has looked at it.
	RetireHost ExhaustionAction = "Retire"
)

// BareMetalRemediationStrategy says how an unhealthy host is treated before its machine is replaced. A
// retry that finds the last reboot still under way moves on to the next harder method.
type BareMetalRemediationStrategy struct {
	RemediationStrategy `json:",inline"`

	// onExhaustion is Reuse, or Retire to give the host the annotation capi.syself.com/permanent-error when
	// its machine is replaced. Left out, it is Reuse.
	// +optional
	OnExhaustion ExhaustionAction `json:"onExhaustion,omitempty"`
}

// HetznerBareMetalRemediationSpec says how a host is remediated.
type HetznerBareMetalRemediationSpec struct {
	// strategy says how. Left out, the machine is replaced at once.
	// +optional
	Strategy *BareMetalRemediationStrategy `json:"strategy,omitempty"`
}

// HetznerBareMetalRemediation is a MachineHealthCheck's request to cure one Machine by rebooting its host.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hetznerbaremetalremediations,scope=Namespaced,categories=cluster-api,shortName=hbr
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reboots",type=integer,JSONPath=`.status.retryCount`
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.spec.strategy.retryLimit`
// +kubebuilder:printcolumn:name="Last reboot",type=date,JSONPath=`.status.lastRemediated`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HetznerBareMetalRemediation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired treatment.
	// +optional
	Spec HetznerBareMetalRemediationSpec `json:"spec,omitempty"`

	// status is the progress.
	// +optional
	Status RemediationStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the conditions.
func (r *HetznerBareMetalRemediation) GetConditions() []metav1.Condition { return r.Status.Conditions }

// SetConditions replaces the conditions.
func (r *HetznerBareMetalRemediation) SetConditions(conditions []metav1.Condition) {
	r.Status.Conditions = conditions
}

// HetznerBareMetalRemediationList is a list of HetznerBareMetalRemediations.
// +kubebuilder:object:root=true
type HetznerBareMetalRemediationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HetznerBareMetalRemediation `json:"items"`
}

// HetznerBareMetalRemediationTemplateSpec holds the template.
type HetznerBareMetalRemediationTemplateSpec struct {
	// template describes the HetznerBareMetalRemediations that are made from it.
	Template HetznerBareMetalRemediationTemplateResource `json:"template"`
}

// HetznerBareMetalRemediationTemplateResource is a HetznerBareMetalRemediation without a name.
type HetznerBareMetalRemediationTemplateResource struct {
	// spec is the HetznerBareMetalRemediations' spec.
	Spec HetznerBareMetalRemediationSpec `json:"spec"`
}

// HetznerBareMetalRemediationTemplate is the pattern from which a MachineHealthCheck makes
// HetznerBareMetalRemediations.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hetznerbaremetalremediationtemplates,scope=Namespaced,categories=cluster-api,shortName=hbrt
// +kubebuilder:metadata:labels={"cluster.x-k8s.io/v1beta2=v1beta1","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.spec.template.spec.strategy.retryLimit`
// +kubebuilder:printcolumn:name="Timeout",type=string,JSONPath=`.spec.template.spec.strategy.timeout`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HetznerBareMetalRemediationTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the template.
	Spec HetznerBareMetalRemediationTemplateSpec `json:"spec"`
}

// HetznerBareMetalRemediationTemplateList is a list of HetznerBareMetalRemediationTemplates.
// +kubebuilder:object:root=true
type HetznerBareMetalRemediationTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HetznerBareMetalRemediationTemplate `json:"items"`
}

func init() {
	kinds = append(kinds, &HetznerBareMetalRemediation{}, &HetznerBareMetalRemediationList{},
		&HetznerBareMetalRemediationTemplate{}, &HetznerBareMetalRemediationTemplateList{})
}
