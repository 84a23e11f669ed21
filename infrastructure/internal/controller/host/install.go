package host

import (
	"cmp"
	"context"
	"maps"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// install asks the host how far the install is, since only the host knows whether a start got through.
func (v *visit) install(ctx context.Context) (outcome, error) {
	return v.inRescue(ctx, infrav1.HostRescuing, func(session login) (outcome, error) {
		job, err := session.Status(ctx, rescue.InstallJob)
		if err != nil {
			return troubled("installing", err)
		}
		claim := v.record.Claim
		if job.Writing && claim.WipeRequest != "" {
			v.consumeAnnotation(infrav1.WipeDiskAnnotation, claim.WipeRequest)
			claim.WipeRequest = ""
		}
		switch job.State {
		case rescue.NotStarted:
			return v.startInstall(ctx, session)
		case rescue.Running:
			if !job.Writing && v.permitWithdrawn(ctx, session) {
				return v.restartInstall(ctx, session)
			}
			message, err := v.redact(ctx, job.Message)
			return outcome{progress: cmp.Or(rescue.LastLine(message), job.Stage, "installing")}, err
		case rescue.Succeeded:
			claim.System = &infrav1.HostIdentity{HostKeys: job.HostKeys}
			return enter(infrav1.HostBooting)
		default:
			log, err := v.redact(ctx, job.Log)
			if err != nil {
				return outcome{}, err
			}
			return jobFailure(infrav1.InstallFailedReason, log), nil
		}
	})
}

// permitWithdrawn reports whether the hints or the wipe annotation have changed since the job started. A
// download takes minutes, in which a person may well notice a mistake in them.
func (v *visit) permitWithdrawn(ctx context.Context, session login) bool {
	claim := v.record.Claim
	_, targets, err := v.selectDisks(ctx, session)
	return v.host.Annotations[infrav1.WipeDiskAnnotation] != claim.WipeRequest || reconcile.HasReason(err, infrav1.RootDeviceHintsReason) ||
		(err == nil && !slices.Equal(disks.IDs(targets), claim.Disks))
}

// restartInstall goes back to a new boot, since a job runs only once in each.
func (v *visit) restartInstall(ctx context.Context, session login) (outcome, error) {
	if err := session.Cancel(ctx, rescue.InstallJob); err != nil {
		return troubled("calling off the install", err)
	}
	v.record.Claim.Rescue = nil
	return enter(infrav1.HostRescuing)
}

// haltInstall keeps an install that is no longer wanted from beginning to write, if the host can be reached.
func (v *visit) haltInstall(ctx context.Context) {
	if v.record.State != infrav1.HostInstalling {
		return
	}
	session, err := v.dialRescue(ctx)
	if err != nil {
		return
	}
	defer session.Close()
	if job, err := session.Status(ctx, rescue.InstallJob); err == nil && job.State == rescue.Running && !job.Writing {
		_ = session.Cancel(ctx, rescue.InstallJob) // The release tries again.
	}
}

// startInstall is the only way to an install, by installimage or by a command. It looks at the disks
// afresh, and goes on only if they are the ones on record.
func (v *visit) startInstall(ctx context.Context, session login) (outcome, error) {
	const checking = "checking the disks"
	inventory, targets, err := v.selectDisks(ctx, session)
	if err != nil {
		return troubled(checking, err)
	}
	claim, request := v.record.Claim, v.host.Annotations[infrav1.WipeDiskAnnotation]
	erased, err := disks.ToErase(inventory.Disks, request)
	if err != nil {
		return outcome{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "annotation %s: %v", infrav1.WipeDiskAnnotation, err)
	}
	if !slices.Equal(claim.Disks, disks.IDs(targets)) || claim.WipeRequest != request {
		claim.Disks, claim.WipeRequest = disks.IDs(targets), request
		return working(checking)
	}

	kept := disks.Without(inventory.Disks, slices.Concat(targets, erased))
	checkHealth, err := v.checksDiskHealth()
	if err != nil {
		return outcome{}, err
	}
	findings, err := session.Examine(ctx, targets, kept, checkHealth)
	if err != nil {
		return troubled(checking, err)
	}
	if objection := object(v.host, findings, inventory.Disks); objection.failure != nil {
		objection.permanent = true
		return objection, nil
	}
	if err := v.protectDataDisks(ctx, session, inventory, targets, kept); err != nil {
		return troubled(checking, err)
	}

	job, err := v.installJob(ctx, rescue.Permit{Inventory: inventory, Targets: targets, Erased: erased})
	if err != nil {
		return outcome{}, err
	}
	return v.start(ctx, session, job, "installing")
}

func (v *visit) checksDiskHealth() (bool, error) {
	if value, set := v.host.Annotations[infrav1.IgnoreCheckDiskAnnotation]; v.machine.Spec.SkipCheckDisk || (set && value == "") {
		return false, nil // CAPH goes by the annotation's presence, so it often has no value.
	}
	ignored, err := annotation.Bool(v.host, infrav1.IgnoreCheckDiskAnnotation)
	return !ignored, err
}

// protectDataDisks returns a hold if installing on targets would destroy LVM or RAID on a disk that is kept.
func (v *visit) protectDataDisks(ctx context.Context, session login, inventory rescue.Inventory, targets, kept []infrav1.Disk) error {
	if len(kept) == 0 {
		return nil
	}
	storage, err := session.Storage(ctx, slices.Concat(targets, kept))
	if err != nil {
		return err
	}
	spec := v.machine.Spec.InstallImage
	for _, disk := range kept {
		var danger string
		switch {
		case slices.ContainsFunc(targets, func(target infrav1.Disk) bool { return storage[target.Name].SharesVolumeGroup(storage[disk.Name]) }):
			danger = "shares a volume group with a disk to install on. Take that disk out of the group"
		case spec.ImageURLCommand == "":
			danger = installimage.Endangers(spec, inventory.UEFI, storage[disk.Name])
		}
		if danger != "" {
			endangered := []infrav1.Disk{disk}
			return reconcile.Waitf(infrav1.DataDiskAtRiskReason, "nothing was written: %s is not among the root device hints and %s. If its data may go, run: %s",
				disks.Describe(endangered...), danger, wipeCommand(v.host, disks.IDs(endangered))).RetryAfter(10 * v.slowPoll())
		}
	}
	return nil
}

// object returns a failure if the findings forbid the install.
func object(host *infrav1.HetznerBareMetalHost, findings rescue.Findings, all []infrav1.Disk) outcome {
	named := func(names []string) []infrav1.Disk {
		return slices.DeleteFunc(slices.Clone(all), func(disk infrav1.Disk) bool { return !slices.Contains(names, disk.Name) })
	}
	if len(findings.Failing) > 0 {
		return failure(infrav1.DiskUnhealthyReason, "SMART reports bad health for %s. Have Hetzner replace it, or run: %s",
			disks.Describe(named(findings.Failing)...), kubectl.Annotate(host, infrav1.IgnoreCheckDiskAnnotation, "true"))
	}
	if len(findings.Systems) == 0 {
		return outcome{}
	}
	others := named(slices.Collect(maps.Keys(findings.Systems)))
	return failure(infrav1.OtherSystemFoundReason,
		"%s is not among the root device hints and holds %s, which might boot instead or be broken. Nothing was written. To erase it, run: %s",
		disks.Describe(others[:1]...), findings.Systems[others[0].Name], wipeCommand(host, disks.IDs(others)))
}

func (v *visit) installJob(ctx context.Context, permit rescue.Permit) (rescue.Job, error) {
	in, err := v.gather(ctx)
	if err != nil {
		return rescue.Job{}, err
	}
	if !v.sshOff() {
		if err := v.keepKey(ctx, in.key); err != nil {
			return rescue.Job{}, err
		}
	}
	rescueKey, err := v.rescueKey(ctx)
	if err != nil {
		return rescue.Job{}, err
	}
	in.system.RescueKey = rescueKey.PublicKey()
	return in.installer.Job(ctx, permit, in.system)
}
