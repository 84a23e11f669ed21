package caph

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

const (
	// SecretLabel is on each Secret that CAPH has claimed.
	SecretLabel = "caph.environment"
	// OldSecretFinalizer is the name that infrav1.SecretFinalizer had in older releases of CAPH.
	OldSecretFinalizer = "hetznercluster.infrastructure.cluster.x-k8s.io/secret"
)

// AdoptSecret takes off a credentials Secret the old finalizer, and the owner references by which it would be
// deleted with a cluster.
func AdoptSecret(secret *metav1.PartialObjectMetadata) {
	controllerutil.RemoveFinalizer(secret, OldSecretFinalizer)
	if metav1.HasLabel(secret.ObjectMeta, SecretLabel) {
		secret.OwnerReferences = slices.DeleteFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "HetznerCluster" })
	}
}

// IsHostReference reports whether an owner is a HetznerBareMetalHost.
func IsHostReference(ref metav1.OwnerReference) bool {
	return ref.Kind == "HetznerBareMetalHost" && strings.HasPrefix(ref.APIVersion, infrav1.GroupVersion.Group+"/")
}

// SecretOwnedByHost reports whether CAPH has made a host an owner of a Secret.
func SecretOwnedByHost(secret client.Object) bool {
	_, claimed := secret.GetLabels()[SecretLabel]
	return claimed && slices.ContainsFunc(secret.GetOwnerReferences(), IsHostReference)
}

// IsGeneratedSecret reports whether a Secret is as a bootstrap provider made it, apart from CAPH's label and owner.
// The garbage collector has removed the reference to its bootstrap config, so that cannot be used to tell.
func IsGeneratedSecret(secret *corev1.Secret) bool {
	if secret.Type != clusterv1.ClusterSecretType || secret.Labels[clusterv1.ClusterNameLabel] == "" || len(secret.Annotations) > 0 {
		return false
	}
	for key := range secret.Labels {
		if key != clusterv1.ClusterNameLabel && key != SecretLabel {
			return false
		}
	}
	return slices.ContainsFunc(secret.ManagedFields, wroteDataAndOwners)
}

// wroteDataAndOwners reports whether a field manager created the Secret with an owner. It still manages the list of
// owners after the entry in it is removed. In a user's Secret, CAPH manages that list and not the data.
func wroteDataAndOwners(entry metav1.ManagedFieldsEntry) bool {
	var fields struct {
		Data     json.RawMessage `json:"f:data"`
		Metadata struct {
			Owners json.RawMessage `json:"f:ownerReferences"`
		} `json:"f:metadata"`
	}
	return entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Data != nil && fields.Metadata.Owners != nil
}
