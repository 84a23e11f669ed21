package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// placeholderImage is what a server with an imageURL is created with. It never boots.
	placeholderImage = "ubuntu-24.04"
	// stepDeadline bounds the boot of the rescue system, the command, and switching off, each.
	stepDeadline = 30 * time.Minute
	// verdictThreshold is how many reconciles in a row must come to a verdict that needs confirming.
	verdictThreshold = 5
	// dialTimeout bounds the TCP handshake. A server that boots or is firewalled does not answer at all, and
	// would keep one of the few workers that all machines share for as long as SSH may take.
	dialTimeout = 4 * time.Second
	// rootDiskModel tells a server's own disk from volumes, whose model is "Volume".
	rootDiskModel = "QEMU HARDDISK"
	// failureLines is how much of a failed command's output is kept.
	failureLines = 10

	runningMessage     = "running the image command"
	poweringOffMessage = "switching the rescue system off"
)

// Installer installs a machine's imageURL from the server's rescue system.
type Installer struct {
	Client    client.Client
	Secrets   *credentials.Store
	Clock     clock.PassiveClock
	Options   install.Options
	NodeSetup nodesetup.Renderer
	// ConfirmAfter is how long a sign that the install has ended or failed must last before it counts.
	ConfirmAfter time.Duration
	// Verdicts holds each machine's unconfirmed verdict. A saved time would not do: it also runs while the cluster
	// is paused or the manager is down, and one failed dial would then decide.
	Verdicts *cache.Expiring
}

// verdict is what an observation says about the end of the install.
type verdict int

const (
	undecided    verdict = iota // The step goes on. Beyond stepDeadline, the install fails if this lasts.
	rescueLost                  // Another system answers before the image is written. The install fails if this lasts.
	rescueSilent                // Nothing answers after a reboot. The image counts as booted if this lasts.
	imageBooted                 // The image runs.
)

// observation is what one reconcile finds on a running server.
type observation struct {
	// message is for the condition.
	message string
	verdict verdict
	// save is the change to the record if a step has ended, and otherwise nil.
	save func(*infrav1.ImageInstall)
}

func nextStep(message string, save func(*infrav1.ImageInstall)) observation {
	return observation{message: message, save: save}
}

func failure(why string) observation {
	return nextStep("the install has failed", func(state *infrav1.ImageInstall) { state.Failure = cmp.Or(why, "the image command failed") })
}

// retry is the observation for an SSH command that has failed.
func retry(doing string, err error) observation {
	return observation{message: doing + ": " + install.StableText(err)}
}

// prepare checks what the install will need before a server is paid for. It sets spec to create that server
// switched off, and labelled as not yet installed.
func (i *Installer) prepare(ctx context.Context, s *Scope, spec *hcloud.ServerSpec) error {
	if !spec.IPv4 {
		return reconcile.Waitf(infrav1.InvalidConfigurationReason, "imageURL is installed over the server's public IPv4 address: set publicNetwork.enableIPv4")
	}
	if _, err := imageCommand(i.Options, s.HCloudMachine); err != nil {
		return err
	}
	spec.Stopped, spec.Labels[infrav1.ImageInstallLabel] = true, infrav1.ImageInstallPending
	_, err := i.rescueKeyID(ctx, s)
	return err
}

