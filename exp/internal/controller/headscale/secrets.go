package headscale

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// usersSecret returns the name of the Secret that the user brings, or "".
func usersSecret(h *meshv1.Headscale) string {
	switch {
	case h.Spec.External != nil:
		return h.Spec.External.SecretRef.Name
	case h.Spec.Server.TLSSecretRef != nil:
		return h.Spec.Server.TLSSecretRef.Name
	}
	return ""
}

func usesSecret(h *meshv1.Headscale, secret client.Object) bool {
	return secret.GetName() == usersSecret(h) || secret.GetName() == h.APIKeySecretName()
}

// labelForMove has clusterctl move carry the user's Secret. An owner reference would also have it deleted with h.
func (r *Reconciler) labelForMove(ctx context.Context, h *meshv1.Headscale) error {
	name := usersSecret(h)
	if name == "" {
		return nil
	}
	secret := &metav1.PartialObjectMetadata{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: name}, secret)
	if err == nil && !metav1.HasLabel(secret.ObjectMeta, clusterctlv1.ClusterctlMoveLabel) {
		before := secret.DeepCopy()
		metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterctlv1.ClusterctlMoveLabel, "")
		err = r.Client.Patch(ctx, secret, client.MergeFrom(before))
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("labelling Secret %s for clusterctl move: %w", name, err)
	}
	return nil
}
