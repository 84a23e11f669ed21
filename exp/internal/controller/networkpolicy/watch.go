package networkpolicy

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/internal/reconcile"
)

// optedInIndex spares a pod's event the policies that did not opt in.
const optedInIndex = "optedIn"

type link = clusterset.Link[client.ObjectKey]

func cacheOptions() cache.Options {
	stripManagedFields := cache.TransformStripManagedFields()
	return cache.Options{DefaultTransform: func(in any) (any, error) {
		if pod, ok := in.(*corev1.Pod); ok {
			return netpol.TrimPod(pod), nil
		}
		return stripManagedFields(in)
	}}
}

func (r *reconciler) watch(ctx context.Context, l *link) error {
	go wait.UntilWithContext(ctx, func(context.Context) { l.Enqueue(leaseKey) }, min(r.PollInterval, leaseCheckInterval))
	return errors.Join(
		l.Cache.IndexField(ctx, &networkingv1.NetworkPolicy{}, optedInIndex, func(obj client.Object) []string {
			if policy, _ := obj.(*networkingv1.NetworkPolicy); netpol.OptedIn(policy) {
				return []string{optedInIndex}
			}
			return nil
		}),
		on(ctx, l, &networkingv1.NetworkPolicy{}, func(before, after *networkingv1.NetworkPolicy) error {
			for _, policy := range []*networkingv1.NetworkPolicy{before, after} {
				if policy != nil {
					l.Enqueue(keyOf(policy))
				}
			}
			if before == nil && keyOf(after).Name != after.Name {
				l.Enqueue(leaseKey) // The agents need the right to delete a new companion.
			}
			return nil
		}),
		on(ctx, l, &corev1.Pod{}, func(before, after *corev1.Pod) error {
			if before != nil && after != nil && samePeer(before, after) {
				return nil
			}
			return r.enqueueElsewhere(ctx, l, func(policy *networkingv1.NetworkPolicy) bool { return netpol.MaySelect(policy, before, after) })
		}),
		on(ctx, l, &corev1.Namespace{}, func(_, after *corev1.Namespace) error {
			all, err := r.declarations(ctx, l.Mesh)
			for _, declared := range all {
				if after == nil || declared.Spec.TargetNamespace == after.Name {
					l.Enqueue(copyKey(declared))
				}
			}
			return errors.Join(err, r.enqueueElsewhere(ctx, l, func(*networkingv1.NetworkPolicy) bool { return true }))
		}),
	)
}

func on[T client.Object](ctx context.Context, l *link, kind T, changed func(before, after T) error) error {
	return l.On(ctx, kind, func(before, after client.Object) {
		typedBefore, _ := before.(T)
		typedAfter, _ := after.(T)
		if err := changed(typedBefore, typedAfter); err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot find the policies that a change concerns")
		}
	})
}

// samePeer compares trimmed pods. Most of a pod's changes leave them equal.
func samePeer(a, b *corev1.Pod) bool {
	return maps.Equal(a.Labels, b.Labels) && slices.Equal(a.Status.PodIPs, b.Status.PodIPs) &&
		equality.Semantic.DeepEqual(a.Spec.Containers, b.Spec.Containers)
}

// enqueueElsewhere asks for the companions in the other members that a change in this one concerns.
func (r *reconciler) enqueueElsewhere(ctx context.Context, l *link, concerns func(*networkingv1.NetworkPolicy) bool) error {
	var errs []error
	for _, member := range l.View().Members {
		if member.Name == l.Member.Name || member.Sight != clusterset.InSight {
			continue
		}
		var policies networkingv1.NetworkPolicyList
		errs = append(errs, member.Cache.List(ctx, &policies, client.MatchingFields{optedInIndex: optedInIndex}, client.UnsafeDisableDeepCopy))
		for i := range policies.Items {
			if policy := &policies.Items[i]; concerns(policy) {
				r.tracker.Enqueue(client.ObjectKey{Namespace: l.Mesh.Namespace, Name: member.Name}, client.ObjectKeyFromObject(policy))
			}
		}
	}
	return errors.Join(errs...)
}

// keys includes the source of every companion, so one that outlived it while nobody watched is found.
func (r *reconciler) keys(ctx context.Context, pass clusterset.Pass) (keys []client.ObjectKey, _ error) {
	var policies networkingv1.NetworkPolicyList
	errPolicies := pass.Target.Cache.List(ctx, &policies, client.UnsafeDisableDeepCopy)
	for i := range policies.Items {
		keys = append(keys, keyOf(&policies.Items[i]))
	}
	all, errDeclared := r.declarations(ctx, client.ObjectKeyFromObject(pass.Mesh))
	for _, declared := range all {
		keys = append(keys, copyKey(declared))
	}
	return append(keys, leaseKey), errors.Join(errPolicies, errDeclared)
}

func (r *reconciler) declarations(ctx context.Context, mesh client.ObjectKey) ([]*meshv1.ClusterMeshNetworkPolicy, error) {
	all, err := reconcile.List[*meshv1.ClusterMeshNetworkPolicy](ctx, r.Cache, &meshv1.ClusterMeshNetworkPolicyList{}, client.InNamespace(mesh.Namespace))
	return slices.DeleteFunc(all, func(d *meshv1.ClusterMeshNetworkPolicy) bool { return d.Spec.MeshRef.Name != mesh.Name }), err
}

// keyOf is a policy's own key, or for a companion that of its source.
func keyOf(policy *networkingv1.NetworkPolicy) client.ObjectKey {
	if source, isCompanion := netpol.SourceOf(policy); isCompanion {
		return client.ObjectKey{Namespace: policy.Namespace, Name: source}
	}
	return client.ObjectKeyFromObject(policy)
}

func copyKey(declared *meshv1.ClusterMeshNetworkPolicy) client.ObjectKey {
	return client.ObjectKey{Namespace: declared.Spec.TargetNamespace, Name: declared.Name}
}
