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
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshnetworkpolicies,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=addons.cluster.x-k8s.io,resources=clustermeshnetworkpolicies/status,verbs=patch

const featureName = "networkpolicy"

// reconciler's unit of work in a member is the namespace and name of a NetworkPolicy, together with its companion.
type reconciler struct {
	runner.Runner
	set     *clusterset.Set
	results results
	// running is nil until the controller has started, which then reconciles everything.
	running atomic.Pointer[run]
}

type run struct {
	since time.Time
	queue reconcile.Queue
}

// Setup adds the feature to set, and the controller of ClusterMeshNetworkPolicies to mgr.
func Setup(ctx context.Context, mgr ctrl.Manager, env runner.Runner, set *clusterset.Set) error {
	r := &reconciler{Runner: env, set: set, results: results{latest: map[client.ObjectKey]map[string]result{}}}
	set.Add(clusterset.Feature{
		Name:      featureName,
		Condition: meshv1.PoliciesWatchedCondition,
		Watches: []clusterset.Watch{
			clusterset.On(&networkingv1.NetworkPolicy{}, policyChanged),
			clusterset.On(&corev1.Pod{}, podChanged),
			clusterset.On(&corev1.Namespace{}, r.namespaceChanged),
		},
		Indexes:    []clustercache.CacheOptionsIndex{{Object: &networkingv1.NetworkPolicy{}, Field: optedInIndex, ExtractValue: indexOptedIn}},
		Periodic:   map[client.ObjectKey]time.Duration{leaseKey: min(env.PollInterval, leaseCheckInterval)},
		EnqueueAll: r.enqueueAll,
		Reconcile:  r.sync,
		ViewChanged: func(namespace string) {
			r.enqueue(reconcile.Requests(ctx, r.Cache, &meshv1.ClusterMeshNetworkPolicyList{}, client.InNamespace(namespace))...)
		},
		Clean: r.clean,
	})
	return env.NewController(mgr, 0).
		// Every change counts: the workers read from the cache, and wait for the finalizer to show there.
		For(&meshv1.ClusterMeshNetworkPolicy{}).
		Watches(&meshv1.ClusterMeshMember{}, runner.Enqueue(env.Cache, &meshv1.ClusterMeshNetworkPolicyList{}, waitsForMember)).
		WatchesRawSource(source.Func(func(_ context.Context, queue reconcile.Queue) error {
			r.running.Store(&run{since: env.Clock.Now(), queue: queue})
			return nil
		})).
		Complete(ctx, r)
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
	view := r.set.View(featureName, meshKey)
	if view.Mesh == nil {
		mesh := &meshv1.ClusterMesh{}
		if err := r.Client.Get(ctx, meshKey, mesh); !apierrors.IsNotFound(err) && (err != nil || r.InShard(mesh)) {
			return ctrl.Result{}, err // ViewChanged is about to be called for it.
		}
	}
	return r.Run(ctx, nil, declared,
		func(ctx context.Context) (reconcile.Result, error) {
			view.EnqueueEverywhere(copyKey(declared))
			if err := r.listPlacements(ctx, declared, view); err != nil {
				return reconcile.Result{}, err
			}
			if view.Mesh == nil {
				return reconcile.Result{}, reconcile.Waitf(meshv1.MeshNotFoundReason, "this manager has no ClusterMesh %s in this namespace", meshKey.Name)
			}
			return readiness(declared)
		},
		func(ctx context.Context) (reconcile.Result, error) {
			view.EnqueueEverywhere(copyKey(declared))
			return reconcile.Result{}, runner.First(r.listPlacements(ctx, declared, view), whyNotRemoved(declared), r.awaitLeavingMembers(ctx, declared))
		})
}

func (r *reconciler) enqueue(requests ...ctrl.Request) {
	if running := r.running.Load(); running != nil {
		for _, request := range requests {
			running.queue.Add(request)
		}
	}
}

// optedInIndex spares a pod's event the policies that did not opt in.
const optedInIndex = "optedIn"

func indexOptedIn(obj client.Object) []string {
	if policy, _ := obj.(*networkingv1.NetworkPolicy); netpol.OptedIn(policy) {
		return []string{optedInIndex}
	}
	return nil
}

