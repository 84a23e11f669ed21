package reconcile

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Copy returns a deep copy of an object or a list.
func Copy[T runtime.Object](obj T) T {
	copied, _ := obj.DeepCopyObject().(T)
	return copied
}

// Equal is Kubernetes' semantic equality. It tries the stricter one first, which takes a fraction of the time.
func Equal[T any](a, b T) bool { return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b) }

// Get reads an object into obj and returns it, or returns nil if there is none.
func Get[T client.Object](ctx context.Context, c client.Reader, namespace, name string, obj T, opts ...client.GetOption) (T, error) {
	var none T
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj, opts...); err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// GetShared is Get without a deep copy. The object shares its content with the cache, and must not be changed.
func GetShared[T client.Object](ctx context.Context, c client.Reader, namespace, name string, obj T) (T, error) {
	return Get(ctx, c, namespace, name, obj, client.UnsafeDisableDeepCopy)
}

// List returns the objects of list's kind that the options select. It leaves list empty.
func List[T client.Object](ctx context.Context, c client.Reader, list client.ObjectList, opts ...client.ListOption) ([]T, error) {
	list = Copy(list)
	if err := c.List(ctx, list, opts...); err != nil {
		return nil, err
	}
	var items []T
	err := meta.EachListItem(list, func(obj runtime.Object) error {
		if item, ok := obj.(T); ok {
			items = append(items, item)
		}
		return nil
	})
	return items, err
}

// KeepKeys returns the labels or annotations that have one of the keys, for a cache transform. Patch can add
// to what is left, and sends nothing about the rest.
func KeepKeys(all map[string]string, keys ...string) (kept map[string]string) {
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
