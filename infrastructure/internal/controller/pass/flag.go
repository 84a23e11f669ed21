package pass

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
	"github.com/werft-capi/werft/internal/usertext"
)

// Flag reads an annotation that is true or false. One that is missing is false. Any other value is a
// hold, and the caller must then do neither of the things that the annotation chooses between.
func Flag(obj metav1.Object, key string) (bool, error) {
	text, set := obj.GetAnnotations()[key]
	if !set {
		return false, nil
	}
	value, err := usertext.Bool(text)
	if err != nil {
		return false, hold.New(infrav1.InvalidAnnotationReason, `the annotation %s on %s is %.40q: set it to "true" or "false", or remove it`, key, obj.GetName(), text)
	}
	return value, nil
}
