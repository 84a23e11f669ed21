package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	bootstrapv1beta1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta1" //nolint:staticcheck // Served through conversion.
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/webhooks/admission"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/controllers/crdmigrator"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/werft-capi/werft/bootstrap/internal/initlock"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
	"github.com/werft-capi/werft/internal/statemetrics"
	"github.com/werft-capi/werft/internal/version"
)

// ProviderName is the provider's name in clusterctl and in events.
const ProviderName = "werft-kubeadm"

// Settings are the provider's own flags, and its clock.
type Settings struct {
	TokenTTL               time.Duration
	JoinWarningAfter       time.Duration
	Concurrency            int
	SkipCRDMigrationPhases []string
	Clock                  clock.PassiveClock
}

// DefaultSettings returns the flags' defaults.
func DefaultSettings() Settings {
	return Settings{TokenTTL: 15 * time.Minute, JoinWarningAfter: 10 * time.Minute, Concurrency: 100, Clock: clock.RealClock{}}
}

func (s Settings) validate() error {
	switch {
	case s.TokenTTL < 3*time.Second: // expiry is kept in whole seconds and checked three times per TTL
		return fmt.Errorf("--bootstrap-token-ttl is %s: give at least 3s, and enough time for a machine to boot", s.TokenTTL)
	case s.JoinWarningAfter < 0:
		return fmt.Errorf("--join-warning-after is %s: give a positive duration, or 0 for no warning", s.JoinWarningAfter)
	case s.Concurrency < 1:
		return fmt.Errorf("--kubeadmconfig-concurrency is %d: give at least 1", s.Concurrency)
	}
	return nil
}

// NewScheme returns the kinds that the provider reads or writes.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, eventsv1.AddToScheme, apiextensionsv1.AddToScheme,
		clusterv1.AddToScheme, bootstrapv1.AddToScheme, bootstrapv1beta1.AddToScheme, controlplanev1.AddToScheme)
	utilruntime.Must(kinds.AddToScheme(scheme))
	return scheme
}

// Setup adds the provider's controllers and webhooks to mgr, whose cache must
// have been set up with TrimCache.
func Setup(ctx context.Context, mgr ctrl.Manager, common manager.Options, settings Settings) error {
	if err := settings.validate(); err != nil {
		return err
	}
	clusterCache, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient:     mgr.GetAPIReader(), // asked once per connection
		WatchFilterValue: common.WatchFilter,
		Client: clustercache.ClientOptions{
			UserAgent: ProviderName + "/" + version.Get(),
			QPS:       common.ClusterCache.QPS,
			Burst:     common.ClusterCache.Burst,
		},
	}, controller.Options{MaxConcurrentReconciles: common.ClusterCache.Concurrency})
	if err != nil {
		return fmt.Errorf("setting up connections to workload clusters: %w", err)
	}
	reconciler := &Reconciler{
		Runner:           reconcile.NewRunner(mgr, ProviderName, common.WatchFilter, settings.Clock),
		Secrets:          secretcache.New(mgr.GetCache(), mgr.GetAPIReader()),
		ClusterCache:     clusterCache,
		InitLock:         &initlock.Locker{Reader: mgr.GetAPIReader(), Writer: mgr.GetClient()},
		TokenTTL:         settings.TokenTTL,
		JoinWarningAfter: settings.JoinWarningAfter,
	}
	return errors.Join(
		reconciler.SetupWithManager(ctx, mgr, controller.Options{
			MaxConcurrentReconciles: settings.Concurrency,
			// The default backs off for longer than a token lives.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](20*time.Millisecond, min(time.Minute, settings.TokenTTL/6)),
		}),
		setupSecretMove(ctx, mgr, reconciler.Runner),
		common.Export(mgr, stateMetrics(reconciler.Runner)),
		setupCRDMigration(ctx, mgr, settings.SkipCRDMigrationPhases),
		setupWebhooks(mgr),
	)
}

// stateMetrics reports the configs. It leaves out Ready, which only repeats dataCondition without its reason.
func stateMetrics(run reconcile.Runner) statemetrics.Collector {
	return statemetrics.Collector{
		Cache:   run.Client,
		Selects: func(_ context.Context, config client.Object) bool { return run.InShard(config) },
		Kinds:   []statemetrics.Kind{statemetrics.Of[*bootstrapv1.KubeadmConfig](&bootstrapv1.KubeadmConfigList{}, nil, dataCondition, tokenCondition)},
	}
}

// setupWebhooks serves upstream's validation, defaulting and conversion.
func setupWebhooks(mgr ctrl.Manager) error {
	return errors.Join(
		(&admission.KubeadmConfig{}).SetupWebhookWithManager(mgr),
		(&admission.KubeadmConfigTemplate{}).SetupWebhookWithManager(mgr),
	)
}

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions;customresourcedefinitions/status,verbs=patch,resourceNames=kubeadmconfigs.bootstrap.cluster.x-k8s.io;kubeadmconfigtemplates.bootstrap.cluster.x-k8s.io
// +kubebuilder:rbac:groups=bootstrap.cluster.x-k8s.io,resources=kubeadmconfigtemplates,verbs=get;list;patch

// setupCRDMigration rewrites objects that are still stored as v1beta1, so that
// a later release can stop serving that version.
func setupCRDMigration(ctx context.Context, mgr ctrl.Manager, skip []string) error {
	migrator := &crdmigrator.CRDMigrator{
		Client:    mgr.GetClient(),
		APIReader: mgr.GetAPIReader(),
		Config: map[client.Object]crdmigrator.ByObjectConfig{
			&bootstrapv1.KubeadmConfig{}:         {UseStatusForStorageVersionMigration: true},
			&bootstrapv1.KubeadmConfigTemplate{}: {},
		},
	}
	for _, phase := range skip {
		migrator.SkipCRDMigrationPhases = append(migrator.SkipCRDMigrationPhases, crdmigrator.Phase(phase))
	}
	return migrator.SetupWithManager(ctx, mgr, controller.Options{})
}
