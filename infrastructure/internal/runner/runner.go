// Package runner adds to reconcile.Runner what all of werft-hetzner's reconcilers share: skipped namespaces,
// yielding to CAPH, and the wait for a finalizer.
package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters;machines,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Runner decides which objects this manager works on, and runs their steps.
type Runner struct {
	reconcile.Runner
	// DeleteTimeout is the longest that the API server works on a request to delete an object. With zero, an
	// object that was created without a finalizer does not wait for that.
	DeleteTimeout time.Duration
}

// Selects reports whether obj is in this manager's shard and outside skipped namespaces, and CAPH is not
// installed. It cannot be a predicate, since an event of any other object can start a reconcile.
func (r Runner) Selects(ctx context.Context, obj client.Object) (bool, error) {
	selected, err := r.selects(ctx, obj)
	_, failure := reconcile.Split(err) // Run reports a wait.
	return selected, failure
}

// selects is Selects, and returns a WaitError if the namespace's annotation is invalid.
func (r Runner) selects(ctx context.Context, obj client.Object) (bool, error) {
	if !r.InShard(obj) {
		return false, nil
	}
	if conflict, err := caph.Provider.FindConflict(ctx, r.Client); conflict != "" || err != nil {
		return false, err
	}
	namespace := namespaceMetadata()
	if err := r.Client.Get(ctx, client.ObjectKey{Name: obj.GetNamespace()}, namespace, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading the namespace: %w", err)
	}
	skipped, err := annotation.Bool(namespace, infrav1.SkipNamespaceAnnotation)
	return !skipped && err == nil, err
}

// Active reports whether obj is selected and not paused. cluster may be nil.
func (r Runner) Active(ctx context.Context, cluster *clusterv1.Cluster, obj client.Object) (bool, error) {
	if reconcile.IsPaused(cluster, obj) {
		return false, nil
	}
	return r.Selects(ctx, obj)
}

// Run calls step unless obj is paused, not selected or waiting for its finalizer, and then saves obj's status.
// cluster may be nil.
func (r Runner) Run(ctx context.Context, cluster *clusterv1.Cluster, obj reconcile.Object, step reconcile.Step) (ctrl.Result, error) {
	if selected, err := r.selects(ctx, obj); !selected {
		return r.skip(ctx, obj, err)
	}
	if caph.HasCAPHStatus(obj) {
		return ctrl.Result{}, caph.ReplaceStatus(ctx, r.Client, obj)
	}
	return r.Runner.Run(ctx, cluster, obj, func(ctx context.Context) (reconcile.Result, error) {
		if err := r.awaitFinalizer(ctx, obj); err != nil {
			reconcile.SetCondition(obj, clusterv1.ReadyCondition, reconcile.Result{}, err)
			return reconcile.Result{}, err
		}
		return step(ctx)
	})
}

// Adopt is Run for an object that is caph.Adopting. It goes on while the object is paused, so that the user can
// see the outcome before unpausing. adopt must therefore change nothing at Hetzner but labels. Its outcome becomes
// the condition Adopted, which makes up Ready together with the conditions in parts.
func (r Runner) Adopt(ctx context.Context, cluster *clusterv1.Cluster, obj reconcile.Object, parts []string, adopt reconcile.Step) (ctrl.Result, error) {
	if selected, err := r.selects(ctx, obj); !selected {
		return r.skip(ctx, obj, err)
	}
	if caph.HasCAPHStatus(obj) || !conditions.Has(obj, infrav1.AdoptedCondition) {
		return ctrl.Result{}, caph.ReplaceStatus(ctx, r.Client, obj, metav1.Condition{
			Type: infrav1.AdoptedCondition, Status: metav1.ConditionFalse, Reason: infrav1.AdoptingReason,
			ObservedGeneration: obj.GetGeneration(), LastTransitionTime: metav1.NewTime(r.Clock.Now()),
		})
	}
	return r.RunAlways(ctx, obj, func(ctx context.Context) (reconcile.Result, error) {
		reconcile.SetPaused(cluster, obj)
		result, err := reconcile.WithCondition(obj, infrav1.AdoptedCondition, adopt)(ctx)
		if !caph.Adopting(obj) && !slices.ContainsFunc(parts, func(part string) bool { return conditions.Has(obj, part) }) {
			conditions.Delete(obj, clusterv1.ReadyCondition) // An adopted object need not be ready. The next Run tells.
			return result, err
		}
		return result, errors.Join(err, reconcile.SetReady(obj, append([]string{infrav1.AdoptedCondition}, parts...)...))
	})
}

// skip ends the reconcile of an object that is not selected. If a WaitError says why, the object shows as paused.
func (r Runner) skip(ctx context.Context, obj reconcile.Object, why error) (ctrl.Result, error) {
	wait, ok := errors.AsType[*reconcile.WaitError](why)
	if !ok || caph.HasCAPHStatus(obj) {
		return ctrl.Result{}, why
	}
	return r.RunAlways(ctx, obj, func(context.Context) (reconcile.Result, error) {
		conditions.Set(obj, metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, Reason: wait.Reason, Message: wait.Message})
		return reconcile.Result{}, nil
	})
}