func policyChanged(_ context.Context, scope clusterset.Scope, before, after *networkingv1.NetworkPolicy) error {
	// An edit may move it to another key.
	scope.Target.Enqueue(keyOf(cmp.Or(before, after)))
	scope.Target.Enqueue(keyOf(cmp.Or(after, before)))
	if before == nil && keyOf(after).Name != after.Name {
		scope.Target.Enqueue(leaseKey) // The agents need the right to delete a new companion.
	}
	return nil
}

func podChanged(ctx context.Context, scope clusterset.Scope, before, after *corev1.Pod) error {
	if before != nil && after != nil && samePeer(before, after) {
		return nil
	}
	return enqueueElsewhere(ctx, scope, func(policy *networkingv1.NetworkPolicy) bool { return netpol.MaySelect(policy, before, after) })
}

func (r *reconciler) namespaceChanged(ctx context.Context, scope clusterset.Scope, _, after *corev1.Namespace) error {
	all, err := r.declarations(ctx, scope.Mesh)
	for _, declared := range all {
		if after == nil || declared.Spec.TargetNamespace == after.Name {
			scope.Target.Enqueue(copyKey(declared))
		}
	}
	return errors.Join(err, enqueueElsewhere(ctx, scope, func(*networkingv1.NetworkPolicy) bool { return true }))
}

// samePeer compares trimmed pods. Most of a pod's changes leave them equal.
func samePeer(a, b *corev1.Pod) bool {
	return maps.Equal(a.Labels, b.Labels) && slices.Equal(a.Status.PodIPs, b.Status.PodIPs) &&
		equality.Semantic.DeepEqual(a.Spec.Containers, b.Spec.Containers)
}

// enqueueElsewhere enqueues the policies of the other members that a change in the target concerns.
func enqueueElsewhere(ctx context.Context, scope clusterset.Scope, concerns func(*networkingv1.NetworkPolicy) bool) error {
	var errs []error
	for _, member := range scope.Members {
		if member.Name == scope.Target.Name || member.State != clusterset.Current {
			continue
		}
		policies, err := listPolicies(ctx, member.Cache, client.MatchingFields{optedInIndex: optedInIndex})
		errs = append(errs, err)
		for _, policy := range policies {
			if concerns(policy) {
				member.Enqueue(client.ObjectKeyFromObject(policy))
			}
		}
	}
	return errors.Join(errs...)
}

// enqueueAll includes the source of every companion, so that one whose source was deleted unseen is removed.
func (r *reconciler) enqueueAll(ctx context.Context, scope clusterset.Scope) error {
	policies, errPolicies := listPolicies(ctx, scope.Target.Cache)
	for _, policy := range policies {
		scope.Target.Enqueue(keyOf(policy))
	}
	all, errDeclared := r.declarations(ctx, scope.Mesh)
	for _, declared := range all {
		scope.Target.Enqueue(copyKey(declared))
	}
	scope.Target.Enqueue(leaseKey)
	return errors.Join(errPolicies, errDeclared)
}

func (r *reconciler) declarations(ctx context.Context, mesh *meshv1.ClusterMesh) ([]*meshv1.ClusterMeshNetworkPolicy, error) {
	all, err := reconcile.List[*meshv1.ClusterMeshNetworkPolicy](ctx, r.Cache, &meshv1.ClusterMeshNetworkPolicyList{}, client.InNamespace(mesh.Namespace))
	return slices.DeleteFunc(all, func(d *meshv1.ClusterMeshNetworkPolicy) bool { return d.Spec.MeshRef.Name != mesh.Name }), err
}

// keyOf is a policy's own key, or for a companion that of its source.
func keyOf(policy *networkingv1.NetworkPolicy) client.ObjectKey {
	if source, isCompanion := netpol.SourceOf(policy); isCompanion {
		return client.ObjectKey{Namespace: policy.Namespace, Name: source}
	}
	return client.ObjectKeyFromObject(policy)
}

func copyKey(declared *meshv1.ClusterMeshNetworkPolicy) client.ObjectKey {
	return client.ObjectKey{Namespace: declared.Spec.TargetNamespace, Name: declared.Name}
}
