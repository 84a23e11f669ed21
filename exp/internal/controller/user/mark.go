package user

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Headscale's users carry no label, so the object that creates one has a mark in an annotation: pendingMark before
// the request, and createdMark after it.

// pendingMark is saved before the user is made, so that a lost reply does not make them look like someone else's.
// It names the object, so that a copy of its manifest claims no user.
func pendingMark(u *meshv1.HeadscaleUser) string {
	return fmt.Sprintf("%s makes %s/%s", client.ObjectKeyFromObject(u), u.HeadscaleName(), u.Spec.Username)
}

// createdMark matches no later user of the same name. An ID alone would, after the database was lost.
func createdMark(u *meshv1.HeadscaleUser, user *headscale.User) string {
	return fmt.Sprintf("%s, ID %s at %d", pendingMark(u), user.ID, user.CreatedAt.Unix())
}

// markOf falls back on status, because a re-apply may strip the annotation.
func markOf(u *meshv1.HeadscaleUser) string {
	return cmp.Or(u.Annotations[meshv1.CreatedUserAnnotation], u.Status.Created)
}

func createdBy(u *meshv1.HeadscaleUser, user *headscale.User) bool {
	return markOf(u) == pendingMark(u) || markOf(u) == createdMark(u, user)
}

func (r *Reconciler) saveMark(ctx context.Context, u *meshv1.HeadscaleUser, mark string) error {
	err := reconcile.Patch(ctx, r.Client, u, func(u *meshv1.HeadscaleUser) {
		metav1.SetMetaDataAnnotation(&u.ObjectMeta, meshv1.CreatedUserAnnotation, mark)
	})
	if err != nil {
		return fmt.Errorf("recording who made the user: %w", err)
	}
	u.Status.Created = mark
	return nil
}

// clearMark does not give up on a stale object: the next reconcile would take someone else's user for ours.
func (r *Reconciler) clearMark(ctx context.Context, u *meshv1.HeadscaleUser) error {
	return retry.OnError(retry.DefaultRetry, reconcile.IsStale, func() error {
		if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(u), u); err != nil {
			return err
		}
		return r.saveMark(ctx, u, "")
	})
}
