package hostrecord

import (
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// HostAtFault reports whether a failure is the host's own, and would strike any other machine too.
func HostAtFault(failure *infrav1.HostFailure) bool {
	return slices.Contains([]string{infrav1.PreProvisionFailedReason, infrav1.DiskUnhealthyReason, infrav1.OtherSystemFoundReason}, failure.Reason)
}
