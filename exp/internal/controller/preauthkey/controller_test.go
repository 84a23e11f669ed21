package preauthkey

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestGrant(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), clusterv1.AddToScheme(scheme), meshv1.AddToScheme(scheme)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"users": [{"id": "7", "name": "alice"}, {"id": "8", "name": "bob", "providerId": "oidc"}]}`)
	}))
	defer server.Close()
	conn := &access.Connection{Client: headscale.New(server.URL, "key", server.Client().Transport)}
	user := func(name, server string) *meshv1.HeadscaleUser {
		return &meshv1.HeadscaleUser{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: meshv1.HeadscaleUserSpec{HeadscaleRef: meshv1.LocalReference{Name: server}, Username: name},
			Status: meshv1.HeadscaleUserStatus{UserID: "from a lost database"},
		}
	}
	r := &Reconciler{}
	r.Client = fake.NewClientBuilder().WithScheme(scheme).WithObjects(user("alice", "hs"), user("bob", "hs"), user("carol", "other")).Build()
	grantFor := func(name string) (headscale.Grant, error) {
		return r.grant(t.Context(), conn, &meshv1.HeadscalePreAuthKey{Spec: meshv1.HeadscalePreAuthKeySpec{
			HeadscaleRef: meshv1.LocalReference{Name: "hs"}, UserRef: &meshv1.LocalReference{Name: name}, Tags: []meshv1.Tag{"tag:b", "tag:a"},
		}})
	}

	grant, err := grantFor("alice")
	require.NoError(t, err)
	assert.Equal(t, headscale.Grant{UserID: "7", Tags: []meshv1.Tag{"tag:a", "tag:b"}}, grant)
	for name, reason := range map[string]string{"bob": meshv1.UserNotReadyReason, "carol": meshv1.UserNotFoundReason, "dave": meshv1.UserNotFoundReason} {
		_, err := grantFor(name)
		assert.True(t, reconcile.HasReason(err, reason), "%s: %v", name, err)
	}
}
