package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// stepDeadline bounds the boot of the rescue system, the command, and switching off, each.
	stepDeadline = 30 * time.Minute
	// knockTimeout bounds the TCP handshake. A server that boots or is firewalled does not answer at all, and
	// would keep one of the few workers that all machines share for as long as SSH may take.
	knockTimeout = 4 * time.Second
)

// rootDisk tells a server's own disk from volumes, whose model is "Volume".
var rootDisk = &infrav1.RootDeviceHints{Model: "QEMU HARDDISK"}

// Progress that decides the install if it lasts.
const (
	rescueLost   = "the rescue system went away during the install"
	rescueSilent = "booting the image"
)

// installImage installs imageURL on a server that runs or is off, from its rescue system. It returns nil once
// the server's label says that this is done. The server then runs the image, or will once it is started.
func (v *visit) installImage(ctx context.Context, server *hcloud.Server) error {
	if server.Labels[infrav1.ImageInstallLabel] == infrav1.ImageInstallDone {
		return v.checkBootsImage(server)
	}
	install := cmp.Or(v.book.ImageInstall, &infrav1.ImageInstall{})
	if err := v.checkNotLive(server); err != nil && (!install.Installed || install.Failure != "") {
		return err
	}
	switch {
	case install.Failure != "":
		return v.giveUp(ctx, install.Failure)
	case server.Off() && install.Installed:
		return v.markInstalled(ctx, server)
	case server.Off():
		return v.bootRescue(ctx, server)
	case install.Since == nil:
		return v.advance(ctx, "booting the rescue system", func(*infrav1.ImageInstall) {})
	}
	progress, err := v.stepInRescue(ctx, server, install)
	if err != nil {
		return err
	}
	return v.awaitStep(ctx, server, install, progress)
}

// awaitStep returns the hold for a step that has not ended, or ends the install if it will not.
func (v *visit) awaitStep(ctx context.Context, server *hcloud.Server, install *infrav1.ImageInstall, progress string) error {
	var symptom string
	switch {
	case progress == rescueLost || progress == rescueSilent:
		symptom = progress
	case time.Since(install.Since.Time) > stepDeadline:
		symptom = "overdue"
	}
	switch {
	case !v.symptoms.persists(v.hcloud.UID, symptom, v.Timing.SymptomDuration):
		return v.installing(progress)
	case symptom == rescueSilent:
		return v.markInstalled(ctx, server)
	case symptom == rescueLost:
		return v.fail(ctx, rescueLost)
	default:
		return v.fail(ctx, fmt.Sprintf("no end within %s of: %s", stepDeadline, progress))
	}
}

func (v *visit) forgetInstall(ctx context.Context) error {
	return v.book.Write(ctx, func(record *infrav1.Record) { record.ImageInstall = nil })
}

func (v *visit) bootRescue(ctx context.Context, server *hcloud.Server) error {
	if err := v.forgetInstall(ctx); err != nil {
		return err
	}
	if server.RescueEnabled {
		return pass.Outcome(v.project.PowerOn(ctx, server))
	}
	keyID, err := v.rescueKeyID(ctx)
	if err != nil {
		return err
	}
	return pass.Outcome(v.project.EnableRescue(ctx, server, keyID))
}

// stepInRescue returns what is still going on, or the hold that follows a step.
func (v *visit) stepInRescue(ctx context.Context, server *hcloud.Server, install *infrav1.ImageInstall) (string, error) {
	key, err := v.rescueKey(ctx)
	if err != nil {
		return "", err
	}
	pinned := cmp.Or(install.Rescue, &infrav1.HostIdentity{})
	target := rescue.Target{Address: server.IPv4.String(), Ports: []int{22}, DialTimeout: knockTimeout, Keys: []ssh.Signer{key}, HostKeys: pinned.HostKeys}
	if install.Installed {
		return v.leaveRescue(ctx, server, install, target)
	}
	session, identity, err := v.identify(ctx, target)
	if err == nil {
		defer session.Close()
	}
	switch {
	case err == nil && identity.Rescue && identity.BootID == pinned.BootID:
		return v.runCommand(ctx, session, pinned.BootID)
	case install.Rescue != nil && !errors.Is(err, rescue.ErrUnreachable):
		return rescueLost, nil
	case err != nil:
		return fmt.Sprintf("reaching the rescue system: %v. A firewall must let the manager reach port 22", err), nil
	// After a restore, the install may be under way in a rescue system that is not on record.
	case identity.IsFreshRescue(target.Address) || (identity.Rescue && identity.Used && slices.Contains(identity.Addresses, target.Address)):
		return "", v.advance(ctx, "starting the image command", func(install *infrav1.ImageInstall) {
			install.Rescue = &infrav1.HostIdentity{HostKeys: []string{session.Fingerprint()}, BootID: identity.BootID}
		})
	default:
		return fmt.Sprintf("%q answers, and is not this server's rescue system", identity.Hostname), nil
	}
}

