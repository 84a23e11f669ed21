// Package secret keeps a credentials Secret in place for as long as a cluster needs it. Without it, a
// `kubectl delete -f` or the deletion of a namespace would take the token away before the servers.
// It also has `clusterctl move` carry every Secret that the provider's objects name, and drops a deleted
// Secret from the manager's memory.
package secret

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// Under OwnerReferencesPermissionEnforcement, taking CAPH's owner references off a Secret needs delete too.
// +kubebuilder:rbac:groups="",resources=secrets,verbs=create;update;patch;delete
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerclustertemplates;hetznerbaremetalmachinetemplates,verbs=list;watch

// Reconciler keeps a finalizer on each Secret that a HetznerCluster names, and makes those move that any
// of the provider's objects names.
type Reconciler struct {
	runner.Runner
	Projects access.Projects
	Move     move.Secrets
}

// Reconcile does one pass.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, secretcache.Metadata())
	if err != nil {
		return ctrl.Result{}, err
	}
	r.Projects.Secrets.Evict(ctx, req.NamespacedName)
	if secret == nil {
		if err := r.closeProjects(ctx, req.NamespacedName); err != nil {
			return ctrl.Result{}, err
		}
		return r.Move.Reconcile(ctx, req.NamespacedName, nil, move.Unused)
	}
	if objection, err := caph.Provider.Objection(ctx, r.Client); objection != "" || err != nil {
		return ctrl.Result{}, err // Its finalizer has the name of ours.
	}
	// Clusters of every shard count, since each of them needs it.
	clusters, err := r.Projects.UsersOf(ctx, secret)
	if err != nil {
		return ctrl.Result{}, err
	}
	users, err := r.otherUsers(ctx, secret)
	if err != nil {
		return ctrl.Result{}, err
	}
	for i := range clusters {
		users = append(users, &clusters[i])
	}
	use, err := r.use(ctx, users)
	if err != nil {
		return ctrl.Result{}, err
	}
	err = reconcile.Patch(ctx, r.Client, secret, func(secret *metav1.PartialObjectMetadata) {
		if len(clusters) == 0 {
			controllerutil.RemoveFinalizer(secret, infrav1.SecretFinalizer)
			controllerutil.RemoveFinalizer(secret, infrav1.OldSecretFinalizer)
		}
		if use != move.InUse || !secret.DeletionTimestamp.IsZero() {
			return
		}
		dropCAPHMarks(secret)
		if len(clusters) > 0 {
			controllerutil.AddFinalizer(secret, infrav1.SecretFinalizer)
		}
		move.Label(secret) // This saves a write.
	})
	if err != nil {
		return pass.Result(err)
	}
	return r.Move.Reconcile(ctx, req.NamespacedName, secret, use)
}

// closeProjects stops the clients that hold the token of a deleted Secret. A cluster outlives its Secret
// only if someone has removed the finalizer.
func (r *Reconciler) closeProjects(ctx context.Context, key client.ObjectKey) error {
	deleted := secretcache.Metadata()
	deleted.Namespace, deleted.Name = key.Namespace, key.Name
	clusters, err := r.Projects.UsersOf(ctx, deleted)
	for i := range clusters {
		if clusters[i].Spec.HetznerSecretRef.Name == key.Name {
			r.Projects.Close(client.ObjectKeyFromObject(&clusters[i]))
		}
	}
	return err
}

// otherUsers returns the templates, bare-metal machines and hosts that name a Secret. They must not be changed.
func (r *Reconciler) otherUsers(ctx context.Context, secret client.Object) ([]client.Object, error) {
	var users []client.Object
	for _, list := range []client.ObjectList{
		&infrav1.HetznerClusterTemplateList{}, &infrav1.HetznerBareMetalMachineTemplateList{}, &infrav1.HetznerBareMetalMachineList{}, &infrav1.HetznerBareMetalHostList{},
	} {
		if err := r.Client.List(ctx, list, client.InNamespace(secret.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		_ = meta.EachListItem(list, func(item runtime.Object) error { // Fails only if the function does.
			if obj, ok := item.(client.Object); ok && slices.Contains(namedBy(obj), secret.GetName()) {
				users = append(users, obj)
			}
			return nil
		})
	}
	return users, nil
}

func namedBy(obj client.Object) []string {
	switch obj := obj.(type) {
	case *infrav1.HetznerCluster:
		return access.SecretsOf(obj)
	case *infrav1.HetznerClusterTemplate:
		return access.SecretsOf(&infrav1.HetznerCluster{Spec: obj.Spec.Template.Spec})
	case *infrav1.HetznerBareMetalMachine:
		return []string{obj.Spec.SSHSpec.SecretRef.Name}
	case *infrav1.HetznerBareMetalMachineTemplate:
		return []string{obj.Spec.Template.Spec.SSHSpec.SecretRef.Name}
	case *infrav1.HetznerBareMetalHost:
		// A wipe outlasts the machine, and may outlast the cluster.
		if claim := obj.Status.Record.Claim; claim != nil && claim.Credentials != nil {
			return []string{claim.Credentials.Robot.Name, claim.Credentials.Rescue.Name, claim.Credentials.System.SecretRef.Name}
		}
		return nil
	default:
		return nil
	}
}

func (r *Reconciler) use(ctx context.Context, users []client.Object) (move.Use, error) {
	use := move.Unused
	for _, user := range users {
		cluster, err := lookup.Cluster(ctx, r.Client, user)
		if err != nil {
			return use, err
		}
		if active, err := r.Active(ctx, cluster, user); active || err != nil {
			return move.InUse, err
		}
		use = move.Paused
	}
	return use, nil
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	named := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		var requests []ctrl.Request
		for _, name := range namedBy(obj) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}})
		}
		return requests
	})
	namesChanged := reconcile.Changed(func(host *infrav1.HetznerBareMetalHost) []string { return namedBy(host) })
	all := secretcache.MetadataList()
	return r.WatchCAPH(reconcile.NewControllerManagedBy(mgr, controller.Options{}), all, nil).Named("credentials").
		For(secretcache.Metadata(), builder.OnlyMetadata).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.Move.RequestOriginal)).
		Watches(&infrav1.HetznerCluster{}, named).
		Watches(&infrav1.HetznerClusterTemplate{}, named).
		Watches(&infrav1.HetznerBareMetalMachine{}, named).
		Watches(&infrav1.HetznerBareMetalMachineTemplate{}, named).
		Watches(&infrav1.HetznerBareMetalHost{}, named, namesChanged).
		Complete(ctx, r)
}
