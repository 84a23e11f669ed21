package access

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/kubectl"
	"github.com/werft-capi/werft/internal/reconcile"
)

// OfferAbandon adds the advice to abandon the resources to the error of a deletion that is blocked for more than moments.
func OfferAbandon(obj metav1.Object, err error) error {
	waits, _ := reconcile.Split(err)
	i := slices.IndexFunc(waits, func(w *reconcile.WaitError) bool { return !w.Transient })
	if i < 0 {
		return err
	}
	return errors.Join(err, reconcile.Waitf(waits[i].Reason, "or, to leave its resources at Hetzner, run: %s", kubectl.Annotate(obj, infrav1.AbandonAnnotation, "true")))
}
