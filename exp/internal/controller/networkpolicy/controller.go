// Package networkpolicy carries NetworkPolicies across a mesh. In each member it keeps a copy of every
// ClusterMeshNetworkPolicy that selects it, a companion for every policy that opts in, and the Lease without which
// the companions expire.
//
// All writes to a member are made by that member's workers. The reconciler of a ClusterMeshNetworkPolicy only
// asks for them, and sums up their results.
package networkpolicy

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshnetworkpolicies,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshnetworkpolicies/status,verbs=patch

// reconciler's unit of work in a member is the namespace and name of a NetworkPolicy, together with its companion.
type reconciler struct {
	runner.Runner
	tracker *clusterset.Tracker[client.ObjectKey]
	results results
	// running is nil until the controller has started, which then looks at everything.
	running atomic.Pointer[run]
}

type run struct {
	since time.Time
	queue workqueue.TypedRateLimitingInterface[ctrl.Request]
}

// Setup starts the feature with mgr. The tracker cleans a member that leaves.
func Setup(mgr ctrl.Manager, env runner.Runner, clusters clustercache.ClusterCache) (*clusterset.Tracker[client.ObjectKey], error) {
	r := &reconciler{Runner: env}
	var err error
	r.tracker, err = clusterset.Track(mgr, env, clusters, clusterset.Feature[client.ObjectKey]{
		Name:      "networkpolicy",
		Condition: meshv1.PoliciesWatchedCondition,
		Cache:     cacheOptions,
		Watch:     r.watch,
		Keys:      r.keys,
		Reconcile: r.sync,
		Changed:   r.wakeAll,
		Clean:     r.clean,
	})
	if err != nil {
		return nil, err
	}
	return r.tracker, ctrl.NewControllerManagedBy(mgr).
		// Every change counts: the workers read from the cache, and wait for the finalizer to show there.
		For(&meshv1.ClusterMeshNetworkPolicy{}).
		Watches(&meshv1.ClusterMeshMember{}, runner.Enqueue(env.Cache, &meshv1.ClusterMeshNetworkPolicyList{}, waitsForMember)).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
			r.running.Store(&run{since: env.Clock.Now(), queue: queue})
			return nil
		})).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	declared := &meshv1.ClusterMeshNetworkPolicy{}
	if err := r.Client.Get(ctx, req.NamespacedName, declared); err != nil || !r.InShard(declared) {
		if err = client.IgnoreNotFound(err); err == nil {
			r.results.forget(req.NamespacedName)
		}
		return ctrl.Result{}, err
	}
	meshKey := client.ObjectKey{Namespace: declared.Namespace, Name: declared.Spec.MeshRef.Name}
	view, followed := r.tracker.View(meshKey)
	if !followed {
		mesh := &meshv1.ClusterMesh{}
		if err := r.Client.Get(ctx, meshKey, mesh); !apierrors.IsNotFound(err) && (err != nil || r.InShard(mesh)) {
			return ctrl.Result{}, err // The tracker is about to follow it, and will say so.
		}
	}
	observe := func(ctx context.Context) error {
		for _, member := range view.Members {
			r.tracker.Enqueue(client.ObjectKey{Namespace: declared.Namespace, Name: member.Name}, copyKey(declared))
		}
		return r.listPlacements(ctx, declared, view)
	}
	return r.Run(ctx, nil, declared,
		func(ctx context.Context) (reconcile.Result, error) {
			if err := observe(ctx); err != nil {
				return reconcile.Result{}, err
			}
			if !followed {
				return reconcile.Result{}, reconcile.Waitf(meshv1.MeshNotFoundReason, "this manager has no ClusterMesh %s in this namespace", meshKey.Name)
			}
			return reconcile.Result{}, whyNotReady(declared)
		},
		func(ctx context.Context) (reconcile.Result, error) {
			if err := observe(ctx); err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{}, cmp.Or(whyNotRemoved(declared), r.awaitLeavingMembers(ctx, declared))
		})
}

func (r *reconciler) wake(declared *meshv1.ClusterMeshNetworkPolicy) {
	if running := r.running.Load(); running != nil {
		running.queue.Add(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(declared)})
	}
}

func (r *reconciler) wakeAll(mesh client.ObjectKey) {
	ctx, cancel := context.WithTimeout(context.Background(), r.PollInterval)
	defer cancel()
	// The cache fails only while it is not running. Its start wakes them all.
	all, _ := r.declarations(ctx, mesh)
	for _, declared := range all {
		r.wake(declared)
	}
}
