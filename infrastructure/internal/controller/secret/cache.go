package secret

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Cached says what the manager keeps of Secrets. Users need not label their credentials, so any Secret
// may come to be named, apart from those of a few types. Only the metadata that Reconcile reads is kept.
func Cached() cache.ByObject {
	var others []fields.Selector
	for _, secretType := range []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken, "helm.sh/release.v1"} {
		others = append(others, fields.OneTermNotEqualSelector("type", string(secretType)))
	}
	return cache.ByObject{Field: fields.AndSelectors(others...), Transform: slim}
}

func slim(in any) (any, error) {
	if secret, ok := in.(*metav1.PartialObjectMetadata); ok {
		secret.ManagedFields = nil
		secret.Annotations = reconcile.KeepKeys(secret.Annotations, move.CopyAnnotation) // The one of kubectl apply holds the content.
		secret.Labels = reconcile.KeepKeys(secret.Labels, clusterctlv1.ClusterctlMoveLabel, move.CopyLabel, infrav1.CAPHSecretLabel)
	}
	return in, nil
}
