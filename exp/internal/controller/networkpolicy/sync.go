package networkpolicy

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/netpol"
	"github.com/werft-capi/werft/internal/reconcile"
)

// sync brings one policy of a member up to date, and then its companion.
func (r *reconciler) sync(ctx context.Context, pass clusterset.Pass, key client.ObjectKey) error {
	if key == leaseKey {
		return r.syncLease(ctx, pass)
	}
	declared := &meshv1.ClusterMeshNetworkPolicy{}
	err := r.Cache.Get(ctx, client.ObjectKey{Namespace: pass.Mesh.Namespace, Name: key.Name}, declared)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && copyKey(declared) == key && declared.Spec.MeshRef.Name == pass.Mesh.Name && r.isActive(declared) {
		if selector, err := selectorOf(declared); err == nil {
			return r.syncDeclared(ctx, pass, declared, goalOf(declared, selector.Matches(labels.Set(pass.Target.Labels))))
		}
	}
	// A copy whose declaration is missing stays. In a restore that may just be late, and pods would be left open.
	policy, err := read(ctx, pass.Target.Cache, key)
	if err != nil {
		return err
	}
	_, err = ensureCompanion(ctx, pass, key, policy)
	return err
}

func (r *reconciler) isActive(declared *meshv1.ClusterMeshNetworkPolicy) bool {
	return r.InShard(declared) && !annotations.HasPaused(declared) && controllerutil.ContainsFinalizer(declared, meshv1.Finalizer)
}

func (r *reconciler) syncDeclared(ctx context.Context, pass clusterset.Pass, declared *meshv1.ClusterMeshNetworkPolicy, want goal) error {
	if !declared.DeletionTimestamp.IsZero() {
		// The finalizer goes on the strength of this pass, and the cache may lack what the last one made.
		pass.Target.Cache = pass.Client
	}
	key := copyKey(declared)
	policy, err := read(ctx, pass.Target.Cache, key)
	if err != nil {
		return err
	}
	latest, _ := r.results.get(declared, pass.Target.Name)
	foreign := policy != nil && !netpol.IsCopy(policy) && policy.Labels[meshv1.PolicyRoleLabel] != meshv1.DeclaredRole && policy.UID != latest.copy

	var obstacle, errCopy error
	switch {
	case foreign && want.wanted:
		obstacle = reconcile.Waitf(meshv1.NameTakenReason, "NetworkPolicy %s exists and was made by someone else: delete it, or use another name", key)
	case foreign:
	case !want.wanted && declared.DeletionTimestamp.IsZero() && isAboutToLeave(pass):
		// The copy stays, as it does in any member that leaves.
	case !want.wanted:
		if errCopy = remove(ctx, pass.Client, policy); errCopy == nil {
			policy = nil
		}
	case policy == nil && !hasNamespace(ctx, pass.Target, key.Namespace):
		obstacle = reconcile.Waitf(meshv1.NamespaceNotFoundReason, "it gets the policy once it has the namespace %s", key.Namespace)
	default:
		policy, errCopy = write(ctx, pass.Client, policy, netpol.Copy(declared))
	}
	if isStale(errCopy) {
		return errCopy
	}
	warning, errCompanion := ensureCompanion(ctx, pass, key, policy)
	if isStale(errCompanion) || ctx.Err() != nil {
		return errCompanion
	}

	next := result{goal: want, err: cmp.Or(obstacle, errCopy)}
	if !foreign {
		next.err = cmp.Or(next.err, errCompanion, warning)
		if policy != nil {
			next.copy = policy.UID
		}
	}
	if r.results.set(declared, pass.Target.Name, next) {
		r.wake(declared)
	}
	return errors.Join(errCopy, errCompanion)
}

func hasNamespace(ctx context.Context, member clusterset.Member, name string) bool {
	namespace := &corev1.Namespace{}
	return !apierrors.IsNotFound(member.Cache.Get(ctx, client.ObjectKey{Name: name}, namespace)) && namespace.DeletionTimestamp.IsZero()
}
