package node

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/reconcile"
)

// save writes status first, since lifting the cloud taint tells that the Node is complete. Each write fails if the
// cache is behind.
func (r *Reconciler) save(ctx context.Context, c client.Client, node, want *corev1.Node) error {
	if reconcile.Equal(node, want) {
		return nil
	}
	log := ctrl.LoggerFrom(ctx)
	// A write's reply is the whole Node, so the second patch is made from the cached one and the latest version.
	base := node.DeepCopy()
	if !reconcile.Equal(node.Status, want.Status) {
		patch, err := statusPatch(node, want)
		if err != nil {
			return err
		}
		saved := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		if err := c.Status().Patch(ctx, saved, patch); err != nil {
			return ignoreStale(fmt.Errorf("setting the Node's status: %w", err))
		}
		base.ResourceVersion = saved.ResourceVersion
	}
	if !reconcile.Equal(node.Status.Conditions, want.Status.Conditions) {
		now := ptr.Deref(condition(want, corev1.NodeNetworkUnavailable), corev1.NodeCondition{})
		log.Info("Changed the Node's condition NetworkUnavailable", "status", now.Status, "message", now.Message)
	}
	if !slices.Equal(node.Status.Addresses, want.Status.Addresses) && !hasTaint(node, cloudTaint) { // A new Node's are logged below.
		log.Info("Set the Node's addresses", "addresses", want.Status.Addresses)
	}
	version := base.ResourceVersion
	err := reconcile.Patch(ctx, c, base, func(n *corev1.Node) { n.Labels, n.Annotations, n.Spec = want.Labels, want.Annotations, want.Spec })
	r.written.Add(base)
	switch {
	case base.ResourceVersion == version:
	case node.Spec.ProviderID != want.Spec.ProviderID || hasTaint(node, cloudTaint) != hasTaint(want, cloudTaint):
		log.Info("Initialized the Node", "addresses", want.Status.Addresses, "podCIDRs", want.Spec.PodCIDRs)
	case node.Spec.PodCIDR != want.Spec.PodCIDR:
		log.Info("Gave the Node its pod CIDRs", "podCIDRs", want.Spec.PodCIDRs)
	default:
		log.Info("Updated the Node's labels and taints", "labels", want.Labels, "taints", want.Spec.Taints)
	}
	return err
}

// statusPatch returns the strategic merge patch for a Node's addresses and its condition NetworkUnavailable. It leaves
// the other conditions alone, of which the cache holds only some.
func statusPatch(node, want *corev1.Node) (client.Patch, error) {
	// Merged by their key, the addresses of one type would become one.
	type address struct {
		*corev1.NodeAddress
		Patch string `json:"$patch,omitempty"`
	}
	type networkCondition struct {
		corev1.NodeCondition
		Patch string `json:"$patch,omitempty"`
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Addresses  []address          `json:"addresses,omitempty"`
			Conditions []networkCondition `json:"conditions,omitempty"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	if !slices.Equal(node.Status.Addresses, want.Status.Addresses) {
		for i := range want.Status.Addresses {
			patch.Status.Addresses = append(patch.Status.Addresses, address{NodeAddress: &want.Status.Addresses[i]})
		}
		patch.Status.Addresses = append(patch.Status.Addresses, address{Patch: "replace"})
	}
	switch before, after := condition(node, corev1.NodeNetworkUnavailable), condition(want, corev1.NodeNetworkUnavailable); {
	case reconcile.Equal(before, after):
	case after == nil:
		patch.Status.Conditions = []networkCondition{{NodeCondition: *before, Patch: "delete"}}
	default:
		patch.Status.Conditions = []networkCondition{{NodeCondition: *after}}
	}
	body, err := json.Marshal(patch)
	return client.RawPatch(types.StrategicMergePatchType, body), err
}

// ignoreStale drops the error of a write to a Node that has changed or gone. The event for that is on its way.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
