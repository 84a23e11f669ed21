package controller

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/internal/secretcache"
)

const (
	// inputsAnnotation, on a pool's data Secret, is a hash of what it was made from.
	inputsAnnotation = "werft-capi.github.io/inputs-hash"

	valueKey  = "value"
	formatKey = "format"

	// cacheLag is how long a Secret that we created may stay out of the cache
	// before the API server is asked about it.
	cacheLag = 10 * time.Second
)

// ensureData makes sure that the owner has bootstrap data. A Machine's data is
// written once: later changes to its config, such as an in-place update, do not
// reach it. A pool's data follows its config.
func (r *Reconciler) ensureData(ctx context.Context, p *pass) error {
	if name := p.owner.dataSecretName; name != "" && name != p.config.Name {
		markDataAvailable(p.config, name) // the user brought the data
		return nil
	}
	secret, err := r.findData(ctx, p)
	switch {
	case err != nil:
		return err
	case secret == nil && p.owner.dataSecretName != "" && (p.owner.hasServer || p.owner.deleting):
		markDataAvailable(p.config, p.config.Name) // it has done its job
		return nil
	case p.owner.deleting && secret == nil:
		return waiting(reasonOwnerDeleting, "%s %s is being deleted", p.owner.kind, p.owner.name)
	case secret == nil:
		return r.publish(ctx, p, keepToken)
	}
	markDataAvailable(p.config, p.config.Name)
	if err := r.adoptData(ctx, p, secret); err != nil || !p.owner.isPool() || p.owner.deleting {
		return err
	}
	switch secret.Annotations[inputsAnnotation] {
	case inputsHash(p):
		return nil
	case "":
		return r.inheritPoolData(ctx, p, secret)
	}
	return r.publish(ctx, p, keepToken)
}

// inheritPoolData takes data that upstream's provider made as current, unless
// its token has expired during the switch. The hash is written last, so a crash
// leads here again.
func (r *Reconciler) inheritPoolData(ctx context.Context, p *pass, secret *metav1.PartialObjectMetadata) error {
	inSpec, isOurs := ownToken(p.config)
	if isOurs {
		return r.publish(ctx, p, keepToken) // it may be newer than the data
	}
	if inSpec.ID != "" {
		keeper, err := r.keeper(ctx, p)
		if err != nil {
			return err
		}
		stored, err := keeper.Find(ctx, inSpec.ID)
		if err != nil {
			return err
		}
		if stored == nil {
			return r.publish(ctx, p, replaceToken)
		}
		if err := r.claimToken(ctx, p, inSpec.ID, stored); err != nil {
			return err
		}
	}
	return r.patchData(ctx, secret, func() { metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inputsAnnotation, inputsHash(p)) })
}

