package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// saveStatus writes what has changed in obj's status since before, in one request. Cluster API's patch helper
// takes two, shows new conditions beside the old status in between, and each write has the Machine reconciled.
func (r Runner) saveStatus(ctx context.Context, before, obj Object) error {
	stampConditions(before, obj)
	finalized := !obj.GetDeletionTimestamp().IsZero() && len(obj.GetFinalizers()) == 0
	if finalized || sameStatus(before, obj) {
		return nil
	}
	err := r.patchStatus(ctx, before, obj)
	if apierrors.IsConflict(err) {
		err = retry.RetryOnConflict(retry.DefaultRetry, func() error { return r.mergeStatus(ctx, before, obj) })
	}
	if err != nil {
		return client.IgnoreNotFound(fmt.Errorf("saving the status: %w", err))
	}
	logConditions(ctx, before, obj)
	return nil
}

func sameStatus(a, b Object) bool {
	return reflect.DeepEqual(statusOf(a).Interface(), statusOf(b).Interface())
}

// stampConditions corrects the generations and times of the conditions that the steps have set.
func stampConditions(before, obj Object) {
	all := obj.GetConditions()
	for i, condition := range all {
		// Only our own Patch can have raised the generation, so the steps knew the new spec.
		if condition.ObservedGeneration == before.GetGeneration() {
			all[i].ObservedGeneration = obj.GetGeneration()
		}
		// A condition that was set twice may have ended as it began.
		if old := meta.FindStatusCondition(before.GetConditions(), condition.Type); old != nil && old.Status == condition.Status {
			all[i].LastTransitionTime = old.LastTransitionTime
		}
	}
}

// patchStatus sends the difference between two statuses, locked to obj's resourceVersion.
func (r Runner) patchStatus(ctx context.Context, before, obj Object) error {
	old, oldErr := json.Marshal(statusOf(before).Addr().Interface())
	current, currentErr := json.Marshal(statusOf(obj).Addr().Interface())
	diff, diffErr := jsonpatch.CreateMergePatch(old, current)
	kind, kindErr := r.Client.GroupVersionKindFor(obj)
	if err := errors.Join(oldErr, currentErr, diffErr, kindErr); err != nil || string(diff) == "{}" {
		return err
	}
	// Asking for metadata alone spares decoding the whole object.
	saved := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	saved.SetGroupVersionKind(kind)
	body := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, obj.GetResourceVersion(), diff)
	if err := r.Client.Status().Patch(ctx, saved, client.RawPatch(types.MergePatchType, body)); err != nil {
		return err
	}
	obj.SetResourceVersion(saved.ResourceVersion)
	return nil
}

// mergeStatus is patchStatus after someone else has written. A merge patch replaces the whole list of
// conditions, so ours are first applied to the latest list.
func (r Runner) mergeStatus(ctx context.Context, before, obj Object) error {
	latest := Copy(obj)
	if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(obj), latest); err != nil || latest.GetUID() != obj.GetUID() {
		return err
	}
	base, merged := Copy(before), Copy(obj)
	base.SetConditions(latest.GetConditions())
	merged.SetConditions(Copy(latest).GetConditions())
	merged.SetResourceVersion(latest.GetResourceVersion())
	changes, err := conditions.NewPatch(before, obj)
	if err != nil {
		return err
	}
	if err := changes.Apply(merged, conditions.ForceOverwrite(true)); err != nil {
		return err
	}
	if err := r.patchStatus(ctx, base, merged); err != nil {
		return err
	}
	obj.SetResourceVersion(merged.GetResourceVersion())
	return nil
}

// logConditions logs the conditions that have changed. Ready repeats the reason of another, so each reason is logged
// once. During a deletion it repeats the message of Deleting, and is left out.
func logConditions(ctx context.Context, before, obj Object) {
	logged := sets.New[string]()
	if !conditions.IsTrue(before, clusterv1.PausedCondition) {
		logged.Insert(clusterv1.NotPausedReason)
	}
	if conditions.IsTrue(obj, clusterv1.DeletingCondition) && conditions.GetReason(obj, clusterv1.DeletingCondition) != clusterv1.DeletingReason {
		logged.Insert(clusterv1.DeletingReason)
	}
	for _, c := range obj.GetConditions() {
		old := conditions.Get(before, c.Type)
		if logged.Has(c.Reason) || (old != nil && old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message) {
			continue
		}
		logged.Insert(c.Reason)
		ctrl.LoggerFrom(ctx).Info("Condition changed", "type", c.Type, "status", c.Status, "reason", c.Reason, "message", c.Message)
	}
}
