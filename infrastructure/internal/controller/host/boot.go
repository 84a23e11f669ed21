package host

import (
	"cmp"
	"context"
	"errors"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

const booting = "booting the installed system"

// boot takes the host from the rescue system into the installed one.
func (v *visit) boot(ctx context.Context) (outcome, error) {
	claim := v.record.Claim
	switch {
	case claim.Reboot == nil:
		return v.planBoot(ctx)
	case v.sshOff():
		return v.bootWithoutLogin(ctx)
	}
	session, err := v.dialSystem(ctx)
	if err == nil {
		defer session.Close()
		return v.enterSystem(ctx, session)
	}
	if _, waiting := errors.AsType[*reconcile.WaitError](err); waiting || (errors.Is(err, rescue.ErrLogin) && len(claim.System.HostKeys) > 0) {
		// The system is up, or may be. A reset would only interrupt it.
		return troubled(booting, err)
	}
	seen := err.Error()
	if errors.Is(err, rescue.ErrHostKey) {
		seen += ", as the rescue system does until it is down"
	}
	if isStranger(err) {
		if err := v.verifyStranger(ctx); err != nil {
			return outcome{}, err
		}
	}
	if v.rebootUnconfirmed() && !v.rescueAnswers(ctx, v.probe(ctx)) {
		return v.awaitUnconfirmedBoot(seen)
	}
	return v.climb(ctx, ladder{goal: booting, dial: v.dialRescue}, seen)
}

// enterSystem writes the claim's ID into a system that an imageURLCommand installed, as installimage's have it.
func (v *visit) enterSystem(ctx context.Context, session login) (outcome, error) {
	claim := v.record.Claim
	if session.Claim == "" {
		if err := session.SetClaim(ctx, claim.ID); err != nil {
			return troubled(booting, err)
		}
	}
	claim.Rescue = nil
	return enter(infrav1.HostBootstrapping)
}

// bootWithoutLogin takes the system for booted once it answers, or once the rescue system stays away after
// a reboot that it or Robot has accepted.
func (v *visit) bootWithoutLogin(ctx context.Context) (outcome, error) {
	claim, found := v.record.Claim, v.probe(ctx)
	l := ladder{goal: booting, dial: v.dialRescue}
	switch {
	case v.rescueAnswers(ctx, found):
		return v.climb(ctx, l, "the rescue system still runs")
	case found.answers():
		// Someone may have booted another rescue system meanwhile. The pinned one's host key may have been copied.
		if !overlap(cmp.Or(claim.Rescue, &infrav1.HostIdentity{}).HostKeys, found.system().HostKeys) {
			if listed, err := v.isListedRescue(ctx, found); err != nil {
				return outcome{}, err
			} else if listed {
				return v.climb(ctx, l, "another rescue system runs")
			}
		}
	case v.machine.Spec.ProviderID != "":
	case v.rebootUnconfirmed():
		return v.awaitUnconfirmedBoot(rescue.ErrUnreachable.Error())
	case claim.Reboot.SentAt == nil:
		return v.climb(ctx, l, rescue.ErrUnreachable.Error())
	case !v.persists(missSilence):
		return working("%s: checking that the rescue system stays away", booting)
	}
	if err := v.judge(ctx, found); err != nil {
		return outcome{}, err
	}
	claim.Rescue = nil
	return enter(infrav1.HostProvisioned)
}

// rescueAnswers reports whether the boot on record still runs. Its host key alone does not settle that,
// since an imageURLCommand may have copied it. One that refuses our key is taken to be there.
func (v *visit) rescueAnswers(ctx context.Context, found probeResult) bool {
	if pinned := v.record.Claim.Rescue; pinned == nil || !overlap(pinned.HostKeys, found.system().HostKeys) {
		return false
	}
	session, err := v.dialRescue(ctx)
	if err == nil {
		session.Close()
	}
	return !errors.Is(err, errRescueLost) || errors.Is(err, rescue.ErrLogin)
}

// rebootUnconfirmed reports whether the reboot by SSH is yet to be sent, or was sent without that being saved.
func (v *visit) rebootUnconfirmed() bool {
	reboot := v.record.Claim.Reboot
	return reboot.Method == infrav1.RebootBySSH && reboot.SentAt == nil
}

// awaitUnconfirmedBoot gives a host that may be booting the time to do so, before Robot resets it.
func (v *visit) awaitUnconfirmedBoot(seen string) (outcome, error) {
	if v.timedOut(v.record.Since, v.RebootTimeout) {
		return v.escalate(ladder{goal: booting}, seen)
	}
	return working("%s: %s", booting, seen)
}

// planBoot switches off an activation of the rescue system that a repeated request has left behind.
func (v *visit) planBoot(ctx context.Context) (outcome, error) {
	if session, err := v.dialRescue(ctx); err == nil {
		defer session.Close()
		if err := v.noteVolumes(ctx, session); err != nil {
			return troubled(booting, err)
		}
	} else if errors.Is(err, rescue.ErrUnreachable) && !v.persists(missSilence) {
		return troubled(booting, err)
	} else if err := v.verify(ctx); err != nil {
		return outcome{}, err
	}
	api, err := v.robotClient(ctx)
	if err != nil {
		return outcome{}, err
	}
	if err := api.DisarmRescue(ctx, v.host.Spec.ServerID); err != nil {
		return outcome{}, err
	}
	claim := v.record.Claim
	pinned := cmp.Or(claim.Rescue, &infrav1.HostIdentity{})
	// Whatever else was accepted has been overwritten.
	v.record.Accepted = &infrav1.ServerTraits{HostKeys: pinned.HostKeys}
	claim.Reboot = &infrav1.HostReboot{Method: infrav1.RebootBySSH, FromBootID: pinned.BootID}
	return outcome{started: true, progress: booting}, nil
}

func (v *visit) awaitCloudInit(ctx context.Context) (outcome, error) {
	const doing = "waiting for cloud-init"
	session, err := v.dialSystem(ctx)
	if isStranger(err) {
		if err := v.verifyStranger(ctx); err != nil {
			return outcome{}, err
		}
	}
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
