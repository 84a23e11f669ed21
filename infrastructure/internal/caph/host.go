package caph

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// HasUsedServer reports whether CAPH has had an adopted host's server in the rescue system.
func HasUsedServer(host *infrav1.HetznerBareMetalHost, record *infrav1.HostRecord) bool {
	return record.AdoptedFrom != "" && (record.AdoptedFrom != "idle" || host.CAPHState().Hardware != nil)
}

// IgnoredConstantHostname reports whether CAPH named the claim's system without regard to the annotation on obj.
// It knows only the spelling "true".
func IgnoredConstantHostname(host *infrav1.HetznerBareMetalHost, record *infrav1.HostRecord, obj metav1.Object) bool {
	namedByCAPH := record.Claim.System != nil && record.AdoptedFrom != "" && host.Spec.CAPHStatus != nil
	return namedByCAPH && obj.GetAnnotations()[infrav1.ConstantHostnameAnnotation] != "true"
}

// CheckNotStranded returns a WaitError if CAPH had begun work on a host that has no machine.
func CheckNotStranded(host *infrav1.HetznerBareMetalHost) *reconcile.WaitError {
	if !host.StrandedByCAPH() {
		return nil
	}
	return reconcile.Waitf(string(infrav1.HostNeedsReview), "CAPH left the host in state %q without a machine: remove spec.status if the server may be installed anew",
		host.CAPHState().ProvisioningState)
}
