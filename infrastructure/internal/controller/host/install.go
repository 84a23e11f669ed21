package host

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// installHandler does the work in the rescue system that leads to an installed system.
type installHandler struct {
	*scope
	ssh       *hostaccess.SSH
	jobs      jobRunner
	keys      keyRotator
	apiReader client.Reader
	nodeSetup nodesetup.Renderer
	options   install.Options
}

// inspect handles state Inspecting.
func (h installHandler) inspect(ctx context.Context, session *rescue.Session) (outcome, error) {
	permit, err := h.selectDisks(ctx, session)
	if err != nil {
		return contactFailed("reading the hardware", err)
	}
	h.record.Claim.Disks = disks.IDs(permit.Targets)
	if result, err := h.jobs.checkContents(ctx, session); err != nil || result.stops() {
		return result, err
	}
	if h.options.PreProvisionCommand != "" {
		return enter(infrav1.HostPreProvisioning)
	}
	return enter(infrav1.HostInstalling)
}

// selectDisks reads the hardware into the host's status, and returns a permit for the disks that the hints name.
func (h installHandler) selectDisks(ctx context.Context, session *rescue.Session) (permit rescue.Permit, err error) {
	if permit.Inventory, err = session.Inventory(ctx); err != nil {
		return permit, err
	}
	h.host.Status.Hardware, h.record.Hardware = new(permit.Inventory.Hardware), new(permit.Inventory.Hardware)
	h.record.Hardware.NICs = nil
	if permit.Targets, err = disks.Select(permit.Inventory.Disks, h.host.Spec.RootDeviceHints, disks.LayoutOf(h.Machine.Spec.InstallImage)); err != nil {
		return permit, reconcile.Waitf(infrav1.RootDeviceHintsReason, "%v", err).RetryAfter(h.options.IdlePoll())
	}
	return permit, nil
}

// preProvision handles state PreProvisioning.
func (h installHandler) preProvision(ctx context.Context, session *rescue.Session) (outcome, error) {
	const doing = "running the pre-provision command"
	switch job, err := session.Status(ctx, rescue.PreProvisionJob); {
	case err != nil:
		return contactFailed(doing, err)
	case job.State == rescue.Running:
		return inProgress(doing)
	case job.State == rescue.Failed:
		return jobFailure(infrav1.PreProvisionFailedReason, job.Log.Redact()), nil
	case job.State == rescue.Succeeded || h.options.PreProvisionCommand == "":
		return enter(infrav1.HostInstalling)
	}
	program, err := os.ReadFile(h.options.PreProvisionCommand)
	if err != nil {
		return outcome{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "--pre-provision-command: %v", err).RetryAfter(h.options.SlowPoll())
	}
	return h.jobs.start(ctx, session, rescue.PreProvision(session.BootID, program), doing)
}

// install handles state Installing. It asks the host how far the job is, since only that knows whether a start got through.
func (h installHandler) install(ctx context.Context, session *rescue.Session) (outcome, error) {
	job, err := session.Status(ctx, rescue.InstallJob)
	if err != nil {
		return contactFailed("installing", err)
	}
	claim := h.record.Claim
	if job.Writing && claim.WipeRequest != "" {
		h.record.ConsumeAnnotation(infrav1.WipeDiskAnnotation, claim.WipeRequest)
		claim.WipeRequest = ""
	}
	switch {
	case job.State == rescue.NotStarted:
		return h.startInstall(ctx, session)
	case job.State == rescue.Running && !job.Writing && h.permitWithdrawn(ctx, session):
		if err := session.Cancel(ctx, rescue.InstallJob); err != nil {
			return contactFailed("calling off the install", err)
		}
		claim.Rescue = nil // A job runs only once in each boot.
		return enter(infrav1.HostRescuing)
	case job.State == rescue.Running:
		message, err := redact(ctx, h.apiReader, h.Consumer, h.options, job.Message)
		return outcome{progress: cmp.Or(rescue.LastLine(message), job.Stage, "installing")}, err
	case job.State == rescue.Succeeded:
		claim.System = &infrav1.HostIdentity{HostKeys: job.HostKeys}
		return enter(infrav1.HostBooting)
	}
	log, err := redact(ctx, h.apiReader, h.Consumer, h.options, job.Log)
	if err != nil {
		return outcome{}, err
	}
	return jobFailure(infrav1.InstallFailedReason, log), nil
}

// permitWithdrawn reports whether the hints or the wipe annotation have changed since the job started. A
// download takes minutes, in which a person may well notice a mistake in them.
func (h installHandler) permitWithdrawn(ctx context.Context, session *rescue.Session) bool {
	permit, err := h.selectDisks(ctx, session)
	return h.host.Annotations[infrav1.WipeDiskAnnotation] != h.record.Claim.WipeRequest || reconcile.HasReason(err, infrav1.RootDeviceHintsReason) ||
		(err == nil && !slices.Equal(disks.IDs(permit.Targets), h.record.Claim.Disks))
}

// haltInstall keeps an install that is no longer wanted from beginning to write, if the host can be reached.
func haltInstall(ctx context.Context, access *hostaccess.SSH) {
	if access.State != infrav1.HostInstalling {
		return
	}
	if session, err := access.ConnectRescue(ctx); err == nil {
		defer session.Close()
		if job, err := session.Status(ctx, rescue.InstallJob); err == nil && job.State == rescue.Running && !job.Writing {
			err := session.Cancel(ctx, rescue.InstallJob) // If this fails, the release tries again.
			ctrl.LoggerFrom(ctx).Info("Called off the install", "stopped", err == nil)
		}
	}
}

