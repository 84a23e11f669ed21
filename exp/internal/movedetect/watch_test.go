package movedetect

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// The API server has lost a member, and the test plays a watch that is a second behind.
func TestAReadThatIsAheadOfTheWatchWaitsForItsReason(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, meshv1.AddToScheme(scheme))
	member := &meshv1.ClusterMeshMember{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "east", UID: "1"}}
	marked := member.DeepCopy()
	marked.Annotations = map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""}

	for name, read := range map[string]func(context.Context, client.Client) error{
		"get": func(ctx context.Context, c client.Client) error {
			return client.IgnoreNotFound(c.Get(ctx, client.ObjectKeyFromObject(member), &meshv1.ClusterMeshMember{}))
		},
		"list": func(ctx context.Context, c client.Client) error {
			return c.List(ctx, &meshv1.ClusterMeshMemberList{}, client.InNamespace("team"))
		},
	} {
		for _, moved := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				d := New(nil, nil, clock.RealClock{})
				watch := d.handler("ClusterMeshMember")
				watch.OnAdd(member, true)
				time.AfterFunc(time.Second, func() {
					if moved {
						watch.OnUpdate(member, marked)
					}
					watch.OnDelete(member)
				})

				mesh := &meshv1.ClusterMesh{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}}
				err := read(IntoContext(t.Context(), mesh), d.Client(fake.NewClientBuilder().WithScheme(scheme).Build()))
				if moved {
					assert.True(t, reconcile.HasReason(err, meshv1.MovingReason), "%s: %v", name, err)
				} else {
					assert.NoError(t, err, name)
				}
				assert.Empty(t, d.watched)
			})
		}
	}
}

func TestAMarkThatStaysDoesNotProlongTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		member := &meshv1.ClusterMeshMember{}
		marked := member.DeepCopy()
		marked.Annotations = map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""}
		d := New(nil, nil, clock.RealClock{})
		watch := d.handler("ClusterMeshMember")
		watch.OnUpdate(member, marked)
		assert.NotNil(t, d.LastMoveTime(member))

		time.Sleep(moveTimeout)
		watch.OnUpdate(marked, marked)
		assert.Nil(t, d.LastMoveTime(member))
	})
}
