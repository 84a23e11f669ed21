package controller

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/test/metricstest"
	"github.com/werft-capi/werft/test/testenv"
)

// lines collects text from many goroutines.
type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, line)
}

func (l *lines) with(part string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.all), func(line string) bool { return !strings.Contains(line, part) })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// idleWebhooks leaves the port to the server that TestMain started.
type idleWebhooks struct{ webhook.Server }

func (idleWebhooks) Start(ctx context.Context) error { <-ctx.Done(); return nil }

// running is the provider as main sets it up, under the shipped ClusterRole.
type running struct {
	requests, log lines
	metrics       *prometheus.Registry
}

func (f *fixture) run(watchFilter string, settings Settings) *running {
	return f.runWith(asManager, watchFilter, settings)
}

// runWith is run on the API server that config names.
func (f *fixture) runWith(config *rest.Config, watchFilter string, settings Settings) *running {
	r := &running{metrics: prometheus.NewPedanticRegistry()}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err == nil {
				r.requests.add(fmt.Sprint(request.Method, " ", request.URL.Path, " ", response.Status))
			}
			return response, err
		})
	})
	options := env.ManagerOptions()
	options.Logger = funcr.New(func(_, line string) { r.log.add(line) }, funcr.Options{Verbosity: 4})
	options.WebhookServer = idleWebhooks{options.WebhookServer}
	options.Cache.DefaultNamespaces = map[string]cache.Config{f.namespace: {}}
	TrimCache(&options.Cache)
	mgr, err := ctrl.NewManager(config, options)
	require.NoError(f, err)
	common := manager.Options{WatchFilter: watchFilter, Metrics: r.metrics, ClusterCache: manager.ClusterCacheOptions{Concurrency: 1, QPS: 100, Burst: 100}}
	settings.Clock = clocktesting.NewFakePassiveClock(time.Now())
	require.NoError(f, Setup(f.Context(), mgr, common, settings))
	f.Cleanup(func() {
		assert.Empty(f, r.requests.with("403 Forbidden"), "the ClusterRole lacks a right")
		if f.Failed() {
			f.Log(strings.Join(r.log.with(""), "\n"))
		}
	})
	testenv.RunManager(f, mgr)
	return r
}

func withoutMigration() Settings {
	settings := DefaultSettings()
	settings.SkipCRDMigrationPhases = []string{"StorageVersionMigration", "CleanupManagedFields"}
	return settings
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	require.NoError(f, poll(f.Context(), done), "waiting for %s", what)
}

func (f *fixture) awaitReady(name string) {
	f.Helper()
	f.await(name+" to be ready", func() bool { return conditions.IsTrue(f.config(name), "Ready") })
}

func (f *fixture) awaitReason(name, reason string) {
	f.Helper()
	f.await(name+" to report "+reason, func() bool { return f.condition(name, dataCondition).Reason == reason })
}

func (f *fixture) connect() {
	env.WriteKubeconfig(f, get[clusterv1.Cluster](f, clusterName), env)
}

// The waits for a Cluster, a Secret, a key and a Node have no timer behind them
// that ends within the test's timeout, so only a watch can end them.
func TestWatchesCarryAClusterFromNothingToJoined(t *testing.T) {
	t.Parallel()
	const private = "the-value-of-a-secret"
	applied := map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}
	f := &fixture{T: t, api: env.Client, namespace: env.Namespace(t)}
	r := f.run("", withoutMigration())
	f.addControlPlane("first")
	f.addWorker("worker", withFileFrom("extra", "conf"), func(c *bootstrapv1.KubeadmConfig) {
		c.Spec.Files[0].ContentFormat = bootstrapv1.FileContentFormatTemplate
		c.Annotations = maps.Clone(applied)
	})
	f.addPool("pool")
	f.awaitReason("first", reasonWaitingForCluster)

	f.addCluster()
	f.connect()
	f.addControlPlaneObject("v1.34.3")
	f.awaitReason("first", reasonCertificateMissing)
	f.addCertificates()
	f.awaitReady("first")
	f.awaitReason("worker", reasonWaitingForControlPlane)
	catalogue := metricstest.Documented(t)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		scrape := metricstest.Gather(c, prometheus.Gatherers{r.metrics, metrics.Registry})
		catalogue.AssertServes(c, scrape, metricstest.Objects, metricstest.ControllerRuntime)
		assert.Equal(c, []float64{1}, scrape.Values("werft_objects", "kind=KubeadmConfig", "ready=True"))
		assert.Len(c, scrape.Values("werft_condition_unmet_timestamp_seconds", "reason="+reasonWaitingForControlPlane), 2)
	}, timeout, tick)

	f.initialise()
	f.awaitReady("pool")
	f.await("the lock to be freed", func() bool { return !exists[corev1.ConfigMap](f, "demo-lock") })
	f.awaitReason("worker", reasonSecretNotFound)
	f.addSecret("extra", "other", private)
	f.awaitReason("worker", reasonSecretKeyNotFound)
	edit(f, "extra", func(s *corev1.Secret) { s.Data["conf"] = []byte(private) })
	f.awaitReady("worker")
	assert.Contains(t, f.data("worker"), private)

	f.join("worker")
	f.await("the token to be revoked", func() bool { return f.config("worker").Annotations[TokenIDAnnotation] == "" })
	assert.Nil(t, f.tokenSecret(f.token("worker")))
	assert.Equal(t, applied, f.config("worker").Annotations)
	edit(f, "pool", func(p *clusterv1.MachinePool) { p.Spec.Template.Spec.Version = "v1.30.0" })
	f.await("new data for the pool", func() bool { return strings.Contains(f.data("pool"), "v1beta3") })

	for _, change := range []string{"Acquired the init lock", "Released the init lock", "Created bootstrap token", "Wrote bootstrap data", "Revoked bootstrap token"} {
		assert.NotEmpty(t, r.log.with(change), change)
	}
	for _, secret := range []string{private, f.token("worker").Reveal(), "PRIVATE KEY"} {
		assert.Empty(t, r.log.with(secret))
	}
}

