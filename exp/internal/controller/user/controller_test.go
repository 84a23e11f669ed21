package user

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

func TestCreatedBy(t *testing.T) {
	user := &headscale.User{ID: "1", CreatedAt: time.Unix(1000, 0)}
	for name, c := range map[string]struct {
		annotation, status string
		want               bool
	}{
		"no mark":                         {"", "", false},
		"a request whose reply was lost":  {"team/alice makes hs/alice", "", true},
		"the user that was created":       {"team/alice makes hs/alice, ID 1 at 1000", "", true},
		"an annotation that was stripped": {"", "team/alice makes hs/alice, ID 1 at 1000", true},
		"the same ID in a new database":   {"team/alice makes hs/alice, ID 1 at 999", "", false},
		"a copy of another manifest":      {"team/other makes hs/alice, ID 1 at 1000", "", false},
	} {
		u := newUser(c.annotation)
		u.Status.Created = c.status
		assert.Equal(t, c.want, createdBy(u, user), name)
	}
}

func TestTheMarkIsClearedThoughTheObjectHasChanged(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	u, r := newUser("team/alice makes hs/alice"), &Reconciler{}
	r.Client = fake.NewClientBuilder().WithScheme(scheme).WithObjects(u).Build()
	r.APIReader = r.Client
	require.NoError(t, r.Client.Update(t.Context(), u.DeepCopy()))
	require.NoError(t, r.clearMark(t.Context(), u))
	require.NoError(t, r.Client.Get(t.Context(), client.ObjectKeyFromObject(u), u))
	assert.Empty(t, markOf(u))
}

func newUser(mark string) *meshv1.HeadscaleUser {
	return &meshv1.HeadscaleUser{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "alice", Annotations: map[string]string{meshv1.CreatedUserAnnotation: mark}},
		Spec:       meshv1.HeadscaleUserSpec{HeadscaleRef: meshv1.LocalReference{Name: "hs"}, Username: "alice"},
	}
}
