// Package install installs an operating system from Hetzner's rescue system, on dedicated hosts and cloud servers
// alike. A caller logs in with rescue.Connect, chooses disks from the session's inventory, starts the job of an
// Installer, and then polls the status of rescue.InstallJob.
package install

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

// Options are the manager's settings for installs.
type Options struct {
	// Dial reaches SSH ports. Nil uses the network.
	Dial rescue.DialFunc
	// CommandDir holds the programs that imageURLCommand names.
	CommandDir string
	// Registry is the login for oci:// images.
	Registry installimage.Registry
	// Poll is how often a busy server is checked.
	Poll time.Duration
	// PreProvisionCommand is the path of a program to run in a host's rescue system before each install.
	PreProvisionCommand string
	// InstallTimeout bounds a host's download and install together.
	InstallTimeout time.Duration
	// RebootTimeout is how long each way of rebooting a host gets before the next is tried.
	RebootTimeout time.Duration
}

// WithDefaults fills in what is not set. The times suit real servers, whose firmware takes minutes to start.
func (o Options) WithDefaults() Options {
	o.CommandDir = cmp.Or(o.CommandDir, "/shared")
	o.Poll = cmp.Or(o.Poll, 5*time.Second)
	o.InstallTimeout = cmp.Or(o.InstallTimeout, time.Hour)
	o.RebootTimeout = cmp.Or(o.RebootTimeout, 10*time.Minute)
	return o
}

// SlowPoll is for a check that costs a request, or whose subject is not watched. Its default is a minute.
func (o Options) SlowPoll() time.Duration { return 12 * o.Poll }

// RetryPoll is for a fault that ends by itself and harms no running node. Its default is five minutes.
func (o Options) RetryPoll() time.Duration { return 5 * o.SlowPoll() }

// IdlePoll is for a fault that most likely needs a person. Its default is ten minutes.
func (o Options) IdlePoll() time.Duration { return 10 * o.SlowPoll() }

// Redact returns a log of the install or of cloud-init without the secrets that the install was given.
func (o Options) Redact(log rescue.Log, imageURL string, bootstrapData []byte) string {
	return log.Redact(append(rescue.URLSecrets(imageURL), string(usertext.Decode(bootstrapData)), o.Registry.Token)...)
}

// Installer installs one image, with an imageURLCommand or else with Hetzner's installimage.
type Installer struct {
	options Options
	spec    infrav1.InstallImage
	field   string
	command rescue.ImageCommand
}

var commandPattern = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)

// NewInstaller checks spec, and reads its imageURLCommand and that command's registry token. It contacts
// nothing, so call it before a server is ordered or rebooted. Its error is a WaitError, which calls spec field.
func NewInstaller(options Options, field string, spec infrav1.InstallImage) (installer Installer, err error) {
	invalid := func(format string, args ...any) (Installer, error) {
		return Installer{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, format, args...).RetryAfter(options.SlowPoll())
	}
	installer = Installer{options: options, spec: spec, field: field}
	if spec.ImageURLCommand == "" {
		if err := installimage.Check(spec); err != nil {
			return invalid("%s.%v", field, err)
		}
		return installer, nil
	}
	if !commandPattern.MatchString(spec.ImageURLCommand) {
		return invalid("%s.imageURLCommand: %q must be a file name that matches %s", field, spec.ImageURLCommand, commandPattern)
	}
	installer.command = rescue.ImageCommand{URL: spec.Image.URL, ByWWN: spec.DeviceStringType == "wwn"}
	if installer.command.RegistryToken, err = options.Registry.TokenForCommand(spec.Image.URL); err != nil {
		return invalid("%v", err)
	}
	if installer.command.Program, err = os.ReadFile(filepath.Join(options.CommandDir, spec.ImageURLCommand)); err != nil {
		return invalid("%s.imageURLCommand: mount the program into the manager's pod: %v", field, err)
	}
	return installer, nil
}

// Job returns the job that installs system on the permit's disks. Its error is a WaitError.
func (i Installer) Job(ctx context.Context, permit rescue.Permit, system rescue.System) (rescue.Job, error) {
	if i.spec.ImageURLCommand != "" {
		if i.command.ByWWN && slices.ContainsFunc(permit.Targets, func(disk infrav1.Disk) bool { return disk.WWN == "" }) {
			return rescue.Job{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "deviceStringType is wwn, and a disk has none: %s", disks.Describe(permit.Targets...))
		}
		return rescue.InstallByCommand(permit, i.command, system), nil
	}
	image, err := installimage.Resolve(ctx, i.spec.Image, i.options.Registry)
	if err != nil {
		return rescue.Job{}, reconcile.Waitf(infrav1.ImageUnavailableReason, "%s", StableText(err)).RetryAfter(i.options.SlowPoll())
	}
	config, err := installimage.Render(i.spec, installimage.Host{Hostname: system.Hostname, Disks: permit.Targets, UEFI: permit.Inventory.UEFI}, image.Path)
	if err != nil {
		return rescue.Job{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "%s.%v", i.field, err)
	}
	return rescue.InstallImage(permit, config, image, system), nil
}

// volatileText matches the addresses of a failed connection, the time in a certificate's error, and mktemp's names.
var volatileText = regexp.MustCompile(`(dial|read|write) (tcp|udp)[46]? \S+: |current time \S+ |/tmp/tmp\.\w+`)

// StableText returns err's text without what changes with each try, so that it may be part of a condition.
func StableText(err error) string { return volatileText.ReplaceAllString(err.Error(), "") }
