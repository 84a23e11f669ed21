package manager

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/werft-capi/werft/test/metricstest"
)

// startManager runs a manager whose API server refuses everything, and so also the lease.
func startManager(t *testing.T, elect bool) (registry *prometheus.Registry, refused *atomic.Int64) {
	t.Helper()
	ctrl.SetLogger(logr.Discard())
	registry, refused = prometheus.NewPedanticRegistry(), new(atomic.Int64)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		refused.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(api.Close)
	mgr, err := ctrl.NewManager(&rest.Config{Host: api.URL}, ctrl.Options{
		Metrics:        metricsserver.Options{BindAddress: "0"},
		LeaderElection: elect, LeaderElectionID: "test", LeaderElectionNamespace: "default", RetryPeriod: new(10 * time.Millisecond),
	})
	require.NoError(t, err)
	require.NoError(t, Options{Metrics: registry}.registerInfoMetrics(mgr, "werft-test"))
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = mgr.Start(ctx) // One that does not start serves no metrics.
	}()
	t.Cleanup(func() {
		cancel()
		<-stopped
	})
	return registry, refused
}

func TestLeaderServesInfoMetrics(t *testing.T) {
	catalogue := metricstest.Documented(t)
	registry, _ := startManager(t, false)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		catalogue.AssertServes(c, metricstest.Gather(c, registry), metricstest.Process)
	}, time.Minute, 10*time.Millisecond)
}

func TestStandbyExportsNothing(t *testing.T) {
	registry, refused := startManager(t, true)
	require.Eventually(t, func() bool { return refused.Load() >= 3 }, time.Minute, 10*time.Millisecond)
	scrape := metricstest.Gather(t, registry)
	assert.Len(t, scrape.Values("werft_build_info", "provider=werft-test"), 1)
	assert.Empty(t, scrape.Values("werft_leader_info"))
}
