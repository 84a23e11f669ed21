package services

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/coredns"
	"github.com/werft-capi/werft/exp/internal/mcs"
)

// EndpointSlices are indexed by the name of their Service, or of their import if they are ours.
const (
	byService = "service"
	byImport  = "import"
)

type link = clusterset.Link[client.ObjectKey]

// cacheOptions hand out the cache's own objects, so everything is copied before it is changed or sent.
func cacheOptions() cache.Options {
	deployed := cache.ByObject{Field: fields.SelectorFromSet(fields.Set{"metadata.namespace": metav1.NamespaceSystem, "metadata.name": coredns.Name})}
	granted := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", coredns.RoleName)}
	agents := cache.ByObject{
		Field: fields.OneTermEqualSelector("metadata.namespace", agentconfig.Namespace),
		Label: labels.SelectorFromSet(agentconfig.PodLabels(agentconfig.Name)),
	}
	return cache.Options{
		DefaultUnsafeDisableDeepCopy: new(true),
		DefaultTransform:             trim,
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.Deployment{}: deployed, &corev1.ConfigMap{}: deployed, &rbacv1.ClusterRole{}: granted, &rbacv1.ClusterRoleBinding{}: granted,
			&corev1.Pod{}: agents,
		},
	}
}

// trim drops what is not read from the objects that are never written back.
func trim(in any) (any, error) {
	obj, ok := in.(client.Object)
	if !ok {
		return in, nil
	}
	obj.SetManagedFields(nil)
	if mcs.Ours(obj) {
		return obj, nil
	}
	switch obj := obj.(type) {
	case *corev1.Namespace:
		obj.Labels, obj.Annotations = nil, nil
	case *corev1.Node:
		ready := slices.DeleteFunc(slices.Clone(obj.Status.Conditions), func(c corev1.NodeCondition) bool { return c.Type != corev1.NodeReady })
		obj.Annotations, obj.Status = nil, corev1.NodeStatus{Addresses: obj.Status.Addresses, Conditions: ready}
	case *corev1.Pod:
		obj.Spec, obj.Status = corev1.PodSpec{NodeName: obj.Spec.NodeName}, corev1.PodStatus{Conditions: obj.Status.Conditions}
	case *corev1.Service:
		obj.Labels, obj.Annotations, obj.OwnerReferences, obj.Spec.Selector, obj.Status = nil, nil, nil, nil, corev1.ServiceStatus{}
	case *discoveryv1.EndpointSlice:
		obj.Labels = map[string]string{discoveryv1.LabelServiceName: obj.Labels[discoveryv1.LabelServiceName]}
		obj.Annotations, obj.OwnerReferences = nil, nil
		for i := range obj.Endpoints {
			obj.Endpoints[i].TargetRef, obj.Endpoints[i].Hints = nil, nil
		}
	}
	return obj, nil
}

// keyOf returns the name in the set that an object bears on.
func keyOf(obj client.Object) client.ObjectKey {
	key := client.ObjectKeyFromObject(obj)
	switch obj := obj.(type) {
	case *corev1.Service:
		if mcs.Ours(obj) {
			key.Name = obj.Annotations[mcs.ImportAnnotation]
		}
	case *discoveryv1.EndpointSlice:
		if key.Name = obj.Labels[discoveryv1.LabelServiceName]; mcs.Ours(obj) {
			key.Name = obj.Labels[mcsv1.LabelServiceName]
		}
	}
	return key
}

