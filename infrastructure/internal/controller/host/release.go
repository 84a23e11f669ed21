package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph/baremetal"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/inuse"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	cleaning = "removing the cluster's credentials"
	erasing  = "erasing the disks"

	// releaseTimeout bounds how long a Machine's deletion waits for its host or for Robot.
	releaseTimeout = 3 * time.Minute
)

var (
	notCleaned      = reconcile.Event{Reason: "NotCleaned", Action: "Release", Warning: true}
	robotNotUpdated = reconcile.Event{Reason: "RobotNotUpdated", Action: "Release", Warning: true}
	wipeSkipped     = reconcile.Event{Reason: infrav1.WipeSkippedReason, Action: "Wipe", Warning: true}
)

// releaseHandler takes a server out of its cluster, and wipes it if the host asks for that.
type releaseHandler struct {
	*scope
	ssh      *hostaccess.SSH
	robot    hostaccess.Robot
	verifier verifier
	jobs     jobRunner
	timer    *timer
	recorder events.EventRecorder
	options  install.Options
}

// release handles state Releasing. It neither returns an error nor restarts the deadline, or the Machine's
// deletion could wait for ever.
func (h releaseHandler) release(ctx context.Context) (outcome, error) {
	result, err := h.clean(ctx)
	if err != nil {
		return inProgress("%s: %s", cleaning, install.StableText(err))
	}
	result.started = false
	return result, nil
}

func (h releaseHandler) clean(ctx context.Context) (outcome, error) {
	claim := h.record.Claim
	if claim.System != nil && h.record.CompleteClaim(h.Consumer, 0) != nil {
		return h.finish(ctx, infrav1.CleanupIncompleteReason, "the credentials for the host are not known")
	}
	switch progress, err := baremetal.InspectProgress(ctx, h.ssh, h.record, h.Machine); {
	case err != nil:
		return outcome{}, err
	case progress == baremetal.InRescue:
		return h.finish(ctx, infrav1.CleanupIncompleteReason, fmt.Sprintf("CAPH had not finished with the server, which is in the rescue system (state %q)", h.record.AdoptedFrom))
	case progress == baremetal.NotInstalled || (claim.System == nil && claim.Rescue == nil):
		claim.System = nil
		return h.finishUnwritten(ctx)
	}
	var systemErr error
	if claim.System != nil && !claim.NoSSH() {
		session, err := h.ssh.ConnectSystem(ctx)
		if systemErr = err; err == nil {
			defer session.Close()
			return h.cleanSystem(ctx, session)
		}
	}
	if hostaccess.IsOtherSystem(systemErr) && reconcile.HasReason(h.verifier.verifyIfUnknown(ctx), infrav1.NeedsReviewReason) {
		return h.finish(ctx, infrav1.NeedsReviewReason, h.record.Review.Finding)
	}
	switch session, err := h.ssh.ConnectRescue(ctx); {
	case err == nil:
		defer session.Close()
		return h.abortInstall(ctx, session)
	case systemErr != nil || !errors.Is(err, hostaccess.ErrRescueLost):
		return outcome{}, cmp.Or(systemErr, err)
	case claim.System != nil:
		return h.finish(ctx, infrav1.CleanupIncompleteReason, "noSSHAfterInstallImage is set")
	default:
		return h.finish(ctx, infrav1.CleanupIncompleteReason, "the rescue system went away during the install")
	}
}

func (h releaseHandler) cleanSystem(ctx context.Context, session *rescue.Session) (outcome, error) {
	switch job, err := session.Status(ctx, rescue.CleanJob); {
	case err != nil:
		return outcome{}, err
	case job.State == rescue.NotStarted:
		return h.jobs.start(ctx, session, rescue.Clean(session.BootID), cleaning)
	case job.State == rescue.Running:
		return inProgress(cleaning)
	case job.State == rescue.Failed:
		return h.finish(ctx, infrav1.CleanupIncompleteReason, rescue.LastLine(job.Log.Redact()))
	default:
		return h.finish(ctx, infrav1.CredentialsRemovedReason, "")
	}
}

