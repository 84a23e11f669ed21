// Package bootstrapsecret keeps a machine's bootstrap Secret from outliving it. CAPH makes a host an owner of each
// Secret that it installs from. Hosts outlast machines and clusters, so the garbage collector never takes such a
// Secret, and a control plane's holds the cluster's CA keys.
package bootstrapsecret

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machinesets,verbs=list

// Reconciler takes hosts off the owners of Secrets, and deletes the Secrets that only they have kept.
type Reconciler struct {
	runner.Runner
}

var (
	deletedEvent = reconcile.Event{Reason: "BootstrapSecretDeleted", Action: "Adopt"}
	keptEvent    = reconcile.Event{Reason: "BootstrapSecretKept", Action: "Adopt", Warning: true}
)

// Reconcile handles a Secret that a host owns. It reads past the cache, which has no managed fields.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret, err := reconcile.Get(ctx, r.APIReader, req.Namespace, req.Name, &corev1.Secret{})
	if secret == nil || !caph.SecretOwnedByHost(secret) || !secret.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, err
	}
	host, err := r.activeOwner(ctx, secret)
	if host == nil || err != nil {
		return ctrl.Result{}, err
	}
	ctx = ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx).WithValues("HetznerBareMetalHost", klog.KObj(host)))
	others := slices.DeleteFunc(slices.Clone(secret.OwnerReferences), caph.IsHostReference)
	abandoned := len(others) == 0
	if abandoned {
		live, terminating, err := r.users(ctx, secret)
		if err != nil {
			return ctrl.Result{}, err
		}
		if terminating && !live {
			return ctrl.Result{}, nil // The host's reference stays, so that this is decided again once the Machine is gone.
		}
		abandoned = !live
	}
	if abandoned && caph.IsGeneratedSecret(secret) {
		return ctrl.Result{}, r.delete(ctx, secret, host)
	}
	err = reconcile.Patch(ctx, r.Client, secret, func(secret *corev1.Secret) {
		secret.OwnerReferences = others
		if len(others) == 0 {
			// clusterctl has moved it along with the host so far, and now needs the label.
			metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterctlv1.ClusterctlMoveLabel, secret.Labels[clusterctlv1.ClusterctlMoveLabel])
		}
	})
	if err != nil {
		return reconcile.ToControllerResult(reconcile.Result{}, err)
	}
	ctrl.LoggerFrom(ctx).Info("Removed the host from the owners of a bootstrap Secret")
	if abandoned {
		keptEvent.Emit(r.Recorder, host, "CAPH read Secret %s for this host, and no Machine names it. It may be yours, so it stays: delete it if it is not needed", secret.Name)
	}
	return ctrl.Result{}, nil
}

// activeOwner returns a host that owns the Secret and that this manager works on, or nil if there is none or the
// Secret's cluster is paused. A Secret whose hosts are all gone is left to the garbage collector.
func (r *Reconciler) activeOwner(ctx context.Context, secret *corev1.Secret) (*infrav1.HetznerBareMetalHost, error) {
	cluster, err := lookup.Cluster(ctx, r.Client, secret)
	if err != nil {
		return nil, err
	}
	for _, ref := range secret.OwnerReferences {
		if !caph.IsHostReference(ref) {
			continue
		}
		host, err := reconcile.Get(ctx, r.Client, secret.Namespace, ref.Name, &infrav1.HetznerBareMetalHost{})
		if err != nil {
			return nil, err
		}
		if host == nil {
			continue
		}
		if active, err := r.Active(ctx, cluster, host); active || err != nil {
			return host, err
		}
	}
	return nil, nil
}

// users reports whether live and terminating Machines have the Secret as their bootstrap data. A MachineSet that
// would give it to one counts as live.
func (r *Reconciler) users(ctx context.Context, secret *corev1.Secret) (live, terminating bool, err error) {
	var machines clusterv1.MachineList
	var sets clusterv1.MachineSetList
	for _, list := range []client.ObjectList{&machines, &sets} {
		if err := r.APIReader.List(ctx, list, client.InNamespace(secret.Namespace)); err != nil {
			return false, false, fmt.Errorf("looking for users of the Secret: %w", err)
		}
	}
	names := func(spec clusterv1.MachineSpec) bool {
		return spec.Bootstrap.DataSecretName != nil && *spec.Bootstrap.DataSecretName == secret.Name
	}
	for i := range machines.Items {
		if machine := &machines.Items[i]; names(machine.Spec) {
			live = live || machine.DeletionTimestamp.IsZero()
			terminating = terminating || !machine.DeletionTimestamp.IsZero()
		}
	}
	return live || slices.ContainsFunc(sets.Items, func(s clusterv1.MachineSet) bool { return names(s.Spec.Template.Spec) }), terminating, nil
}

func (r *Reconciler) delete(ctx context.Context, secret *corev1.Secret, host *infrav1.HetznerBareMetalHost) error {
	if err := r.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("deleting the Secret: %w", err))
	}
	ctrl.LoggerFrom(ctx).Info("Deleted a bootstrap Secret whose Machine is gone")
	deletedEvent.Emit(r.Recorder, host, "Deleted Secret %s, the bootstrap data of a Machine that is gone", secret.Name)
	return nil
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	secrets := handler.EnqueueRequestsFromMapFunc(r.toSecrets)
	pauseChanged := reconcile.Changed(func(obj client.Object) bool {
		cluster, isCluster := obj.(*clusterv1.Cluster)
		return annotations.HasPaused(obj) || isCluster && annotations.IsPaused(cluster, obj)
	})
	deleted := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	}
	return r.WatchCAPH(reconcile.NewControllerManagedBy(mgr, controller.Options{}), &infrav1.HetznerBareMetalHostList{}, r.toSecrets).Named("bootstrapsecret").
		For(secretcache.Metadata(), builder.OnlyMetadata, builder.WithPredicates(predicate.NewPredicateFuncs(caph.SecretOwnedByHost))).
		Watches(&clusterv1.Cluster{}, secrets, pauseChanged).
		Watches(&infrav1.HetznerBareMetalHost{}, secrets, pauseChanged).
		Watches(&clusterv1.Machine{}, secrets, deleted).
		Complete(ctx, r)
}

// toSecrets returns a request for each Secret in an object's namespace that a host owns.
func (r *Reconciler) toSecrets(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
	// The cache fails only while the manager stops.
	secrets, _ := reconcile.List[client.Object](ctx, r.Client, secretcache.MetadataList(), client.InNamespace(obj.GetNamespace()), client.HasLabels{caph.SecretLabel})
	for _, secret := range secrets {
		if caph.SecretOwnedByHost(secret) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(secret)})
		}
	}
	return requests
}