func TestPause(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	edit(f, clusterName, func(c *clusterv1.Cluster) { c.Spec.Paused = new(true) })
	f.addControlPlane("first", func(c *bootstrapv1.KubeadmConfig) { c.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} })
	f.run("", withoutMigration())
	pausedBy := func(cause string) {
		f.await("a pause by "+cause, func() bool { return strings.Contains(f.condition("first", clusterv1.PausedCondition).Message, cause) })
		assert.False(t, exists[corev1.ConfigMap](f, "demo-lock"))
		assert.False(t, exists[corev1.Secret](f, "first"))
	}
	pausedBy("annotation")
	edit(f, "first", func(c *bootstrapv1.KubeadmConfig) { c.Annotations = nil })
	pausedBy("spec.paused")
	edit(f, clusterName, func(c *clusterv1.Cluster) { c.Spec.Paused = nil })
	f.awaitReady("first")
}

func TestShardsLeaveOtherConfigsAlone(t *testing.T) {
	t.Parallel()
	shard := func(value string) option {
		return func(c *bootstrapv1.KubeadmConfig) { c.Labels = map[string]string{clusterv1.WatchLabel: value} }
	}
	f, elsewhere := newFixture(t), newFixture(t)
	elsewhere.addControlPlane("first", shard("a"))
	f.addControlPlane("unlabelled")
	f.addControlPlane("other-shard", shard("b"))
	r := f.run("a", withoutMigration())
	f.addControlPlane("mine", shard("a"))
	f.awaitReady("mine")
	f.await("the shard to count only its own", func() bool { return metricstest.Gather(f, r.metrics).Sum("werft_objects") == 1 })

	d := f.drive()
	d.WatchFilter = "a"
	assert.Empty(t, d.during(func() { d.reconcile("unlabelled"); d.reconcile("other-shard") }))
	assert.Zero(t, f.config("unlabelled").Status)
	assert.Zero(t, f.config("other-shard").Status)
	assert.Zero(t, elsewhere.config("first").Status)
}

// Not parallel: the Deployment stops every Reconciler of this API server.
func TestNothingIsReconciledWhileUpstreamIsInstalled(t *testing.T) {
	f := newFixture(t)
	// Cluster API Operator labels a provider by the name that its user has chosen.
	env.AddProvider(t, "werft-kubeadm-system-controller-manager", "bootstrap-kubeadm")
	upstream := env.AddProvider(t, "capi-kubeadm-bootstrap-controller-manager", "bootstrap-upstream")
	f.addControlPlane("first")
	r := f.run("", withoutMigration())

	var events eventsv1.EventList
	f.await("the event", func() bool {
		require.NoError(t, f.api.List(t.Context(), &events, client.InNamespace(f.namespace)))
		return len(events.Items) > 0
	})
	assert.Equal(t, eventUpstreamInstalled.Reason, events.Items[0].Reason)
	assert.Contains(t, events.Items[0].Note, "clusterctl delete --bootstrap upstream")
	assert.NotEmpty(t, r.log.with(upstream.Name))
	assert.Zero(t, f.config("first").Status)
	assert.False(t, exists[corev1.Secret](f, "first"))

	f.delete(upstream)
	f.awaitReady("first")
}

// Not parallel: the migration writes to the configs of all tests.
func TestObjectsStoredAsV1beta1AreMigrated(t *testing.T) {
	f := newFixture(t)
	f.addWorker("node")
	f.create(&bootstrapv1.KubeadmConfigTemplate{ObjectMeta: f.meta("template"), Spec: bootstrapv1.KubeadmConfigTemplateSpec{
		Template: bootstrapv1.KubeadmConfigTemplateResource{Spec: bootstrapv1.KubeadmConfigSpec{Verbosity: new(int32(1))}},
	}})
	global := &fixture{T: t, api: env.Client}
	for _, name := range crds {
		edit(global, name, func(crd *apiextensionsv1.CustomResourceDefinition) {
			delete(crd.Annotations, clusterv1.CRDMigrationObservedGenerationAnnotation)
		})
		editStatus(global, name, func(crd *apiextensionsv1.CustomResourceDefinition) {
			crd.Status.StoredVersions = []string{"v1beta1", "v1beta2"}
		})
	}
	f.run("", DefaultSettings())
	for _, name := range crds {
		f.await("the migration of "+name, func() bool {
			crd := get[apiextensionsv1.CustomResourceDefinition](global, name)
			return len(crd.Status.StoredVersions) == 1 && crd.Annotations[clusterv1.CRDMigrationObservedGenerationAnnotation] != ""
		})
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flag, change := range map[string]func(*Settings){
		"--bootstrap-token-ttl":       func(s *Settings) { s.TokenTTL = 0 },
		"--join-warning-after":        func(s *Settings) { s.JoinWarningAfter = -1 },
		"--kubeadmconfig-concurrency": func(s *Settings) { s.Concurrency = 0 },
	} {
		settings := DefaultSettings()
		change(&settings)
		assert.ErrorContains(t, settings.validate(), flag)
	}
}
