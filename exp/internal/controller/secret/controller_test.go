package secret

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/move"
)

func TestUseOf(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	mesh := func(shard string, secrets ...meshv1.LocalReference) *meshv1.ClusterMesh {
		return &meshv1.ClusterMesh{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: shard, Labels: map[string]string{clusterv1.WatchLabel: shard}},
			Spec:       meshv1.ClusterMeshSpec{Agent: meshv1.Agent{ImagePullSecrets: secrets}},
		}
	}
	shared, theirs := meshv1.LocalReference{Name: "shared"}, meshv1.LocalReference{Name: "theirs"}
	r := &Reconciler{}
	r.WatchFilter, r.Cache = "mine", fake.NewClientBuilder().WithScheme(scheme).WithObjects(mesh("mine", shared), mesh("other", shared, theirs)).Build()
	for name, want := range map[string]move.Use{"shared": move.InUse, "theirs": move.Paused, "unnamed": move.Unused} {
		use, err := r.useOf(t.Context(), client.ObjectKey{Namespace: "team", Name: name})
		require.NoError(t, err)
		assert.Equal(t, want, use, name)
	}
}
