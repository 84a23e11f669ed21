package secret

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// dropCAPHMarks takes off a Secret the finalizer that older releases of CAPH set, and the owner references
// by which it would be deleted with a cluster.
func dropCAPHMarks(secret *metav1.PartialObjectMetadata) {
	controllerutil.RemoveFinalizer(secret, infrav1.OldSecretFinalizer)
	if _, claimed := secret.Labels[infrav1.CAPHSecretLabel]; claimed {
		secret.OwnerReferences = slices.DeleteFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "HetznerCluster" })
	}
}
