package controller_test

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/test/testenv"
)

const (
	awaitTimeout = 5 * time.Minute
	// tick is not shorter because Headscale spends a bcrypt on every request.
	tick       = 400 * time.Millisecond
	agentImage = "werft.invalid/agent:test"
)

var env *testenv.Env

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	os.Exit(testenv.Main(m, &env, testenv.Options{
		Scheme: controller.NewScheme(), CRDPaths: []string{"exp/config/crd"},
		Webhooks: envtest.WebhookInstallOptions{Paths: []string{"exp/config/webhook/manifests.yaml"}},
	}))
}

// serveWebhook outlives the managers that tests start and stop.
var serveWebhook = sync.OnceValue(func() error {
	return env.ServeWebhooks(context.Background(), func(mgr ctrl.Manager) error {
		controller.SetupWebhook(mgr, manager.Options{})
		return nil
	})
})

var asManager = sync.OnceValues(func() (*rest.Config, error) { return env.AsManager(context.Background(), "exp") })

// world is one test's namespace, with a manager of its own.
type world struct {
	*testing.T
	testenv.User
	// Clock is the manager's. Headscale keeps the real one.
	testenv.Clock
	namespace string
	// wire stands between the manager and Headscale.
	wire *wire
	// writes counts the manager's writes to the management cluster, events aside.
	writes      atomic.Int64
	stopManager func()
	// deleteTimeout, if set, replaces the minute of the next manager.
	deleteTimeout time.Duration
	metrics       *prometheus.Registry
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	w := &world{T: t, User: env.User(t), namespace: env.Namespace(t), wire: newWire(t)}
	w.startManager()
	return w
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (w *world) startManager() {
	require.NoError(w, serveWebhook())
	config, err := asManager()
	require.NoError(w, err)
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method != http.MethodGet && !strings.Contains(req.URL.Path, "/events") {
				w.writes.Add(1)
			}
			return next.RoundTrip(req)
		})
	})
	options := env.ManagerOptions()
	options.Cache.DefaultNamespaces = map[string]cache.Config{w.namespace: {}}
	options.Controller.MaxConcurrentReconciles = 4
	controller.TrimCache(&options.Cache)
	mgr, err := ctrl.NewManager(config, options)
	require.NoError(w, err)
	w.metrics = prometheus.NewPedanticRegistry()
	require.NoError(w, controller.Setup(w.Context(), mgr, manager.Options{Metrics: w.metrics}, controller.Settings{
		AgentImage: agentImage, PollInterval: 3 * time.Second, DeleteTimeout: cmp.Or(w.deleteTimeout, time.Minute), Clock: w,
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, w.wire.address())
		},
	}))
	w.stopManager = testenv.RunManager(w.T, mgr)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

// read fills obj, whose name is set, from the server.
func read[T client.Object](w *world, obj T) T {
	w.Helper()
	require.NoError(w, w.Reread(obj))
	return obj
}

func (w *world) eventually(check func(c *assert.CollectT)) {
	w.Helper()
	require.EventuallyWithT(w, check, awaitTimeout, tick)
}

// awaitReason waits until a condition has this reason for the current spec, and returns its message.
func (w *world) awaitReason(obj meshv1.Object, conditionType, reason string) string {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, w.Reread(obj))
		condition := conditions.Get(obj, conditionType)
		require.NotNil(c, condition, "%s has no condition %s", obj.GetName(), conditionType)
		assert.Equal(c, reason, condition.Reason, "%s: %s", obj.GetName(), condition.Message)
		assert.Equal(c, obj.GetGeneration(), condition.ObservedGeneration)
	})
	return conditions.GetMessage(obj, conditionType)
}

func (w *world) awaitReady(objects ...meshv1.Object) {
	w.Helper()
	for _, obj := range objects {
		w.awaitReason(obj, meshv1.ReadyCondition, meshv1.ReadyCondition)
	}
}

func (w *world) awaitUnready(obj meshv1.Object, reason string) string {
	w.Helper()
	return w.awaitReason(obj, meshv1.ReadyCondition, reason)
}

// awaitQuiet waits until the manager has polled Headscale several times in a row without a write anywhere.
func (w *world) awaitQuiet() {
	w.Helper()
	writes, polls := int64(-1), int64(0)
	w.eventually(func(c *assert.CollectT) {
		if now := w.writes.Load() + w.wire.writes.Load(); now != writes {
			writes, polls = now, w.wire.polls.Load()
		}
		assert.GreaterOrEqual(c, w.wire.polls.Load(), polls+3, "the manager keeps writing")
	})
}
