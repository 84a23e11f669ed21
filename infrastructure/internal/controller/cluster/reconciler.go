// Package cluster reconciles HetznerClusters. The packages under resource do the work on each kind of resource that
// a cluster's machines share.
package cluster

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/caph/clusteradoption"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/infrastructure/internal/resource/clusterresources"
	"github.com/werft-capi/werft/infrastructure/internal/resource/loadbalancer"
	"github.com/werft-capi/werft/infrastructure/internal/resource/volume"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters/status,verbs=patch

var abandonedEvent = reconcile.Event{Reason: "Abandoned", Action: "Delete", Warning: true}

// Reconciler reconciles HetznerClusters.
type Reconciler struct {
	runner.Runner
	Projects  access.Projects
	Workloads clustercache.ClusterCache
	// MetadataAddresses are those of the metadata service. Empty means Hetzner's.
	MetadataAddresses []netip.Addr

	controller controller.Controller
	debouncer  runner.Debouncer
}

// Reconcile implements controller-runtime's Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hetzner, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, &infrav1.HetznerCluster{})
	if hetzner == nil && err == nil {
		r.Projects.Close(req.NamespacedName)
		r.debouncer.SetDelay(req, 0)
	}
	if hetzner == nil || annotations.IsExternallyManaged(hetzner) {
		return ctrl.Result{}, err
	}
	s := &resource.Scope{
		Hetzner: hetzner, Kinds: clusterresources.Kinds, Client: r.Client, APIReader: r.APIReader, Recorder: r.Recorder, Clock: r.Clock, MetadataAddresses: r.MetadataAddresses,
		Record: record.NewStore(r.Client, hetzner, infrav1.HetznerClusterFinalizer),
	}
	s.Nodes = func(ctx context.Context) ([]corev1.Node, error) { return r.watchNodes(ctx, s.Cluster, req) }
	if s.Cluster, err = lookup.Cluster(ctx, r.Client, hetzner); err != nil {
		return ctrl.Result{}, err
	}
	if name := lookup.ClusterName(hetzner); name != "" {
		if s.Machines, err = machineindex.List(ctx, r.Client, client.ObjectKey{Namespace: req.Namespace, Name: name}); err != nil {
			return ctrl.Result{}, err
		}
	}
	r.debouncer.SetDelay(req, workerDelay(&hetzner.Spec, len(s.Machines)))

	ctx = hcloud.WithPriority(ctx, hcloud.PriorityHigh) // All of a cluster's machines depend on these few requests.
	if result, handled, err := clusteradoption.Reconcile(ctx, r.Runner, r.Projects, s); handled {
		return result, err
	}
	return r.Run(ctx, s.Cluster, hetzner, func(ctx context.Context) (reconcile.Result, error) {
		if !hetzner.DeletionTimestamp.IsZero() {
			return reconcile.WithDeleting(hetzner, func(ctx context.Context) (reconcile.Result, error) { return r.reconcileDelete(ctx, s) })(ctx)
		}
		result, err := r.reconcileNormal(ctx, s)
		return result, errors.Join(err, clusteradoption.UpdateCondition(s), reconcile.SetReady(hetzner, readyConditions()...))
	})
}

// readyConditions make up Ready. Each depends only on those before it.
func readyConditions() []string {
	all := []string{infrav1.ProjectReadyCondition}
	for _, kind := range clusterresources.Kinds {
		all = append(all, kind.Conditions...)
	}
	all = slices.Insert(all, slices.Index(all, infrav1.LoadBalancerReadyCondition), infrav1.ConfigurationValidCondition)
	return slices.Insert(all, slices.Index(all, infrav1.LoadBalancerReadyCondition)+1, infrav1.EndpointReadyCondition)
}

