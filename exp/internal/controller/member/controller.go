// Package member reconciles a ClusterMeshMember: its key, the agents in its cluster, and its nodes in Headscale.
package member

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshmembers,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshmembers/status,verbs=update;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshmembers/finalizers,verbs=update
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=headscalepreauthkeys,verbs=get;list;watch;create;patch;delete

// passTimeout frees a worker from a cluster that has stopped answering.
const passTimeout = 2 * time.Minute

// Feature keeps something in the members' clusters besides the agents.
type Feature interface {
	// Leave removes it from the cluster of a member that is being deleted.
	Leave(ctx context.Context, m *meshv1.ClusterMeshMember, remote client.Client) error
}

// Reconciler reconciles ClusterMeshMembers.
type Reconciler struct {
	frame.Env
	Clusters clustercache.ClusterCache
	// AgentImage runs on every node, unless a mesh names another.
	AgentImage string
	Features   []Feature

	controller controller.Controller
}

// SetupWithManager starts the controller with mgr.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	members := &meshv1.ClusterMeshMemberList{}
	namesake := func(_ context.Context, cluster client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(cluster)}}
	}
	var err error
	r.controller, err = ctrl.NewControllerManagedBy(mgr).
		// Status counts here: the Headscale's reconciler reports in it.
		For(&meshv1.ClusterMeshMember{}).
		Owns(&meshv1.HeadscalePreAuthKey{}).
		Watches(&meshv1.ClusterMeshMember{}, frame.Enqueue(r.Cache, members, func(m *meshv1.ClusterMeshMember, changed client.Object) bool {
			peer, _ := changed.(*meshv1.ClusterMeshMember)
			return m.Spec.MeshRef == peer.Spec.MeshRef
		}), frame.IgnoreStatus()).
		Watches(&meshv1.ClusterMesh{}, frame.Enqueue(r.Cache, members, func(m *meshv1.ClusterMeshMember, mesh client.Object) bool {
			return m.Spec.MeshRef.Name == mesh.GetName()
		}), frame.IgnoreStatus()).
		Watches(&meshv1.Headscale{}, frame.EnqueueDependents(r.Cache, members)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(namesake), frame.IgnoreStatus()).
		WatchesRawSource(r.Clusters.GetClusterSource("clustermeshmember", namesake)).
		Build(r)
	return err
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	m := &meshv1.ClusterMeshMember{}
	if ok, err := r.Get(ctx, req, m); !ok {
		return ctrl.Result{}, err
	}
	cluster := &clusterv1.Cluster{}
	if err := r.Cache.Get(ctx, req.NamespacedName, cluster); apierrors.IsNotFound(err) {
		cluster = nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	return r.Run(ctx, m, frame.Steps{
		Cluster:    cluster,
		Conditions: []string{meshv1.AccessRevokedCondition},
		Normal: func(ctx context.Context) (time.Duration, error) {
			ctx, cancel := context.WithTimeout(ctx, passTimeout)
			defer cancel()
			return 0, r.join(ctx, m)
		},
		Delete: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, passTimeout)
			defer cancel()
			return r.leave(ctx, m, cluster)
		},
	})
}