// install is for a server that runs or is off. It is done once the server's label says that the image is
// installed. The server then runs the image, or will once it is started.
func (i *Installer) install(ctx context.Context, s *Scope, server *hcloud.Server) (reconcile.Result, error) {
	state := cmp.Or(s.Record.ImageInstall, &infrav1.ImageInstall{})
	switch label := server.Labels[infrav1.ImageInstallLabel]; {
	case label == infrav1.ImageInstallDone && server.Off() && server.RescueEnabled:
		return reconcile.Result{}, s.Project.Servers().AwaitFix(server,
			reconcile.Waitf(infrav1.InstallingImageReason, "the image is installed, and the server would boot the rescue system: disable that at Hetzner"))
	case label == infrav1.ImageInstallDone:
		return reconcile.Result{}, nil
	// The server is older than its machine, and nothing proves that its image has never run.
	case label != infrav1.ImageInstallPending && server.Created.Before(s.HCloudMachine.CreationTimestamp.Time) && (!state.Installed || state.Failure != ""):
		return reconcile.Result{}, reconcile.Waitf(infrav1.NeedsReviewReason,
			"this machine was restored during its install, and server %q may have become a node since: if so, set spec.providerID to %s; otherwise delete the Machine",
			server.Name, infrav1.CloudProviderID(server.ID))
	case state.Failure != "" && !firstboot.Replaceable(s.Machine):
		return reconcile.Result{}, reconcile.Waitf(infrav1.InstallFailedReason, "installing imageURL failed. %s: %s", firstboot.Outlook(s.Machine), state.Failure)
	case state.Failure != "":
		_, err := annotation.RequestRemediation(ctx, i.Client, s.Machine)
		return reconcile.Result{}, cmp.Or[error](err, reconcile.Waitf(infrav1.InstallFailedReason,
			"installing imageURL failed, so a MachineHealthCheck replaces the Machine; without one, delete it: %s", state.Failure))
	case server.Off() && state.Installed:
		return markInstalled(ctx, s, server)
	case server.Off():
		return i.bootRescue(ctx, s, server)
	case state.Since == nil:
		return i.report(ctx, s, nextStep("booting the rescue system", func(*infrav1.ImageInstall) {}))
	}
	seen, err := i.observe(ctx, s, server, state)
	if err != nil {
		return reconcile.Result{}, err
	}
	if seen = i.confirm(s.HCloudMachine.UID, state.Since.Time, seen); seen.verdict == imageBooted {
		return markInstalled(ctx, s, server)
	}
	return i.report(ctx, s, seen)
}

// confirm turns a verdict into imageBooted or a failure once it has lasted. stepBegan is for the step's deadline.
func (i *Installer) confirm(uid types.UID, stepBegan time.Time, seen observation) observation {
	if seen.save != nil || seen.verdict == imageBooted {
		return seen
	}
	if seen.verdict == undecided && i.Clock.Since(stepBegan) <= stepDeadline {
		i.Verdicts.Delete(uid)
		return seen
	}
	type streak struct {
		verdict verdict
		since   time.Time
		count   int
	}
	stored, _ := i.Verdicts.Get(uid)
	last, known := stored.(streak)
	if !known || last.verdict != seen.verdict {
		last = streak{verdict: seen.verdict, since: i.Clock.Now()}
	}
	last.count++
	i.Verdicts.Set(uid, last, stepDeadline)
	switch {
	case last.count < verdictThreshold || i.Clock.Since(last.since) < i.ConfirmAfter:
		return seen
	case seen.verdict == rescueSilent:
		return observation{verdict: imageBooted}
	case seen.verdict == rescueLost:
		return failure(seen.message)
	default:
		return failure(fmt.Sprintf("no end within %s of: %s", stepDeadline, seen.message))
	}
}

// report returns the install's progress. If a step has ended, it first saves that, and restarts the deadline.
func (i *Installer) report(ctx context.Context, s *Scope, seen observation) (reconcile.Result, error) {
	if seen.save != nil {
		err := s.Record.Write(ctx, func(r *infrav1.Record) {
			r.ImageInstall = cmp.Or(r.ImageInstall, &infrav1.ImageInstall{})
			r.ImageInstall.Since = new(metav1.NewTime(i.Clock.Now()).Rfc3339Copy())
			seen.save(r.ImageInstall)
		})
		if err != nil {
			return reconcile.Result{}, err
		}
	}
	return reconcile.InProgress(infrav1.InstallingImageReason, seen.message, i.Options.Poll), nil
}

// bootRescue starts the install anew, with one request to Hetzner in each reconcile.
func (i *Installer) bootRescue(ctx context.Context, s *Scope, server *hcloud.Server) (reconcile.Result, error) {
	if err := s.Record.Update(ctx, func(r *infrav1.Record) { r.ImageInstall = nil }); err != nil {
		return reconcile.Result{}, err
	}
	if server.RescueEnabled {
		return s.Project.PowerOn(ctx, server)
	}
	keyID, err := i.rescueKeyID(ctx, s)
	if err != nil {
		return reconcile.Result{}, err
	}
	return s.Project.EnableRescue(ctx, server, keyID)
}

