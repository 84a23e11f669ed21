package host

import (
	"cmp"
	"context"
	"errors"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/rescue"
	"github.com/werft-capi/werft/internal/hold"
)

// silenceMeansRebooted is how long the rescue system must be gone before a reboot that it never confirmed
// counts as sent. Anything shorter may be a dropped connection.
const silenceMeansRebooted = 2 * time.Minute

// boot takes the host from the rescue system into the installed one.
func (v *visit) boot(ctx context.Context) (outcome, error) {
	const goal = "booting the installed system"
	claim := v.record.Claim
	if claim.Reboot == nil {
		return v.planBoot(ctx, goal)
	}
	seen := "the rescue system still runs"
	if !v.sshOff() {
		session, err := v.dialSystem(ctx)
		if err == nil {
			session.Close()
			claim.Rescue = nil
			return enter(infrav1.HostBootstrapping)
		}
		if _, waiting := errors.AsType[*hold.Hold](err); waiting || (errors.Is(err, rescue.ErrLogin) && len(claim.System.HostKeys) > 0) {
			// The system is up, or may be. A reset would only interrupt it.
			return troubled(goal, err)
		}
		if seen = err.Error(); errors.Is(err, rescue.ErrHostKey) {
			seen += ", as the rescue system does until it is down"
		}
	}
	unsent := claim.Reboot.Method == infrav1.RebootBySSH && claim.Reboot.SentAt == nil
	if unsent || v.sshOff() {
		switch gone, err := v.rescueGone(ctx); {
		case err != nil:
			return troubled(goal, err)
		case !gone:
		case unsent && !v.elapsed(v.record.Since, silenceMeansRebooted):
			return working("%s: %v", goal, rescue.ErrUnreachable)
		case v.sshOff():
			claim.Rescue = nil
			return enter(infrav1.HostProvisioned)
		default:
			claim.Reboot.SentAt = v.now()
		}
	}
	return v.climb(ctx, ladder{goal: goal, dial: v.dialRescue}, seen)
}

// planBoot switches off an activation of the rescue system that a repeated request has left behind.
func (v *visit) planBoot(ctx context.Context, goal string) (outcome, error) {
	api, err := v.robotClient(ctx)
	if err != nil {
		return outcome{}, err
	}
	if err := api.DisarmRescue(ctx, v.host.Spec.ServerID); err != nil {
		return outcome{}, err
	}
	claim := v.record.Claim
	claim.Reboot = &infrav1.HostReboot{Method: infrav1.RebootBySSH, FromBootID: cmp.Or(claim.Rescue, &infrav1.HostIdentity{}).BootID}
	return outcome{started: true, progress: goal}, nil
}

// rescueGone reports whether the boot on record has stopped answering. One that refuses the key is still there.
func (v *visit) rescueGone(ctx context.Context) (bool, error) {
	session, err := v.dialRescue(ctx)
	switch {
	case err == nil:
		session.Close()
		return false, nil
	case errors.Is(err, rescue.ErrLogin):
		return false, nil
	case errors.Is(err, errRescueLost) || errors.Is(err, rescue.ErrUnreachable):
		return true, nil
	default:
		return false, err
	}
}

func (v *visit) awaitCloudInit(ctx context.Context) (outcome, error) {
	const doing = "waiting for cloud-init"
	session, err := v.dialSystem(ctx)
	if err != nil {
		return troubled(doing, err)
	}
	defer session.Close()
	status, log, err := session.CloudInit(ctx)
	switch {
	case err != nil:
		return troubled(doing, err)
	case status == rescue.CloudInitDone:
		return enter(infrav1.HostProvisioned)
	case status == rescue.CloudInitFailed:
		result := failure(infrav1.CloudInitFailedReason, "cloud-init failed (its output is in the host's status.lastFailure.log)")
		result.failure.Log, err = v.redact(ctx, log)
		return result, err
	case v.machine.Spec.InstallImage.ImageURLCommand != "" && (status == rescue.CloudInitAbsent || status == rescue.CloudInitDisabled):
		// An image of the user's own may read its bootstrap data in another way.
		return enter(infrav1.HostProvisioned)
	default:
		return working("%s, whose status is %q", doing, status)
	}
}
