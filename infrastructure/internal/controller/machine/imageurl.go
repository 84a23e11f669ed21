package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/cloud"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/disks"
	"github.com/werft-capi/werft/infrastructure/internal/rescue"
	"github.com/werft-capi/werft/internal/hold"
)

const (
	// stepDeadline bounds the boot of the rescue system, the command, and the reboot, each.
	stepDeadline = 30 * time.Minute
	// silenceMeansRebooted is how long the rescue system must be gone before a reboot that it never
	// confirmed counts as sent.
	silenceMeansRebooted = 2 * time.Minute
	// knockTimeout bounds the TCP handshake. A server that boots or is firewalled does not answer at all, and
	// would keep one of the few workers that all machines share for as long as SSH may take.
	knockTimeout = 4 * time.Second
)

// rootDisk tells a server's own disk from volumes, whose model is "Volume".
var rootDisk = &infrav1.RootDeviceHints{Model: "QEMU HARDDISK"}

// installImage installs imageURL on a server that has never run, from its rescue system. It returns nil
// once the server has left that for the image.
func (v *visit) installImage(ctx context.Context, server *cloud.Server) error {
	install := cmp.Or(v.book.ImageInstall, &infrav1.ImageInstall{})
	switch {
	case install.Failure != "":
		return v.giveUp(ctx, install.Failure)
	case install.Installed && !server.Running():
		return nil
	case !server.Running():
		return v.bootRescue(ctx, server)
	case install.Since == nil:
		return v.advance(ctx, "booting the rescue system", func(*infrav1.ImageInstall) {})
	}
	progress, err := v.stepInRescue(ctx, server, install)
	switch {
	case err != nil || progress == "":
		return err
	case time.Since(install.Since.Time) > stepDeadline:
		return v.fail(ctx, fmt.Sprintf("no end within %s of: %s", stepDeadline, progress))
	default:
		return v.installing(progress)
	}
}

func (v *visit) bootRescue(ctx context.Context, server *cloud.Server) error {
	if err := v.book.Write(ctx, func(record *infrav1.Record) { record.ImageInstall = nil }); err != nil {
		return err
	}
	if server.RescueEnabled {
		return v.project.PowerOn(ctx, server)
	}
	keyID, err := v.rescueKeyID(ctx)
	if err != nil {
		return err
	}
	return v.project.EnableRescue(ctx, server, keyID)
}

// stepInRescue returns what is still going on, or nothing.
func (v *visit) stepInRescue(ctx context.Context, server *cloud.Server, install *infrav1.ImageInstall) (string, error) {
	key, err := v.rescueKey(ctx)
	if err != nil {
		return "", err
	}
	pinned := cmp.Or(install.Rescue, &infrav1.HostIdentity{})
	var identity rescue.Identity
	session, err := rescue.Dial(ctx, v.dial, rescue.Target{Address: server.IPv4.String(), Port: 22, Keys: []ssh.Signer{key}, HostKeys: pinned.HostKeys})
	if err == nil {
		defer session.Close()
		identity, err = session.Identify(ctx)
	}
	sameBoot := err == nil && identity.Rescue && identity.BootID == pinned.BootID
	switch {
	case install.Installed && sameBoot:
		return v.leaveRescue(ctx, session, install)
	case install.Installed && (install.RebootSent || time.Since(install.Since.Time) > silenceMeansRebooted):
		return "", nil
	case install.Installed:
		return "booting the image", nil
	case sameBoot:
		return v.runCommand(ctx, session, pinned.BootID)
	case install.Rescue != nil && !errors.Is(err, rescue.ErrUnreachable):
		return "", v.fail(ctx, "the rescue system went away during the install")
	case err != nil:
		return fmt.Sprintf("reaching the rescue system: %v. A firewall must let the manager reach port 22", err), nil
	case !identity.IsFreshRescue(server.IPv4.String()):
		return fmt.Sprintf("%q answers, and is not this server's rescue system", identity.Hostname), nil
	default:
		return "", v.advance(ctx, "starting the image command", func(install *infrav1.ImageInstall) {
			install.Rescue = &infrav1.HostIdentity{HostKeys: []string{session.Fingerprint()}, BootID: identity.BootID}
		})
	}
}

func (v *visit) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, knockTimeout)
	defer cancel()
	if v.ImageURL.Dial != nil {
		return v.ImageURL.Dial(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (v *visit) runCommand(ctx context.Context, session *rescue.Session, bootID string) (string, error) {
	job, err := session.Status(ctx, rescue.InstallJob)
	if err != nil {
		return fmt.Sprintf("running the image command: %v", err), nil
	}
	if job.State == rescue.Succeeded {
		return "", v.advance(ctx, "booting the image", func(install *infrav1.ImageInstall) { install.Installed = true })
	}
	data, err := v.bootstrapData(ctx)
	if err != nil {
		return "", err
	}
	secrets := append(rescue.URLSecrets(v.hcloud.Spec.ImageURL), string(data), v.ImageURL.RegistryToken)
	switch job.State {
	case rescue.Running:
		return cmp.Or(rescue.Cause(job.Message.Redact(secrets...)), "running the image command"), nil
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
		return "", v.fail(ctx, "the server's own disk cannot be told among: "+disks.Describe(inventory.Disks))
	}
	permit := rescue.Permit{BootID: bootID, Inventory: inventory, Targets: targets}
	if err := session.Start(ctx, rescue.InstallByCommand(permit, command, rescue.System{Hostname: v.hcloud.Name, BootstrapData: data})); err != nil {
		return fmt.Sprintf("starting the image command: %v", err), nil
	}
	return "", v.advance(ctx, "running the image command", func(*infrav1.ImageInstall) {})
}

func (v *visit) leaveRescue(ctx context.Context, session *rescue.Session, install *infrav1.ImageInstall) (string, error) {
	if install.RebootSent || session.Reboot(ctx, install.Rescue.BootID) != nil {
		return "booting the image", nil
	}
	return "", v.advance(ctx, "booting the image", func(install *infrav1.ImageInstall) { install.RebootSent = true })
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
	return hold.New(infrav1.InstallingImageReason, "%s", progress).Retry(v.ImageURL.Poll)
}

func (v *visit) fail(ctx context.Context, why string) error {
	return v.advance(ctx, "the install has failed", func(install *infrav1.ImageInstall) { install.Failure = cmp.Or(why, "the image command failed") })
}

func (v *visit) giveUp(ctx context.Context, why string) error {
	err := pass.Amend(ctx, v.client(), v.machine, func(machine *clusterv1.Machine) {
		annotations.AddAnnotations(machine, map[string]string{clusterv1.RemediateMachineAnnotation: ""})
	})
	if err != nil {
		return fmt.Errorf("asking for the Machine to be replaced: %w", err)
	}
	return hold.New(infrav1.InstallFailedReason, "installing imageURL failed, so a MachineHealthCheck replaces the Machine; without one, delete it: %s", why)
}
