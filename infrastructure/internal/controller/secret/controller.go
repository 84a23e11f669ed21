// Package secret keeps a credentials Secret in place for as long as a cluster needs it. Without it, a
// `kubectl delete -f` or the deletion of a namespace would take the token away before the servers.
package secret

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/access"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
)

// moveLabel makes `clusterctl move` carry the Secret. An owner reference would too, but would also have
// the user's Secret deleted with the cluster.
const moveLabel = "clusterctl.cluster.x-k8s.io/move"

// +kubebuilder:rbac:groups="",resources=secrets,verbs=patch

// Reconciler keeps a finalizer on each Secret that a HetznerCluster names.
type Reconciler struct {
	Gate     pass.Gate
	Projects access.Projects
}

// Reconcile does one pass.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret, err := pass.Find(ctx, r.Gate.Client, req.Namespace, req.Name, credentials.Metadata())
	if secret == nil {
		return ctrl.Result{}, err
	}
	// Clusters of every shard count, since each of them needs it.
	users, err := r.Projects.UsersOf(ctx, secret)
	if err != nil {
		return ctrl.Result{}, err
	}
	if len(users) == 0 {
		if !slices.Contains(secret.Finalizers, infrav1.SecretFinalizer) {
			return ctrl.Result{}, nil
		}
		return pass.Result(pass.Amend(ctx, r.Gate.Client, secret, func(secret *metav1.PartialObjectMetadata) {
			controllerutil.RemoveFinalizer(secret, infrav1.SecretFinalizer)
		}))
	}
	if active, err := r.anyActive(ctx, users); !active || !secret.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, err
	}
	return pass.Result(pass.Amend(ctx, r.Gate.Client, secret, func(secret *metav1.PartialObjectMetadata) {
		controllerutil.AddFinalizer(secret, infrav1.SecretFinalizer)
		if _, set := secret.Labels[moveLabel]; !set {
			metav1.SetMetaDataLabel(&secret.ObjectMeta, moveLabel, "")
		}
	}))
}

func (r *Reconciler) anyActive(ctx context.Context, users []infrav1.HetznerCluster) (bool, error) {
	for i := range users {
		cluster, err := pass.Cluster(ctx, r.Gate.Client, &users[i])
		if err != nil {
			return false, err
		}
		if active, err := r.Gate.Active(ctx, cluster, &users[i]); active || err != nil {
			return active, err
		}
	}
	return false, nil
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	named := func(_ context.Context, obj client.Object) []ctrl.Request {
		cluster, ok := obj.(*infrav1.HetznerCluster)
		if !ok {
			return nil
		}
		var requests []ctrl.Request
		for _, name := range access.SecretsOf(cluster) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: cluster.Namespace, Name: name}})
		}
		return requests
	}
	return ctrl.NewControllerManagedBy(mgr).Named("credentials").
		For(credentials.Metadata(), builder.OnlyMetadata).
		Watches(&infrav1.HetznerCluster{}, handler.EnqueueRequestsFromMapFunc(named)).
		Complete(r)
}
