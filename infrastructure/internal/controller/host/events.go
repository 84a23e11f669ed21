package host

import (
	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
)

var (
	adopted      = pass.Event{Reason: "Adopted", Action: "Adopt"}
	rebootSent   = pass.Event{Reason: "RebootSent", Action: "Reboot"}
	reviewNeeded = pass.Event{Reason: infrav1.NeedsReviewReason, Action: "Verify", Warning: true}
	keyRotated   = pass.Event{Reason: "SSHKeyRotated", Action: "RotateKey"}
	notCleaned   = pass.Event{Reason: "NotCleaned", Action: "Release", Warning: true}
	robotUntidy  = pass.Event{Reason: "RobotNotUpdated", Action: "Release", Warning: true}
	wipeSkipped  = pass.Event{Reason: infrav1.WipeSkippedReason, Action: "Wipe", Warning: true}
)

// announce records a change of state, once it is saved.
func (v *visit) announce(from infrav1.HostState, result outcome) {
	if result.failure != nil {
		pass.Event{Reason: result.failure.Reason, Action: "ChangeState", Warning: true}.Emit(v.Recorder, v.host, "%s", result.failure.Message)
		return
	}
	pass.Event{Reason: string(v.record.State), Action: "ChangeState"}.Emit(v.Recorder, v.host, "The state changed from %s to %s", from, v.record.State)
}
