package secret_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/controller/secret"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestContentLeavesMemoryWithItsSecret(t *testing.T) {
	for name, end := range map[string]func(client.Client, *corev1.Secret) error{
		"deleted": func(c client.Client, s *corev1.Secret) error { return c.Delete(t.Context(), s) },
		"replaced": func(c client.Client, s *corev1.Secret) error {
			s.Data = nil
			return c.Update(t.Context(), s)
		},
	} {
		object := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "key"}, Data: map[string][]byte{"key": []byte(strings.Repeat("s3cret", 20))}}
		api := fake.NewClientBuilder().WithScheme(provider.Scheme()).WithObjects(object).
			WithIndex(&infrav1.HetznerCluster{}, access.SecretIndex, func(client.Object) []string { return nil }).Build()
		var content weak.Pointer[byte]
		live := interceptor.NewClient(api, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
				require.NoError(t, c.Get(ctx, key, obj))
				content = weak.Make(&obj.(*corev1.Secret).Data["key"][0])
				return nil
			},
		})
		gate, key := runner.Runner{Runner: reconcile.Runner{Client: api}}, client.ObjectKeyFromObject(object)
		r := &secret.Reconciler{Runner: gate, Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, live)}}
		r.Move = move.Secrets{Client: api, Live: api, Provider: provider.Name}
		inMemory := func() bool {
			_, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})
			require.NoError(t, err)
			runtime.GC()
			return content.Value() != nil
		}

		_, err := r.Projects.Secrets.Get(t.Context(), key, "a field")
		require.NoError(t, err)
		assert.True(t, inMemory(), name)
		require.NoError(t, end(api, object))
		assert.False(t, inMemory(), name)
		runtime.KeepAlive(r)
	}
}

func TestSecretsThatOnlyAWipingHostNeedsAreCopied(t *testing.T) {
	host := &infrav1.HetznerBareMetalHost{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "host"}}
	host.Status.Record = infrav1.HostRecord{State: infrav1.HostWiping, Claim: &infrav1.HostClaim{Credentials: &infrav1.HostCredentials{
		Robot: infrav1.HetznerSecretRef{Name: "robot"}, Rescue: infrav1.SSHSecretRef{Name: "rescue"},
	}}}
	api := fake.NewClientBuilder().WithScheme(provider.Scheme()).WithObjects(host).
		WithIndex(&infrav1.HetznerCluster{}, access.SecretIndex, func(client.Object) []string { return nil }).Build()
	gate := runner.Runner{Runner: reconcile.Runner{Client: api}}
	r := &secret.Reconciler{Runner: gate, Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, api)}}
	r.Move = move.Secrets{Client: api, Live: api, Provider: provider.Name}
	for name, needed := range map[string]bool{"robot": true, "rescue": true, "other": false} {
		object := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "bitnami.com/v1alpha1", Kind: "SealedSecret", Name: name, UID: "1"},
		}}}
		require.NoError(t, api.Create(t.Context(), object))
		_, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(object)})
		require.NoError(t, err)
		err = api.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: name + "." + provider.Name}, &corev1.Secret{})
		assert.Equal(t, needed, err == nil, name)
	}
}
