package reconcile

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Patch saves what edit changes in obj's metadata and spec, provided that obj is the latest version. It is how an
// intent is saved before it is acted on, however far the cache lags. If edit changes nothing, nothing is sent.
//
// On success, obj has the API server's metadata and spec, and keeps its own status. On failure it is unchanged, and
// IsStale tells whether it was an old version.
func Patch[T client.Object](ctx context.Context, c client.Client, obj T, edit func(T)) error {
	edited := Copy(obj)
	edit(edited)
	if Equal(obj, edited) {
		return nil
	}
	if err := c.Patch(ctx, edited, client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{})); err != nil {
		return asStale(err)
	}
	if status := statusOf(edited); status.IsValid() {
		status.Set(statusOf(obj))
	}
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(edited).Elem())
	return nil
}

// CheckLatest returns a stale error unless each object is the version that the API server has. It comes before
// an act that cannot be undone and that patches none of the objects that it was decided on.
func (r Runner) CheckLatest(ctx context.Context, objects ...client.Object) error {
	for _, obj := range objects {
		latest := Copy(obj)
		if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(obj), latest); err != nil {
			return asStale(err)
		}
		if latest.GetResourceVersion() != obj.GetResourceVersion() {
			return staleError()
		}
	}
	return nil
}

// asStale turns the errors that a lagging cache explains into a wait.
func asStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return staleError()
	}
	return err
}

// statusOf returns an object's field Status, which is not valid if it has none.
func statusOf(obj client.Object) reflect.Value {
	return reflect.ValueOf(obj).Elem().FieldByName("Status")
}
