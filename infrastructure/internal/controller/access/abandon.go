package access

import (
	"errors"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
)

// OfferAbandon adds the way out to the outcome of a deletion that is blocked for more than moments.
func OfferAbandon(outcome error) error {
	holds, _ := hold.Split(outcome)
	i := slices.IndexFunc(holds, func(h *hold.Hold) bool { return !h.Brief })
	if i < 0 {
		return outcome
	}
	return errors.Join(outcome, hold.New(holds[i].Reason, "or annotate this object with %s=true to leave its resources at Hetzner", infrav1.AbandonAnnotation))
}