func markInstalled(ctx context.Context, s *Scope, server *hcloud.Server) (reconcile.Result, error) {
	return s.Project.Servers().SetLabels(ctx, server, labelling.Merge(server.Labels, hcloud.Labels{infrav1.ImageInstallLabel: infrav1.ImageInstallDone}, nil))
}

// observe logs in to a running server, and does the current step's work. The disk is only written in the boot of
// the rescue system that is on record.
func (i *Installer) observe(ctx context.Context, s *Scope, server *hcloud.Server, state *infrav1.ImageInstall) (observation, error) {
	key, err := i.rescueKey(ctx, s)
	if err != nil {
		return observation{}, err
	}
	pinned := cmp.Or(state.Rescue, &infrav1.HostIdentity{})
	target := rescue.Target{Address: server.IPv4.String(), Ports: []int{22}, DialTimeout: dialTimeout, Keys: []ssh.Signer{key}, HostKeys: pinned.HostKeys}
	session, err := rescue.Connect(ctx, i.Options.Dial, target)
	otherHostKey := errors.Is(err, rescue.ErrHostKey)
	if otherHostKey && state.Installed {
		target.HostKeys = nil // It is only asked whether it is a rescue system.
		session, err = rescue.Connect(ctx, i.Options.Dial, target)
	}
	if err == nil {
		defer session.Close()
	}
	isPinned := err == nil && !otherHostKey && session.Rescue && session.BootID == pinned.BootID
	switch {
	case isPinned && !state.Installed:
		return i.runCommand(ctx, s, session)
	case !state.Installed:
		return beforeCommand(session, err, state, target.Address), nil
	case isPinned:
		// An image need not run SSH, so after a reboot only silence would say that the rescue system has gone. It is
		// switched off instead, which Hetzner shows. The server is then labelled and started.
		if err := session.PowerOff(ctx); err != nil {
			return retry(poweringOffMessage, err), nil
		}
		ctrl.LoggerFrom(ctx).Info("Switching the rescue system off", "bootID", session.BootID)
	case (err == nil && !session.Rescue) || (otherHostKey && errors.Is(err, rescue.ErrLogin)):
		return observation{verdict: imageBooted}, nil // Someone has rebooted it.
	case err == nil:
		return observation{message: "the server has been booted into another rescue system: reboot it"}, nil
	case state.RebootSent:
		return observation{message: "booting the image", verdict: rescueSilent}, nil
	}
	// No action tells when it is off. It is read at each poll at first, and less often as the wait goes on.
	maxAge := min(max(i.Options.Poll, i.Clock.Since(state.Since.Time)/3), s.Project.Timing().MaxReadAge)
	_ = s.Project.Servers().ReadWithin(server, maxAge) // The read's outcome enqueues the machine.
	return observation{message: poweringOffMessage}, nil
}

// beforeCommand judges a login, or its error, that has not reached a rescue system that is on record.
func beforeCommand(session *rescue.Session, err error, state *infrav1.ImageInstall, address string) observation {
	switch {
	case state.Rescue != nil && !errors.Is(err, rescue.ErrUnreachable):
		return observation{message: "the rescue system went away during the install", verdict: rescueLost}
	case err != nil:
		return observation{message: "reaching the rescue system: " + install.StableText(err) + ". A firewall must let the manager reach port 22"}
	// After a restore, the install may be under way in a rescue system that is not on record.
	case session.IsFreshRescue(address) || (session.Rescue && session.Used && slices.Contains(session.Addresses, address)):
		return nextStep("starting the image command", func(state *infrav1.ImageInstall) {
			state.Rescue = &infrav1.HostIdentity{HostKeys: []string{session.Fingerprint()}, BootID: session.BootID}
		})
	default:
		return observation{message: fmt.Sprintf("%q answers, and is not this server's rescue system", session.Hostname)}
	}
}

