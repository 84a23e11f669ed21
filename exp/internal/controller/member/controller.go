// Package member reconciles a ClusterMeshMember: its key, the agents in its cluster, and its nodes in Headscale.
package member

import (
	"context"
	"errors"
	"net"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshmembers,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshmembers/status,verbs=patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshmembers/finalizers,verbs=update
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscalepreauthkeys,verbs=get;list;watch;create;patch;delete

// stepTimeout frees a worker from a cluster that has stopped answering.
const stepTimeout = 2 * time.Minute

// Feature keeps something in the members' clusters besides the agents.
type Feature interface {
	// Leave removes it from the cluster of a member that is being deleted. It is called until it is done.
	Leave(ctx context.Context, m *meshv1.ClusterMeshMember, remote client.Client) (reconcile.Result, error)
}

// Reconciler reconciles ClusterMeshMembers.
type Reconciler struct {
	runner.Runner
	Clusters clustercache.ClusterCache
	// AgentImage runs on every node, unless a mesh names another.
	AgentImage string
	Features   []Feature

	controller controller.Controller
}

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	members := &meshv1.ClusterMeshMemberList{}
	sameName := func(_ context.Context, cluster client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(cluster)}}
	}
	var err error
	r.controller, err = r.NewController(mgr, 0).
		// Status counts here: the Headscale's reconciler reports in it.
		For(&meshv1.ClusterMeshMember{}).
		Owns(&meshv1.HeadscalePreAuthKey{}).
		Watches(&meshv1.ClusterMeshMember{}, runner.Enqueue(r.Cache, members, func(m *meshv1.ClusterMeshMember, changed client.Object) bool {
			peer, _ := changed.(*meshv1.ClusterMeshMember)
			return m.Spec.MeshRef == peer.Spec.MeshRef
		}), runner.IgnoreStatus).
		Watches(&meshv1.ClusterMesh{}, runner.Enqueue(r.Cache, members, func(m *meshv1.ClusterMeshMember, mesh client.Object) bool {
			return m.Spec.MeshRef.Name == mesh.GetName()
		}), runner.IgnoreStatus).
		Watches(&meshv1.Headscale{}, runner.EnqueueDependents(r.Cache, members)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(sameName), runner.IgnoreStatus).
		WatchesRawSource(r.Clusters.GetClusterSource("clustermeshmember", sameName)).
		Build(ctx, ctrlreconcile.AsReconciler(r.Client, r))
	return err
}

// Reconcile joins a member's cluster to the mesh, or takes it out.
func (r *Reconciler) Reconcile(ctx context.Context, m *meshv1.ClusterMeshMember) (ctrl.Result, error) {
	cluster, err := reconcile.Get(ctx, r.Cache, m.Namespace, m.Name, &clusterv1.Cluster{})
	if err != nil {
		return ctrl.Result{}, err
	}
	return r.Run(ctx, cluster, m,
		func(ctx context.Context) (reconcile.Result, error) { return r.join(ctx, m) },
		func(ctx context.Context) (reconcile.Result, error) { return r.leave(ctx, m, cluster) })
}

// unreachable returns the WaitError of a member whose API server does not answer.
func unreachable(m *meshv1.ClusterMeshMember, cause error) error {
	return &reconcile.WaitError{Reason: meshv1.ClusterUnreachableReason, Message: "waiting for the API server of Cluster " + m.Name, Cause: cause}
}

// asUnreachable turns a network error into unreachable, as it is reported once the ClusterCache has noticed too.
func asUnreachable(m *meshv1.ClusterMeshMember, err error) error {
	if _, ok := errors.AsType[net.Error](runner.Failure(err)); ok {
		return unreachable(m, err)
	}
	return err
}
