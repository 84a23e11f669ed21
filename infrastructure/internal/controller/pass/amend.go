package pass

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/hold"
)

var errOutdated = errors.New("the object has changed since it was read")

// Amend saves, now, what edit changes in the metadata and spec of obj, provided that obj is the latest
// version. That makes it safe to act on afterwards, however far the cache lags. If obj is outdated, the
// result is a brief hold, and obj is to be thrown away.
//
// The API server's answer replaces obj, status included. Inside Run, amend a copy.
func Amend[T client.Object](ctx context.Context, c client.Client, obj T, edit func(T)) error {
	before := Copy(obj)
	edit(obj)
	if equality.Semantic.DeepEqual(before, obj) {
		return nil
	}
	return outdated(c.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// Current comes before a step that cannot be undone and writes none of the objects that it was decided on. It
// returns Amend's hold unless each is the version that live shows.
func Current(ctx context.Context, live client.Reader, objects ...client.Object) error {
	for _, obj := range objects {
		latest := Copy(obj)
		if err := live.Get(ctx, client.ObjectKeyFromObject(obj), latest); err != nil {
			return outdated(err)
		}
		if latest.GetResourceVersion() != obj.GetResourceVersion() {
			return outdatedHold()
		}
	}
	return nil
}

// Copy returns a deep copy of an object.
func Copy[T client.Object](obj T) T {
	copied, _ := obj.DeepCopyObject().(T)
	return copied
}

// Only returns those of an object's labels or annotations that have one of the keys, for a cache to keep.
// Amend can add to what is left, and sends nothing about the rest.
func Only(all map[string]string, keys ...string) (kept map[string]string) {
	for _, key := range keys {
		if value, has := all[key]; has {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// outdated turns the errors that a lagging cache explains into a hold. The watch brings the next pass.
func outdated(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return outdatedHold()
	}
	return err
}

func outdatedHold() *hold.Hold {
	return &hold.Hold{Reason: "Outdated", Message: errOutdated.Error(), After: 5 * time.Second, Brief: true, Cause: errOutdated}
}