// runCommand starts imageURLCommand, or reports how far it has come.
func (i *Installer) runCommand(ctx context.Context, s *Scope, session *rescue.Session) (observation, error) {
	job, err := session.Status(ctx, rescue.InstallJob)
	if err != nil {
		return retry(runningMessage, err), nil
	} else if job.State == rescue.Succeeded {
		return nextStep(poweringOffMessage, func(state *infrav1.ImageInstall) { state.Installed = true }), nil
	}
	data, err := bootstrapData(ctx, i.Client, s)
	switch url := s.HCloudMachine.Spec.ImageURL; {
	case err != nil:
		return observation{}, err
	case job.State == rescue.Running:
		return observation{message: cmp.Or(rescue.LastLine(i.Options.Redact(job.Message, url, data)), runningMessage)}, nil
	case job.State == rescue.Failed:
		return failure(i.Options.Redact(job.Log[max(0, len(job.Log)-failureLines):], url, data)), nil
	}
	if data, err = withNodeSetup(ctx, i.NodeSetup, s, data); err != nil {
		return observation{}, err
	}
	return startCommand(ctx, i.Options, s.HCloudMachine, session, data)
}

func imageCommand(options install.Options, machine *infrav1.HCloudMachine) (install.Installer, error) {
	return install.NewInstaller(options, "spec", infrav1.InstallImage{Image: infrav1.Image{URL: machine.Spec.ImageURL}, ImageURLCommand: machine.Spec.ImageURLCommand})
}

func startCommand(ctx context.Context, options install.Options, machine *infrav1.HCloudMachine, session *rescue.Session, data []byte) (observation, error) {
	command, err := imageCommand(options, machine)
	if err != nil {
		return observation{}, err
	}
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return retry("reading the disks", err), nil
	}
	isVolume := func(disk infrav1.Disk) bool {
		return !disks.Matches(disk, &infrav1.RootDeviceHints{Model: rootDiskModel})
	}
	targets := slices.DeleteFunc(slices.Clone(inventory.Disks), isVolume)
	if len(targets) != 1 {
		return failure("the server's own disk cannot be told among: " + disks.Describe(inventory.Disks...)), nil
	}
	job, err := command.Job(ctx, rescue.Permit{Inventory: inventory, Targets: targets}, rescue.System{Hostname: infrav1.Hostname(machine.Name), BootstrapData: data})
	if err != nil {
		return observation{}, err
	}
	if err := session.Start(ctx, job); err != nil {
		return retry("starting the image command", err), nil
	}
	return nextStep(runningMessage, func(*infrav1.ImageInstall) {}), nil
}

func (i *Installer) rescueKey(ctx context.Context, s *Scope) (credentials.KeyPair, error) {
	key, err := i.Secrets.KeyPair(ctx, s.HCloudMachine.Namespace, s.Hetzner.Spec.SSHKeys.RobotRescueSecretRef, credentials.RescueKeyField)
	if waits, _ := reconcile.Split(err); len(waits) > 0 {
		return key, waits[0].RetryAfter(s.Project.Timing().RecheckInterval) // The Secret is not watched.
	}
	return key, err
}

// rescueKeyID goes by fingerprint alone: a key of the same name may be another.
func (i *Installer) rescueKeyID(ctx context.Context, s *Scope) (int64, error) {
	key, err := i.rescueKey(ctx, s)
	if err != nil {
		return 0, err
	}
	fingerprint := ssh.FingerprintLegacyMD5(key.PublicKey())
	ids, err := s.Project.SSHKeys(ctx, []infrav1.SSHKey{{Name: fingerprint, Fingerprint: fingerprint}})
	if reconcile.HasReason(err, infrav1.SSHKeyNotFoundReason) {
		return 0, reconcile.Waitf(infrav1.SSHKeyNotFoundReason, "the project lacks the public key of %s (%s): upload it", credentials.RescueKeyField, fingerprint).
			RetryAfter(s.Project.Timing().RecheckInterval)
	} else if err != nil {
		return 0, err
	}
	return ids[0], nil
}