// findData returns the metadata of the config's data Secret, or nil.
func (r *Reconciler) findData(ctx context.Context, p *pass) (*metav1.PartialObjectMetadata, error) {
	key, secret := client.ObjectKeyFromObject(p.config), secretcache.Metadata()
	err := r.Client.Get(ctx, key, secret)
	if apierrors.IsNotFound(err) {
		if left := p.memo.dataCreated.Add(cacheLag).Sub(r.Clock.Now()); left > 0 {
			p.wakeIn(left)
			secret.ObjectMeta = dataMetadata(p)
			return secret, nil
		}
		if (p.config.Status.DataSecretName != "" || p.owner.dataSecretName != "") && !p.owner.hasServer {
			err = r.APIReader.Get(ctx, key, secret)
		}
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	p.memo.dataCreated = time.Time{}
	// The owner's word counts too, because a restore changes or drops owner references.
	if metav1.IsControlledBy(secret, p.config) || p.owner.dataSecretName != "" {
		return secret, nil
	}
	// Find out now whether the name can be had, before a token or the lock is taken.
	_, err = r.replaceableData(ctx, p)
	return nil, client.IgnoreNotFound(err)
}

// adoptData puts back the owner reference that a restore has dropped.
func (r *Reconciler) adoptData(ctx context.Context, p *pass, secret *metav1.PartialObjectMetadata) error {
	ref := controllerRef(p.config)
	if util.HasExactOwnerRef(secret.OwnerReferences, ref) {
		return nil
	}
	if controller := metav1.GetControllerOfNoCopy(secret); controller != nil && !isConfig(controller, p.config.Name) {
		return nameTaken(p)
	}
	return r.patchData(ctx, secret, func() { secret.OwnerReferences = util.EnsureOwnerRef(secret.OwnerReferences, ref) })
}

func (r *Reconciler) patchData(ctx context.Context, secret *metav1.PartialObjectMetadata, change func()) error {
	before := secret.DeepCopy()
	change()
	if err := r.Client.Patch(ctx, secret, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("adopting Secret %s: %w", before.Name, err)
	}
	return nil
}

// writeData reports whether it changed anything.
func (r *Reconciler) writeData(ctx context.Context, p *pass, data []byte) (bool, error) {
	secret := &corev1.Secret{
		ObjectMeta: dataMetadata(p),
		Type:       clusterv1.ClusterSecretType,
		Data:       map[string][]byte{valueKey: data, formatKey: []byte(userdata.Format(&p.config.Spec))},
	}
	err := r.Client.Create(ctx, secret)
	if err == nil {
		p.memo.dataCreated = r.Clock.Now()
		return true, nil
	}
	written := false
	if apierrors.IsAlreadyExists(err) {
		written, err = r.replaceData(ctx, p, secret)
	}
	if _, isBlocked := errors.AsType[*blocked](err); err != nil && !isBlocked {
		return false, fmt.Errorf("writing Secret %s: %w", secret.Name, err)
	}
	return written, err
}

// replaceableData reads the Secret of the config's name, if it is the config's
// or a leftover of an earlier config of that name.
func (r *Reconciler) replaceableData(ctx context.Context, p *pass) (*corev1.Secret, error) {
	key, existing := client.ObjectKeyFromObject(p.config), &corev1.Secret{}
	if err := r.APIReader.Get(ctx, key, existing); err != nil {
		return nil, err
	}
	if metav1.IsControlledBy(existing, p.config) {
		return existing, nil
	}
	controller := metav1.GetControllerOfNoCopy(existing)
	isData := existing.Type == clusterv1.ClusterSecretType && len(existing.Data[valueKey]) > 0 && len(existing.Data[formatKey]) > 0
	if !isData || controller != nil && !isConfig(controller, key.Name) {
		return nil, nameTaken(p)
	}
	// If the cache is stale, the earlier config is the one in hand.
	live := &bootstrapv1.KubeadmConfig{}
	if err := r.APIReader.Get(ctx, key, live); err != nil {
		return nil, err
	}
	if live.UID != p.config.UID {
		return nil, apierrors.NewConflict(bootstrapv1.GroupVersion.WithResource("kubeadmconfigs").GroupResource(), key.Name, errors.New("it was replaced"))
	}
	return existing, nil
}

func (r *Reconciler) replaceData(ctx context.Context, p *pass, wanted *corev1.Secret) (bool, error) {
	existing, err := r.replaceableData(ctx, p)
	if err != nil {
		return false, err
	}
	// A Machine's data has no hash and so stays: a server may be booting from it.
	if metav1.IsControlledBy(existing, p.config) && existing.Annotations[inputsAnnotation] == wanted.Annotations[inputsAnnotation] {
		return false, nil
	}
	existing.Data = wanted.Data
	existing.OwnerReferences = util.EnsureOwnerRef(existing.OwnerReferences, controllerRef(p.config))
	metav1.SetMetaDataLabel(&existing.ObjectMeta, clusterv1.ClusterNameLabel, p.cluster.Name)
	delete(existing.Annotations, inputsAnnotation)
	if p.owner.isPool() {
		metav1.SetMetaDataAnnotation(&existing.ObjectMeta, inputsAnnotation, inputsHash(p))
	}
	return true, r.Client.Update(ctx, existing)
}

func nameTaken(p *pass) error {
	return failed(reasonSecretNameTaken,
		"Secret %s exists and is not this config's bootstrap data: delete it, or give the KubeadmConfig another name", p.config.Name)
}

func dataMetadata(p *pass) metav1.ObjectMeta {
	metadata := metav1.ObjectMeta{
		Namespace:       p.config.Namespace,
		Name:            p.config.Name,
		Labels:          map[string]string{clusterv1.ClusterNameLabel: p.cluster.Name},
		OwnerReferences: []metav1.OwnerReference{controllerRef(p.config)},
	}
	if p.owner.isPool() {
		metadata.Annotations = map[string]string{inputsAnnotation: inputsHash(p)}
	}
	return metadata
}

func controllerRef(config *bootstrapv1.KubeadmConfig) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: bootstrapv1.GroupVersion.String(), Kind: configKind, Name: config.Name, UID: config.UID, Controller: ptr.To(true),
	}
}

func isConfig(ref *metav1.OwnerReference, name string) bool {
	return ref.Kind == configKind && ref.Name == name
}

// inputsHash holds nothing that a move changes, such as the generation.
func inputsHash(p *pass) string {
	hash := sha256.New()
	// The spec was decoded from JSON and a hash takes any write, so this cannot fail.
	_ = json.NewEncoder(hash).Encode(struct {
		Spec          *bootstrapv1.KubeadmConfigSpec
		Version, Stop string
		// Left out if unset, so that the pools of a Cluster without the annotation keep their hash.
		ClusterStop string `json:",omitempty"`
	}{
		&p.config.Spec, p.owner.version,
		p.config.Annotations[StopOnPreCommandFailureAnnotation], p.cluster.Annotations[StopOnPreCommandFailureAnnotation],
	})
	return hex.EncodeToString(hash.Sum(nil))
}
