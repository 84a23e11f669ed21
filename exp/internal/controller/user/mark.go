package user

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

// Headscale's users carry no label, so the object that made one keeps the mark: first its intent, then the proof.

// intent is saved before the user is made, so that a lost reply does not make them look like someone else's.
// It names the object, so that a copy of its manifest claims nobody.
func intent(u *meshv1.HeadscaleUser) string {
	return fmt.Sprintf("%s makes %s/%s", client.ObjectKeyFromObject(u), u.HeadscaleName(), u.Spec.Username)
}

// proof fits no later user of the same name. An ID alone would, after the database was lost.
func proof(u *meshv1.HeadscaleUser, user *headscale.User) string {
	return fmt.Sprintf("%s, ID %s at %d", intent(u), user.ID, user.CreatedAt.Unix())
}

// markOf falls back on status, because a re-apply may strip the annotation.
func markOf(u *meshv1.HeadscaleUser) string {
	return cmp.Or(u.Annotations[meshv1.CreatedUserAnnotation], u.Status.Created)
}

func made(u *meshv1.HeadscaleUser, user *headscale.User) bool {
	return markOf(u) == intent(u) || markOf(u) == proof(u, user)
}

func (r *Reconciler) saveMark(ctx context.Context, u *meshv1.HeadscaleUser, mark string) error {
	if u.Annotations[meshv1.CreatedUserAnnotation] != mark {
		marked := u.DeepCopy()
		metav1.SetMetaDataAnnotation(&marked.ObjectMeta, meshv1.CreatedUserAnnotation, mark)
		if err := r.Client.Patch(ctx, marked, client.MergeFrom(u)); err != nil {
			return fmt.Errorf("recording who made the user: %w", err)
		}
		u.Annotations = marked.Annotations
	}
	u.Status.Created = mark
	return nil
}
