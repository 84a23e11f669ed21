// Package mirror copies Hetzner's credentials into workload clusters that run Hetzner's cloud controller
// manager or CSI driver.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// Reconciler keeps the mirrored Secrets of HetznerClusters.
type Reconciler struct {
	runner.Runner
	Projects  access.Projects
	Workloads clustercache.ClusterCache
}

// Reconcile creates, updates or deletes the mirrors of a cluster's credentials.
func (r *Reconciler) Reconcile(ctx context.Context, hetzner *infrav1.HetznerCluster) (ctrl.Result, error) {
	if !hetzner.DeletionTimestamp.IsZero() || !hetzner.Status.Initialization.Done() {
		return ctrl.Result{}, nil
	}
	cluster, err := lookup.Cluster(ctx, r.Client, hetzner)
	if cluster == nil {
		return ctrl.Result{}, err
	}
	if active, err := r.Active(ctx, cluster, hetzner); !active {
		return ctrl.Result{}, err
	}
	var result reconcile.Result
	mirrored, err := r.sync(ctx, cluster, hetzner)
	if mirrored && err == nil {
		result.RequeueAfter = r.Projects.Pool.Timing().ResyncPeriod // Secrets in the workload cluster are not watched.
	}
	if annotations.IsExternallyManaged(hetzner) {
		return reconcile.ToControllerResult(result, err) // Its status is not ours to write.
	}
	return r.RunAlways(ctx, hetzner, func(context.Context) (reconcile.Result, error) {
		if mirrored {
			reconcile.SetCondition(hetzner, infrav1.WorkloadSecretsReadyCondition, result, err)
		} else {
			conditions.Delete(hetzner, infrav1.WorkloadSecretsReadyCondition)
		}
		return result, err
	})
}

// policy says what becomes of a cluster's mirror.
type policy int

const (
	createMirror policy = iota
	// keepMirror creates none, and keeps one that exists up to date: an add-on may depend on it.
	keepMirror
	deleteMirror
)

func policyOf(spec infrav1.HetznerClusterSpec) policy {
	switch skip := spec.SkipCreatingHetznerSecretInWorkloadCluster; {
	case skip == nil && spec.InitializeNodes:
		return keepMirror
	case skip != nil && *skip:
		return deleteMirror
	default:
		return createMirror
	}
}

// sync converges the Secrets in the workload cluster, and reports whether the cluster has a mirror or is to get one.
func (r *Reconciler) sync(ctx context.Context, cluster *clusterv1.Cluster, hetzner *infrav1.HetznerCluster) (mirrored bool, err error) {
	policy := policyOf(hetzner.Spec)
	mirrored = policy == createMirror || (policy == keepMirror && conditions.Has(hetzner, infrav1.WorkloadSecretsReadyCondition))
	workload, err := r.Workloads.GetUncachedClient(ctx, client.ObjectKeyFromObject(cluster))
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		return mirrored, &reconcile.WaitError{Reason: infrav1.WaitingForWorkloadClusterReason, Message: "waiting for the cluster's API server to answer", Transient: true}
	} else if err != nil {
		return mirrored, err
	}
	if policy == deleteMirror {
		return false, prune(ctx, workload, nil)
	}
	names := slices.Compact([]string{hetzner.Spec.HetznerSecretRef.Name, conventionalName})
	if policy == keepMirror {
		if names, err = existing(ctx, workload, names); err != nil || len(names) == 0 {
			return mirrored && err != nil, err
		}
	}
	if err := r.update(ctx, workload, cluster, hetzner, names); err != nil {
		return true, err
	}
	if policy == createMirror {
		err = prune(ctx, workload, names)
	}
	return true, err
}

// update writes the mirrors of those names.
func (r *Reconciler) update(ctx context.Context, workload client.Client, cluster *clusterv1.Cluster, hetzner *infrav1.HetznerCluster, names []string) error {
	source, err := r.Projects.Credentials(ctx, hetzner)
	if err != nil {
		return err
	}
	hasHosts, err := r.hasHosts(ctx, cluster)
	if err != nil {
		return err
	}
	for _, name := range names {
		want, err := render(hetzner, source, name)
		if err != nil {
			return err
		}
		if err := write(ctx, workload, name, want, hasHosts); err != nil {
			return fmt.Errorf("writing Secret %s in the workload cluster: %w", name, err)
		}
	}
	// The token is needed in any case, so a damaged login is reported only now.
	if key := hetzner.Spec.HetznerSecretRef.Key; hasHosts && source.Optional(key.HetznerRobotUser)+source.Optional(key.HetznerRobotPassword) != "" {
		_, _, err = source.RobotLogin(hetzner.Spec.HetznerSecretRef)
	}
	return err
}

// hasHosts reports whether a cluster has bare-metal machines, or a template for them. A cloud controller manager
// that is set up for hosts needs Robot's login to start, also while their pool is scaled to zero.
func (r *Reconciler) hasHosts(ctx context.Context, cluster *clusterv1.Cluster) (bool, error) {
	var machines infrav1.HetznerBareMetalMachineList
	err := r.Client.List(ctx, &machines, append(lookup.InClusterOf(cluster), client.UnsafeDisableDeepCopy)...)
	if err != nil || len(machines.Items) > 0 {
		return err == nil, err
	}
	var templates infrav1.HetznerBareMetalMachineTemplateList
	err = r.Client.List(ctx, &templates, client.InNamespace(cluster.Namespace), client.UnsafeDisableDeepCopy)
	return slices.ContainsFunc(templates.Items, func(template infrav1.HetznerBareMetalMachineTemplate) bool {
		return slices.Contains(clustersOf(&template), cluster.Name)
	}), err
}

// clustersOf names the Clusters that use a template. Cluster API makes each of them an owner.
func clustersOf(template client.Object) []string {
	var names []string
	for _, owner := range template.GetOwnerReferences() {
		if owner.Kind == clusterv1.ClusterKind {
			names = append(names, owner.Name)
		}
	}
	return names
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) error {
	type inputs struct {
		Generation, NetworkID int64
		Usable, Paused        bool
	}
	inputsOf := func(c *infrav1.HetznerCluster) inputs {
		return inputs{c.Generation, c.Status.Network.ID, c.Status.Initialization.Done(), conditions.IsTrue(c, clusterv1.PausedCondition)}
	}
	inNamespace := func(ctx context.Context, obj client.Object) []ctrl.Request {
		return reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}, client.InNamespace(obj.GetNamespace()))
	}
	changedOrResync := predicate.Or(reconcile.Changed(inputsOf), predicate.Not[client.Object](predicate.ResourceVersionChangedPredicate{}))
	return r.NewController(mgr, options, &infrav1.HetznerCluster{}, &infrav1.HetznerClusterList{}, builder.WithPredicates(changedOrResync)).Named("mirror").
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.ToHetznerCluster), runner.ClusterChanged()).
		Watches(&infrav1.HetznerBareMetalMachine{}, handler.EnqueueRequestsFromMapFunc(r.ToHetznerCluster),
			reconcile.Changed(func(machine client.Object) string { return lookup.ClusterName(machine) })).
		Watches(&infrav1.HetznerBareMetalMachineTemplate{}, handler.EnqueueRequestsFromMapFunc(inNamespace), reconcile.Changed(clustersOf)).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.Projects.ClustersUsing)).
		WatchesRawSource(r.Workloads.GetClusterSource("mirror", r.ToHetznerCluster)).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}
