// Package firstboot holds what the controllers share about a machine that has not had a Node yet: how its failure is
// told, and what has been decided about it.
package firstboot

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Verdict is the value of infrav1.FailedBootAnnotation. The replacement controller sets it.
type Verdict string

const (
	// Undecided is for a Machine that has not failed, or whose failure has yet to be counted.
	Undecided Verdict = ""
	// Replace lets a failed Machine be replaced.
	Replace Verdict = "Replace"
	// Keep leaves a failed Machine for inspection, since the failure has repeated in its pool.
	Keep Verdict = "Keep"
)

// VerdictOf returns what has been decided about a Machine.
func VerdictOf(machine *clusterv1.Machine) Verdict {
	return Verdict(machine.Annotations[infrav1.FailedBootAnnotation])
}

// Replaceable reports whether a failed Machine may be handed to a health check. One without a controller is not
// created again, so its failure cannot repeat.
func Replaceable(machine *clusterv1.Machine) bool {
	return VerdictOf(machine) == Replace || metav1.GetControllerOfNoCopy(machine) == nil
}

// Outlook says what becomes of a failed Machine, for the end of a message.
func Outlook(machine *clusterv1.Machine) string {
	switch {
	case metav1.GetControllerOfNoCopy(machine) == nil:
		return "Remove the cause, and create the Machine again"
	case VerdictOf(machine) == Keep:
		return "Another machine of its pool failed before it, so this one stays for inspection. " +
			"It is replaced once you correct the manifest; to try again as it is, delete the Machine"
	default:
		return "To have it replaced now, correct the manifest or delete the Machine"
	}
}