// startInstall is the only way to an install, by installimage or by a command. It reads the disks anew, and goes
// on only if they are the ones on record.
func (h installHandler) startInstall(ctx context.Context, session *rescue.Session) (outcome, error) {
	const checking = "checking the disks"
	permit, err := h.selectDisks(ctx, session)
	if err != nil {
		return contactFailed(checking, err)
	}
	claim, request := h.record.Claim, h.host.Annotations[infrav1.WipeDiskAnnotation]
	if permit.Erased, err = disks.ToErase(permit.Inventory.Disks, request); err != nil {
		return outcome{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "annotation %s: %v", infrav1.WipeDiskAnnotation, err)
	}
	if targets := disks.IDs(permit.Targets); !slices.Equal(claim.Disks, targets) || claim.WipeRequest != request {
		claim.Disks, claim.WipeRequest = targets, request
		return inProgress(checking)
	}

	skipHealth, err := skipsDiskHealth(h.host, h.Machine)
	if err != nil {
		return outcome{}, err
	}
	findings, err := session.Examine(ctx, permit.Targets, permit.Kept(), !skipHealth)
	if err != nil {
		return contactFailed(checking, err)
	}
	if result := findingsFailure(h.host, findings, permit.Inventory.Disks); result.stops() {
		return result, nil
	}
	if err := h.protectDataDisks(ctx, session, permit); err != nil {
		return contactFailed(checking, err)
	}

	in, err := readInputs(ctx, h.apiReader, h.nodeSetup, h.ssh, h.Consumer, h.options)
	if err == nil && !claim.NoSSH() {
		err = h.keys.keep(ctx, in.key)
	}
	if err != nil {
		return outcome{}, err
	}
	if h.HetznerCluster != nil && nodesetup.Applies(h.HetznerCluster, h.Machine) {
		if claim.NodeSetupDigest, err = firstboot.SetupDigest(ctx, h.ssh.Secrets, h.HetznerCluster, h.Owner); err != nil {
			return outcome{}, err
		}
	}
	job, err := in.installer.Job(ctx, permit, in.system)
	if err != nil {
		return outcome{}, err
	}
	return h.jobs.start(ctx, session, job, "installing")
}

func skipsDiskHealth(host *infrav1.HetznerBareMetalHost, machine *infrav1.HetznerBareMetalMachine) (bool, error) {
	if value, set := host.Annotations[infrav1.IgnoreCheckDiskAnnotation]; machine.Spec.SkipCheckDisk || (set && value == "") {
		return true, nil // The annotation is CAPH's, which goes by its presence, so it often has no value.
	}
	return annotation.Bool(host, infrav1.IgnoreCheckDiskAnnotation)
}

// protectDataDisks returns a WaitError if the install would destroy LVM or RAID on a disk that is to be kept.
func (h installHandler) protectDataDisks(ctx context.Context, session *rescue.Session, permit rescue.Permit) error {
	kept, spec := permit.Kept(), h.Machine.Spec.InstallImage
	if len(kept) == 0 {
		return nil
	}
	storage, err := session.Storage(ctx, slices.Concat(permit.Targets, kept))
	if err != nil {
		return err
	}
	for _, disk := range kept {
		var danger string
		switch {
		case slices.ContainsFunc(permit.Targets, func(target infrav1.Disk) bool { return storage[target.Name].SharesVolumeGroup(storage[disk.Name]) }):
			danger = "shares a volume group with a disk to install on. Take that disk out of the group"
		case spec.ImageURLCommand == "":
			danger = installimage.Endangers(spec, permit.Inventory.UEFI, storage[disk.Name])
		}
		if danger != "" {
			return reconcile.Waitf(infrav1.DataDiskAtRiskReason, "nothing was written: %s is not among the root device hints and %s. If its data may go, run: %s",
				disks.Describe(disk), danger, wipeCommand(h.host, disk)).RetryAfter(h.options.IdlePoll())
		}
	}
	return nil
}

// findingsFailure returns a failure if the findings forbid the install, and otherwise an empty outcome.
func findingsFailure(host *infrav1.HetznerBareMetalHost, findings rescue.Findings, all []infrav1.Disk) outcome {
	named := func(names []string) []infrav1.Disk {
		return slices.DeleteFunc(slices.Clone(all), func(disk infrav1.Disk) bool { return !slices.Contains(names, disk.Name) })
	}
	if len(findings.Failing) > 0 {
		return failure(infrav1.DiskUnhealthyReason, "SMART reports bad health for %s. Have Hetzner replace it, or run: %s",
			disks.Describe(named(findings.Failing)...), kubectl.Annotate(host, infrav1.IgnoreCheckDiskAnnotation, "true"))
	}
	if len(findings.Systems) > 0 {
		others := named(slices.Collect(maps.Keys(findings.Systems)))
		return failure(infrav1.OtherSystemFoundReason,
			"%s is not among the root device hints and holds %s, which might boot instead or be broken. Nothing was written. To erase it, run: %s",
			disks.Describe(others[0]), findings.Systems[others[0].Name], wipeCommand(host, others...))
	}
	return outcome{}
}
