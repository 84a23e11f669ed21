package access

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
	"github.com/werft-capi/werft/internal/kubectl"
)

// OfferAbandon adds the way out to the outcome of a deletion that is blocked for more than moments.
func OfferAbandon(obj metav1.Object, outcome error) error {
	holds, _ := hold.Split(outcome)
	i := slices.IndexFunc(holds, func(h *hold.Hold) bool { return !h.Brief })
	if i < 0 {
		return outcome
	}
	return errors.Join(outcome, hold.New(holds[i].Reason, "or, to leave its resources at Hetzner, run: %s", kubectl.Annotate(obj, infrav1.AbandonAnnotation, "true")))
}
