package headscale

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/apply"
	"github.com/werft-capi/werft/exp/internal/server"
	"github.com/werft-capi/werft/internal/reconcile"
)

// deploy keeps the server's objects. It changes nothing unless the new pod could start.
func (r *Reconciler) deploy(ctx context.Context, h *meshv1.Headscale) error {
	if err := apply.Owned(ctx, r.Client, h, server.APIKeySecret(h)); err != nil {
		return err
	}
	inputs := server.Inputs{AgentImage: r.AgentImage}
	if h.Spec.Server.TLSSecretRef != nil {
		secret, err := r.Connector.TLSSecret(ctx, h)
		if err != nil {
			return err
		}
		inputs.Certificate = secret.Data[corev1.TLSCertKey]
	}
	support, workload, err := server.Render(h, inputs)
	if err != nil {
		return err
	}
	claim, err := r.ensureClaim(ctx, h)
	if err != nil {
		return err
	}
	if last, next := claim.Annotations[meshv1.DataVersionAnnotation], h.Spec.Server.Version; !server.CanFollow(last, next) {
		return reconcile.Waitf(meshv1.UpgradeRefusedReason,
			"the data on claim %s is from Headscale %s, which %s cannot open: set spec.server.version to the same or the next minor version",
			claim.Name, last, next)
	}
	for _, obj := range append(support, workload) {
		if err := apply.Owned(ctx, r.Client, h, obj); apierrors.IsInvalid(err) {
			return reconcile.Waitf(meshv1.InvalidConfigReason, "correct spec.url or spec.server: %s", err)
		} else if err != nil {
			return err
		}
	}

	if !rolledOut(workload) {
		if claim.Status.Phase == corev1.ClaimPending {
			return reconcile.Waitf(meshv1.PodNotReadyReason,
				"waiting for claim %s to be bound; if this lasts, check that the cluster has a storage class for it", claim.Name)
		}
		return reconcile.Waitf(meshv1.PodNotReadyReason, "waiting for pod %s-0; if this lasts, see its events and logs", h.Name)
	}
	return r.updateClaim(ctx, h, claim)
}

func rolledOut(s *appsv1.StatefulSet) bool {
	return s.Status.ObservedGeneration == s.Generation && s.Status.Replicas == 1 && s.Status.UpdatedReplicas == 1 && s.Status.ReadyReplicas == 1
}

// ensureClaim gives the claim no owner, so that neither a deletion nor clusterctl move has it collected.
func (r *Reconciler) ensureClaim(ctx context.Context, h *meshv1.Headscale) (*corev1.PersistentVolumeClaim, error) {
	desired, claim := server.Claim(h), &corev1.PersistentVolumeClaim{}
	theirs := h.Spec.Server.Storage.ClaimRef != nil
	switch err := r.Client.Get(ctx, client.ObjectKeyFromObject(desired), claim); {
	case apierrors.IsNotFound(err) && theirs:
		return nil, reconcile.Waitf(meshv1.ClaimNotFoundReason, "claim %s, named in spec.server.storage.claimRef, does not exist: create it", desired.Name)
	case apierrors.IsNotFound(err):
		if err := r.Client.Create(ctx, desired); err != nil {
			return nil, fmt.Errorf("creating claim %s: %w", desired.Name, err)
		}
		return desired, nil
	case err != nil:
		return nil, fmt.Errorf("reading claim %s: %w", desired.Name, err)
	case !theirs && !madeFor(claim, h):
		return nil, reconcile.Waitf(meshv1.NameTakenReason,
			"claim %s exists and was made by someone else: to use it, create the Headscale with spec.server.storage.claimRef", claim.Name)
	}
	return claim, nil
}

// updateClaim records the version that has now run on a claim, and expands one of ours.
func (r *Reconciler) updateClaim(ctx context.Context, h *meshv1.Headscale, claim *corev1.PersistentVolumeClaim) error {
	spec := h.Spec.Server
	if claim.Annotations[meshv1.DataVersionAnnotation] != spec.Version {
		before := claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, meshv1.DataVersionAnnotation, spec.Version)
		if err := r.Client.Patch(ctx, claim, client.MergeFrom(before)); err != nil {
			return fmt.Errorf("recording the version on claim %s: %w", claim.Name, err)
		}
	}
	if size := spec.Storage.Size; size != nil && size.Cmp(*claim.Spec.Resources.Requests.Storage()) > 0 {
		before := claim.DeepCopy()
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = *size
		if err := r.Client.Patch(ctx, claim, client.MergeFrom(before)); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			return reconcile.Waitf(meshv1.InvalidConfigReason, "claim %s cannot grow: set spec.server.storage.size back: %s", claim.Name, err)
		} else if err != nil {
			return fmt.Errorf("expanding claim %s: %w", claim.Name, err)
		}
	}
	return nil
}

func (r *Reconciler) releaseClaim(ctx context.Context, h *meshv1.Headscale) error {
	if h.Spec.Server == nil || h.Spec.Server.Storage.DeletionPolicy != meshv1.DeleteData {
		return nil
	}
	claim := &corev1.PersistentVolumeClaim{}
	err := r.Client.Get(ctx, client.ObjectKeyFromObject(server.Claim(h)), claim)
	if err == nil && madeFor(claim, h) {
		err = r.Client.Delete(ctx, claim)
	}
	return client.IgnoreNotFound(err)
}

func madeFor(claim *corev1.PersistentVolumeClaim, h *meshv1.Headscale) bool {
	return claim.Labels[meshv1.HeadscaleLabel] == h.Name
}
