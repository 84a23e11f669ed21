package networkpolicy

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureCompanion keeps or removes the companion of the policy with this key. source is nil if there is none.
func ensureCompanion(ctx context.Context, pass clusterset.Pass, key client.ObjectKey, source *networkingv1.NetworkPolicy) (warning, err error) {
	live, err := read(ctx, pass.Target.Cache, client.ObjectKey{Namespace: key.Namespace, Name: netpol.CompanionName(key.Name)})
	if err != nil {
		return nil, err
	}
	if !netpol.OptedIn(source) {
		if live != nil && keyOf(live) == key {
			return nil, remove(ctx, pass.Client, live)
		}
		return nil, nil
	}
	others, err := otherClusters(ctx, pass)
	if err != nil {
		return nil, err
	}
	// The digest in the name makes live ours even without its marks, and its addresses must not be left to go stale.
	translation, err := netpol.Translate(source, live, pass.Target.Name, others)
	if err != nil {
		return nil, err
	}
	if w := translation.Warning; w != nil {
		warning = reconcile.Waitf(w.Reason, "%s", w.Message)
	}
	_, err = write(ctx, pass.Client, live, translation.Companion)
	switch {
	case reconcile.HasReason(err, meshv1.NetworkPolicyRefusedReason):
		var errRemove error
		if live != nil && !netpol.OnlyAdds(live, translation.Companion) {
			errRemove = remove(ctx, pass.Client, live) // There is no other way to withdraw what it allows.
		}
		warn(ctx, pass.Client, source, err)
		return nil, errors.Join(err, errRemove)
	case err == nil && warning != nil && (live == nil || live.Annotations[meshv1.WarningAnnotation] != warning.Error()):
		warn(ctx, pass.Client, source, warning)
	}
	return warning, err
}

func otherClusters(ctx context.Context, pass clusterset.Pass) (others []netpol.Cluster, _ error) {
	for _, member := range pass.Members {
		if member.Name == pass.Target.Name {
			continue
		}
		cluster := netpol.Cluster{Name: member.Name, PodCIDRs: member.PodCIDRs, Unseen: member.Sight == clusterset.Unseen}
		if member.Cache != nil {
			var namespaces corev1.NamespaceList
			if err := member.Cache.List(ctx, &namespaces, client.UnsafeDisableDeepCopy); err != nil {
				return nil, fmt.Errorf("listing the namespaces of Cluster %s: %w", member.Name, err)
			}
			cluster.Namespaces = namespaces.Items
			cluster.Pods = func(namespace string, selector labels.Selector) ([]corev1.Pod, error) {
				var pods corev1.PodList
				err := member.Cache.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector}, client.UnsafeDisableDeepCopy)
				return pods.Items, err
			}
		}
		others = append(others, cluster)
	}
	return others, nil
}

// warn records an event in the member, since a NetworkPolicy has no status. Its name keeps a retry from repeating it.
func warn(ctx context.Context, member client.Client, policy *networkingv1.NetworkPolicy, cause error) {
	p, ok := errors.AsType[*reconcile.WaitError](cause)
	if !ok {
		return
	}
	now := metav1.Now()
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