// identify logs in and asks which system answers. Without an error, the caller closes the session.
func (v *visit) identify(ctx context.Context, target rescue.Target) (*rescue.Session, rescue.Identity, error) {
	session, err := rescue.Connect(ctx, v.ImageURL.Dial, target)
	if err != nil {
		return nil, rescue.Identity{}, err
	}
	return session, session.Identity, nil
}

func (v *visit) runCommand(ctx context.Context, session *rescue.Session, bootID string) (string, error) {
	job, err := session.Status(ctx, rescue.InstallJob)
	if err != nil {
		return fmt.Sprintf("running the image command: %v", err), nil
	}
	if job.State == rescue.Succeeded {
		return "", v.advance(ctx, switchingOff, func(install *infrav1.ImageInstall) { install.Installed = true })
	}
	data, err := v.bootstrapData(ctx)
	if err != nil {
		return "", err
	}
	secrets := append(rescue.URLSecrets(v.hcloud.Spec.ImageURL), string(data), v.ImageURL.Registry.Token)
	switch job.State {
	case rescue.Running:
		return cmp.Or(rescue.LastLine(job.Message.Redact(secrets...)), "running the image command"), nil
	case rescue.Failed:
		const shownLines = 10
		return "", v.fail(ctx, job.Log[max(0, len(job.Log)-shownLines):].Redact(secrets...))
	default:
		return v.startCommand(ctx, session, bootID, data)
	}
}

func (v *visit) startCommand(ctx context.Context, session *rescue.Session, bootID string, data []byte) (string, error) {
	command, err := v.imageCommand()
	if err != nil {
		return "", err
	}
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return fmt.Sprintf("reading the disks: %v", err), nil
	}
	targets := slices.DeleteFunc(slices.Clone(inventory.Disks), func(disk infrav1.Disk) bool { return !disks.Matches(disk, rootDisk) })
	if len(targets) != 1 {
		return "", v.fail(ctx, "the server's own disk cannot be told among: "+disks.Describe(inventory.Disks...))
	}
	permit := rescue.Permit{Inventory: inventory, Targets: targets}
	job, err := command.Job(ctx, permit, rescue.System{Hostname: v.hcloud.Name, BootstrapData: data})
	if err != nil {
		return "", err
	}
	if err := session.Start(ctx, job); err != nil {
		return fmt.Sprintf("starting the image command: %v", err), nil
	}
	return "", v.advance(ctx, "running the image command", func(*infrav1.ImageInstall) {})
}

// advance saves a step, restarts the deadline, and returns the hold until the next pass.
func (v *visit) advance(ctx context.Context, progress string, edit func(*infrav1.ImageInstall)) error {
	err := v.book.Write(ctx, func(record *infrav1.Record) {
		record.ImageInstall = cmp.Or(record.ImageInstall, &infrav1.ImageInstall{})
		record.ImageInstall.Since = new(metav1.Now().Rfc3339Copy())
		edit(record.ImageInstall)
	})
	if err != nil {
		return err
	}
	return v.installing(progress)
}

func (v *visit) installing(progress string) error {
	return reconcile.Waitf(infrav1.InstallingImageReason, "%s", progress).RetryAfter(v.ImageURL.Poll)
}

func (v *visit) fail(ctx context.Context, why string) error {
	return v.advance(ctx, "the install has failed", func(install *infrav1.ImageInstall) { install.Failure = cmp.Or(why, "the image command failed") })
}

func (v *visit) giveUp(ctx context.Context, why string) error {
	err := reconcile.Patch(ctx, v.client(), v.machine, func(machine *clusterv1.Machine) {
		annotations.AddAnnotations(machine, map[string]string{clusterv1.RemediateMachineAnnotation: ""})
	})
	if err != nil {
		return fmt.Errorf("asking for the Machine to be replaced: %w", err)
	}
	return reconcile.Waitf(infrav1.InstallFailedReason, "installing imageURL failed, so a MachineHealthCheck replaces the Machine; without one, delete it: %s", why)
}
