package baremetalmachine

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// requestReplacement handles a machine whose host was released during a move. The server is no longer its
// node, so the Machine has to go. owner may be nil.
func (r *Reconciler) requestReplacement(ctx context.Context, owner *clusterv1.Machine) error {
	const cause = "the machine's host was released during a move"
	if owner == nil {
		return reconcile.Waitf(infrav1.ReleasedDuringMoveReason, "%s: delete this object", cause)
	}
	err := reconcile.Patch(ctx, r.Client, owner, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.RemediateMachineAnnotation, "")
	})
	if err != nil {
		return fmt.Errorf("marking Machine %s for replacement: %w", owner.Name, err)
	}
	return reconcile.Waitf(infrav1.ReleasedDuringMoveReason, "%s. Machine %s is marked for its MachineHealthCheck to replace; without one, delete it", cause, owner.Name)
}
