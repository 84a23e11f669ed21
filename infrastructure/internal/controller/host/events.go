package host

import (
	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	adopted      = reconcile.Event{Reason: "Adopted", Action: "Adopt"}
	rebootSent   = reconcile.Event{Reason: "RebootSent", Action: "Reboot"}
	reviewNeeded = reconcile.Event{Reason: infrav1.NeedsReviewReason, Action: "Verify", Warning: true}
	keyRotated   = reconcile.Event{Reason: "SSHKeyRotated", Action: "RotateKey"}
	notCleaned   = reconcile.Event{Reason: "NotCleaned", Action: "Release", Warning: true}
	robotUntidy  = reconcile.Event{Reason: "RobotNotUpdated", Action: "Release", Warning: true}
	wipeSkipped  = reconcile.Event{Reason: infrav1.WipeSkippedReason, Action: "Wipe", Warning: true}
)

// announce records a change of state, once it is saved.
func (v *visit) announce(from infrav1.HostState, result outcome) {
	if result.failure != nil {
		reconcile.Event{Reason: result.failure.Reason, Action: "ChangeState", Warning: true}.Emit(v.Recorder, v.host, "%s", result.failure.Message)
		return
	}
	reconcile.Event{Reason: string(v.record.State), Action: "ChangeState"}.Emit(v.Recorder, v.host, "The state changed from %s to %s", from, v.record.State)
}
