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
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/secret"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/internal/move"
)

const providerName = "werft-hetzner"

func TestContentLeavesMemoryWithItsSecret(t *testing.T) {
	for name, end := range map[string]func(client.Client, *corev1.Secret) error{
		"deleted": func(c client.Client, s *corev1.Secret) error { return c.Delete(t.Context(), s) },
		"replaced": func(c client.Client, s *corev1.Secret) error {
			s.Data = nil
			return c.Update(t.Context(), s)
		},
	} {
		object := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "key"}, Data: map[string][]byte{"key": []byte(strings.Repeat("s3cret", 20))}}
		api := fakeapi.New(object)
		var content weak.Pointer[byte]
		live := interceptor.NewClient(api, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
				require.NoError(t, c.Get(ctx, key, obj))
				content = weak.Make(&obj.(*corev1.Secret).Data["key"][0])
				return nil
			},
		})
		run, key := fakeapi.Runner(api, nil), client.ObjectKeyFromObject(object)
		r := &secret.Reconciler{Runner: run, Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, live)}}
		r.Move = move.Secrets{Client: api, APIReader: api, Provider: providerName}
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
	api := fakeapi.New(host)
	run := fakeapi.Runner(api, nil)
	r := &secret.Reconciler{Runner: run, Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, api)}}
	r.Move = move.Secrets{Client: api, APIReader: api, Provider: providerName}
	for name, needed := range map[string]bool{"robot": true, "rescue": true, "other": false} {
		object := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "bitnami.com/v1alpha1", Kind: "SealedSecret", Name: name, UID: "1"},
		}}}
		require.NoError(t, api.Create(t.Context(), object))
		_, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(object)})
		require.NoError(t, err)
		err = api.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: name + "." + providerName}, &corev1.Secret{})
		assert.Equal(t, needed, err == nil, name)
	}
}

func TestSecretIsProtectedUntilItsLastClusterIsGone(t *testing.T) {
	cluster := &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta("a"), Spec: infrav1.HetznerClusterSpec{HetznerSecretRef: infrav1.HetznerSecretRef{Name: "hetzner"}}}
	otherShard := cluster.DeepCopy()
	cluster.Labels[clusterv1.WatchLabel], otherShard.Name = "mine", "b"
	object := &corev1.Secret{ObjectMeta: fakeapi.Meta("hetzner")}
	object.Labels[caph.SecretLabel], object.Finalizers = "owned", []string{caph.OldSecretFinalizer}
	object.OwnerReferences = []metav1.OwnerReference{{Kind: "HetznerCluster", Name: "a"}}
	api, key := fakeapi.New(cluster, otherShard, object), client.ObjectKeyFromObject(object)
	r := &secret.Reconciler{Runner: fakeapi.Runner(api, nil), Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, api)}}
	r.WatchFilter, r.Move = "mine", move.Secrets{Client: api, APIReader: api, Provider: providerName}
	finalizers := func() []string {
		_, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})
		require.NoError(t, err)
		require.NoError(t, api.Get(t.Context(), key, object))
		return object.Finalizers
	}

	assert.Equal(t, []string{infrav1.SecretFinalizer}, finalizers())
	assert.Empty(t, object.OwnerReferences, "it would be deleted with the cluster")
	require.NoError(t, api.Delete(t.Context(), cluster))
	assert.Equal(t, []string{infrav1.SecretFinalizer}, finalizers())
	require.NoError(t, api.Delete(t.Context(), otherShard))
	assert.Empty(t, finalizers())
}
