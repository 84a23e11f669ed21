package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ImageInstall says how far a cloud server's install from imageURL has come.
type ImageInstall struct {
	// since is when the current step began.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`

	// rescue identifies the boot of the rescue system in which the disk may be written.
	// +optional
	Rescue *HostIdentity `json:"rescue,omitempty"`

	// installed says that imageURLCommand has succeeded. It is never run again.
	// +optional
	Installed bool `json:"installed,omitempty"`

	// rebootSent says that the rescue system has accepted a reboot into the image. Only earlier releases set it.
	// +optional
	RebootSent bool `json:"rebootSent,omitempty"`

	// failure says why the install was given up, with the end of the command's output, without secrets.
	// +optional
	Failure string `json:"failure,omitempty"`
}

// InstallingImageReason says that a cloud server is being installed from imageURL.
const InstallingImageReason = "InstallingImage"
