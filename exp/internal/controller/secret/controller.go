// Package secret has clusterctl move carry the users' Secrets that Headscales and ClusterMeshes name.
package secret

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/secretcache"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;patch;delete

// referrer is an object that names Secrets of the user's.
type referrer interface {
	client.Object
	SecretRefs() []meshv1.LocalReference
}

// Reconciler reconciles the metadata of Secrets.
type Reconciler struct {
	frame.Env
	Secrets move.Secrets
}

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	named := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) (requests []ctrl.Request) {
		from, _ := obj.(referrer)
		for _, ref := range from.SecretRefs() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: ref.Name}})
		}
		return requests
	})
	return ctrl.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}, builder.OnlyMetadata).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.Secrets.RequestOriginal), builder.OnlyMetadata).
		Watches(&meshv1.Headscale{}, named, frame.IgnoreStatus()).
		Watches(&meshv1.ClusterMesh{}, named, frame.IgnoreStatus()).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret := secretcache.Metadata()
	if err := r.Cache.Get(ctx, req.NamespacedName, secret); apierrors.IsNotFound(err) {
		secret = nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	use, err := r.useOf(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	return r.Secrets.Reconcile(ctx, req.NamespacedName, secret, use)
}

// useOf counts paused objects too, since a Headscale that runs here moves only while it is paused.
func (r *Reconciler) useOf(ctx context.Context, secret client.ObjectKey) (move.Use, error) {
	servers, errServers := frame.List[referrer](ctx, r.Cache, &meshv1.HeadscaleList{}, secret.Namespace)
	meshes, errMeshes := frame.List[referrer](ctx, r.Cache, &meshv1.ClusterMeshList{}, secret.Namespace)
	use := move.Unused
	for _, obj := range slices.Concat(servers, meshes) {
		switch {
		case !slices.Contains(obj.SecretRefs(), meshv1.LocalReference{Name: secret.Name}):
		case r.Handles(obj):
			use = move.InUse
		case use == move.Unused:
			use = move.Paused
		}
	}
	return use, errors.Join(errServers, errMeshes)
}
