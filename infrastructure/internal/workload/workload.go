// Package workload runs controllers that act, node by node, inside workload clusters.
package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Task is work on one kind of object in workload clusters. It waits neither for a Machine's nodeRef nor
// for Ready, since both can depend on it.
type Task struct {
	// Name names the controller.
	Name string
	// Kind is an empty object of the kind to watch.
	Kind client.Object
	// NodeName returns the name of the node that an object concerns, or nothing.
	NodeName func(client.Object) string
	// Enabled says whether a cluster has asked for the task.
	Enabled func(*infrav1.HetznerCluster) bool
	// Reconcile does the work for one provisioned machine.
	Reconcile func(ctx context.Context, workload client.Client, machine machineindex.Machine) error
	// WithoutMachine does the work for a node that has no machine. It may be nil.
	WithoutMachine func(ctx context.Context, workload client.Client, hetzner *infrav1.HetznerCluster, node string) error
	// Source returns a further source of events, given a function that maps an object to all nodes of its Cluster.
	// It may be nil.
	Source func(toAllNodes handler.MapFunc) source.Source
}

// Reconciler runs a Task. The name in a request is "cluster/node", since Cluster API's builder and the source of
// its cluster cache take no typed requests.
type Reconciler struct {
	runner.Runner
	Workloads clustercache.ClusterCache
	Task      Task

	controller controller.Controller
}

// Reconcile runs the task for one node.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	clusterName, node, _ := strings.Cut(req.Name, "/")
	cluster := client.ObjectKey{Namespace: req.Namespace, Name: clusterName}
	machine, err := machineindex.ForNode(ctx, r.Client, cluster, node)
	if err != nil || (machine == nil && r.Task.WithoutMachine == nil) || (machine != nil && !settled(*machine)) {
		return ctrl.Result{}, err
	}
	hetzner, err := r.activeCluster(ctx, cluster, machine)
	if hetzner == nil {
		return ctrl.Result{}, err
	}
	log := ctrl.LoggerFrom(ctx).WithValues("Cluster", cluster, "Node", klog.KRef("", node))
	workload, err := r.connect(ctx, cluster)
	if err == nil && machine == nil {
		err = r.Task.WithoutMachine(ctrl.LoggerInto(ctx, log), workload, hetzner, node)
	} else if err == nil {
		err = r.Task.Reconcile(ctrl.LoggerInto(ctx, log.WithValues(machine.Kind, klog.KObj(machine.Object))), workload, *machine)
	}
	if err == nil || errors.Is(err, clustercache.ErrClusterNotConnected) { // Connecting enqueues all of the cluster's nodes.
		return ctrl.Result{}, nil
	}
	// A controller without a kind of its own logs errors without the request.
	return reconcile.ToControllerResult(reconcile.Result{}, fmt.Errorf("reconciling Node %s of Cluster %s: %w", node, cluster, err))
}

// settled reports whether a machine's status describes its server. One that is gone has no addresses after a move.
func settled(machine machineindex.Machine) bool { return machine.Observed() || machine.Gone }

// activeCluster returns a Cluster's HetznerCluster. It returns nil if that or the machine is paused or is another
// manager's, or if the task is not enabled. machine may be nil.
func (r *Reconciler) activeCluster(ctx context.Context, key client.ObjectKey, machine *machineindex.Machine) (*infrav1.HetznerCluster, error) {
	cluster, err := reconcile.GetShared(ctx, r.Client, key.Namespace, key.Name, &clusterv1.Cluster{})
	if err != nil {
		return nil, err
	}
	hetzner, err := lookup.HetznerCluster(ctx, r.Client, cluster)
	if hetzner == nil || !r.Task.Enabled(hetzner) {
		return nil, err
	}
	active, err := r.Active(ctx, cluster, hetzner)
	if active && machine != nil {
		active, err = r.Active(ctx, cluster, machine.Object)
	}
	if !active {
		return nil, err
	}
	return hetzner, nil
}

// connect returns the client of a workload cluster, and makes sure that the task's kind is watched there.
func (r *Reconciler) connect(ctx context.Context, cluster client.ObjectKey) (client.Client, error) {
	err := r.Workloads.Watch(ctx, cluster, clustercache.NewWatcher(clustercache.WatcherOptions{
		Name:    r.Task.Name,
		Watcher: r.controller,
		Kind:    r.Task.Kind,
		EventHandler: handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
			return requestsFor(cluster, r.Task.NodeName(obj))
		}),
	}))
	if err != nil {
		return nil, err
	}
	return r.Workloads.GetClient(ctx, cluster)
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, options controller.Options) (err error) {
	all := handler.EnqueueRequestsFromMapFunc(r.toAllNodes)
	type clusterView struct {
		Generation, NetworkID int64
		Paused                bool
	}
	b := reconcile.NewControllerManagedBy(mgr, options).Named(r.Task.Name).
		Watches(&clusterv1.Cluster{}, all, runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, all, reconcile.Changed(func(c *infrav1.HetznerCluster) clusterView {
			return clusterView{c.Generation, c.Status.Network.ID, conditions.IsTrue(c, clusterv1.PausedCondition)}
		})).
		WatchesRawSource(r.Workloads.GetClusterSource(r.Task.Name, r.toAllNodes))
	for _, kind := range machineindex.Kinds() {
		// Watches would drop the resyncs, which make up for what is not watched, such as a skipped namespace.
		b = b.WatchesRawSource(source.Kind(mgr.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(toOwnNode)))
	}
	if r.Task.Source != nil {
		b = b.WatchesRawSource(r.Task.Source(r.toAllNodes))
	}
	r.controller, err = r.WatchCAPH(b, &infrav1.HetznerClusterList{}, r.toAllNodes).Build(ctx, r)
	return err
}

func (r *Reconciler) toAllNodes(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
	machines, _ := machineindex.List(ctx, r.Client, clusterOf(obj)) // The cache fails only while the manager stops.
	for _, machine := range machines {
		requests = append(requests, requestsFor(clusterOf(obj), machine.NodeNames()...)...)
	}
	return requests
}

func toOwnNode(_ context.Context, obj client.Object) []ctrl.Request {
	if machine := machineindex.From(obj); settled(machine) {
		return requestsFor(clusterOf(obj), machine.NodeNames()...)
	}
	return nil
}

// requestsFor names nodes of a cluster. No name can hold a slash.
func requestsFor(cluster client.ObjectKey, nodes ...string) (requests []ctrl.Request) {
	for _, node := range nodes {
		if node != "" && cluster.Name != "" {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Name + "/" + node}})
		}
	}
	return requests
}

func clusterOf(obj client.Object) client.ObjectKey {
	return client.ObjectKey{Namespace: obj.GetNamespace(), Name: lookup.ClusterName(obj)}
}
