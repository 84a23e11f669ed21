// Package move makes `clusterctl move` carry the Secrets that users bring, also into a backup.
//
// clusterctl moves an object only after all its owners, and does not move a SealedSecret or an
// ExternalSecret. So a label is enough for a Secret without owners, and one with such an owner travels as a
// copy. No owner reference is added, since the Secret would then be deleted with a cluster.
package move

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// Use says whether a provider's objects name a Secret.
type Use int

const (
	// Unused is a Secret that no object names. Its copy is deleted.
	Unused Use = iota
	// Paused is one that only paused objects, or those of another shard, name. It is left as it is.
	Paused
	// InUse is one that must move.
	InUse
)

// Secrets labels and copies Secrets for one provider, which needs to get, create, update, patch and delete them.
type Secrets struct {
	// Client reads only the metadata of Secrets. Its cache must keep their owner references, clusterctl's
	// move label, CopyLabel and CopyAnnotation.
	Client client.Client
	// APIReader reads whole Secrets from the API server.
	APIReader client.Reader
	Recorder  events.EventRecorder
	Provider  string
	Clock     clock.PassiveClock
}

// Reconcile makes the Secret at key move while it is in use, and creates it from a copy that has arrived
// without it. secret is its metadata, or nil if it does not exist. Call it when the Secret, its use or its
// copy changes; RequestOriginal maps the last. The logger in ctx should name the Secret.
func (s Secrets) Reconcile(ctx context.Context, key client.ObjectKey, secret *metav1.PartialObjectMetadata, use Use) (ctrl.Result, error) {
	result, err := s.reconcile(ctx, key, secret, use)
	if reconcile.IsStale(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return ctrl.Result{}, nil // The cache lags, and the watch starts another reconcile.
	}
	return result, err
}

func (s Secrets) reconcile(ctx context.Context, key client.ObjectKey, secret *metav1.PartialObjectMetadata, use Use) (ctrl.Result, error) {
	if secret != nil && use == InUse && Label(secret.DeepCopy()) {
		if err := reconcile.Patch(ctx, s.Client, secret.DeepCopy(), func(secret *metav1.PartialObjectMetadata) { Label(secret) }); err != nil {
			return ctrl.Result{}, fmt.Errorf("labelling Secret %s: %w", key.Name, err)
		}
		ctrl.LoggerFrom(ctx).Info("Labelled the Secret for clusterctl move")
	}
	// The copy's name may be taken by a Secret of the user's.
	existing, err := reconcile.Get(ctx, s.Client, key.Namespace, s.copyName(key.Name), secretcache.Metadata())
	if err != nil {
		return ctrl.Result{}, err
	}
	ours := existing != nil && existing.Labels[CopyLabel] == s.Provider
	if ours && hasArrived(existing) {
		if err := s.receive(ctx, key, existing, secret != nil); err != nil || secret == nil {
			return ctrl.Result{}, err
		}
	}
	needed := secret != nil && use != Unused && LeftBehind(secret)
	switch {
	case needed && use == InUse:
		return ctrl.Result{}, s.ensureCopy(ctx, secret, existing)
	case needed || !ours:
		return ctrl.Result{}, nil
	default:
		return s.deleteCopy(ctx, existing)
	}
}

// Label gives clusterctl's move label to a Secret that has no owner, and reports whether that has changed it.
func Label(secret *metav1.PartialObjectMetadata) bool {
	if len(secret.OwnerReferences) > 0 || metav1.HasLabel(secret.ObjectMeta, clusterctlv1.ClusterctlMoveLabel) {
		return false
	}
	metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterctlv1.ClusterctlMoveLabel, "")
	return true
}

// movedGroups are the API groups of Cluster API and its providers, whose objects take their dependents along.
var movedGroups = []string{
	"cluster.x-k8s.io", "addons.cluster.x-k8s.io", "bootstrap.cluster.x-k8s.io", "controlplane.cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io",
}

// LeftBehind reports whether an object has an owner that clusterctl does not move, so that no label helps.
func LeftBehind(obj metav1.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		group, _, _ := strings.Cut(owner.APIVersion, "/")
		return !slices.Contains(movedGroups, group)
	})
}
