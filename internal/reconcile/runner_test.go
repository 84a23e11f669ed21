package reconcile_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/testenv"
)

var env *testenv.Env

func TestMain(m *testing.M) {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(clusterv1.AddToScheme(scheme))
	var err error
	if env, err = testenv.Start(context.Background(), testenv.Options{Scheme: scheme}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	utilruntime.Must(env.Stop())
	os.Exit(code)
}

// fixture is a Runner and an object for it. A Cluster stands in for the providers' kinds.
type fixture struct {
	reconcile.Runner
	t      *testing.T
	obj    *clusterv1.Cluster
	writes int
	next   http.RoundTripper
}

func (f *fixture) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		f.writes++
	}
	return f.next.RoundTrip(request)
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, obj: &clusterv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "demo"}, Spec: clusterv1.ClusterSpec{Paused: new(false)},
	}}
	require.NoError(t, env.Client.Create(t.Context(), f.obj))
	config := rest.CopyConfig(env.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { f.next = next; return f })
	mgr, err := ctrl.NewManager(config, env.ManagerOptions())
	require.NoError(t, err)
	f.Runner = reconcile.NewRunner(mgr, "test", "", nil)
	return f
}

func (f *fixture) stored() *clusterv1.Cluster {
	obj, err := reconcile.Get(f.t.Context(), env.Client, f.obj.Namespace, f.obj.Name, &clusterv1.Cluster{})
	require.NoError(f.t, err)
	return obj
}

// run calls Run with a step that does work and is then done.
func (f *fixture) run(obj *clusterv1.Cluster, work func()) {
	_, err := f.Run(f.t.Context(), nil, obj, func(context.Context) (reconcile.Result, error) { work(); return reconcile.Result{}, nil })
	require.NoError(f.t, err)
}

func setHost(c *clusterv1.Cluster) { c.Spec.ControlPlaneEndpoint.Host = "api.example.com" }

func TestIntentAndStatusTakeOneWriteEachAndASettledObjectNone(t *testing.T) {
	f := newFixture(t)
	for range 2 {
		obj := f.stored()
		f.run(obj, func() {
			reconcile.SetCondition(obj, "Step", reconcile.Result{}, reconcile.Waitf("First", "set twice"))
			reconcile.SetCondition(obj, "Step", reconcile.Result{}, nil)
			obj.Status.Phase = "Provisioned"
			require.NoError(t, reconcile.Patch(t.Context(), f.Client, obj, setHost))
		})
		assert.Equal(t, 2, f.writes)
	}
	stored := f.stored()
	assert.Equal(t, "Provisioned", stored.Status.Phase)
	assert.Equal(t, int64(2), conditions.Get(stored, "Step").ObservedGeneration)
	assert.True(t, conditions.IsFalse(stored, clusterv1.PausedCondition))
}

func TestIntentIsNotSavedOverANewerVersion(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, reconcile.Patch(t.Context(), env.Client, f.stored(), func(c *clusterv1.Cluster) { c.Labels = map[string]string{"by": "another"} }))
	before := reconcile.Copy(f.obj)
	assert.True(t, reconcile.IsStale(reconcile.Patch(t.Context(), f.Client, f.obj, setHost)))
	assert.True(t, reconcile.IsStale(f.CheckLatest(t.Context(), f.obj)))
	assert.Equal(t, before, f.obj)
	assert.Empty(t, f.stored().Spec.ControlPlaneEndpoint.Host)
}

func TestStatusIsMergedWithWhatAnotherHasWritten(t *testing.T) {
	f := newFixture(t)
	f.run(f.obj, func() {
		theirs := f.stored()
		reconcile.SetCondition(theirs, "Theirs", reconcile.Result{}, nil)
		theirs.Status.Phase = "Provisioned"
		require.NoError(t, env.Client.Status().Update(t.Context(), theirs))
		reconcile.SetCondition(f.obj, "Ours", reconcile.Result{}, nil)
	})
	stored := f.stored()
	assert.True(t, conditions.IsTrue(stored, "Theirs") && conditions.IsTrue(stored, "Ours"))
	assert.Equal(t, "Provisioned", stored.Status.Phase)
}

func TestStatusIsNotWrittenToANewObjectOfTheSameName(t *testing.T) {
	f := newFixture(t)
	f.run(f.obj, func() {
		require.NoError(t, env.Client.Delete(t.Context(), f.stored()))
		require.NoError(t, env.Client.Create(t.Context(), &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: f.obj.Namespace, Name: f.obj.Name}, Spec: f.obj.Spec}))
		reconcile.SetCondition(f.obj, "Ours", reconcile.Result{}, nil)
	})
	assert.Empty(t, f.stored().Status.Conditions)
}

func TestStepsDoNotRunOnAnOldVersionOrAPausedObject(t *testing.T) {
	f := newFixture(t)
	f.run(f.stored(), func() {})
	assert.Zero(t, f.writes, "there was nothing to report")

	obj := f.stored()
	f.run(obj, func() { reconcile.SetCondition(obj, "Step", reconcile.Result{}, nil) })
	f.run(f.obj, func() { t.Error("the version is older than our own write") })

	require.NoError(t, reconcile.Patch(t.Context(), env.Client, obj, func(c *clusterv1.Cluster) { c.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} }))
	f.run(obj, func() { t.Error("the object is paused") })
	assert.True(t, conditions.IsTrue(f.stored(), clusterv1.PausedCondition))
}

func TestObjectThatMissedTheWebhookWaitsOutEarlierDeletions(t *testing.T) {
	const finalizer reconcile.CreationFinalizer = "example.com/creation"
	f := newFixture(t)
	clock := clocktesting.NewFakeClock(time.Now())
	f.Clock = clock
	for _, left := range []time.Duration{time.Minute, 30 * time.Second} {
		result, err := reconcile.ToControllerResult(reconcile.Result{}, finalizer.Await(t.Context(), f.Runner, f.stored(), time.Minute))
		require.NoError(t, err)
		assert.Equal(t, left, result.RequeueAfter)
		clock.Step(30 * time.Second)
	}
	assert.NoError(t, finalizer.Await(t.Context(), f.Runner, f.stored(), time.Minute))

	admitted := &clusterv1.Cluster{}
	assert.Len(t, finalizer.Admit(admitted).Patches, 1)
	assert.NoError(t, finalizer.Await(t.Context(), f.Runner, admitted, time.Minute))
}
