package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FirstBoot describes a cloud server that got the node set-up and has not had a Node yet.
type FirstBoot struct {
	// nodeSetupDigest identifies the nodeSetup and the content of its Secrets, as the server got them.
	NodeSetupDigest string `json:"nodeSetupDigest"`

	// failure is set once the boot has failed.
	// +optional
	Failure *BootFailure `json:"failure,omitempty"`
}

// BootFailure says how a cloud server's first boot failed.
type BootFailure struct {
	// time is when the provider learned of it.
	Time metav1.Time `json:"time"`

	// poweredOff says that the server was found switched off, and has reported nothing.
	// +optional
	PoweredOff bool `json:"poweredOff,omitempty"`

	// step is the step that failed, as the server reported it.
	// +optional
	Step string `json:"step,omitempty"`

	// message is the cause as the server reported it, without secrets.
	// +optional
	Message string `json:"message,omitempty"`

	// addressBlocked says that a download host or a registry refused the server's address.
	// +optional
	AddressBlocked bool `json:"addressBlocked,omitempty"`
}

// BootFailedReason says that a cloud server's first boot has failed.
const BootFailedReason = "BootFailed"

// Annotations that concern failed first boots. Only the provider may change them.
const (
	// FailedBootAnnotation on a Machine says what becomes of it: Replace, or Keep if the failure has repeated.
	FailedBootAnnotation = Prefix + "failed-boot"

	// FailedBootsAnnotation on a Cluster counts the failed boots of each pool, as JSON.
	FailedBootsAnnotation = Prefix + "failed-boots"
)
