package controller

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

const (
	// inputsAnnotation, on a pool's data Secret, is a hash of what it was made from.
	inputsAnnotation = "werft-capi.github.io/inputs-hash"

	valueKey  = "value"
	formatKey = "format"

	// cacheLag is how long the cache may lack a write that we know of
	// before the API server is asked again.
	cacheLag = 10 * time.Second
)

// reconcileData makes sure that the owner has bootstrap data. A Machine's data is written once: later changes to
// its config, such as an in-place update, do not reach it. A pool's data follows its config.
func (r *Reconciler) reconcileData(ctx context.Context, s *scope) (reconcile.Result, error) {
	if name := s.owner.DataSecretName; name != "" && name != s.config.Name {
		markDataAvailable(s.config, name) // the user brought the data
		return reconcile.Result{}, nil
	}
	left := cacheLag - r.Clock.Since(s.state.dataCreated)
	secret, err := findData(ctx, r.Runner, s, left > 0)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case secret != nil:
		markDataAvailable(s.config, s.config.Name)
		return reconcile.Result{}, r.updateData(ctx, s, secret)
	case left > 0 && !s.state.dataCreated.IsZero():
		markDataAvailable(s.config, s.config.Name) // the cache has yet to show it
		return reconcile.Result{RequeueAfter: left}, nil
	case s.owner.DataSecretName != "" && (s.owner.HasServer || s.owner.Deleting):
		markDataAvailable(s.config, s.config.Name) // nothing needs it any more
		return reconcile.Result{}, nil
	case s.owner.Deleting:
		return reconcile.Result{}, reconcile.Waitf(reasonOwnerDeleting, "%s %s is being deleted", s.owner.Kind, s.owner.Name)
	}
	return reconcile.Result{}, r.publish(ctx, s, keepToken)
}

// updateData adopts the data Secret, and renders a pool's data again if its inputs have changed.
func (r *Reconciler) updateData(ctx context.Context, s *scope, secret *metav1.PartialObjectMetadata) error {
	if err := adoptData(ctx, r.Client, s.config, secret); err != nil || !s.owner.isPool() || s.owner.Deleting {
		return err
	}
	switch secret.Annotations[inputsAnnotation] {
	case inputsHash(s):
		return nil
	case "":
		return r.inheritPoolData(ctx, s, secret)
	}
	return r.publish(ctx, s, keepToken)
}

// inheritPoolData takes data that upstream's provider made as current, unless its token has expired during the
// switch. The hash is written last, so a crash leads here again.
func (r *Reconciler) inheritPoolData(ctx context.Context, s *scope, secret *metav1.PartialObjectMetadata) error {
	inSpec, isOurs := ownToken(s.config)
	if isOurs {
		return r.publish(ctx, s, keepToken) // it may be newer than the data
	}
	if inSpec.ID != "" {
		tokens, err := r.tokenManager(ctx, s)
		if err != nil {
			return err
		}
		stored, err := tokens.Find(ctx, inSpec.ID)
		if err != nil {
			return err
		}
		if stored == nil {
			return r.publish(ctx, s, replaceToken)
		}
		if err := r.saveTokenOwnership(ctx, s, stored); err != nil {
			return err
		}
	}
	return patchData(ctx, r.Client, secret, func(secret *metav1.PartialObjectMetadata) {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inputsAnnotation, inputsHash(s))
	})
}

