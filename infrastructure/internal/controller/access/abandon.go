package access

import (
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hold"
)

// Abandoned reports whether the user has chosen to leave an object's resources behind.
func Abandoned(obj client.Object) bool {
	return strings.EqualFold(strings.TrimSpace(obj.GetAnnotations()[infrav1.AbandonAnnotation]), "true")
}

// OfferAbandon adds the way out to a hold that keeps a deletion from reaching Hetzner.
func OfferAbandon(err error) error {
	holds, failure := hold.Split(err)
	if failure != nil || len(holds) != 1 || holds[0].Brief {
		return err
	}
	why := *holds[0]
	why.Message += fmt.Sprintf("; or annotate this object with %s=true to leave its resources at Hetzner", infrav1.AbandonAnnotation)
	return &why
}