func watch(ctx context.Context, l *link) error {
	index := func(name string, ours bool) error {
		return l.Cache.IndexField(ctx, &discoveryv1.EndpointSlice{}, name, func(slice client.Object) []string {
			if mcs.Ours(slice) != ours {
				return nil
			}
			return []string{keyOf(slice).Name}
		})
	}
	// each calls changed for an object as it was and as it is, since an edit may move it to another key.
	each := func(kind client.Object, changed func(client.Object)) error {
		return l.On(ctx, kind, func(before, after client.Object) {
			for _, obj := range []client.Object{before, after} {
				if obj != nil {
					changed(obj)
				}
			}
		})
	}
	dns := func(client.Object) { l.Enqueue(dnsKey) }
	return errors.Join(
		index(byService, false), index(byImport, true),
		watchTunnels(ctx, l),
		l.On(ctx, &mcsv1.ServiceExport{}, func(before, after client.Object) { exportChanged(l, before, after) }),
		l.On(ctx, &corev1.Namespace{}, func(before, after client.Object) {
			if after != nil && (before == nil || before.GetUID() != after.GetUID()) {
				namespaceChanged(ctx, l, after.GetName())
			}
		}),
		each(&mcsv1.ServiceImport{}, func(imp client.Object) { l.Enqueue(keyOf(imp)) }),
		each(&corev1.Service{}, func(service client.Object) {
			backendChanged(ctx, l, service)
			if !mcs.Ours(service) && strings.HasPrefix(service.GetName(), mcs.DerivedPrefix) {
				namespaceChanged(ctx, l, service.GetNamespace()) // It may stand in some import's way.
			}
		}),
		each(&discoveryv1.EndpointSlice{}, func(slice client.Object) { backendChanged(ctx, l, slice) }),
		each(&appsv1.Deployment{}, dns), each(&corev1.ConfigMap{}, dns), each(&rbacv1.ClusterRole{}, dns), each(&rbacv1.ClusterRoleBinding{}, dns),
	)
}

func exportChanged(l *link, before, after client.Object) {
	switch {
	case before == nil:
		l.EnqueueEverywhere(keyOf(after))
	case after == nil || before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration():
		l.EnqueueEverywhere(keyOf(before))
	default:
		l.Enqueue(keyOf(after)) // Its status concerns no other member.
	}
}

// backendChanged handles a Service or an EndpointSlice. Most are not exported, and cause no work.
func backendChanged(ctx context.Context, l *link, obj client.Object) {
	key := keyOf(obj)
	if mcs.Ours(obj) {
		l.Enqueue(key)
	} else if export, err := find[mcsv1.ServiceExport](ctx, l.Cache, key); export != nil || err != nil {
		l.EnqueueEverywhere(key)
	}
}

// namespaceChanged queues all of a namespace's names in this member.
func namespaceChanged(ctx context.Context, l *link, namespace string) {
	found := keySet{}
	// A cache that has synced does not fail.
	_ = found.addExports(ctx, l.View(), client.InNamespace(namespace))
	_ = found.add(ctx, l.Cache, &mcsv1.ServiceImportList{}, client.InNamespace(namespace))
	for key := range found {
		l.Enqueue(key)
	}
}

// keys returns every name that is exported anywhere, or of which the target has a trace.
func keys(ctx context.Context, pass clusterset.Pass) ([]client.ObjectKey, error) {
	found := keySet{}
	err := errors.Join(
		found.addExports(ctx, pass.View),
		found.add(ctx, pass.Target.Cache, &mcsv1.ServiceImportList{}),
		found.add(ctx, pass.Target.Cache, &corev1.ServiceList{}, client.HasLabels{mcs.ImportedLabel}),
		found.add(ctx, pass.Target.Cache, &discoveryv1.EndpointSliceList{}, client.MatchingLabels{discoveryv1.LabelManagedBy: mcs.SliceManager}),
	)
	return slices.AppendSeq([]client.ObjectKey{dnsKey}, maps.Keys(found)), err
}

type keySet map[client.ObjectKey]struct{}

func (s keySet) add(ctx context.Context, cache client.Reader, list client.ObjectList, options ...client.ListOption) error {
	if err := cache.List(ctx, list, options...); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		if obj, ok := item.(client.Object); ok {
			s[keyOf(obj)] = struct{}{}
		}
		return nil
	})
}

func (s keySet) addExports(ctx context.Context, view clusterset.View, options ...client.ListOption) error {
	var errs []error
	for _, member := range view.Members {
		if member.Cache != nil {
			errs = append(errs, s.add(ctx, member.Cache, &mcsv1.ServiceExportList{}, options...))
		}
	}
	return errors.Join(errs...)
}
