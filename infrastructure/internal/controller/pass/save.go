package pass

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/cluster-api/util/patch"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Save calls work and then saves what it changed in obj, whether or not it succeeded. owned are the
// conditions that work sets.
func Save(ctx context.Context, c client.Client, obj Object, owned []string, work func() error) (ctrl.Result, error) {
	s := newSaver(c, obj, owned)
	outcome := work()
	return Result(errors.Join(outcome, s.save(ctx)))
}

// saver writes the changes of one pass. Every write has Cluster API go over the Machine and its MachineSet
// again, so it makes as few as it can.
type saver struct {
	client      client.Client
	before, obj Object
	owned       []string
	// observe, unless nil, has status name the object's generation.
	observe func()
}

func newSaver(c client.Client, obj Object, owned []string) saver {
	return saver{client: c, before: Copy(obj), obj: obj, owned: owned}
}

// save writes all of status at once, provided that nobody else has written meanwhile. Cluster API's patch
// helper needs two writes for that, and is kept for merging.
func (s saver) save(ctx context.Context) error {
	s.before.SetResourceVersion(s.obj.GetResourceVersion()) // A Book may have written.
	if reflect.DeepEqual(s.before, s.obj) {
		return nil
	}
	if err := s.saveLocked(ctx); !apierrors.IsConflict(err) {
		return client.IgnoreNotFound(err)
	}
	helper, err := patch.NewHelper(s.before, s.client)
	if err != nil {
		return err
	}
	return ignoreGone(helper.Patch(ctx, s.obj, patch.WithOwnedConditions{Conditions: s.owned}))
}

func (s saver) saveLocked(ctx context.Context) error {
	changes, err := s.diff()
	if err == nil && (changes.Metadata != nil || changes.Spec != nil) {
		written := Copy(s.obj)
		if err := s.client.Patch(ctx, written, client.MergeFromWithOptions(s.before, client.MergeFromWithOptimisticLock{})); err != nil {
			return fmt.Errorf("saving metadata and spec: %w", err)
		}
		s.moveTo(written)
		changes, err = s.diff()
	}
	if err != nil || changes.Status == nil {
		return err
	}
	written := Copy(s.obj)
	body := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, written.GetResourceVersion(), changes.Status)
	if err := s.client.Status().Patch(ctx, written, client.RawPatch(types.MergePatchType, body)); err != nil {
		return fmt.Errorf("saving status: %w", err)
	}
	s.obj.SetResourceVersion(written.GetResourceVersion())
	return nil
}

// moveTo takes the version that our own write made. The pass knew that spec, so its status describes the
// new generation as well.
func (s saver) moveTo(written Object) {
	conditions := s.obj.GetConditions()
	for i := range conditions {
		if conditions[i].ObservedGeneration == s.obj.GetGeneration() {
			conditions[i].ObservedGeneration = written.GetGeneration()
		}
	}
	s.obj.SetConditions(conditions)
	for _, obj := range []Object{s.before, s.obj} {
		obj.SetResourceVersion(written.GetResourceVersion())
		obj.SetGeneration(written.GetGeneration())
	}
	if s.observe != nil {
		s.observe()
	}
}

// mergePatch is a JSON merge patch, in its parts.
type mergePatch struct {
	Metadata, Spec, Status json.RawMessage
}

func (s saver) diff() (changes mergePatch, err error) {
	data, err := client.MergeFrom(s.before).Data(s.obj)
	if err == nil {
		err = json.Unmarshal(data, &changes)
	}
	if err != nil {
		return changes, fmt.Errorf("comparing the object with its last version: %w", err)
	}
	return changes, nil
}

// ignoreGone drops the patch helper's errors for an object that has been deleted meanwhile.
func ignoreGone(err error) error {
	if all, ok := errors.AsType[kerrors.Aggregate](err); ok && kerrors.FilterOut(all, apierrors.IsNotFound) == nil {
		return nil
	}
	return err
}

// Writes remembers the versions that passes have written. A pass over an older one could only repeat those
// writes, and the watch is about to bring another. It saves work, and no pass may rely on it. Nil remembers nothing.
type Writes struct{ versions *cache.Expiring }

// NewWrites returns an empty memory.
func NewWrites() *Writes { return &Writes{versions: cache.NewExpiring()} }

func (w *Writes) note(obj client.Object) {
	if w != nil {
		w.versions.Set(obj.GetUID(), obj.GetResourceVersion(), time.Minute)
	}
}

func (w *Writes) supersede(obj client.Object) bool {
	if w == nil {
		return false
	}
	stored, _ := w.versions.Get(obj.GetUID())
	written, _ := stored.(string)
	order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), written)
	return err == nil && order < 0
}
