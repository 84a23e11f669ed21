// Package user reconciles a HeadscaleUser.
package user

import (
	"context"
	"errors"
	"fmt"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleusers,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscaleusers/status,verbs=update;patch

// Reconciler reconciles HeadscaleUsers.
type Reconciler struct{ frame.Env }

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&meshv1.HeadscaleUser{}, frame.IgnoreStatus()).
		Watches(&meshv1.Headscale{}, frame.EnqueueDependents(r.Cache, &meshv1.HeadscaleUserList{})).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	u := &meshv1.HeadscaleUser{}
	if ok, err := r.Get(ctx, req, u); !ok {
		return ctrl.Result{}, err
	}
	return r.Run(ctx, u, frame.Steps{
		Normal: func(ctx context.Context) (time.Duration, error) { return 0, r.ensure(ctx, u) },
		Delete: func(ctx context.Context) error { return r.delete(ctx, u) },
	})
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
	if !made(u, found) {
		return nil
	}
	return r.saveMark(ctx, u, proof(u, found))
}

func (r *Reconciler) create(ctx context.Context, conn *access.Connection, u *meshv1.HeadscaleUser) (*headscale.User, error) {
	if err := r.saveMark(ctx, u, intent(u)); err != nil {
		return nil, err
	}
	user, err := conn.CreateUser(ctx, headscale.NewUser{
		Name: u.Spec.Username, DisplayName: u.Spec.DisplayName, Email: u.Spec.Email, PictureURL: u.Spec.PictureURL,
	})
	if _, refused := errors.AsType[*headscale.RefusedError](err); refused {
		if theirs, _ := conn.FindUser(ctx, u.Spec.Username); theirs != nil {
			return theirs, r.saveMark(ctx, u, "") // Someone else was quicker.
		}
	}
	if err != nil {
		return nil, fmt.Errorf("creating user %s: %w", u.Spec.Username, err)
	}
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
	if found == nil || err != nil || !made(u, found) {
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
			"user %s still owns the nodes %s: remove them with `headscale nodes delete`", found.Name, frame.Names(owned))
	}
	if err := conn.DeleteUser(ctx, found.ID); err != nil {
		return fmt.Errorf("deleting user %s: %w", found.Name, err)
	}
	return nil
}
