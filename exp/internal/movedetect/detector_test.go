package movedetect

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestAwait(t *testing.T) {
	start := time.Now().Truncate(time.Second)
	arrived := func(u *meshv1.HeadscaleUser) {
		u.Status.Conditions, u.CreationTimestamp = nil, metav1.NewTime(start.Add(time.Second))
	}
	annotated := func(key string) func(*meshv1.HeadscaleUser) {
		return func(u *meshv1.HeadscaleUser) { u.Annotations = map[string]string{key: ""} }
	}
	movedFrom := func(u *meshv1.HeadscaleUser) {
		u.Status.LastMoveTime = new(metav1.NewMicroTime(start.Add(-time.Minute)))
	}
	settled := func(*meshv1.HeadscaleUser) {}
	for name, c := range map[string]struct {
		edit func(*meshv1.HeadscaleUser)
		// paused has an entry for each Cluster.
		paused  []bool
		elapsed time.Duration
		waits   bool
	}{
		"a settled object":                             {settled, nil, 0, false},
		"one that a move has marked":                   {annotated(clusterctlv1.DeleteForMoveAnnotation), nil, time.Hour, true},
		"a move that the last manager saw":             {movedFrom, nil, 0, true},
		"a move that was broken off":                   {movedFrom, nil, moveTimeout, false},
		"all Clusters paused at the start":             {settled, []bool{true, true}, 0, true},
		"one Cluster running at the start":             {settled, []bool{true, false}, 0, false},
		"Clusters that stay paused":                    {settled, []bool{true}, moveTimeout, false},
		"a paused object, which shows that it is":      {annotated(clusterv1.PausedAnnotation), []bool{true}, 0, false},
		"one that has just arrived":                    {arrived, nil, 2 * time.Second, true},
		"one that has arrived, after the grace period": {arrived, []bool{false}, time.Minute, false},
		"one that has arrived beside a paused Cluster": {arrived, []bool{true, false}, time.Minute, true},
		"one that has arrived long ago":                {arrived, []bool{true}, moveTimeout + time.Second, false},
	} {
		t.Run(name, func(t *testing.T) {
			user := newUser(start.Add(-time.Hour))
			c.edit(user)
			api, clock := newAPI(t, user, c.paused...), clocktesting.NewFakeClock(start)
			d := New(api, api, clock)
			clock.Step(c.elapsed)
			if err := d.Await(t.Context(), user); c.waits {
				assert.True(t, reconcile.HasReason(err, meshv1.MovingReason), "%v", err)
			} else {
				assert.NoError(t, err)
			}
		})
	}
}

func TestOnlyAPauseSinceTheStartCountsAsAMove(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	user := newUser(clock.Now().Add(-time.Hour))
	api := newAPI(t, user, true)
	d := New(api, api, clock)
	require.Error(t, d.Await(t.Context(), user))
	for _, paused := range []bool{false, true} {
		cluster, err := reconcile.Get(t.Context(), api, "team", "0", &clusterv1.Cluster{})
		require.NoError(t, err)
		cluster.Spec.Paused = &paused
		require.NoError(t, api.Update(t.Context(), cluster))
		assert.NoError(t, d.Await(t.Context(), user))
	}
}

func TestAMoveAffectsNoLaterObjectAndNoOtherNamespace(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	d := New(nil, nil, clock)
	d.recordDeletion("team", clock.Now())
	older, elsewhere := newUser(clock.Now().Add(-time.Hour)), newUser(clock.Now().Add(-time.Hour))
	elsewhere.Namespace = "other"
	assert.NotNil(t, d.LastMoveTime(older))
	assert.Nil(t, d.LastMoveTime(elsewhere))
	assert.Nil(t, d.LastMoveTime(newUser(clock.Now().Add(time.Second))))
}

// newUser returns an object on which work has begun.
func newUser(created time.Time) *meshv1.HeadscaleUser {
	user := &meshv1.HeadscaleUser{ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: "alice", Finalizers: []string{meshv1.Finalizer}, CreationTimestamp: metav1.NewTime(created),
	}}
	reconcile.SetPaused(nil, user)
	return user
}

func newAPI(t *testing.T, user *meshv1.HeadscaleUser, paused ...bool) client.Client {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	builder := fake.NewClientBuilder().WithScheme(scheme).WithObjects(user)
	for i := range paused {
		builder.WithObjects(&clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: strconv.Itoa(i)}, Spec: clusterv1.ClusterSpec{Paused: &paused[i]}})
	}
	return builder.Build()
}
