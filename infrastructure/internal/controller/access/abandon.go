package access

import (
	"errors"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
)

// Abandoned reports whether the user has chosen to leave an object's resources behind.
func Abandoned(obj client.Object) bool {
	return strings.EqualFold(strings.TrimSpace(obj.GetAnnotations()[infrav1.AbandonAnnotation]), "true")
}

// OfferAbandon adds the way out to the outcome of a deletion that is blocked for more than moments.
func OfferAbandon(outcome error) error {
	holds, _ := hold.Split(outcome)
	i := slices.IndexFunc(holds, func(h *hold.Hold) bool { return !h.Brief })
	if i < 0 {
		return outcome
	}
	return errors.Join(outcome, hold.New(holds[i].Reason, "or annotate this object with %s=true to leave its resources at Hetzner", infrav1.AbandonAnnotation))
}
