package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RemediationStrategy says how an unhealthy machine is remediated before it is replaced.
type RemediationStrategy struct {
	// type is the kind of remediation. Only Reboot is supported.
	// +optional
	// +kubebuilder:default=Reboot
	// +kubebuilder:validation:Enum=Reboot
	Type string `json:"type,omitempty"`

	// retryLimit is the number of reboots. With 0 or less the machine is replaced at once. The reset of a cloud
	// server that has ignored a reboot does not count.
	// +optional
	RetryLimit int32 `json:"retryLimit,omitempty"`

	// timeout is how long the machine has to become healthy after each reboot, such as 3m.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration(self)",message="must be a duration such as 180s or 3m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	Timeout metav1.Duration `json:"timeout"`

	// cooldown is how long after a remediation the machine is replaced, not rebooted, if it fails again.
	// With 0s it is always rebooted.
	// +optional
	// +kubebuilder:default="30m"
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration(self)",message="must be a duration such as 30m or 2h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	Cooldown *metav1.Duration `json:"cooldown,omitempty"`
}

// RemediationPhase says how far a remediation has come.
type RemediationPhase string

// The phases of a remediation.
const (
	// RemediationRunning means that reboots are left.
	RemediationRunning RemediationPhase = "Running"
	// RemediationWaiting means that the timeout of the last reboot is running.
	RemediationWaiting RemediationPhase = "Waiting"
	// RemediationSucceeded means that the machine is healthy again.
	RemediationSucceeded RemediationPhase = "Succeeded"
	// RemediationDeleting means that the machine's owner was asked to replace it.
	RemediationDeleting RemediationPhase = "Deleting machine"
)

// HCloudRemediationSpec says how a cloud server is remediated.
type HCloudRemediationSpec struct {
	// strategy sets the reboots and their timeout. Left out, the machine is replaced at once.
	// +optional
	Strategy *RemediationStrategy `json:"strategy,omitempty"`
}

// RemediationStatus says how far a remediation has come.
type RemediationStatus struct {
	// conditions are Remediated and Paused.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// phase is Running, Waiting, Succeeded or "Deleting machine".
	// +optional
	Phase RemediationPhase `json:"phase,omitempty"`

	// retryCount is the number of reboots so far.
	// +optional
	RetryCount int32 `json:"retryCount,omitempty"`

	// lastRemediated is the time of the last reboot.
	// +optional
	LastRemediated *metav1.Time `json:"lastRemediated,omitempty"`
}

// HCloudRemediation is a MachineHealthCheck's request to remediate one Machine by rebooting its server.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hcloudremediations,scope=Namespaced,categories=cluster-api,shortName=hcr
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reboots",type=integer,JSONPath=`.status.retryCount`
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.spec.strategy.retryLimit`
// +kubebuilder:printcolumn:name="Last reboot",type=date,JSONPath=`.status.lastRemediated`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HCloudRemediation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state.
	// +optional
	Spec HCloudRemediationSpec `json:"spec,omitempty"`

	// status is the observed state.
	// +optional
	Status RemediationStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the conditions.
func (r *HCloudRemediation) GetConditions() []metav1.Condition { return r.Status.Conditions }

// SetConditions replaces the conditions.
func (r *HCloudRemediation) SetConditions(conditions []metav1.Condition) {
	r.Status.Conditions = conditions
}

// HCloudRemediationList is a list of HCloudRemediations.
// +kubebuilder:object:root=true
type HCloudRemediationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HCloudRemediation `json:"items"`
}

// HCloudRemediationTemplateSpec holds the template.
type HCloudRemediationTemplateSpec struct {
	// template describes the HCloudRemediations that are made from it.
	Template HCloudRemediationTemplateResource `json:"template"`
}

// HCloudRemediationTemplateResource is an HCloudRemediation without a name.
type HCloudRemediationTemplateResource struct {
	// spec is the HCloudRemediations' spec.
	Spec HCloudRemediationSpec `json:"spec"`
}

// HCloudRemediationTemplate is the template from which a MachineHealthCheck creates HCloudRemediations.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=hcloudremediationtemplates,scope=Namespaced,categories=cluster-api,shortName=hcrt
// +kubebuilder:metadata:labels={"cluster.x-k8s.io/v1beta2=v1beta1","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.spec.template.spec.strategy.retryLimit`
// +kubebuilder:printcolumn:name="Timeout",type=string,JSONPath=`.spec.template.spec.strategy.timeout`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HCloudRemediationTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the template.
	Spec HCloudRemediationTemplateSpec `json:"spec"`
}

// HCloudRemediationTemplateList is a list of HCloudRemediationTemplates.
// +kubebuilder:object:root=true
type HCloudRemediationTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HCloudRemediationTemplate `json:"items"`
}

func init() {
	kinds = append(kinds, &HCloudRemediation{}, &HCloudRemediationList{}, &HCloudRemediationTemplate{}, &HCloudRemediationTemplateList{})
}
