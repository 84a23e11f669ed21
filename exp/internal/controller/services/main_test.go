package services_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/controller"
	"github.com/werft-capi/werft/exp/internal/controller/networkpolicy"
	"github.com/werft-capi/werft/exp/internal/controller/services"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/testenv"
)

const (
	timeout = 3 * time.Minute
	tick    = 50 * time.Millisecond
	// grace is longer than any test, so only the test's clock can end it.
	grace = time.Hour
)

// The management cluster is also the member east. The tests take turns, since each uses both API servers whole.
var management, second *testenv.Env

var asManager = sync.OnceValues(func() (*rest.Config, error) { return management.AsManager(context.Background(), "exp") })

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	var err error
	if second, err = testenv.Start(context.Background(), testenv.Options{Scheme: controller.NewScheme(), SkipClusterAPICRDs: true}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := testenv.Main(m, &management, testenv.Options{Scheme: controller.NewScheme(), CRDPaths: []string{"exp/config/crd"}})
	if err := second.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// world is a mesh of two members, with a manager that runs nothing but the sharing of Services and, on the same
// caches, the feature for NetworkPolicies.
type world struct {
	*testing.T
	testenv.Clock
	// namespace holds the mesh, and exists in both members.
	namespace  string
	mesh       *meshv1.ClusterMesh
	east, west *site

	set         *clusterset.Set
	stopManager func()
}

// site is a member. The manager reaches it through a proxy, and the test directly.
type site struct {
	*world
	testenv.User
	name   string
	client client.Client
	proxy  *httptest.Server

	down, slicesFail, sliceWatchesFail atomic.Bool
	// probes counts the manager's, answered or not.
	probes atomic.Int64
	// podWatches counts those that are open.
	podWatches atomic.Int64

	mu     sync.Mutex
	writes []string
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, namespace: management.Namespace(t)}
	w.mesh = &meshv1.ClusterMesh{ObjectMeta: w.meta("mesh"), Spec: meshv1.ClusterMeshSpec{
		HeadscaleRef:    meshv1.LocalReference{Name: "none"},
		ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}},
		GracePeriod:     metav1.Duration{Duration: grace},
	}}
	w.east, w.west = w.newSite("east", management), w.newSite("west", second)
	w.east.Create(w.mesh)
	w.west.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}})
	w.east.admit("10.1.0.0/16")
	w.west.admit("10.2.0.0/16")
	w.startManager()
	w.awaitCurrent(w.east, w.west)
	return w
}

func (w *world) newSite(name string, server *testenv.Env) *site {
	s := &site{world: w, User: server.User(w), name: name, client: server.Client}
	target, err := url.Parse(server.Config.Host)
	require.NoError(w, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(server.Config)
	require.NoError(w, err)
	forward.ErrorHandler = func(rw http.ResponseWriter, _ *http.Request, _ error) { rw.WriteHeader(http.StatusBadGateway) }
	forward.ModifyResponse = s.record
	s.proxy = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/api/v1/namespaces/kube-system" {
			s.probes.Add(1)
		}
		if req.URL.Path == "/api/v1/pods" && req.URL.Query().Has("watch") {
			s.podWatches.Add(1)
			defer s.podWatches.Add(-1)
		}
		failing := s.slicesFail.Load() || s.sliceWatchesFail.Load() && req.URL.Query().Has("watch")
		if s.down.Load() || failing && strings.HasSuffix(req.URL.Path, "/endpointslices") {
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(rw, req)
	}))
	w.Cleanup(func() { s.cut(); s.proxy.Close() })
	return s
}

// record leaves out the writes that a lagging cache gets refused, and those to what earlier tests have left.
func (s *site) record(reply *http.Response) error {
	method, path := reply.Request.Method, reply.Request.URL.Path
	leftover := strings.Contains(path, "/namespaces/test-") && !strings.Contains(path, s.namespace)
	if method != http.MethodGet && reply.StatusCode < http.StatusBadRequest && !leftover {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.writes = append(s.writes, method+" "+path)
	}
	return nil
}

