package access

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// OfferAbandon adds the way out to the outcome of a deletion that is blocked for more than moments.
func OfferAbandon(obj metav1.Object, outcome error) error {
	holds, _ := reconcile.Split(outcome)
	i := slices.IndexFunc(holds, func(h *reconcile.WaitError) bool { return !h.Transient })
	if i < 0 {
		return outcome
	}
	return errors.Join(outcome, reconcile.Waitf(holds[i].Reason, "or, to leave its resources at Hetzner, run: %s", kubectl.Annotate(obj, infrav1.AbandonAnnotation, "true")))
}
