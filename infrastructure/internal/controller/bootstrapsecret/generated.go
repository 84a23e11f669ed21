package bootstrapsecret

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// isGenerated reports whether a Secret is as a bootstrap provider made it, apart from CAPH's marks. The garbage
// collector has removed the reference to its bootstrap config, so that no longer tells.
func isGenerated(secret *corev1.Secret) bool {
	if secret.Type != clusterv1.ClusterSecretType || secret.Labels[clusterv1.ClusterNameLabel] == "" || len(secret.Annotations) > 0 {
		return false
	}
	for key := range secret.Labels {
		if key != clusterv1.ClusterNameLabel && key != infrav1.CAPHSecretLabel {
			return false
		}
	}
	return slices.ContainsFunc(secret.ManagedFields, wroteDataAndOwners)
}

// wroteDataAndOwners reports whether a field manager created the Secret with an owner. It keeps the list of owners
// on record when the entry in it is removed. A user's Secret got that list from CAPH.
func wroteDataAndOwners(entry metav1.ManagedFieldsEntry) bool {
	var fields struct {
		Data     json.RawMessage `json:"f:data"`
		Metadata struct {
			Owners json.RawMessage `json:"f:ownerReferences"`
		} `json:"f:metadata"`
	}
	return entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Data != nil && fields.Metadata.Owners != nil
}
