package move

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// RestoredAnnotation is on a Secret that was created from a copy. Its value is the provider, a slash and
	// the copy's revision.
	RestoredAnnotation = "werft-capi.github.io/restored-from"

	// sealedSecretsManaged lets Sealed Secrets take over a Secret that exists. External Secrets does so unasked.
	sealedSecretsManaged = "sealedsecrets.bitnami.com/managed"
)

var eventDiffers = reconcile.Event{Reason: "MovedSecretDiffers", Action: "Move", Warning: true}

// revision tells one content of a copy from another, and reveals nothing about the data.
func revision(secretCopy metav1.Object) string {
	o := originalOf(secretCopy)
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(string(o.CopyUID)+"/"+o.ResourceVersion)))
}

func (s Secrets) restoredFrom(arrived metav1.Object) string {
	return s.Provider + "/" + revision(arrived)
}

// receive stores the data of a copy that has arrived, so that the copy can be overwritten or deleted.
// exists says whether there is a Secret at key.
func (s Secrets) receive(ctx context.Context, key client.ObjectKey, existing *metav1.PartialObjectMetadata, exists bool) error {
	var arrived, secret corev1.Secret
	if err := s.APIReader.Get(ctx, client.ObjectKeyFromObject(existing), &arrived); err != nil {
		return fmt.Errorf("reading Secret %s: %w", existing.Name, err)
	}
	if !hasArrived(&arrived) {
		return nil // The cache lags.
	}
	if !exists {
		return s.restore(ctx, key, &arrived)
	}
	if err := s.APIReader.Get(ctx, key, &secret); err != nil {
		return fmt.Errorf("reading Secret %s: %w", key.Name, err)
	}
	from := secret.Annotations[RestoredAnnotation]
	switch {
	case from == s.restoredFrom(&arrived) || maps.EqualFunc(secret.Data, arrived.Data, bytes.Equal):
		return nil // Any difference is a later edit.
	case strings.HasPrefix(from, s.Provider+"/") && len(secret.OwnerReferences) == 0 &&
		secret.Type == originalOf(&arrived).Type && !ptr.Deref(secret.Immutable, false):
		return s.updateRestored(ctx, &secret, &arrived)
	default:
		return s.saveSeparately(ctx, &secret, &arrived)
	}
}

// restore creates the Secret without an owner, so that the controller which owned it can take it over.
func (s Secrets) restore(ctx context.Context, key client.ObjectKey, arrived *corev1.Secret) error {
	o := originalOf(arrived)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: o.Labels}, Type: o.Type, Data: arrived.Data}
	metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterctlv1.ClusterctlMoveLabel, "")
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, RestoredAnnotation, s.restoredFrom(arrived))
	if o.Sealed {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, sealedSecretsManaged, "true")
	}
	if err := s.Client.Create(ctx, secret); err != nil {
		return fmt.Errorf("creating Secret %s from its copy: %w", key.Name, err)
	}
	ctrl.LoggerFrom(ctx).Info("Created the Secret from the copy that has arrived", "copy", arrived.Name)
	return nil
}

func (s Secrets) updateRestored(ctx context.Context, secret, arrived *corev1.Secret) error {
	secret.Data, secret.Annotations[RestoredAnnotation] = arrived.Data, s.restoredFrom(arrived)
	if err := s.Client.Update(ctx, secret); err != nil {
		return fmt.Errorf("updating Secret %s from its copy: %w", secret.Name, err)
	}
	ctrl.LoggerFrom(ctx).Info("Updated the Secret from the copy that has arrived", "copy", arrived.Name)
	return nil
}

// saveSeparately puts the data into a new Secret that is the user's to delete. If the copy itself were kept, the
// next move would carry it in place of the Secret that is in use.
func (s Secrets) saveSeparately(ctx context.Context, secret, arrived *corev1.Secret) error {
	kept := &corev1.Secret{Data: arrived.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: secret.Namespace, Name: s.copyName(secret.Name + ".arrived-" + revision(arrived)),
	}}
	if err := s.Client.Create(ctx, kept); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating Secret %s: %w", kept.Name, err)
	}
	eventDiffers.Emit(s.Recorder, secret,
		"A move or a restore brought other data for this Secret, which is kept in Secret %s. Put the right data here, and delete that one", kept.Name)
	ctrl.LoggerFrom(ctx).Info("Kept the data of a copy that differs from the Secret", "keptIn", kept.Name)
	return nil
}
