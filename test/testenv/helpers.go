package testenv

import (
	"context"
	"runtime/pprof"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// New starts an API server for one test. Most packages should share one through Main instead.
func New(tb testing.TB, opts Options) *Env {
	tb.Helper()
	env, err := Start(tb.Context(), opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, env.Stop()) })
	return env
}

// Namespace creates a namespace that no other test uses, and returns its name.
// It is never deleted, because no controller would finish the deletion.
func (e *Env) Namespace(tb testing.TB) string {
	tb.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	require.NoError(tb, e.Client.Create(tb.Context(), namespace))
	return namespace.Name
}

// WriteKubeconfig creates the Secret <cluster>-kubeconfig, which makes workload the cluster's
// API server. workload may be e itself. Cluster API's clustercache connects once the
// Cluster also has status.initialization.infrastructureProvisioned.
func (e *Env) WriteKubeconfig(tb testing.TB, cluster *clusterv1.Cluster, workload *Env) {
	tb.Helper()
	require.NotEmpty(tb, cluster.UID, "create the Cluster first: it owns the Secret")
	require.NoError(tb, e.Client.Create(tb.Context(), kubeconfig.GenerateSecret(cluster, workload.KubeConfig)))
}

// ManagerOptions suit a manager in a test: no metrics port, controller names that may repeat
// within the process, and a webhook server where the API server expects it.
func (e *Env) ManagerOptions() manager.Options {
	return manager.Options{
		Scheme:  e.Scheme,
		Metrics: metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{
			SkipNameValidation: new(true),
			CacheSyncTimeout:   patience,
			// controller-runtime v0.24's priority queue can deadlock when it is shut down while busy.
			// That costs a real manager its grace period, and would fail a test that restarts one.
			UsePriorityQueue: new(false),
		},
		WebhookServer: webhook.NewServer(webhook.Options{
			Host:    e.WebhookInstallOptions.LocalServingHost,
			Port:    e.WebhookInstallOptions.LocalServingPort,
			CertDir: e.WebhookInstallOptions.LocalServingCertDir,
		}),
	}
}

// RunManager starts mgr and returns once its cache is filled. The manager runs until the test ends
// or stop is called, which waits for it to finish.
func RunManager(tb testing.TB, mgr manager.Manager) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	result := make(chan error, 1)
	go func() {
		defer cancel()
		result <- mgr.Start(ctx)
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; !assert.NoError(tb, err, "running the manager") {
			// A manager that does not stop in time says nothing about who kept it.
			_ = pprof.Lookup("goroutine").WriteTo(tb.Output(), 1)
		}
	})
	tb.Cleanup(stop)

	syncCtx, cancelSync := context.WithTimeout(ctx, patience)
	defer cancelSync()
	require.True(tb, mgr.GetCache().WaitForCacheSync(syncCtx), "the manager's cache did not fill")
	return stop
}
