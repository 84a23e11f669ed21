package provider

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/controller/baremetalmachine"
	"github.com/werft-capi/werft/infrastructure/internal/controller/baremetalremediation"
	"github.com/werft-capi/werft/infrastructure/internal/controller/host"
	"github.com/werft-capi/werft/infrastructure/internal/controller/machinetemplate"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
)

// BareMetalOptions are the settings for dedicated servers. What is left at zero gets its default.
type BareMetalOptions struct {
	// Install also applies to cloud servers, whose rescue system is the same.
	Install            install.Options
	RobotEndpoint      string
	HostConcurrency    int
	MachineConcurrency int
}

// addFlags declares the flags, and reads the settings that come from the environment.
func (o *BareMetalOptions) addFlags(fs *pflag.FlagSet) {
	defaults := install.Options{}.WithDefaults()
	o.RobotEndpoint = os.Getenv("ROBOT_ENDPOINT")
	o.Install.Registry = installimage.Registry{Host: os.Getenv("OCI_REGISTRY_HOST"), Token: os.Getenv("OCI_REGISTRY_AUTH_TOKEN")}
	fs.IntVar(&o.HostConcurrency, "hetznerbaremetalhost-concurrency", 64, "HetznerBareMetalHosts that are reconciled at once.")
	fs.IntVar(&o.MachineConcurrency, "hetznerbaremetalmachine-concurrency", 4, "HetznerBareMetalMachines that are reconciled at once.")
	fs.StringVar(&o.Install.PreProvisionCommand, "pre-provision-command", "", "Path of a program to run in a host's rescue system before each install.")
	fs.DurationVar(&o.Install.InstallTimeout, "baremetal-install-timeout", defaults.InstallTimeout, "Time that a host gets to download and install its image.")
	fs.DurationVar(&o.Install.RebootTimeout, "baremetal-reboot-timeout", defaults.RebootTimeout, "Time that a host gets to come back before it is rebooted in a harder way.")
}

func (o *BareMetalOptions) setup(ctx context.Context, mgr ctrl.Manager, run runner.Runner, projects access.Projects, accounts *robot.Accounts, nodeSetup nodesetup.Renderer) error {
	if path := o.Install.PreProvisionCommand; path != "" {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("--pre-provision-command: %w", err)
		}
	}
	if err := o.Install.Registry.Check(); err != nil {
		return err
	}
	if err := lookup.IndexByCluster(ctx, mgr.GetFieldIndexer(), &infrav1.HetznerBareMetalRemediation{}, &infrav1.HetznerBareMetalMachineTemplate{}); err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	hosts := &host.Reconciler{Runner: run, Secrets: projects.Secrets, Robot: accounts, NodeSetup: nodeSetup, Options: o.Install.WithDefaults()}
	return errors.Join(
		hosts.SetupWithManager(ctx, mgr, o.HostConcurrency),
		(&baremetalmachine.Reconciler{Runner: run, Projects: projects}).SetupWithManager(ctx, mgr, o.MachineConcurrency),
		(&machinetemplate.BareMetalReconciler{Runner: run}).SetupWithManager(ctx, mgr),
		(&baremetalremediation.Reconciler{Runner: run}).SetupWithManager(ctx, mgr),
	)
}
