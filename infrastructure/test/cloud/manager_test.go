package cloud_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	cloud "github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/infrastructure/test/timing"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/test/testenv"
)

var (
	// eventDriven never reads the whole project twice, so whatever happens, happens by a wake-up.
	eventDriven = timing.Scale{Poll: 5 * time.Millisecond, HalfMinute: 100 * time.Millisecond, Resync: time.Hour}
	// watchful also sees changes by hand.
	watchful = timing.Scale{Poll: 5 * time.Millisecond, HalfMinute: 100 * time.Millisecond, Resync: 300 * time.Millisecond}
)

// process is a running manager.
type process struct {
	ctrl.Manager
	stop    func()
	events  *eventLog
	metrics *prometheus.Registry
	// dead cuts it off from both APIs at once, as a kill would.
	dead atomic.Bool
	// writes counts its writes to the management cluster.
	writes      atomic.Int64
	beforeWrite func(*http.Request)
}

// GetEventRecorder keeps events in memory, where a test sees them without delay.
func (p *process) GetEventRecorder(string) events.EventRecorder { return p.events }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (p *process) mortal(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if p.dead.Load() {
			return nil, errors.New("the process is dead")
		}
		return next.RoundTrip(r)
	})
}

func (p *process) counting(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet {
			p.writes.Add(1)
			if p.beforeWrite != nil {
				p.beforeWrite(r)
			}
		}
		return next.RoundTrip(r)
	})
}

// start runs a manager for the world's namespaces.
func (w *world) start() {
	w.t.Helper()
	p := &process{events: &w.events, beforeWrite: w.beforeWrite, metrics: prometheus.NewPedanticRegistry()}
	config := rest.CopyConfig(managerConfig)
	config.Wrap(p.mortal)
	config.Wrap(p.counting)

	options := env.ManagerOptions()
	options.Logger = w.logger
	options.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return env.Client.RESTMapper(), nil }
	options.Cache.DefaultNamespaces = map[string]cache.Config{}
	for _, namespace := range w.namespaces {
		options.Cache.DefaultNamespaces[namespace] = cache.Config{}
	}
	options.Cache.SyncPeriod = w.syncPeriod
	settings := provider.Options{
		// Without keep-alive, Go does not quietly repeat a read whose reply was lost.
		Cloud:              cloud.Options{Endpoint: w.endpoint, Transport: p.mortal(&http.Transport{DisableKeepAlives: true})},
		ClusterConcurrency: 2, MachineConcurrency: 10, DisableCSRApproval: w.disableCSRApproval, NodeAgentImage: nodeAgentImage,
	}
	w.timing.Apply(&settings)
	settings.Configure(&options)
	var err error
	p.Manager, err = ctrl.NewManager(config, options)
	require.NoError(w.t, err)
	shared := manager.Options{WatchFilter: w.watchFilter, Metrics: p.metrics, ClusterCache: manager.ClusterCacheOptions{Concurrency: 1, QPS: 100, Burst: 100}}
	require.NoError(w.t, settings.Setup(w.t.Context(), p, shared))
	p.stop = testenv.RunManager(w.t, p.Manager)
	w.process.Store(p)
}

func (w *world) restart() {
	w.t.Helper()
	w.process.Load().stop()
	w.start()
}

type eventLog struct {
	mu    sync.Mutex
	lines []string
}

func (l *eventLog) Eventf(_, _ runtime.Object, _, reason, _, note string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, reason+": "+fmt.Sprintf(note, args...))
}

// with returns the events that have a reason.
func (l *eventLog) with(reason string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool { return !strings.HasPrefix(line, reason+": ") })
}