// findData returns the metadata of the config's data Secret, or nil. If we have just created the Secret, the API
// server is not asked about one that the cache lacks.
func findData(ctx context.Context, r reconcile.Runner, s *scope, justCreated bool) (*metav1.PartialObjectMetadata, error) {
	key, secret := client.ObjectKeyFromObject(s.config), secretcache.Metadata()
	err := r.Client.Get(ctx, key, secret)
	stillNeeded := (s.config.Status.DataSecretName != "" || s.owner.DataSecretName != "") && !s.owner.HasServer
	if apierrors.IsNotFound(err) && stillNeeded && !justCreated {
		err = r.APIReader.Get(ctx, key, secret)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	s.state.dataCreated = time.Time{}
	// The owner's dataSecretName counts too, because a restore changes or drops owner references.
	if metav1.IsControlledBy(secret, s.config) || s.owner.DataSecretName != "" {
		return secret, nil
	}
	// Find out whether the Secret may be replaced before a token or the lock is taken.
	_, err = replaceableData(ctx, r, s.config)
	return nil, client.IgnoreNotFound(err)
}

// adoptData puts back the owner reference that a restore has dropped.
func adoptData(ctx context.Context, c client.Client, config *bootstrapv1.KubeadmConfig, secret *metav1.PartialObjectMetadata) error {
	ref := controllerRef(config)
	if util.HasExactOwnerRef(secret.OwnerReferences, ref) {
		return nil
	}
	if controller := metav1.GetControllerOfNoCopy(secret); controller != nil && !isConfig(controller, config.Name) {
		return nameTaken(config.Name)
	}
	return patchData(ctx, c, secret, func(secret *metav1.PartialObjectMetadata) {
		secret.OwnerReferences = util.EnsureOwnerRef(secret.OwnerReferences, ref)
	})
}

func patchData(ctx context.Context, c client.Client, secret *metav1.PartialObjectMetadata, edit func(*metav1.PartialObjectMetadata)) error {
	if err := reconcile.Patch(ctx, c, secret, edit); err != nil {
		return fmt.Errorf("adopting Secret %s: %w", secret.Name, err)
	}
	ctrl.LoggerFrom(ctx).Info("Adopted bootstrap data", "Secret", klog.KObj(secret))
	return nil
}

// writeData creates or replaces the data Secret, and reports whether it has changed anything.
func writeData(ctx context.Context, r reconcile.Runner, s *scope, data []byte) (bool, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.config.Namespace, Name: s.config.Name}, Type: clusterv1.ClusterSecretType}
	setData(secret, s, data)
	err := r.Client.Create(ctx, secret)
	if err == nil {
		s.state.dataCreated = r.Clock.Now()
	}
	if !apierrors.IsAlreadyExists(err) {
		return err == nil, err
	}
	existing, err := replaceableData(ctx, r, s.config)
	// A Machine's data has no hash and so stays: a server may be booting from it.
	if err != nil || metav1.IsControlledBy(existing, s.config) && existing.Annotations[inputsAnnotation] == secret.Annotations[inputsAnnotation] {
		return false, err
	}
	setData(existing, s, data)
	return true, r.Client.Update(ctx, existing)
}

// setData makes secret the data Secret of the scope's config.
func setData(secret *corev1.Secret, s *scope, data []byte) {
	secret.Data = map[string][]byte{valueKey: data, formatKey: []byte(userdata.Format(&s.config.Spec))}
	secret.OwnerReferences = util.EnsureOwnerRef(secret.OwnerReferences, controllerRef(s.config))
	metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterv1.ClusterNameLabel, s.cluster.Name)
	delete(secret.Annotations, inputsAnnotation)
	if s.owner.isPool() {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inputsAnnotation, inputsHash(s))
	}
}

// replaceableData reads the Secret with the config's name. It returns an error unless that is the config's, or
// was left by an earlier config with this name.
func replaceableData(ctx context.Context, r reconcile.Runner, config *bootstrapv1.KubeadmConfig) (*corev1.Secret, error) {
	existing := &corev1.Secret{}
	if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(config), existing); err != nil {
		return nil, err
	}
	if metav1.IsControlledBy(existing, config) {
		return existing, nil
	}
	controller := metav1.GetControllerOfNoCopy(existing)
	isData := existing.Type == clusterv1.ClusterSecretType && len(existing.Data[valueKey]) > 0 && len(existing.Data[formatKey]) > 0
	if !isData || controller != nil && !isConfig(controller, config.Name) {
		return nil, nameTaken(config.Name)
	}
	// If the cache is stale, config is itself the earlier one, and the Secret is its successor's.
	return existing, r.CheckLatest(ctx, config)
}

func nameTaken(name string) error {
	return reconcile.Waitf(reasonSecretNameTaken,
		"Secret %s exists and is not this config's bootstrap data: delete it, or give the KubeadmConfig another name", name)
}

func controllerRef(config *bootstrapv1.KubeadmConfig) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: bootstrapv1.GroupVersion.String(), Kind: configKind, Name: config.Name, UID: config.UID, Controller: ptr.To(true),
	}
}

func isConfig(ref *metav1.OwnerReference, name string) bool {
	return ref.Kind == configKind && ref.Name == name
}

// inputsHash returns the value of inputsAnnotation. It covers nothing that a move changes, such as the generation.
func inputsHash(s *scope) string {
	hash := sha256.New()
	// The spec was decoded from JSON and a hash takes any write, so this cannot fail.
	_ = json.NewEncoder(hash).Encode(struct {
		Spec          *bootstrapv1.KubeadmConfigSpec
		Version, Stop string
		// Left out if unset, so that the pools of a Cluster without the annotation keep their hash.
		ClusterStop string `json:",omitempty"`
	}{
		&s.config.Spec, s.owner.Version,
		s.config.Annotations[StopOnPreCommandFailureAnnotation], s.cluster.Annotations[StopOnPreCommandFailureAnnotation],
	})
	return hex.EncodeToString(hash.Sum(nil))
}
