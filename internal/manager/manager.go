// Package manager starts a provider's controller manager: flags, logging, probes, leader election.
package manager

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	goruntime "runtime"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	cliflag "k8s.io/component-base/cli/flag"
	logsv1 "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // Offers --logging-format=json.
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-api/util/apiwarnings"
	"sigs.k8s.io/cluster-api/util/flags"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/version"
)

// Provider is what differs between the managers.
type Provider struct {
	// Name is the provider's name in clusterctl, such as werft-kubeadm.
	Name string
	// Scheme holds every kind that the provider reads or writes.
	Scheme *runtime.Scheme
	// AddFlags declares the provider's own flags.
	AddFlags func(*pflag.FlagSet)
	// Configure may adjust the manager's options, above all what it caches.
	Configure func(*ctrl.Options)
	// Setup adds the provider's controllers and webhooks.
	Setup func(context.Context, ctrl.Manager, Options) error
}

// Main runs the provider until it is told to stop, and exits the process if it fails.
func Main(p Provider) {
	var o Options
	fs := pflag.NewFlagSet(p.Name, pflag.ExitOnError)
	fs.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	o.addFlags(fs)
	if p.AddFlags != nil {
		p.AddFlags(fs)
	}
	fs.AddGoFlagSet(flag.CommandLine) // controller-runtime declares --kubeconfig there.
	_ = fs.Parse(os.Args[1:])         // Exits on an error.

	err := run(ctrl.SetupSignalHandler(), p, o)
	klog.Flush()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.Name, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, p Provider, o Options) error {
	if err := logsv1.ValidateAndApply(o.logs, nil); err != nil {
		return fmt.Errorf("setting up logging: %w", err)
	}
	ctrl.SetLogger(klog.Background())
	if err := reconcile.DisableRateLimiting(); err != nil { // Overrides --feature-gates.
		return err
	}
	if o.contentionProfiling {
		goruntime.SetBlockProfileRate(1)
	}
	go limitHeapGrowth(ctx)

	rest, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the management cluster: %w", err)
	}
	rest.QPS, rest.Burst = o.apiQPS, o.apiBurst
	rest.UserAgent = p.Name + "/" + version.Get()
	rest.WarningHandler = apiwarnings.DefaultHandler(ctrl.Log.WithName("apiserver"))

	options, err := o.managerOptions(p)
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(rest, options)
	if err != nil {
		return fmt.Errorf("creating the manager: %w", err)
	}
	serving := mgr.GetWebhookServer().StartedChecker()
	if err := mgr.AddReadyzCheck("webhook", serving); err != nil {
		return fmt.Errorf("adding the readiness check: %w", err)
	}
	if err := mgr.AddHealthzCheck("webhook", serving); err != nil {
		return fmt.Errorf("adding the health check: %w", err)
	}
	o.Metrics = metrics.Registry
	if err := o.registerInfoMetrics(mgr, p.Name); err != nil {
		return fmt.Errorf("registering metrics: %w", err)
	}
	if err := p.Setup(ctx, mgr, o); err != nil {
		return fmt.Errorf("setting up controllers: %w", err)
	}

	ctrl.Log.Info("Starting", "provider", p.Name, "version", version.Get())
	return mgr.Start(ctx)
}

func (o Options) managerOptions(p Provider) (ctrl.Options, error) {
	tlsOptions, diagnostics, err := flags.GetManagerOptions(o.serving)
	if err != nil {
		return ctrl.Options{}, fmt.Errorf("reading the TLS and diagnostics flags: %w", err)
	}
	o.webhook.TLSOpts = tlsOptions

	options := ctrl.Options{
		Scheme:                  p.Scheme,
		Cache:                   cache.Options{SyncPeriod: &o.syncPeriod},
		Controller:              config.Controller{CacheSyncTimeout: 5 * time.Minute},
		LeaderElection:          o.election.enabled,
		LeaderElectionID:        o.leaseName(p.Name),
		LeaderElectionNamespace: o.election.namespace,
		LeaseDuration:           &o.election.lease,
		RenewDeadline:           &o.election.renew,
		RetryPeriod:             &o.election.retry,
		// Safe because the process exits as soon as the manager has stopped.
		LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress:        o.healthAddr,
		PprofBindAddress:              o.profilerAddr,
		Metrics:                       *diagnostics,
		WebhookServer:                 webhook.NewServer(o.webhook),
	}
	if o.Namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{o.Namespace: {}}
	}
	if p.Configure != nil {
		p.Configure(&options)
	}
	return options, nil
}

// leaseName gives each shard a lease of its own, so that shards can run side by side in one namespace.
func (o Options) leaseName(provider string) string {
	if o.Namespace == "" && o.WatchFilter == "" {
		return provider
	}
	// A label value may hold characters that an object name may not.
	return fmt.Sprintf("%s-%.4x", provider, sha256.Sum256([]byte(o.Namespace+"/"+o.WatchFilter)))
}
