package host

import (
	"context"
	"fmt"
	"os"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/internal/reconcile"
)

// prepare makes sure of all that the install will need, before the server is disturbed.
func (v *visit) prepare(ctx context.Context) (outcome, error) {
	if err := v.checkRivals(ctx); err != nil {
		return outcome{}, err
	}
	if err := v.completeClaim(); err != nil {
		return outcome{}, err
	}
	if _, err := v.rescueKey(ctx); err != nil {
		return outcome{}, err
	}
	if _, err := v.gather(ctx); err != nil {
		return outcome{}, err
	}
	server, err := v.readServer(ctx)
	if err != nil {
		return outcome{}, err
	}
	claim, found := v.record.Claim, v.probe(ctx)
	if claim.Untouched && v.record.Review == nil && !found.answers() && !v.persists(missFirstContact) {
		return working("checking that nothing answers on SSH")
	}
	if err := v.judge(ctx, found); err != nil {
		return outcome{}, err
	}
	if claim.Untouched {
		// From the next pass on, a server that has the claim's name may have got it from this claim.
		claim.Untouched = false
		return working("naming the server")
	}
	// Hetzner's cloud controller manager deletes a Node whose name is not its server's, by a list that
	// it caches for minutes. So the name is set now.
	if server.Name != claim.Hostname {
		if err := v.rename(ctx, claim.Hostname); err != nil {
			return outcome{}, err
		}
	}
	return enter(infrav1.HostRescuing)
}

func (v *visit) readServer(ctx context.Context) (robot.Server, error) {
	server, err := v.robotServer(ctx)
	switch {
	case err != nil:
	case !server.Ready:
		err = reconcile.Waitf(infrav1.WaitingForHetznerReason, "Hetzner is still setting server %d up", v.host.Spec.ServerID).RetryAfter(5 * v.slowPoll())
	case server.IPv4 == "":
		err = reconcile.Waitf(infrav1.InvalidConfigurationReason, "server %d has no IPv4 address: order one in Robot", v.host.Spec.ServerID).RetryAfter(10 * v.slowPoll())
	default:
		if !v.lastUseUnknown() {
			v.record.Released = new(v.lastRelease())
		}
		v.record.Server = server.RobotServer
	}
	return server, err
}

func (v *visit) rescueToInstall(ctx context.Context) (outcome, error) {
	return v.bootRescue(ctx, infrav1.HostInspecting)
}

// bootRescue always reboots, even from a rescue system: only in a boot that it caused does the provider
// know that nobody else is at work.
func (v *visit) bootRescue(ctx context.Context, then infrav1.HostState) (outcome, error) {
	key, err := v.rescueKey(ctx)
	if err != nil {
		return outcome{}, err
	}
	reboot := v.record.Claim.Reboot
	if reboot == nil {
		return v.planRescue(ctx)
	}
	l := ladder{goal: "booting the rescue system", dial: v.dialAny, before: func(ctx context.Context) error {
		api, err := v.robotClient(ctx)
		if err != nil {
			return err
		}
		return api.ArmRescue(ctx, v.host.Spec.ServerID, key.Name, key.PublicKey())
	}}
	if reboot.SentAt == nil {
		if result := v.resume(v.probe(ctx)); result.next != "" {
			return result, nil
		}
		return v.climb(ctx, l, "")
	}
	session, err := v.dial(ctx, []int{sshPort}, nil, key)
	if err == nil {
		defer session.Close()
	}
	if isStranger(err) || (err == nil && !session.Rescue && session.BootID != reboot.FromBootID) {
		if result, err := v.resumeOrVerify(ctx); err != nil || result.next != "" {
			return result, err
		}
	}
	if err != nil {
		return v.climb(ctx, l, err.Error())
	}
	switch {
	case session.BootID == reboot.FromBootID:
		return v.climb(ctx, l, "the host has not gone down yet")
	case session.IsFreshRescue(v.record.Server.IPv4):
		return v.pinRescue(ctx, l, session, then)
	case reboot.FromBootID != "" && !session.Rescue:
		reboot.FromBootID = session.BootID
		return v.escalate(l, "the host booted from its disks, so check that network boot comes first")
	default:
		return v.climb(ctx, l, fmt.Sprintf("%q answers, and is not this server's rescue system", session.Hostname))
	}
}

func (v *visit) planRescue(ctx context.Context) (outcome, error) {
	if err := v.checkRivals(ctx); err != nil {
		return outcome{}, err
	}
	claim := v.record.Claim
	claim.Reboot = &infrav1.HostReboot{Method: infrav1.RebootBySoftware}
	if session, err := v.dialAny(ctx); err == nil {
		defer session.Close()
		claim.Reboot = &infrav1.HostReboot{Method: infrav1.RebootBySSH, FromBootID: session.BootID}
	}
	return working("booting the rescue system")
}

