package released

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	patience = 5 * time.Minute
	tick     = 250 * time.Millisecond
)

func describe(obj *unstructured.Unstructured) string {
	return obj.GetKind() + " " + client.ObjectKeyFromObject(obj).String()
}

func fetch(ctx context.Context, c client.Reader, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	now := &unstructured.Unstructured{}
	now.SetGroupVersionKind(obj.GroupVersionKind())
	return now, c.Get(ctx, client.ObjectKeyFromObject(obj), now)
}

func current(tb testing.TB, c client.Reader, obj *unstructured.Unstructured) *unstructured.Unstructured {
	tb.Helper()
	now, err := fetch(tb.Context(), c, obj)
	require.NoError(tb, err, describe(obj))
	return now
}

// MarkUnobserved sets observedGeneration of the objects' Ready condition to one that they never reach. The stored
// objects are Ready already, so only this lets AwaitReady tell that a controller has looked at them. Zero would not
// do: werft-hetzner takes such a condition for CAPH's, and adopts the object.
func (o Objects) MarkUnobserved(tb testing.TB, c client.Client) {
	tb.Helper()
	require.NotEmpty(tb, o)
	for _, obj := range o {
		all, err := conditions.UnstructuredGetAll(obj)
		require.NoError(tb, err)
		i := slices.IndexFunc(all, func(c metav1.Condition) bool { return c.Type == clusterv1.ReadyCondition })
		require.GreaterOrEqual(tb, i, 0, "%s has no Ready condition", describe(obj))
		patch := fmt.Appendf(nil, `[{"op": "add", "path": "/status/conditions/%d/observedGeneration", "value": 1000000}]`, i)
		require.NoError(tb, c.Status().Patch(tb.Context(), obj.DeepCopy(), client.RawPatch(types.JSONPatchType, patch)))
	}
}

// AwaitReady waits until each object is Ready for its current generation.
func (o Objects) AwaitReady(tb testing.TB, c client.Reader) {
	tb.Helper()
	for _, obj := range o {
		require.EventuallyWithT(tb, func(t *assert.CollectT) {
			now, err := fetch(tb.Context(), c, obj)
			require.NoError(t, err)
			ready, err := conditions.UnstructuredGet(now, clusterv1.ReadyCondition)
			require.NoError(t, err)
			require.NotNil(t, ready)
			assert.Equal(t, metav1.ConditionTrue, ready.Status, "%s: %s", ready.Reason, ready.Message)
			assert.Equal(t, now.GetGeneration(), ready.ObservedGeneration)
		}, patience, tick, describe(obj))
	}
}

// AssertKept checks that no object is replaced, deleted or changed outside its status. Labels, annotations and
// finalizers may have been added, and so may fields of an annotation that holds JSON.
func (o Objects) AssertKept(tb testing.TB, c client.Reader) {
	tb.Helper()
	for _, obj := range o {
		now, name := current(tb, c, obj), describe(obj)
		assert.Equal(tb, obj.GetUID(), now.GetUID(), name)
		assert.Equal(tb, obj.GetGeneration(), now.GetGeneration(), "generation of %s", name)
		assert.Nil(tb, now.GetDeletionTimestamp(), name)
		assert.Equal(tb, obj.GetOwnerReferences(), now.GetOwnerReferences(), name)
		assert.Subset(tb, now.GetFinalizers(), obj.GetFinalizers(), name)
		assert.Subset(tb, now.GetLabels(), obj.GetLabels(), name)
		for key, was := range obj.GetAnnotations() {
			if assert.Contains(tb, now.GetAnnotations(), key, name) {
				assertExtends(tb, now.GetAnnotations()[key], was, "annotation "+key+" of "+name)
			}
		}
		for field, was := range obj.Object {
			if field != "metadata" && field != "status" {
				assert.Equal(tb, was, now.Object[field], "%s of %s", field, name)
			}
		}
	}
}

// assertExtends checks that is equals was, or is a JSON object with all that was has.
func assertExtends(tb testing.TB, is, was, what string) {
	tb.Helper()
	var isFields, wasFields map[string]json.RawMessage
	if json.Unmarshal([]byte(is), &isFields) != nil || json.Unmarshal([]byte(was), &wasFields) != nil {
		assert.Equal(tb, was, is, what)
		return
	}
	for name, value := range wasFields {
		assertExtends(tb, string(isFields[name]), string(value), name+" in "+what)
	}
}

// Delete deletes the objects, and does not wait.
func (o Objects) Delete(tb testing.TB, c client.Client) {
	tb.Helper()
	for _, obj := range o {
		require.NoError(tb, client.IgnoreNotFound(c.Delete(tb.Context(), obj.DeepCopy())), describe(obj))
	}
}

// Finalize removes the objects' finalizers, in place of Cluster API's controllers.
func (o Objects) Finalize(tb testing.TB, c client.Client) {
	tb.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))
	for _, obj := range o {
		require.NoError(tb, client.IgnoreNotFound(c.Patch(tb.Context(), obj.DeepCopy(), patch)), describe(obj))
	}
}

// AwaitGone waits until none of the objects is left.
func (o Objects) AwaitGone(tb testing.TB, c client.Reader) {
	tb.Helper()
	for _, obj := range o {
		require.EventuallyWithT(tb, func(t *assert.CollectT) {
			now, err := fetch(tb.Context(), c, obj)
			assert.True(t, apierrors.IsNotFound(err), "still there: %v %v", now.GetFinalizers(), now.Object["status"])
		}, patience, tick, describe(obj))
	}
}
