// Package workload runs controllers that act, node by node, inside workload clusters.
package workload

import (
	"context"
	"errors"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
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
	// NodeOf returns the name of the node that an object concerns, or nothing.
	NodeOf func(client.Object) string
	// Wanted says whether a cluster has asked for the task.
	Wanted func(*infrav1.HetznerCluster) bool
	// Do does the work for one provisioned machine.
	Do func(ctx context.Context, workload client.Client, member machineindex.Machine) error
}

// Controllers starts tasks.
type Controllers struct {
	runner.Runner
	Workloads clustercache.ClusterCache
}

type reconciler struct {
	Controllers
	task       Task
	controller controller.Controller
}

// Start adds a controller for a task.
func (r Controllers) Start(ctx context.Context, mgr ctrl.Manager, task Task, options controller.Options) (err error) {
	rec := &reconciler{Controllers: r, task: task}
	all := handler.EnqueueRequestsFromMapFunc(rec.allNodes)
	b := reconcile.NewControllerManagedBy(mgr, options).Named(task.Name).
		Watches(&clusterv1.Cluster{}, all, runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, all, reconcile.Changed(func(c *infrav1.HetznerCluster) []bool {
			return []bool{task.Wanted(c), conditions.IsTrue(c, clusterv1.PausedCondition)}
		})).
		WatchesRawSource(r.Workloads.GetClusterSource(task.Name, rec.allNodes))
	for _, kind := range machineindex.Kinds() {
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(rec.ownNode))
	}
	rec.controller, err = r.WatchCAPH(b, &infrav1.HetznerClusterList{}, rec.allNodes).Build(ctx, rec)
	return err
}

// request names a node of a cluster. Neither name can hold a slash.
func request(cluster client.ObjectKey, node string) []ctrl.Request {
	if node == "" || cluster.Name == "" {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Name + "/" + node}}}
}

func clusterOf(obj client.Object) client.ObjectKey {
	return client.ObjectKey{Namespace: obj.GetNamespace(), Name: lookup.ClusterName(obj)}
}

func (r *reconciler) allNodes(ctx context.Context, obj client.Object) []ctrl.Request {
	return r.nodesWhere(ctx, obj, func(machineindex.Machine) bool { return true })
}

func (r *reconciler) ownNode(ctx context.Context, machine client.Object) []ctrl.Request {
	if cloud, isCloud := machine.(*infrav1.HCloudMachine); isCloud {
		if len(cloud.Status.Addresses) == 0 {
			return nil // It would not be admitted.
		}
		return request(clusterOf(machine), machine.GetName()) // Spares listing a thousand machines.
	}
	return r.nodesWhere(ctx, machine, func(m machineindex.Machine) bool { return m.Object.GetUID() == machine.GetUID() })
}

func (r *reconciler) nodesWhere(ctx context.Context, obj client.Object, match func(machineindex.Machine) bool) []ctrl.Request {
	cluster := clusterOf(obj)
	members, _ := machineindex.List(ctx, r.Client, cluster) // The cache only fails while the manager stops.
	var requests []ctrl.Request
	for _, member := range members {
		if match(member) {
			requests = append(requests, request(cluster, member.NodeName)...)
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	clusterName, node, _ := strings.Cut(req.Name, "/")
	key := client.ObjectKey{Namespace: req.Namespace, Name: clusterName}
	member, err := r.admit(ctx, key, node)
	if member == nil {
		return ctrl.Result{}, err
	}
	workload, err := r.connect(ctx, key)
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		return ctrl.Result{}, nil // Connecting wakes all of the cluster's nodes.
	} else if err != nil {
		return ctrl.Result{}, err
	}
	return pass.Result(r.task.Do(ctx, workload, *member))
}

// admit returns the node's machine, or nil if there is nothing to do for it now.
func (r *reconciler) admit(ctx context.Context, key client.ObjectKey, node string) (*machineindex.Machine, error) {
	member, err := machineindex.ForNode(ctx, r.Client, key, node)
	if member == nil || !member.Observed() {
		return nil, err
	}
	cluster, err := reconcile.GetShared(ctx, r.Client, key.Namespace, key.Name, &clusterv1.Cluster{})
	if err != nil {
		return nil, err
	}
	hetzner, err := lookup.HetznerCluster(ctx, r.Client, cluster)
	if hetzner == nil || !r.task.Wanted(hetzner) {
		return nil, err
	}
	for _, obj := range []client.Object{hetzner, member.Object} {
		if active, err := r.Active(ctx, cluster, obj); !active {
			return nil, err
		}
	}
	return member, nil
}

func (r *reconciler) connect(ctx context.Context, cluster client.ObjectKey) (client.Client, error) {
	err := r.Workloads.Watch(ctx, cluster, clustercache.NewWatcher(clustercache.WatcherOptions{
		Name:    r.task.Name,
		Watcher: r.controller,
		Kind:    r.task.Kind,
		EventHandler: handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
			return request(cluster, r.task.NodeOf(obj))
		}),
	}))
	if err != nil {
		return nil, err
	}
	return r.Workloads.GetClient(ctx, cluster)
}
