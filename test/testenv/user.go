package testenv

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const tick = 100 * time.Millisecond

// User works on an API server beside a manager, and fails the test if that does not succeed.
type User struct {
	tb     testing.TB
	client client.Client
}

// User returns an administrator for one test.
func (e *Env) User(tb testing.TB) User { return User{tb: tb, client: e.Client} }

// Create creates objects in order.
func (u User) Create(objects ...client.Object) {
	u.tb.Helper()
	for _, obj := range objects {
		require.NoError(u.tb, u.client.Create(u.tb.Context(), obj))
	}
}

// Delete deletes objects in order.
func (u User) Delete(objects ...client.Object) {
	u.tb.Helper()
	for _, obj := range objects {
		require.NoError(u.tb, u.client.Delete(u.tb.Context(), obj))
	}
}

// Reread fills obj, whose name is set, from the server.
func (u User) Reread(obj client.Object) error { return Reread(u.tb.Context(), u.client, obj) }

// Reread clears obj before it reads it, since decoding keeps the fields that the server no longer has.
func Reread(ctx context.Context, c client.Reader, obj client.Object) error {
	key := client.ObjectKeyFromObject(obj)
	reflect.ValueOf(obj).Elem().SetZero()
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return c.Get(ctx, key, obj)
}

// Edit reads obj, runs change and writes it, and starts again if a manager has written in between.
func (u User) Edit(obj client.Object, change func()) {
	u.tb.Helper()
	require.NoError(u.tb, retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: tick}, func() error {
		require.NoError(u.tb, u.Reread(obj))
		change()
		return u.client.Update(u.tb.Context(), obj)
	}))
}

// AwaitGone waits until the server has none of the objects.
func (u User) AwaitGone(objects ...client.Object) {
	u.tb.Helper()
	for _, obj := range objects {
		require.EventuallyWithT(u.tb, func(c *assert.CollectT) {
			assert.True(c, apierrors.IsNotFound(u.Reread(obj)), "%T %s is still there: %v", obj, obj.GetName(), obj)
		}, patience, tick)
	}
}
