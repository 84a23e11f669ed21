package networkpolicy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureCompanion keeps or removes the companion of the policy with this key. source is nil if there is none.
func (r *reconciler) ensureCompanion(ctx context.Context, scope clusterset.Scope, key client.ObjectKey, source *networkingv1.NetworkPolicy) (warning, err error) {
	live, err := read(ctx, scope.Target.Cache, client.ObjectKey{Namespace: key.Namespace, Name: netpol.CompanionName(key.Name)})
	if err != nil {
		return nil, err
	}
	if !netpol.OptedIn(source) {
		if live != nil && keyOf(live) == key {
			return nil, remove(ctx, scope.Client, live)
		}
		return nil, nil
	}
	others, err := otherClusters(ctx, scope)
	if err != nil {
		return nil, err
	}
	// The digest in the name makes live ours even without its label and annotation, and its addresses
	// must not be left to go stale.
	translation, err := netpol.Translate(source, live, scope.Target.Name, others)
	if err != nil {
		return nil, err
	}
	if w := translation.Warning; w != nil {
		warning = reconcile.Waitf(w.Reason, "%s", w.Message)
	}
	_, err = write(ctx, scope.Client, live, translation.Companion)
	switch {
	case reconcile.HasReason(err, meshv1.NetworkPolicyRefusedReason):
		var errRemove error
		if live != nil && !netpol.OnlyAdds(live, translation.Companion) {
			errRemove = remove(ctx, scope.Client, live) // There is no other way to withdraw what it allows.
		}
		warn(ctx, scope.Client, source, err, r.Clock.Now())
		return nil, errors.Join(err, errRemove)
	case err == nil && warning != nil && (live == nil || live.Annotations[meshv1.WarningAnnotation] != warning.Error()):
		warn(ctx, scope.Client, source, warning, r.Clock.Now())
	}
	return warning, err
}

func otherClusters(ctx context.Context, scope clusterset.Scope) (others []netpol.Cluster, _ error) {
	for _, member := range scope.Members {
		if member.Name == scope.Target.Name {
			continue
		}
		cluster := netpol.Cluster{Name: member.Name, PodCIDRs: member.PodCIDRs, Unseen: member.State == clusterset.Unseen}
		if member.Cache != nil {
			var namespaces corev1.NamespaceList
			if err := member.Cache.List(ctx, &namespaces); err != nil {
				return nil, fmt.Errorf("listing the namespaces of Cluster %s: %w", member.Name, err)
			}
			cluster.Namespaces = namespaces.Items
			cluster.Pods = func(namespace string, selector labels.Selector) ([]corev1.Pod, error) {
				var pods corev1.PodList
				err := member.Cache.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
				return pods.Items, err
			}
		}
		others = append(others, cluster)
	}
	return others, nil
}

// warn records an event in the member, since a NetworkPolicy has no status. Its name keeps a retry from repeating it.
func warn(ctx context.Context, member client.Client, policy *networkingv1.NetworkPolicy, cause error, at time.Time) {
	p, ok := errors.AsType[*reconcile.WaitError](cause)
	if !ok {
		return
	}
	now := metav1.NewTime(at)
	err := member.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: policy.Namespace, Name: agentconfig.Label(policy.Name, 54, policy.ResourceVersion+p.Message)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy", Namespace: policy.Namespace, Name: policy.Name, UID: policy.UID,
		},
		Type: corev1.EventTypeWarning, Reason: p.Reason, Message: p.Message,
		Source: corev1.EventSource{Component: "werft-mesh"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
	if client.IgnoreAlreadyExists(err) != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot record an event", "NetworkPolicy", client.ObjectKeyFromObject(policy), "message", p.Message)
	}
}

// read returns nil if there is no such policy.
func read(ctx context.Context, from client.Reader, key client.ObjectKey) (*networkingv1.NetworkPolicy, error) {
	return reconcile.Get(ctx, from, key.Namespace, key.Name, &networkingv1.NetworkPolicy{})
}

func listPolicies(ctx context.Context, from client.Reader, options ...client.ListOption) ([]*networkingv1.NetworkPolicy, error) {
	return reconcile.List[*networkingv1.NetworkPolicy](ctx, from, &networkingv1.NetworkPolicyList{}, options...)
}

// write turns live, which may be nil, into desired, and returns what the member then holds.
// It replaces the whole spec: an apply would keep a rule or a selector's label that someone else has added.
func write(ctx context.Context, member client.Client, live, desired *networkingv1.NetworkPolicy) (*networkingv1.NetworkPolicy, error) {
	if live == nil {
		if err := clusterset.Wrote(ctx, "creating", desired, member.Create(ctx, desired)); err != nil {
			return nil, asRefusal(err)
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
	if err := clusterset.Wrote(ctx, "updating", next, member.Update(ctx, next)); err != nil {
		return live, asRefusal(err)
	}
	return next, nil
}

// remove does nothing for nil.
func remove(ctx context.Context, member client.Client, policy *networkingv1.NetworkPolicy) error {
	if policy == nil {
		return nil
	}
	err := member.Delete(ctx, policy, client.Preconditions{UID: &policy.UID})
	return asRefusal(client.IgnoreNotFound(clusterset.Wrote(ctx, "deleting", policy, err)))
}

// asRefusal turns a refusal by validation, a quota or admission control into a WaitError.
func asRefusal(err error) error {
	if isStale(err) {
		return err
	}
	// Only its message tells a webhook that is down, perhaps for hours, from the API server's own trouble.
	webhookDown := apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
	if webhookDown || apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return clusterset.Refusal(meshv1.NetworkPolicyRefusedReason, err)
	}
	return err
}

// isStale reports whether a write failed only because the cache is behind.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
