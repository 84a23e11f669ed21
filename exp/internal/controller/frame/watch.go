package frame

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// Dependent is an object that names a Headscale.
type Dependent interface {
	client.Object
	HeadscaleName() string
}

// IgnoreStatus drops the events that only a write to status causes.
func IgnoreStatus() builder.Predicates {
	return builder.WithPredicates(predicate.Or[client.Object](
		predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{},
	))
}

// Enqueue wakes those objects of list's kind, in the namespace of a changed object, that are concerned by it.
func Enqueue[T client.Object](cache client.Reader, list client.ObjectList, concerns func(candidate T, changed client.Object) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) []ctrl.Request {
		candidates, err := List[T](ctx, cache, list, changed.GetNamespace())
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot map an event; the next poll makes up for it")
		}
		var requests []ctrl.Request
		for _, candidate := range candidates {
			if concerns(candidate, changed) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(candidate)})
			}
		}
		return requests
	})
}

// EnqueueDependents wakes the objects of list's kind that name a changed Headscale.
func EnqueueDependents(cache client.Reader, list client.ObjectList) handler.EventHandler {
	return Enqueue(cache, list, func(d Dependent, h client.Object) bool { return d.HeadscaleName() == h.GetName() })
}

// List returns the objects of list's kind in a namespace. It leaves list empty.
func List[T client.Object](ctx context.Context, c client.Reader, list client.ObjectList, namespace string) ([]T, error) {
	list, _ = list.DeepCopyObject().(client.ObjectList)
	if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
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

// Dependents returns the objects of list's kind that name a Headscale.
func Dependents[T Dependent](ctx context.Context, c client.Reader, list client.ObjectList, headscale client.ObjectKey) ([]T, error) {
	items, err := List[T](ctx, c, list, headscale.Namespace)
	return slices.DeleteFunc(items, func(item T) bool { return item.HeadscaleName() != headscale.Name }), err
}

// InheritedLabels returns the labels that keep a child with the manager of its parent.
func InheritedLabels(parent client.Object) map[string]string {
	labels := map[string]string{}
	if value, ok := parent.GetLabels()[clusterv1.WatchLabel]; ok {
		labels[clusterv1.WatchLabel] = value
	}
	return labels
}
