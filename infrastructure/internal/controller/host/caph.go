package host

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hold"
)

// leftByCAPH reports whether CAPH had begun work on the host, and this provider has no claim on record.
// A release removes spec.status, so it is read once.
func (v *visit) leftByCAPH() bool {
	_, err := v.host.Record()
	return err == nil && v.record.Claim == nil && v.host.Consumer() != "" && v.host.CAPHState().ProvisioningState != ""
}

// adoptFromCAPH turns spec.status into a record, by which the host is never installed before a release.
func (v *visit) adoptFromCAPH(ctx context.Context) error {
	left := v.host.CAPHState()
	v.record.Server = infrav1.RobotServer{IPv4: left.IPv4, IPv6: left.IPv6}
	v.beginClaim()
	result := outcome{next: infrav1.HostNeedsReview}
	v.record.Claim.System = &infrav1.HostIdentity{}
	if left.ProvisioningState == "provisioned" {
		result, _ = v.takeAsProvisioned()
	}
	v.apply(result, nil, state{})
	if err := v.save(ctx); err != nil {
		return err
	}
	adopted.Emit(v.Recorder, v.host, "Adopted from CAPH's state %q", left.ProvisioningState)
	return v.unchanged()
}

func (v *visit) awaitReview(context.Context) (outcome, error) {
	if err := v.completeClaim(); err != nil {
		return outcome{}, err
	}
	return outcome{}, hold.New(string(infrav1.HostNeedsReview),
		"CAPH was in state %q, so what is on the disks is not known. Delete the Machine of %s to release the host and start again",
		v.host.CAPHState().ProvisioningState, v.record.Claim.Machine)
}