// resume goes on to the installed system if that is the claim's own. The install did finish then, and the
// record is behind, as after a restore from an old backup.
func (v *visit) resume(found probeResult) outcome {
	claim := v.record.Claim
	if claim.System != nil || found.Claim != claim.ID {
		return outcome{}
	}
	claim.System = &infrav1.HostIdentity{HostKeys: found.system().HostKeys, BootID: found.BootID}
	if v.sshOff() {
		return outcome{next: infrav1.HostProvisioned}
	}
	return outcome{next: infrav1.HostBootstrapping}
}

func (v *visit) resumeOrVerify(ctx context.Context) (outcome, error) {
	if result := v.resume(v.probe(ctx)); result.next != "" {
		return result, nil
	}
	return outcome{}, v.verifyStranger(ctx)
}

func (v *visit) pinRescue(ctx context.Context, l ladder, session login, then infrav1.HostState) (outcome, error) {
	api, err := v.robotClient(ctx)
	if err != nil {
		return outcome{}, err
	}
	announced, err := api.RescueHostKeys(ctx, v.host.Spec.ServerID)
	if err != nil {
		return outcome{}, err
	}
	if len(announced) > 0 && !slices.ContainsFunc(announced, func(f string) bool { return rescue.MatchesFingerprint(session.HostKey, f) }) {
		result, err := v.climb(ctx, l, "the host key that answers is not one that Robot lists")
		result.slow = true
		return result, err
	}
	v.record.Claim.Rescue = &infrav1.HostIdentity{HostKeys: []string{session.Fingerprint()}, BootID: session.BootID}
	// It may still run when the claim has ended, or the key has been replaced.
	v.accept(infrav1.ServerTraits{HostKeys: v.record.Claim.Rescue.HostKeys})
	return enter(then)
}

func (v *visit) inspect(ctx context.Context) (outcome, error) {
	return v.inRescue(ctx, infrav1.HostRescuing, func(session login) (outcome, error) {
		_, targets, err := v.selectDisks(ctx, session)
		if err != nil {
			return troubled("reading the hardware", err)
		}
		v.record.Claim.Disks = disks.IDs(targets)
		if result, err := v.checkContents(ctx, session); err != nil || result != (outcome{}) {
			return result, err
		}
		if v.PreProvisionCommand != "" {
			return enter(infrav1.HostPreProvisioning)
		}
		return enter(infrav1.HostInstalling)
	})
}

func (v *visit) selectDisks(ctx context.Context, session login) (rescue.Inventory, []infrav1.Disk, error) {
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return inventory, nil, err
	}
	v.host.Status.Hardware = &inventory.Hardware
	targets, err := disks.Select(inventory.Disks, v.host.Spec.RootDeviceHints, disks.LayoutOf(v.machine.Spec.InstallImage))
	if err != nil {
		return inventory, nil, reconcile.Waitf(infrav1.RootDeviceHintsReason, "%v", err).RetryAfter(10 * v.slowPoll())
	}
	return inventory, targets, nil
}

func (v *visit) preProvision(ctx context.Context) (outcome, error) {
	const doing = "running the pre-provision command"
	return v.inRescue(ctx, infrav1.HostRescuing, func(session login) (outcome, error) {
		job, err := session.Status(ctx, rescue.PreProvisionJob)
		switch {
		case err != nil:
			return troubled(doing, err)
		case job.State == rescue.Running:
			return working(doing)
		case job.State == rescue.Failed:
			result := jobFailure(infrav1.PreProvisionFailedReason, job.Log.Redact())
			result.permanent = true
			return result, nil
		case job.State == rescue.Succeeded || v.PreProvisionCommand == "":
			return enter(infrav1.HostInstalling)
		}
		program, err := os.ReadFile(v.PreProvisionCommand)
		if err != nil {
			return outcome{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "--pre-provision-command: %v", err).RetryAfter(v.slowPoll())
		}
		return v.start(ctx, session, rescue.PreProvision(session.BootID, program), doing)
	})
}

// start starts a job after a last look at the disks and the claim.
func (v *visit) start(ctx context.Context, session login, job rescue.Job, doing string) (outcome, error) {
	if v.record.State == infrav1.HostInstalling || v.record.State == infrav1.HostWiping {
		if result, err := v.checkContents(ctx, session); err != nil || result != (outcome{}) {
			return result, err
		}
	}
	if err := v.confirm(ctx); err != nil {
		return outcome{}, err
	}
	if err := session.Start(ctx, job); err != nil {
		return troubled(doing, err)
	}
	return outcome{started: true, progress: doing}, nil
}

func jobFailure(reason, redactedLog string) outcome {
	result := failure(reason, "%s (more in the host's status.lastFailure.log)", rescue.LastLine(redactedLog))
	result.failure.Log = redactedLog
	return result
}
