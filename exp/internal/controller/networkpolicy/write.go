package networkpolicy

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// read returns nil if there is no such policy.
func read(ctx context.Context, from client.Reader, key client.ObjectKey) (*networkingv1.NetworkPolicy, error) {
	policy := &networkingv1.NetworkPolicy{}
	if err := from.Get(ctx, key, policy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return policy, nil
}

// write turns live, which may be nil, into desired, and returns what the member then holds.
// It replaces the whole spec: an apply would keep a rule or a selector's label that someone else has added.
func write(ctx context.Context, member client.Client, live, desired *networkingv1.NetworkPolicy) (*networkingv1.NetworkPolicy, error) {
	if live == nil {
		if err := member.Create(ctx, desired); err != nil {
			return nil, explain(err, "creating", desired)
		}
		return desired, nil
	}
	next := &networkingv1.NetworkPolicy{TypeMeta: live.TypeMeta, ObjectMeta: *live.ObjectMeta.DeepCopy(), Spec: desired.Spec}
	maps.DeleteFunc(next.Annotations, func(key, _ string) bool {
		return key == meshv1.PeerClustersAnnotation || key == meshv1.WarningAnnotation
	})
	next.Labels, next.Annotations = labels.Merge(next.Labels, desired.Labels), labels.Merge(next.Annotations, desired.Annotations)
	if desired.OwnerReferences != nil {
		next.OwnerReferences = desired.OwnerReferences
	}
	if equality.Semantic.DeepEqual(live, next) {
		return live, nil
	}
	if err := member.Update(ctx, next); err != nil {
		return live, explain(err, "updating", desired)
	}
	return next, nil
}

// remove does nothing for nil.
func remove(ctx context.Context, member client.Client, policy *networkingv1.NetworkPolicy) error {
	if policy == nil {
		return nil
	}
	if err := member.Delete(ctx, policy, client.Preconditions{UID: &policy.UID}); client.IgnoreNotFound(err) != nil {
		return explain(err, "deleting", policy)
	}
	return nil
}

// explain tells a refusal, by validation, a quota or admission control, from a failure that may pass.
func explain(err error, action string, policy *networkingv1.NetworkPolicy) error {
	err = fmt.Errorf("%s NetworkPolicy %s: %w", action, client.ObjectKeyFromObject(policy), err)
	if isStale(err) {
		return err
	}
	// Only its message tells a webhook that is down, perhaps for hours, from the API server's own trouble.
	webhookDown := apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
	if webhookDown || apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return reconcile.Waitf(meshv1.NetworkPolicyRefusedReason, "%.900s", err.Error())
	}
	return err
}

// isStale reports whether a write failed only because the cache is behind.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
