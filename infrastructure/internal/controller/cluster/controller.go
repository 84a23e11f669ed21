// Package cluster reconciles HetznerClusters: the network, load balancer, firewalls and placement
// groups that a cluster's machines share.
package cluster

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerclusters/status,verbs=patch

// Reconciler reconciles HetznerClusters.
type Reconciler struct {
	runner.Runner
	Projects  access.Projects
	Workloads clustercache.ClusterCache

	controller controller.Controller
	// sizes holds how many machines each cluster had at its last pass, by request.
	sizes sync.Map
}

// visit is what one pass knows about a cluster.
type visit struct {
	*Reconciler
	hetzner *infrav1.HetznerCluster
	// cluster is nil if the Cluster is not there yet, or any more.
	cluster *clusterv1.Cluster
	book    book
	members []machineindex.Machine
	project *access.Project
	// unmarkedAreForeign is true if the resources with the cluster's owner ID and no cluster's label are another's.
	unmarkedAreForeign bool
}

// Reconcile does one pass.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hetzner := &infrav1.HetznerCluster{}
	if err := r.Client.Get(ctx, req.NamespacedName, hetzner); err != nil {
		if apierrors.IsNotFound(err) {
			r.Projects.Close(req.NamespacedName)
			r.sizes.Delete(req)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if annotations.IsExternallyManaged(hetzner) {
		return ctrl.Result{}, nil
	}
	cluster, err := lookup.Cluster(ctx, r.Client, hetzner)
	if err != nil {
		return ctrl.Result{}, err
	}
	members, err := r.membersOf(ctx, hetzner)
	if err != nil {
		return ctrl.Result{}, err
	}
	r.sizes.Store(req, len(members))

	// All of a cluster's machines depend on these few requests.
	ctx = hcloud.WithPriority(ctx, hcloud.PriorityHigh)
	v := &visit{Reconciler: r, hetzner: hetzner, cluster: cluster, members: members}
	if result, handled, err := v.handleCAPH(ctx); handled {
		return result, err
	}
	return r.Run(ctx, cluster, hetzner, pass.Step(func() error {
		v.book = book{record.NewStore(r.Client, hetzner, infrav1.HetznerClusterFinalizer)}
		if !hetzner.DeletionTimestamp.IsZero() {
			return pass.ReportDeleting(hetzner, v.remove(ctx))
		}
		return errors.Join(v.ensure(ctx), v.followAdoption(), reconcile.SetReady(hetzner, readyConditions...))
	}))
}

func (r *Reconciler) membersOf(ctx context.Context, hetzner *infrav1.HetznerCluster) ([]machineindex.Machine, error) {
	name := lookup.ClusterName(hetzner)
	if name == "" {
		return nil, nil
	}
	return machineindex.List(ctx, r.Client, client.ObjectKey{Namespace: hetzner.Namespace, Name: name})
}

// ensure converges each part on its own, so that one that is stuck holds up no other.
func (v *visit) ensure(ctx context.Context) error {
	v.reportFailureDomains()
	if err := v.markLeavingTargets(ctx); err != nil {
		return err
	}
	if err := pass.Report(v.hetzner, infrav1.ProjectReadyCondition, v.open(ctx)); err != nil {
		return err
	}
	spec := &v.hetzner.Spec

	network, networkErr := v.ensureNetwork(ctx)
	networkUsable := network != nil || !spec.HCloudNetwork.Enabled
	routesErr, lbErr := behind(networkErr), behind(networkErr)
	var lb *hcloud.LoadBalancer
	if networkUsable {
		routesErr = v.ensureRoutes(ctx, network)
		lb, lbErr = v.ensureLoadBalancer(ctx, network)
	}
	endpointErr := v.ensureEndpoint(ctx, lb)

	if networkUsable && !reconcile.HasReason(routesErr, infrav1.PodCIDRInvalidReason) && v.serving(lb) {
		v.hetzner.Status.Initialization.Provisioned = new(true)
	}
	v.reportOrphans()
	return errors.Join(
		v.report(infrav1.NetworkReadyCondition, spec.HCloudNetwork.Enabled, networkErr),
		v.report(infrav1.RoutesReadyCondition, spec.HCloudNetwork.PodRoutes || len(spec.HCloudNetwork.Routes) > 0, routesErr),
		v.report(infrav1.LoadBalancerReadyCondition, spec.ControlPlaneLoadBalancer.Enabled, lbErr),
		v.report(infrav1.EndpointReadyCondition, true, endpointErr),
		v.report(infrav1.FirewallsReadyCondition, len(spec.HCloudFirewalls) > 0, v.ensureFirewalls(ctx)),
		v.report(infrav1.PlacementGroupsReadyCondition, len(spec.HCloudPlacementGroups) > 0, v.ensurePlacementGroups(ctx)),
		v.forgetRetiredLabels(ctx),
		v.reportCost(ctx, lb),
		pass.Again(v.project.Timing().ResyncPeriod), // Keeps the project's inventory alive, whatever --sync-period is.
	)
}

// behind is the outcome of a step that needs the network, while there is none.
func behind(networkErr error) error {
	why := reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "waiting for the network")
	why.Transient = reconcile.HasReason(networkErr, infrav1.WaitingForHetznerReason)
	why.Unknown = reconcile.HasReason(networkErr, infrav1.HetznerUnreachableReason)
	return why
}
