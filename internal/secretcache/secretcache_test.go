package secretcache

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

var key = client.ObjectKey{Namespace: "team", Name: "token"}

type fixture struct {
	*Cache
	t        *testing.T
	api      client.WithWatch
	secret   *corev1.Secret
	requests atomic.Int32
	// beforeReply runs after the API server has read the Secret.
	beforeReply func()
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, api: fake.NewClientBuilder().Build(), beforeReply: func() {}, secret: &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: map[string][]byte{"key": []byte("first")},
	}}
	require.NoError(t, f.api.Create(t.Context(), f.secret))
	f.Cache = New(f.api, interceptor.NewClient(f.api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			f.requests.Add(1)
			defer f.beforeReply()
			return c.Get(ctx, key, obj)
		},
	}))
	return f
}

func (f *fixture) value() string {
	secret, err := f.Get(f.t.Context(), key)
	assert.NoError(f.t, err)
	return string(secret.Data["key"])
}

func (f *fixture) change() {
	f.secret.Data["key"] = []byte("second")
	require.NoError(f.t, f.api.Update(f.t.Context(), f.secret))
}

func (f *fixture) delete() { require.NoError(f.t, f.api.Delete(f.t.Context(), f.secret)) }

func TestEachVersionIsReadOnce(t *testing.T) {
	f := newFixture(t)
	assert.Equal(t, []string{"first", "first"}, []string{f.value(), f.value()})
	f.change()
	assert.Equal(t, []string{"second", "second"}, []string{f.value(), f.value()})
	assert.EqualValues(t, 2, f.requests.Load())
}

func TestOnlyReadersOfOneVersionShareARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, reply := newFixture(t), make(chan struct{})
		f.beforeReply = func() { <-reply }
		var readers sync.WaitGroup
		expect := func(want string) {
			for range 5 {
				readers.Go(func() { assert.Equal(t, want, f.value()) })
			}
			synctest.Wait()
		}
		expect("first")
		f.change()
		expect("second")
		close(reply)
		readers.Wait()
		assert.EqualValues(t, 2, f.requests.Load())
	})
}

func TestDataLeavesMemoryWithItsVersion(t *testing.T) {
	for name, end := range map[string]func(*fixture){"changed": (*fixture).change, "deleted": (*fixture).delete} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.value()
			f.Evict(t.Context(), key)
			assert.Equal(t, 1, f.recent.Len(), "it is current")
			end(f)
			f.Evict(t.Context(), key)
			assert.Zero(t, f.recent.Len())
		})
		t.Run(name+" during the read", func(t *testing.T) {
			f := newFixture(t)
			f.beforeReply = func() { end(f); f.Evict(t.Context(), key) }
			f.value()
			assert.Zero(t, f.recent.Len())
		})
	}
}

func TestOnlyGetOrReadLooksPastTheInformer(t *testing.T) {
	f := newFixture(t)
	f.informer = fake.NewClientBuilder().Build()
	_, err := f.Get(t.Context(), key)
	assert.True(t, apierrors.IsNotFound(err))
	assert.Zero(t, f.requests.Load())

	secret, err := f.GetOrRead(t.Context(), key)
	require.NoError(t, err)
	assert.Equal(t, f.secret.Data, secret.Data)
	f.delete()
	_, err = f.GetOrRead(t.Context(), key)
	assert.True(t, apierrors.IsNotFound(err))
}

func TestMemoryIsBounded(t *testing.T) {
	everything := interceptor.NewClient(nil, interceptor.Funcs{
		Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
			return nil
		},
	})
	c := New(everything, everything)
	for i := range capacity + 1 {
		_, err := c.Get(t.Context(), client.ObjectKey{Name: fmt.Sprint(i)})
		require.NoError(t, err)
	}
	assert.Equal(t, capacity, c.recent.Len())
}
