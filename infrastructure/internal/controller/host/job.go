package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// jobRunner starts jobs on the server, and makes the checks that must come before a disk is written.
type jobRunner struct {
	*scope
	ssh       *hostaccess.SSH
	verifier  verifier
	apiReader client.Reader
	options   install.Options
}

// inRescue returns a handler that runs work in the rescue system on record, and boots another if that is gone.
func (j jobRunner) inRescue(work func(context.Context, *rescue.Session) (outcome, error)) func(context.Context) (outcome, error) {
	const attempts = 3
	return func(ctx context.Context) (outcome, error) {
		session, err := j.ssh.ConnectRescue(ctx)
		if err == nil {
			defer session.Close()
			return work(ctx, session)
		}
		if !errors.Is(err, hostaccess.ErrRescueLost) {
			return contactFailed("reaching the rescue system", err)
		}
		j.record.Claim.Rescue = nil
		switch j.record.Claim.Attempts++; {
		case j.record.Claim.Attempts >= attempts:
			return failure(infrav1.RescueLostReason, "for the third time, %v", err), nil
		case j.record.Wiping():
			return enter(infrav1.HostRescuingToWipe)
		default:
			return enter(infrav1.HostRescuing)
		}
	}
}

// start starts a job after a last check of the disks and the objects.
func (j jobRunner) start(ctx context.Context, session *rescue.Session, job rescue.Job, doing string) (outcome, error) {
	if j.record.State == infrav1.HostInstalling || j.record.State == infrav1.HostWiping {
		if result, err := j.checkContents(ctx, session); err != nil || result.stops() {
			return result, err
		}
	}
	if err := j.confirm(ctx); err != nil {
		return outcome{}, err
	}
	if err := session.Start(ctx, job); err != nil {
		return contactFailed(doing, err)
	}
	return outcome{started: true, progress: doing}, nil
}

// confirm returns a WaitError if the host or its machine has changed. Seconds have passed since they were read, in
// which a person may have changed the hints, or deleted or paused something.
func (j jobRunner) confirm(ctx context.Context) error {
	if err := j.verifier.checkUnique(ctx); err != nil {
		return err
	}
	changed := reconcile.Waitf(string(j.record.State), "the host or its machine has just changed").RetryAfter(j.options.Poll)
	host, err := reconcile.Get(ctx, j.apiReader, j.host.Namespace, j.host.Name, &infrav1.HetznerBareMetalHost{})
	if host == nil || host.ResourceVersion != j.host.ResourceVersion {
		return cmp.Or[error](err, changed)
	}
	if j.Machine == nil {
		return nil
	}
	machine, err := reconcile.Get(ctx, j.apiReader, j.Machine.Namespace, j.Machine.Name, &infrav1.HetznerBareMetalMachine{})
	if machine == nil || machine.Generation != j.Machine.Generation {
		return cmp.Or[error](err, changed)
	}
	return nil
}

// checkContents reads the disks before an install or a wipe. It returns an empty outcome if they may be written.
func (j jobRunner) checkContents(ctx context.Context, session *rescue.Session) (outcome, error) {
	const doing = "checking what is on the disks"
	claim := j.record.Claim
	all, err := session.ReadDisks(ctx, func(disk infrav1.Disk) bool { return !j.record.Wiping() || disks.IsAmong(disk, claim.Disks) })
	if err != nil {
		return contactFailed(doing, err)
	}
	if i := slices.IndexFunc(all, j.checker.IsClaimsNode); i >= 0 && claim.System == nil {
		// The install did finish and has run. The record is behind, as after a restore from an old backup.
		claim.System, j.record.Review = &infrav1.HostIdentity{HostKeys: all[i].HostKeys}, nil
		return enter(infrav1.HostBooting)
	}
	if finding := j.checker.DiskFinding(all); finding != nil {
		return outcome{}, j.verifier.startReview(finding)
	}
	j.record.Review = nil
	if j.record.Wiping() {
		return outcome{}, nil
	}
	if unnamed := j.checker.UnnamedData(all); len(unnamed) > 0 {
		return outcome{}, reconcile.Waitf(infrav1.RootDeviceHintsReason,
			"there is data that this host did not install on %s. To overwrite it, name the disks in spec.rootDeviceHints by wwn, raid.wwn or serialNumber, or run: %s",
			disks.Describe(unnamed...), wipeCommand(j.host, unnamed...)).RetryAfter(j.options.IdlePoll())
	}
	if !slices.Equal(claim.CheckedDisks, claim.Disks) {
		claim.CheckedDisks = claim.Disks
		if j.record.State != infrav1.HostInspecting {
			return inProgress(doing) // A job is about to start, and this is to be saved first.
		}
	}
	return outcome{}, nil
}

// wipeCommand returns the command that adds disks to those which the next install may erase.
func wipeCommand(host *infrav1.HetznerBareMetalHost, added ...infrav1.Disk) string {
	named := slices.DeleteFunc(strings.Fields(host.Annotations[infrav1.WipeDiskAnnotation]), disks.ErasesAll)
	return kubectl.Annotate(host, infrav1.WipeDiskAnnotation, strconv.Quote(strings.Join(append(named, disks.IDs(added)...), " ")))
}

func jobFailure(reason, redactedLog string) outcome {
	return outcome{failure: &infrav1.HostFailure{Reason: reason, Message: rescue.LastLine(redactedLog) + " (more in the host's status.lastFailure.log)", Log: redactedLog}}
}
