package host

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

func (v *visit) rescueToWipe(ctx context.Context) (outcome, error) {
	return v.bootRescue(ctx, infrav1.HostWiping)
}

func (v *visit) wipe(ctx context.Context) (outcome, error) {
	return v.inRescue(ctx, infrav1.HostRescuingToWipe, func(session login) (outcome, error) {
		result, done, err := v.erase(ctx, session, true)
		if !done {
			return result, err
		}
		v.setCondition(infrav1.CleanedCondition, true, infrav1.WipedReason, "")
		return enter(infrav1.HostAvailable)
	})
}

// erase erases the disks on record, provided that the hints still name each of them.
func (v *visit) erase(ctx context.Context, session login, thorough bool) (result outcome, done bool, err error) {
	const doing = "erasing the disks"
	job, err := session.Status(ctx, rescue.WipeJob)
	switch {
	case err != nil:
		result, err = troubled(doing, err)
	case job.State == rescue.NotStarted:
		result, err = v.startErase(ctx, session, thorough, doing)
	case job.State == rescue.Running:
		result = outcome{progress: doing, slow: thorough && v.elapsed(v.record.Since, v.slowPoll())}
	case job.State == rescue.Failed:
		result = jobFailure(infrav1.WipeFailedReason, job.Log.Redact())
	default:
		done = true
	}
	return result, done, err
}

func (v *visit) startErase(ctx context.Context, session login, thorough bool, doing string) (outcome, error) {
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return troubled(doing, err)
	}
	erased, err := disks.ByID(inventory.Disks, v.record.Claim.Disks)
	if err != nil {
		return failure(infrav1.WipeFailedReason, "%v", err), nil
	}
	for _, disk := range erased {
		if !disks.Matches(disk, v.host.Spec.RootDeviceHints) {
			return failure(infrav1.WipeFailedReason, "spec.rootDeviceHints no longer match %s", disks.Describe(disk)), nil
		}
	}
	return v.start(ctx, session, rescue.Wipe(rescue.Permit{Inventory: inventory, Erased: erased}, thorough), doing)
}

// interruptWipe stops a wipe that is no longer wanted. That is also the way out of one that cannot go on,
// so it does not wait for the host or for Robot.
func (v *visit) interruptWipe(ctx context.Context) (outcome, error) {
	deletedUnderReview := v.record.Review != nil && !v.host.DeletionTimestamp.IsZero()
	if v.host.Spec.WipeOnRelease && !v.host.InMaintenance() && !deletedUnderReview {
		return outcome{}, nil
	}
	var err error
	if v.record.State == infrav1.HostWiping && v.record.Review == nil {
		var session login
		if session, err = v.dialRescue(ctx); err == nil {
			defer session.Close()
			err = session.Cancel(ctx, rescue.WipeJob)
		}
	} else if api, robotErr := v.robotClient(ctx); robotErr == nil && v.record.Review == nil {
		if err = v.verify(ctx); err == nil {
			err = api.DisarmRescue(ctx, v.host.Spec.ServerID)
		}
	}
	if err != nil {
		wipeSkipped.Emit(v.Recorder, v.host, "The wipe is called off, but what was under way could not be stopped: %v", err)
	} else {
		wipeSkipped.Emit(v.Recorder, v.host, "The wipe is called off")
	}
	return enter(infrav1.HostAvailable)
}
