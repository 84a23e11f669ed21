// Package backuptest backs up a namespace and restores it as a tool such as Velero does: without status,
// with new UIDs, and without the objects that were being deleted.
package backuptest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Backup holds the objects of some kinds in one namespace.
type Backup struct {
	// Objects are in the order of their kinds.
	Objects []client.Object

	client    client.Client
	namespace string
	kinds     []client.ObjectList
}

// Take saves the objects of the kinds, which are given as empty lists, owners before their dependents.
func Take(tb testing.TB, c client.Client, namespace string, kinds ...client.ObjectList) Backup {
	tb.Helper()
	b := Backup{client: c, namespace: namespace, kinds: kinds}
	b.Objects = slices.DeleteFunc(b.list(tb), func(obj client.Object) bool { return !obj.GetDeletionTimestamp().IsZero() })
	return b
}

func (b Backup) list(tb testing.TB) (objects []client.Object) {
	tb.Helper()
	for _, kind := range b.kinds {
		list := kind.DeepCopyObject().(client.ObjectList)
		require.NoError(tb, b.client.List(tb.Context(), list, client.InNamespace(b.namespace)))
		require.NoError(tb, meta.EachListItem(list, func(item runtime.Object) error {
			objects = append(objects, item.(client.Object))
			return nil
		}))
	}
	return objects
}

// Clear removes the present objects of the backup's kinds without finalizing them, as the loss of the
// management cluster does. No controller may be running.
func (b Backup) Clear(tb testing.TB) {
	tb.Helper()
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	for _, obj := range b.list(tb) {
		require.NoError(tb, client.IgnoreNotFound(b.client.Patch(tb.Context(), obj, noFinalizers)))
		require.NoError(tb, client.IgnoreNotFound(b.client.Delete(tb.Context(), obj)))
	}
}

// Restore creates the saved objects in order, and calls created after each. Owner references get the
// new UIDs.
func (b Backup) Restore(tb testing.TB, created func(client.Object)) {
	tb.Helper()
	uids := map[types.UID]types.UID{}
	for _, saved := range b.Objects {
		obj := saved.DeepCopyObject().(client.Object)
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetManagedFields(nil)
		owners := obj.GetOwnerReferences()
		for i, owner := range owners {
			if uid, restored := uids[owner.UID]; restored {
				owners[i].UID = uid
			}
		}
		obj.SetOwnerReferences(owners)
		require.NoError(tb, b.client.Create(tb.Context(), obj))
		uids[saved.GetUID()] = obj.GetUID()
		created(obj)
	}
}