// abortInstall stops work in the rescue system. A system that was written and never booted would join
// the cluster at the next power cycle, so its disks, which hold nothing else, are made to look empty.
func (h releaseHandler) abortInstall(ctx context.Context, session *rescue.Session) (outcome, error) {
	if err := errors.Join(session.Cancel(ctx, rescue.PreProvisionJob), session.Cancel(ctx, rescue.InstallJob)); err != nil {
		return outcome{}, err
	}
	switch job, err := session.Status(ctx, rescue.InstallJob); {
	case err != nil:
		return outcome{}, err
	case !job.Writing:
		return h.finishUnwritten(ctx)
	case job.State == rescue.Failed && !job.Killed:
		// It may also have failed before its first write, so the disks may still be the user's.
		return h.finish(ctx, infrav1.CleanupIncompleteReason, "an install failed, and what it had written is not known")
	case h.host.InMaintenance():
		return h.finish(ctx, infrav1.MaintenanceReason, "an unfinished install was left as it is, because of maintenance mode")
	}
	switch result, err := h.erase(ctx, session, false); {
	case result.failure != nil:
		return h.finish(ctx, infrav1.CleanupIncompleteReason, result.failure.Message)
	case err != nil || result.stops():
		return result, err
	default:
		return h.finish(ctx, infrav1.CredentialsRemovedReason, "")
	}
}

// finishUnwritten is for a host on which no install has written in the boot on record.
func (h releaseHandler) finishUnwritten(ctx context.Context) (outcome, error) {
	if h.record.Claim.Attempts > 0 {
		return h.finish(ctx, infrav1.CleanupIncompleteReason, "the rescue system went away during an install")
	}
	return h.finish(ctx, infrav1.NothingInstalledReason, "")
}

// releaseUncleaned is the way out of an overdue release. It waits longer for a system in its first boot, which
// would otherwise go on to join the cluster.
func (h releaseHandler) releaseUncleaned(ctx context.Context) (outcome, error) {
	if claim := h.record.Claim; claim.System != nil && claim.Rescue != nil && !claim.NoSSH() && !h.timer.elapsed(h.record.Since, h.options.RebootTimeout) {
		return inProgress("%s: waiting for the host's first boot", cleaning)
	}
	return h.finish(ctx, infrav1.HostUnreachableReason, "the host could not be logged in to, or did not finish in time")
}

// finish lets the machine go. reason is that of the condition Cleaned, and obstacle says why the host was not cleaned.
func (h releaseHandler) finish(ctx context.Context, reason, obstacle string) (outcome, error) {
	claim, robotErr := h.record.Claim, h.updateRobot(ctx)
	if robot.IsTransient(robotErr) && !h.timer.elapsed(h.record.Since, releaseTimeout) {
		return outcome{progress: "updating Robot: " + install.StableText(h.robot.AsWait(robotErr)), requeueAfter: h.options.SlowPoll()}, nil
	}
	if reason == infrav1.CredentialsRemovedReason || reason == infrav1.NothingInstalledReason {
		setCondition(h.host, infrav1.CleanedCondition, metav1.ConditionTrue, reason, "")
	} else {
		message := "the credentials and etcd data of cluster " + claim.Cluster + " may still be on the disks, until the next install or a wipe: " + obstacle
		setCondition(h.host, infrav1.CleanedCondition, metav1.ConditionFalse, reason, message)
		notCleaned.Emit(h.recorder, h.host, "Released, but %s", message)
	}
	if robotErr != nil && h.record.Review == nil {
		robotNotUpdated.Emit(h.recorder, h.host, "The server may keep its name in Robot, or an activated rescue system: %v", robotErr)
	}
	h.checker.RecordRelease(reason != infrav1.NothingInstalledReason && h.record.Review == nil)
	if h.record.Released != nil && !claim.Untouched && !reconcile.HasReason(robotErr, infrav1.NeedsReviewReason) {
		h.record.Released.Name = inuse.ReleasedName(claim.Hostname)
		if robotErr != nil && !h.checker.HostnameIsConstant() {
			h.record.Released.Name = claim.Hostname
		}
	}
	h.record.DropConsumer()
	claim.Rescue, claim.Attempts, claim.Failure = nil, 0, nil
	ctrl.LoggerFrom(ctx).Info("Released the host", hostrecord.MachineKind, claim.Machine, "result", reason)

	// Only disks that were installed on are wiped: those of an install that never began are still the user's.
	switch {
	case !h.host.Spec.WipeOnRelease || claim.System == nil:
	case h.host.InMaintenance():
		wipeSkipped.Emit(h.recorder, h.host, "Nothing is wiped in maintenance mode")
	case h.record.Review != nil:
		wipeSkipped.Emit(h.recorder, h.host, "Nothing is wiped, since the server seems to be in other use")
	case len(claim.Disks) == 0 || claim.Credentials == nil:
		wipeSkipped.Emit(h.recorder, h.host, "Nothing is wiped, since the disks of the install are not on record")
	default:
		return enter(infrav1.HostRescuingToWipe)
	}
	return enter(infrav1.HostAvailable)
}