func (r *Reconciler) reconcileNormal(ctx context.Context, s *resource.Scope) (reconcile.Result, error) {
	s.Hetzner.Status.FailureDomains = s.Hetzner.Spec.FailureDomains()
	if err := loadbalancer.MarkLeavingTargets(ctx, s); err != nil {
		return reconcile.Result{}, err
	}
	if result, err := s.Report(infrav1.ProjectReadyCondition, true, reconcile.Result{}, resource.Open(ctx, s, r.Projects)); err != nil {
		// Cluster API deletes the HetznerCluster only after the machines, which need the project too.
		if s.Project == nil && s.Cluster != nil && !s.Cluster.DeletionTimestamp.IsZero() {
			setRemainingCost(ctx, s, err)
		}
		return result, err
	}
	var results reconcile.Results
	results.Add(resource.EnsureAll(ctx, s, func(ctx context.Context) (reconcile.Result, error) { return r.checkConfiguration(ctx, s) }))
	results.Add(s.Report(infrav1.EndpointReadyCondition, true, reconcile.Result{}, ensureEndpoint(ctx, r.Client, s.Hetzner, s.Cluster, s.LoadBalancer)))
	if !s.Unusable && endpointServed(s.Hetzner, s.LoadBalancer) {
		s.Hetzner.Status.Initialization.Provisioned = new(true)
	}
	if !s.CostUnknown {
		prices, err := s.Project.Prices(ctx)
		if results.AddError(err); err == nil {
			s.Hetzner.Status.MonthlyCost = prices.Total(s.Billed...)
		}
	}
	// This keeps the project's inventory alive, whatever --sync-period is.
	results.Add(reconcile.Result{RequeueAfter: s.Project.Timing().ResyncPeriod}, nil)
	return results.Get()
}

// reconcileDelete deletes what the cluster made, and removes the finalizer once Hetzner shows none of it.
func (r *Reconciler) reconcileDelete(ctx context.Context, s *resource.Scope) (reconcile.Result, error) {
	switch abandoned, err := annotation.Bool(s.Hetzner, infrav1.AbandonAnnotation); {
	case len(s.Machines) > 0: // They need this object for their credentials.
		if err == nil && !abandoned && s.Record.OwnerID != "" {
			// A token that is rotated meanwhile has to be on record, or it is taken for another project's once they are gone.
			err = resource.Open(ctx, s, r.Projects)
			setRemainingCost(ctx, s, err)
		}
		return reconcile.Result{}, errors.Join(reconcile.Waitf(infrav1.WaitingForMachinesReason,
			"waiting for the cluster's machines, such as %s, to be deleted; deleting the Cluster deletes them", s.Machines[0].Object.GetName()), err)
	case s.Record.OwnerID == "" && caph.ResourceIDs(s.Hetzner) == nil: // Nothing was ever created.
	case err != nil:
		return reconcile.Result{}, err
	case abandoned:
		abandonedEvent.Emit(s.Recorder, s.Hetzner, "Leaving the resources labelled %s=%s at Hetzner", infrav1.OwnerLabel, s.Record.OwnerID)
		ctrl.LoggerFrom(ctx).Info("Abandoning the cluster's resources", "ownerID", s.Record.OwnerID)
	default:
		if result, err := deleteResources(ctx, s, r.Projects); err != nil || !result.Done() {
			setRemainingCost(ctx, s, err)
			return result, access.OfferAbandon(s.Hetzner, err)
		}
		volume.Of(s).ReportRetained(ctx)
		s.Hetzner.Status.MonthlyCost = nil // Another finalizer may keep the object.
		ctrl.LoggerFrom(ctx).Info("The cluster has no resources left at Hetzner", "ownerID", s.Record.OwnerID)
	}
	return reconcile.Result{}, s.Record.Release(ctx)
}

// deleteResources is done once Hetzner has been searched, and has none of the cluster's resources.
func deleteResources(ctx context.Context, s *resource.Scope, projects access.Projects) (reconcile.Result, error) {
	if err := resource.Open(ctx, s, projects); err != nil {
		return reconcile.Result{}, err
	}
	return clusterresources.Delete(ctx, s)
}