func (s *site) admit(pods meshv1.CIDR) {
	cluster := &clusterv1.Cluster{ObjectMeta: s.meta(s.name), Spec: clusterv1.ClusterSpec{Paused: new(false)}}
	member := s.member()
	member.Finalizers = []string{meshv1.Finalizer}
	member.Spec = meshv1.ClusterMeshMemberSpec{MeshRef: meshv1.LocalReference{Name: "mesh"}, HeadscaleRef: s.mesh.Spec.HeadscaleRef, PodCIDRs: []meshv1.CIDR{pods}}
	s.east.Create(cluster)
	s.east.Create(member, kubeconfig.GenerateSecret(cluster, fmt.Appendf(nil,
		"{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", s.proxy.URL)))
	cluster.Status.Initialization.InfrastructureProvisioned = new(true)
	require.NoError(s, management.Client.Status().Update(s.Context(), cluster))
}

func (w *world) startManager() {
	options := management.ManagerOptions()
	options.Cache.DefaultNamespaces = map[string]cache.Config{w.namespace: {}}
	config, err := asManager()
	require.NoError(w, err)
	mgr, err := ctrl.NewManager(config, options)
	require.NoError(w, err)
	live, err := client.New(config, client.Options{Scheme: mgr.GetScheme()})
	require.NoError(w, err)
	clusters, err := clustercache.SetupWithManager(w.Context(), mgr, clustercache.Options{
		SecretClient: live, Client: clustercache.ClientOptions{UserAgent: "test"},
	}, ctrlcontroller.Options{})
	require.NoError(w, err)
	r := runner.Runner{
		Runner: reconcile.Runner{Client: live, APIReader: live, Clock: w}, Cache: mgr.GetCache(), PollInterval: 1200 * time.Millisecond,
	}
	w.set, err = clusterset.New(mgr, r, clusters)
	require.NoError(w, err)
	w.set.Add(services.Feature(r))
	require.NoError(w, networkpolicy.Setup(w.Context(), mgr, r, w.set))
	w.stopManager = testenv.RunManager(w.T, mgr)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func (w *world) eventually(check func(c *assert.CollectT)) {
	w.Helper()
	require.EventuallyWithT(w, check, timeout, tick)
}

func (w *world) awaitCurrent(sites ...*site) {
	w.Helper()
	for _, s := range sites {
		s.awaitState(clusterset.Current)
	}
}

func (s *site) state() clusterset.State {
	view := s.set.View("services", client.ObjectKeyFromObject(s.mesh))
	for _, member := range view.Members {
		if member.Name == s.name {
			return member.State
		}
	}
	return -1
}

func (s *site) awaitState(want clusterset.State) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Equal(c, want, s.state(), s.name) })
}

func (s *site) member() *meshv1.ClusterMeshMember {
	return &meshv1.ClusterMeshMember{ObjectMeta: s.meta(s.name)}
}

// awaitReason waits for a condition of the ClusterMeshMember, and returns its message.
func (s *site) awaitReason(conditionType, reason string) string {
	s.Helper()
	member := await(s.east, s.member(), func(c *assert.CollectT, member *meshv1.ClusterMeshMember) {
		assert.Equal(c, reason, conditions.GetReason(member, conditionType), conditions.GetMessage(member, conditionType))
	})
	return conditions.GetMessage(member, conditionType)
}

func (s *site) cut() {
	s.down.Store(true)
	s.proxy.CloseClientConnections()
}

// takeWrites returns the manager's writes since the last call, once it has probed the member a few times without one.
func (s *site) takeWrites() (all []string) {
	s.Helper()
	since := s.probes.Load()
	s.eventually(func(c *assert.CollectT) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.writes) > 0 {
			all, s.writes, since = slices.Concat(all, s.writes), nil, s.probes.Load()
		}
		assert.GreaterOrEqual(c, s.probes.Load(), since+3, "the manager keeps writing: %v", all)
	})
	return all
}

// await reads obj until it exists and passes the checks.
func await[T client.Object](s *site, obj T, checks ...func(*assert.CollectT, T)) T {
	s.Helper()
	s.eventually(func(c *assert.CollectT) {
		require.NoError(c, s.Reread(obj))
		for _, check := range checks {
			check(c, obj)
		}
	})
	return obj
}