// updateRobot takes the prefix off the server's name, so that it no longer looks like a Node's, and switches off
// a rescue system that may still be activated.
func (h releaseHandler) updateRobot(ctx context.Context) error {
	claim := h.record.Claim
	if claim.Credentials == nil || h.record.Server.IPv4 == "" || claim.Untouched {
		return nil
	}
	err := h.verifier.checkUnique(ctx)
	if err == nil && !h.ssh.Proven {
		err = h.verifier.verify(ctx)
	}
	if err != nil {
		return err
	}
	if h.record.Review != nil && h.record.Review.OnDisk {
		return h.verifier.reviewWait()
	}
	h.record.Review = nil
	if claim.System == nil || baremetal.Unfinished(h.record) {
		if err := h.robot.DisarmRescue(ctx); err != nil {
			return err
		}
	}
	return h.robot.Rename(ctx, inuse.ReleasedName(claim.Hostname))
}

// wipe handles state Wiping.
func (h releaseHandler) wipe(ctx context.Context, session *rescue.Session) (outcome, error) {
	if result, err := h.erase(ctx, session, true); err != nil || result.stops() {
		return result, err
	}
	setCondition(h.host, infrav1.CleanedCondition, metav1.ConditionTrue, infrav1.WipedReason, "")
	return enter(infrav1.HostAvailable)
}

// erase erases the disks on record, provided that the hints still name each of them. It returns an empty outcome
// once that is done.
func (h releaseHandler) erase(ctx context.Context, session *rescue.Session, thorough bool) (outcome, error) {
	switch job, err := session.Status(ctx, rescue.WipeJob); {
	case err != nil:
		return contactFailed(erasing, err)
	case job.State == rescue.Running && thorough && h.timer.elapsed(h.record.Since, h.options.SlowPoll()):
		return outcome{progress: erasing, requeueAfter: h.options.SlowPoll()}, nil // Overwriting takes hours.
	case job.State == rescue.Running:
		return inProgress(erasing)
	case job.State == rescue.Failed:
		return jobFailure(infrav1.WipeFailedReason, job.Log.Redact()), nil
	case job.State == rescue.Succeeded:
		return outcome{}, nil
	}
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return contactFailed(erasing, err)
	}
	erased, err := disks.ByID(inventory.Disks, h.record.Claim.Disks)
	if err != nil {
		return failure(infrav1.WipeFailedReason, "%v", err), nil
	}
	for _, disk := range erased {
		if !disks.Matches(disk, h.host.Spec.RootDeviceHints) {
			return failure(infrav1.WipeFailedReason, "spec.rootDeviceHints no longer match %s", disks.Describe(disk)), nil
		}
	}
	return h.jobs.start(ctx, session, rescue.Wipe(rescue.Permit{Inventory: inventory, Erased: erased}, thorough), erasing)
}

// interruptWipe stops a wipe that is no longer wanted, and otherwise returns an empty outcome. That is also the
// way out of one that cannot go on, so it does not wait for the host or for Robot.
func (h releaseHandler) interruptWipe(ctx context.Context) (outcome, error) {
	deletedUnderReview := h.record.Review != nil && !h.host.DeletionTimestamp.IsZero()
	if h.host.Spec.WipeOnRelease && !h.host.InMaintenance() && !deletedUnderReview {
		return outcome{}, nil
	}
	var err error
	if h.record.State == infrav1.HostWiping && h.record.Review == nil {
		var session *rescue.Session
		if session, err = h.ssh.ConnectRescue(ctx); err == nil {
			defer session.Close()
			err = session.Cancel(ctx, rescue.WipeJob)
		}
	} else if _, noLogin := h.robot.Client(ctx); noLogin == nil && h.record.Review == nil {
		if err = h.verifier.verify(ctx); err == nil {
			err = h.robot.DisarmRescue(ctx)
		}
	}
	ctrl.LoggerFrom(ctx).Info("Called off the wipe", "stopped", err == nil)
	if err != nil {
		wipeSkipped.Emit(h.recorder, h.host, "The wipe is called off, but what was under way could not be stopped: %v", err)
	} else {
		wipeSkipped.Emit(h.recorder, h.host, "The wipe is called off")
	}
	return enter(infrav1.HostAvailable)
}
