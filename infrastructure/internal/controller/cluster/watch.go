package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/egress"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/resource/loadbalancer"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/providerconflict"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/secretcache"
)

// otherClustersDelay is the number of poll intervals after which a change to one cluster's resource enqueues the other
// clusters. Any of them may name it in its spec. Few do, so the delay lets many changes share one reconcile.
const otherClustersDelay = 10

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) (err error) {
	r.debouncer.Poll = r.Projects.Pool.Timing().PollInterval
	infrastructure := handler.EnqueueRequestsFromMapFunc(r.ToHetznerCluster)
	b := r.NewController(mgr, options, &infrav1.HetznerCluster{}, &infrav1.HetznerClusterList{}).
		Watches(&clusterv1.Cluster{}, infrastructure, runner.ClusterChanged()).
		Watches(&clusterv1.Machine{}, infrastructure, predicate.NewPredicateFuncs(inControlPlane), reconcile.Changed(loadbalancer.StateOf)).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(r.toClusterWithGateway), reconcile.Changed(nodeState)).
		WatchesMetadata(secretcache.Metadata(), handler.EnqueueRequestsFromMapFunc(r.Projects.ClustersUsing)).
		WatchesMetadata(providerconflict.Deployment(), handler.Funcs{}, caph.Provider.InstallationChanged(mgr.GetLogger())). // Only logs that CAPH has come or gone.
		WatchesRawSource(r.Workloads.GetClusterSource("hetznercluster", r.ToHetznerCluster)).
		WatchesRawSource(r.Projects.Changes(r.enqueueForChange))
	enqueue := func(ctx context.Context, machine client.Object, queue reconcile.Queue) {
		r.enqueueDebounced(queue, r.ToHetznerCluster(ctx, machine), inControlPlane(machine))
	}
	for _, kind := range machineindex.Kinds() {
		b = b.Watches(kind, runner.OnEach(enqueue))
	}
	r.controller, err = b.Build(ctx, r)
	return err
}

// nodeState is what a Machine can tell about a NAT gateway. The reason changes with the status.
func nodeState(machine *clusterv1.Machine) string {
	return conditions.GetReason(machine, clusterv1.MachineNodeReadyCondition)
}

// toClusterWithGateway is ToHetznerCluster for the clusters that have a NAT gateway.
func (r *Reconciler) toClusterWithGateway(ctx context.Context, obj client.Object) []ctrl.Request {
	return slices.DeleteFunc(r.ToHetznerCluster(ctx, obj), func(request ctrl.Request) bool {
		hetzner, _ := reconcile.GetShared(ctx, r.Client, request.Namespace, request.Name, &infrav1.HetznerCluster{}) // The cache fails only while the manager stops.
		return !egress.Managed(hetzner)
	})
}

func inControlPlane(machine client.Object) bool {
	return machineindex.Machine{Object: machine}.ControlPlane()
}

// enqueueDebounced enqueues clusters after a change to a machine or its server, late enough that a burst of changes
// costs one reconcile.
func (r *Reconciler) enqueueDebounced(queue reconcile.Queue, clusters []ctrl.Request, controlPlane bool) {
	for _, request := range clusters {
		if controlPlane {
			queue.AddAfter(request, r.debouncer.Poll)
		} else {
			r.debouncer.Add(queue, request, 1)
		}
	}
}

// workerDelay returns the number of poll intervals for which a worker's change may wait. A reconcile reads all machines
// and writes their cost, so this grows with the cluster's size, and faster where no worker waits for a route or a
// placement group.
func workerDelay(spec *infrav1.HetznerClusterSpec, machines int) int {
	const longest = 30
	if spec.HCloudNetwork.Enabled || slices.ContainsFunc(spec.HCloudPlacementGroups, func(g infrav1.PlacementGroupSpec) bool { return g.Overflow }) {
		return machines / hcloud.ServersPerNetwork
	}
	return min(machines/5, longest)
}

// enqueueForChange enqueues the clusters that a change at Hetzner may concern.
func (r *Reconciler) enqueueForChange(ctx context.Context, change hcloud.Change, queue reconcile.Queue) {
	if change.Kind == hcloud.KindVolume {
		r.enqueueDebounced(queue, reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}, client.MatchingFields{access.OwnerIndex: change.Meta.User()}), false)
		return
	}
	owners := reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}, client.MatchingFields{access.OwnerIndex: change.Meta.Owner()})
	if change.Kind == hcloud.KindServer {
		r.enqueueDebounced(queue, owners, change.Meta.Labels[infrav1.MachineTypeLabel] != infrav1.MachineTypeWorker)
		return
	}
	for _, request := range reconcile.Requests(ctx, r.Client, &infrav1.HetznerClusterList{}) {
		if change.Meta.Owner() == "" || slices.Contains(owners, request) {
			queue.Add(request)
		} else {
			queue.AddAfter(request, otherClustersDelay*r.debouncer.Poll)
		}
	}
}

// watchNodes returns a workload cluster's Nodes, which must not be changed, and from now on enqueues request for them.
func (r *Reconciler) watchNodes(ctx context.Context, cluster *clusterv1.Cluster, request ctrl.Request) ([]corev1.Node, error) {
	key := client.ObjectKeyFromObject(cluster)
	routing := func(node *corev1.Node) []string { return append([]string{node.Spec.ProviderID}, node.Spec.PodCIDRs...) }
	err := r.Workloads.Watch(ctx, key, clustercache.NewWatcher(clustercache.WatcherOptions{
		Name:         "hetznercluster-nodes",
		Watcher:      r.controller,
		Kind:         &corev1.Node{},
		EventHandler: handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{request} }),
		Predicates:   []predicate.Predicate{reconcile.Changed(routing)},
	}))
	var workload client.Reader
	if err == nil {
		workload, err = r.Workloads.GetReader(ctx, key)
	}
	switch {
	case errors.Is(err, clustercache.ErrClusterNotConnected) && !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false):
		return nil, nil
	case errors.Is(err, clustercache.ErrClusterNotConnected):
		// Cluster API reports a lost connection itself, and the routes that exist keep working.
		return nil, &reconcile.WaitError{Reason: infrav1.WaitingForWorkloadClusterReason, Message: "new Nodes get their routes once the cluster's API server answers", Transient: true}
	case err != nil:
		return nil, err
	}
	var nodes corev1.NodeList
	if err := workload.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	return nodes.Items, nil
}
