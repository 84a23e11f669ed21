package headscale

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/ownerid"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureOwnerID saves an ID before anything is marked with it, and puts back one that is in use.
func (r *Reconciler) ensureOwnerID(ctx context.Context, h *meshv1.Headscale) error {
	text := h.Annotations[meshv1.OwnerIDAnnotation]
	given, _ := ownerid.Parse(text)
	if h.Spec.External == nil || (text != "" && cmp.Or(h.Status.OwnerID, given) == given) {
		return nil
	}
	marked := h.DeepCopy()
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, meshv1.OwnerIDAnnotation, cmp.Or(h.Status.OwnerID, ownerid.New()))
	if err := r.Client.Patch(ctx, marked, client.MergeFromWithOptions(h, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("saving the owner ID: %w", err)
	}
	h.Annotations = marked.Annotations
	return nil
}

// refuseForeign protects what is in force on a user's own server, whose current policy is not owner's.
func refuseForeign(ctx context.Context, conn *access.Connection, owner policy.Owner, current string) error {
	const fix = "put what should stay into spec.policy.inline of Headscale %s, and set spec.policy.overwrite"
	h := conn.Headscale
	switch writer := policy.WriterOf(current); {
	case writer.ID != "" && writer.ID != owner.ID:
		// overwrite does not count here. Two management clusters that apply one manifest would take turns for ever.
		return reconcile.Waitf(meshv1.ForeignPolicyReason,
			"the server's policy belongs to the Headscale %s, with another owner ID. Only if that object is gone for good, run: %s",
			writer.Name, kubectl.Annotate(h, meshv1.OwnerIDAnnotation, writer.ID))
	case h.Spec.Policy.Overwrite:
		return nil
	case current != "":
		return reconcile.Waitf(meshv1.ForeignPolicyReason, "the server has a policy that was written by someone else: "+fix, h.Name)
	}
	// Having no policy allows everything, so that counts too once there are nodes to cut off.
	nodes, err := conn.Nodes(ctx)
	if err == nil && len(nodes) > 0 {
		return reconcile.Waitf(meshv1.ForeignPolicyReason,
			"the server has nodes and no policy, so it allows all traffic, and a policy would end that: "+fix, h.Name)
	}
	return err
}
