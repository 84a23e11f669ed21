// Package secret has clusterctl move carry the users' Secrets that Headscales and ClusterMeshes name.
package secret

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/reconcile"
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
	runner.Runner
	Secrets move.Secrets
}

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	named := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) (requests []ctrl.Request) {
		from, _ := obj.(referrer)
		for _, ref := range from.SecretRefs() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: ref.Name}})
		}
		return requests
	})
	return reconcile.NewControllerManagedBy(mgr, controller.Options{}).
		For(&corev1.Secret{}, builder.OnlyMetadata).
		WatchesMetadata(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.Secrets.RequestOriginal)).
		Watches(&meshv1.Headscale{}, named, runner.IgnoreStatus).
		Watches(&meshv1.ClusterMesh{}, named, runner.IgnoreStatus).
		Complete(ctx, r)
}

// Reconcile labels, copies or restores a Secret, which need not exist.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret, err := reconcile.Get(ctx, r.Cache, req.Namespace, req.Name, secretcache.Metadata())
	if err != nil {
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
	servers, errServers := reconcile.List[referrer](ctx, r.Cache, &meshv1.HeadscaleList{}, client.InNamespace(secret.Namespace))
	meshes, errMeshes := reconcile.List[referrer](ctx, r.Cache, &meshv1.ClusterMeshList{}, client.InNamespace(secret.Namespace))
	use := move.Unused
	for _, obj := range slices.Concat(servers, meshes) {
		switch {
		case !slices.Contains(obj.SecretRefs(), meshv1.LocalReference{Name: secret.Name}):
		case r.InShard(obj):
			use = move.InUse
		case use == move.Unused:
			use = move.Paused
		}
	}
	return use, errors.Join(errServers, errMeshes)
}
