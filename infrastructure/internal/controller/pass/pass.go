// Package pass holds what every reconciler of the provider does around its own work: deciding whether
// an object is its business, turning outcomes into conditions, and saving.
package pass

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/cluster-api/util/paused"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
)

// Object is an object with conditions.
type Object interface {
	client.Object
	conditions.Setter
}

// Gate decides which objects this manager works on.
type Gate struct {
	Client client.Client
	// WatchFilter is the value of --watch-filter.
	WatchFilter string
	// Writes may be nil.
	Writes *Writes
	// DeleteTimeout is the longest that the API server works on a request to delete an object. With zero, an
	// object that was created without a finalizer does not wait for that.
	DeleteTimeout time.Duration
}

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters;machines,verbs=get;list;watch

// Selects reports whether the object is in this manager's shard and outside skipped namespaces, and CAPH
// is not installed. It is asked in each pass, and not in a predicate, since any other object can start a pass.
func (g Gate) Selects(ctx context.Context, obj client.Object) (bool, error) {
	selected, err := g.selects(ctx, obj)
	_, failure := hold.Split(err) // Run reports it.
	return selected, failure
}

// selects is Selects, and returns a hold if the namespace's annotation cannot be read.
func (g Gate) selects(ctx context.Context, obj client.Object) (bool, error) {
	if g.WatchFilter != "" && !labels.HasWatchLabel(obj, g.WatchFilter) {
		return false, nil
	}
	if objection, err := CAPH.Objection(ctx, g.Client); objection != "" || err != nil {
		return false, err
	}
	namespace := namespaceMetadata()
	if err := g.Client.Get(ctx, client.ObjectKey{Name: obj.GetNamespace()}, namespace, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading the namespace: %w", err)
	}
	skipped, err := Flag(namespace, infrav1.SkipNamespaceAnnotation)
	return !skipped && err == nil, err
}

// leave is the pass over an object that is not selected. If a hold says why, the object shows as paused for it.
func (g Gate) leave(ctx context.Context, obj Object, why error) (ctrl.Result, error) {
	unreadable, ok := errors.AsType[*hold.Hold](why)
	if !ok || storedByCAPH(obj) {
		return ctrl.Result{}, why
	}
	return Save(ctx, g.Client, obj, []string{clusterv1.PausedCondition}, func() error {
		conditions.Set(obj, metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, Reason: unreadable.Reason, Message: unreadable.Message})
		return nil
	})
}

// Through returns the gate for an object that is in whichever shard its owner is in, and whether that
// is this one. A MachineHealthCheck puts no watch-filter label on the remediations that it creates.
func (g Gate) Through(ctx context.Context, owner client.Object) (Gate, bool, error) {
	selected, err := g.Selects(ctx, owner)
	return Gate{Client: g.Client, Writes: g.Writes}, selected, err
}

// Active reports whether the object is selected and not paused. cluster may be nil.
func (g Gate) Active(ctx context.Context, cluster *clusterv1.Cluster, obj client.Object) (bool, error) {
	if isPaused(cluster, obj) {
		return false, nil
	}
	return g.Selects(ctx, obj)
}

// Run does one pass over an object: unless it is paused or not selected, it calls work and then saves
// what work changed in obj. cluster may be nil. owned are the conditions that the caller sets.
func (g Gate) Run(ctx context.Context, cluster *clusterv1.Cluster, obj Object, owned []string, work func() error) (ctrl.Result, error) {
	if selected, err := g.selects(ctx, obj); !selected {
		return g.leave(ctx, obj, err)
	}
	if storedByCAPH(obj) {
		return Result(replaceCAPHStatus(ctx, g.Client, obj))
	}
	if isPaused(cluster, obj) || conditions.IsTrue(obj, clusterv1.PausedCondition) {
		_, _, err := paused.EnsurePausedCondition(ctx, g.Client, cluster, obj)
		return ctrl.Result{}, ignoreGone(err)
	}
	if g.Writes.supersede(obj) {
		return ctrl.Result{}, nil
	}
	if err := g.awaitFinalizer(ctx, obj); hold.Is(err, infrav1.WaitingForFinalizerReason) {
		work = func() error { return Report(obj, clusterv1.ReadyCondition, err) }
	} else if err != nil {
		return Result(err)
	}

	s := newSaver(g.Client, obj, append([]string{clusterv1.PausedCondition}, owned...))
	version := obj.GetResourceVersion()
	outcome := work()
	if errors.Is(outcome, errUntold) {
		return Result(outcome)
	}
	// EnsurePausedCondition would spend a write of its own on this.
	conditions.Set(obj, metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionFalse, Reason: clusterv1.NotPausedReason})
	// kstatus, and so Flux, takes an object for ready if its generation is observed and it has no Ready.
	// A pass that was cut short may have left out that condition, or a part of it.
	if obj, ok := obj.(observed); ok && conditions.Has(obj, clusterv1.ReadyCondition) && !errors.Is(outcome, errOutdated) {
		s.observe = func() { obj.SetObservedGeneration(obj.GetGeneration()) }
		s.observe()
	}
	outcome = errors.Join(outcome, s.save(ctx))
	if obj.GetResourceVersion() != version {
		g.Writes.note(obj)
	}
	return Result(outcome)
}

func isPaused(cluster *clusterv1.Cluster, obj client.Object) bool {
	return annotations.HasPaused(obj) || (cluster != nil && annotations.IsPaused(cluster, obj))
}

// observed is an object whose status names the generation that it describes.
type observed interface {
	Object
	SetObservedGeneration(int64)
}

// Result turns the outcome of a pass into what a reconciler returns.
func Result(outcome error) (ctrl.Result, error) {
	holds, failure := hold.Split(outcome)
	if failure != nil {
		return ctrl.Result{}, failure
	}
	var result ctrl.Result
	for _, h := range holds {
		result = util.LowestNonZeroResult(result, ctrl.Result{RequeueAfter: h.After})
	}
	return result, nil
}

// Again is the outcome of work that is done for now and wants another pass after d.
func Again(d time.Duration) error { return &hold.Hold{After: d} }

var errUntold = errors.New("the wait is not worth a write yet")

// Untold is the outcome of work that has changed nothing, and waits for something so ordinary that status need
// not say so yet. Run then saves nothing, and there is another pass after d at the latest.
func Untold(d time.Duration) error { return &hold.Hold{After: d, Cause: errUntold} }
