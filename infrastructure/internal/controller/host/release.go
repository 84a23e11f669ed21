package host

import (
	"context"
	"errors"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

const cleaning = "removing the cluster's credentials"

// releaseTimeout bounds how long a Machine's deletion waits for its host or for Robot.
const releaseTimeout = 3 * time.Minute

// release never returns a hold: its deadline must run, or the Machine's deletion could wait for ever.
func (v *visit) release(ctx context.Context) (outcome, error) {
	result, err := v.clean(ctx)
	if err != nil {
		return working("%s: %v", cleaning, err)
	}
	result.started = false
	return result, nil
}

func (v *visit) clean(ctx context.Context) (outcome, error) {
	claim := v.record.Claim
	if claim.System != nil && v.completeClaim() != nil {
		return v.released(ctx, false, infrav1.CleanupIncompleteReason, "the credentials for the host are not known")
	}
	if claim.System == nil && claim.Rescue == nil {
		return v.releaseUnwritten(ctx)
	}
	if v.unfinishedByCAPH() {
		if result, err := v.releaseUnfinished(ctx); err != nil || result != (outcome{}) {
			return result, err
		}
	}
	var trouble error
	if claim.System != nil && !v.sshOff() {
		session, err := v.dialSystem(ctx)
		if err == nil {
			defer session.Close()
			return v.cleanSystem(ctx, session)
		}
		trouble = err
	}
	if isStranger(trouble) && reconcile.HasReason(v.verifyStranger(ctx), infrav1.NeedsReviewReason) {
		return v.released(ctx, false, infrav1.NeedsReviewReason, v.record.Review.Finding)
	}
	session, err := v.dialRescue(ctx)
	switch {
	case err == nil:
		defer session.Close()
		return v.abortInstall(ctx, session)
	case trouble != nil:
		return outcome{}, trouble
	case !errors.Is(err, errRescueLost):
		return outcome{}, err
	case claim.System != nil:
		return v.released(ctx, false, infrav1.CleanupIncompleteReason, "noSSHAfterInstallImage is set")
	default:
		return v.released(ctx, false, infrav1.CleanupIncompleteReason, "the rescue system went away during the install")
	}
}

func (v *visit) cleanSystem(ctx context.Context, session login) (outcome, error) {
	job, err := session.Status(ctx, rescue.CleanJob)
	switch {
	case err != nil:
		return outcome{}, err
	case job.State == rescue.NotStarted:
		return v.start(ctx, session, rescue.Clean(session.BootID), cleaning)
	case job.State == rescue.Running:
		return working(cleaning)
	case job.State == rescue.Failed:
		return v.released(ctx, false, infrav1.CleanupIncompleteReason, rescue.LastLine(job.Log.Redact()))
	default:
		return v.released(ctx, true, infrav1.CredentialsRemovedReason, "")
	}
}

// abortInstall stops work in the rescue system. A system that was written and never booted would join
// the cluster at the next power cycle, so its disks, which hold nothing else, are made to look empty.
func (v *visit) abortInstall(ctx context.Context, session login) (outcome, error) {
	if err := errors.Join(session.Cancel(ctx, rescue.PreProvisionJob), session.Cancel(ctx, rescue.InstallJob)); err != nil {
		return outcome{}, err
	}
	install, err := session.Status(ctx, rescue.InstallJob)
	switch {
	case err != nil:
		return outcome{}, err
	case !install.Writing:
		return v.releaseUnwritten(ctx)
	case install.State == rescue.Failed && !install.Killed:
		// It may also have failed before its first write, so the disks may still be the user's.
		return v.released(ctx, false, infrav1.CleanupIncompleteReason, "an install failed, and what it had written is not known")
	case v.host.InMaintenance():
		return v.released(ctx, false, infrav1.MaintenanceReason, "an unfinished install was left as it is, because of maintenance mode")
	}
	result, done, err := v.erase(ctx, session, false)
	switch {
	case result.failure != nil:
		return v.released(ctx, false, infrav1.CleanupIncompleteReason, result.failure.Message)
	case done:
		return v.released(ctx, true, infrav1.CredentialsRemovedReason, "")
	default:
		return result, err
	}
}

// releaseUnwritten is for a host on which no install has written in the boot on record.
func (v *visit) releaseUnwritten(ctx context.Context) (outcome, error) {
	if v.record.Claim.Attempts > 0 {
		return v.released(ctx, false, infrav1.CleanupIncompleteReason, "the rescue system went away during an install")
	}
	return v.released(ctx, true, infrav1.NothingInstalledReason, "")
}

// releaseUncleaned waits longer for a system in its first boot, which would otherwise go on to join the cluster.
func (v *visit) releaseUncleaned(ctx context.Context) (outcome, error) {
	if claim := v.record.Claim; claim.System != nil && claim.Rescue != nil && !v.sshOff() && !v.elapsed(v.record.Since, v.RebootTimeout) {
		return working("%s: waiting for the host's first boot", cleaning)
	}
	return v.released(ctx, false, infrav1.HostUnreachableReason, "the host could not be logged in to, or did not finish in time")
}

// released lets the machine go. obstacle says why the host was not cleaned.
func (v *visit) released(ctx context.Context, cleaned bool, reason, obstacle string) (outcome, error) {
	claim := v.record.Claim
	untidy := v.tidyRobot(ctx)
	if isPassing(untidy) && !v.elapsed(v.record.Since, releaseTimeout) {
		return outcome{slow: true, progress: "updating Robot: " + v.explain(untidy).Error()}, nil
	}
	message := ""
	if !cleaned {
		message = "the credentials and etcd data of cluster " + claim.Cluster + " may still be on the disks, until the next install or a wipe: " + obstacle
		notCleaned.Emit(v.Recorder, v.host, "Released, but %s", message)
	}
	v.setCondition(infrav1.CleanedCondition, cleaned, reason, message)
	if untidy != nil && v.record.Review == nil {
		robotUntidy.Emit(v.Recorder, v.host, "The server may keep its name in Robot, or an activated rescue system: %v", untidy)
	}
	v.noteRelease(reason != infrav1.NothingInstalledReason && v.record.Review == nil)
	if v.record.Released != nil && !claim.Untouched && !reconcile.HasReason(untidy, infrav1.NeedsReviewReason) {
		v.record.Released.Name = releasedName(claim.Hostname)
		if untidy != nil && !v.hostnameIsConstant() {
			v.record.Released.Name = claim.Hostname
		}
	}
	v.dropConsumer()
	claim.Rescue, claim.Attempts, claim.Failure = nil, 0, nil

	// Only disks that were installed on are wiped: those of an install that never began are still the user's.
	switch {
	case !v.host.Spec.WipeOnRelease || claim.System == nil:
	case v.host.InMaintenance():
		wipeSkipped.Emit(v.Recorder, v.host, "Nothing is wiped in maintenance mode")
	case v.record.Review != nil:
		wipeSkipped.Emit(v.Recorder, v.host, "Nothing is wiped, since the server seems to be in other use")
	case len(claim.Disks) == 0 || claim.Credentials == nil:
		wipeSkipped.Emit(v.Recorder, v.host, "Nothing is wiped, since the disks of the install are not on record")
	default:
		return enter(infrav1.HostRescuingToWipe)
	}
	return enter(infrav1.HostAvailable)
}

// tidyRobot takes the prefix off the server's name, so that it no longer passes for a Node's.
func (v *visit) tidyRobot(ctx context.Context) error {
	claim := v.record.Claim
	if claim.Credentials == nil || v.record.Server.IPv4 == "" || claim.Untouched {
		return nil
	}
	if rival := v.checkRivals(ctx); rival != nil {
		return rival
	}
	if !v.proven {
		if err := v.verify(ctx); err != nil {
			return err
		}
	}
	if v.record.Review != nil && v.record.Review.OnDisk {
		return v.reviewHold()
	}
	v.record.Review = nil
	api, err := v.robotClient(ctx)
	if err != nil {
		return err
	}
	if claim.System == nil || v.unfinishedByCAPH() {
		if err := api.DisarmRescue(ctx, v.host.Spec.ServerID); err != nil {
			return err
		}
	}
	return v.rename(ctx, releasedName(claim.Hostname))
}
