// Package user reconciles a HeadscaleUser.
package user

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleusers,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleusers/status,verbs=patch

// Reconciler reconciles HeadscaleUsers.
type Reconciler struct{ runner.Runner }

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	return r.NewController(mgr, 0).
		For(&meshv1.HeadscaleUser{}, builder.WithPredicates(runner.IgnoreStatus)).
		Watches(&meshv1.Headscale{}, runner.EnqueueDependents(r.Cache, &meshv1.HeadscaleUserList{})).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}

// Reconcile creates the user in Headscale, or deletes one that it has created.
func (r *Reconciler) Reconcile(ctx context.Context, u *meshv1.HeadscaleUser) (ctrl.Result, error) {
	return r.Run(ctx, nil, u,
		func(ctx context.Context) (reconcile.Result, error) { return reconcile.Result{}, r.ensure(ctx, u) },
		func(ctx context.Context) (reconcile.Result, error) { return reconcile.Result{}, r.delete(ctx, u) })
}

func (r *Reconciler) ensure(ctx context.Context, u *meshv1.HeadscaleUser) error {
	conn, err := r.Connector.Connect(ctx, u.Namespace, u.HeadscaleName())
	if err != nil {
		return err
	}
	found, err := conn.FindUser(ctx, u.Spec.Username)
	if err != nil {
		return err
	}
	if found == nil {
		u.Status.UserID = ""
		if found, err = r.create(ctx, conn, u); err != nil {
			return err
		}
	}
	u.Status.UserID = found.ID
	if !createdBy(u, found) {
		return nil
	}
	return r.saveMark(ctx, u, createdMark(u, found))
}

func (r *Reconciler) create(ctx context.Context, conn *access.Connection, u *meshv1.HeadscaleUser) (*headscale.User, error) {
	if err := r.saveMark(ctx, u, pendingMark(u)); err != nil {
		return nil, err
	}
	user, err := conn.CreateUser(ctx, headscale.NewUser{
		Name: u.Spec.Username, DisplayName: u.Spec.DisplayName, Email: u.Spec.Email, PictureURL: u.Spec.PictureURL,
	})
	if reconcile.HasReason(err, meshv1.RequestFailedReason) {
		if theirs, _ := conn.FindUser(ctx, u.Spec.Username); theirs != nil {
			return theirs, r.clearMark(ctx, u) // Someone else was quicker.
		}
	}
	if err != nil {
		return nil, fmt.Errorf("creating user %s: %w", u.Spec.Username, err)
	}
	ctrl.LoggerFrom(ctx).Info("Created a user in Headscale", "user", user.Name, "userID", user.ID)
	return user, nil
}

func (r *Reconciler) delete(ctx context.Context, u *meshv1.HeadscaleUser) error {
	if markOf(u) == "" {
		return nil
	}
	conn, err := r.Connector.ConnectToClean(ctx, u.Namespace, u.HeadscaleName())
	if conn == nil || err != nil {
		return err
	}
	found, err := conn.FindUser(ctx, u.Spec.Username)
	if found == nil || err != nil || !createdBy(u, found) {
		return err
	}
	nodes, err := conn.Nodes(ctx)
	if err != nil {
		return err
	}
	var owned []string
	for _, node := range nodes {
		if node.User.ID == found.ID {
			owned = append(owned, fmt.Sprintf("%s (ID %d)", node.Name, node.ID))
		}
	}
	if len(owned) > 0 {
		return reconcile.Waitf(meshv1.DeletionBlockedReason,
			"user %s still owns the nodes %s: remove them with `headscale nodes delete`", found.Name, runner.Names(owned))
	}
	if err := conn.DeleteUser(ctx, found.ID); err != nil {
		return fmt.Errorf("deleting user %s: %w", found.Name, err)
	}
	ctrl.LoggerFrom(ctx).Info("Deleted a user in Headscale", "user", found.Name, "userID", found.ID)
	return nil
}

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
