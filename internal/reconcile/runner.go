// Package reconcile holds what the reconcilers of all three providers share.
//
// A reconciler is made of Steps, which a Runner calls unless the object is paused. A step returns a Result
// for work that is under way, a *WaitError if something known stops it, and any other error for a failure.
// Metadata and spec are saved at once, with Patch. Status is saved once, after the steps.
package reconcile

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Object is an object with conditions and a field named Status.
type Object interface {
	client.Object
	conditions.Setter
}

// generationObserver is an Object whose status names the generation that it describes.
type generationObserver interface{ SetObservedGeneration(int64) }

// Runner runs a reconciler's steps, and holds what most of them need.
type Runner struct {
	Client client.Client
	// APIReader reads from the API server, without the cache.
	APIReader client.Reader
	Recorder  events.EventRecorder
	Clock     clock.PassiveClock
	// WatchFilter is the value of --watch-filter.
	WatchFilter string

	// written holds what Run wrote. If nil, no reconcile is skipped.
	written *Writes
}

// NewRunner returns a Runner with mgr's clients. provider is the source of its events.
func NewRunner(mgr ctrl.Manager, provider, watchFilter string, clock clock.PassiveClock) Runner {
	return Runner{
		Client: mgr.GetClient(), APIReader: mgr.GetAPIReader(), Recorder: mgr.GetEventRecorder(provider),
		Clock: clock, WatchFilter: watchFilter, written: NewWrites(),
	}
}

// InShard reports whether obj passes the watch filter.
func (r Runner) InShard(obj client.Object) bool {
	return r.WatchFilter == "" || labels.HasWatchLabel(obj, r.WatchFilter)
}

// Run calls step unless obj is paused, and then saves obj's status. cluster may be nil.
func (r Runner) Run(ctx context.Context, cluster *clusterv1.Cluster, obj Object, step Step) (ctrl.Result, error) {
	if r.written.CacheIsBehind(obj) {
		return ctrl.Result{RequeueAfter: staleRetry}, nil
	}
	before := Copy(obj)
	defer func() {
		if obj.GetResourceVersion() != before.GetResourceVersion() {
			r.written.Add(obj)
		}
	}()
	var result Result
	var err error
	if !IsPaused(cluster, obj) {
		result, err = step(ctx)
		if len(obj.GetConditions()) == 0 && sameStatus(before, obj) {
			return ToControllerResult(result, err) // A new object with nothing to report is not worth a write.
		}
		// kstatus, and so Flux, takes an object for ready if its generation is observed and it has no Ready.
		// A step that ended on a stale object may have left out that condition, or a part of it.
		if observer, ok := obj.(generationObserver); ok && conditions.Has(obj, clusterv1.ReadyCondition) && !IsStale(err) {
			observer.SetObservedGeneration(obj.GetGeneration())
		}
	}
	SetPaused(cluster, obj)
	err = errors.Join(err, r.saveStatus(ctx, before, obj))
	return ToControllerResult(result, err)
}

// RunAlways calls step, also for a paused object, and then saves obj's status. It is for a reconciler that
// sets some conditions of another one's object, and for work that a pause does not stop.
func (r Runner) RunAlways(ctx context.Context, obj Object, step Step) (ctrl.Result, error) {
	before := Copy(obj)
	result, err := step(ctx)
	return ToControllerResult(result, errors.Join(err, r.saveStatus(ctx, before, obj)))
}

// IsPaused reports whether obj or its Cluster is paused. cluster may be nil.
func IsPaused(cluster *clusterv1.Cluster, obj client.Object) bool {
	return annotations.HasPaused(obj) || (cluster != nil && annotations.IsPaused(cluster, obj))
}

// SetPaused sets the condition Paused. Cluster API's EnsurePausedCondition would spend a write and a reconcile
// of its own on it for each new object. cluster may be nil.
func SetPaused(cluster *clusterv1.Cluster, obj Object) {
	paused := metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, Reason: clusterv1.PausedReason}
	switch {
	case annotations.HasPaused(obj):
		paused.Message = "this object has the annotation " + clusterv1.PausedAnnotation
	case IsPaused(cluster, obj):
		paused.Message = "Cluster " + cluster.Name + " has spec.paused set"
	default:
		paused.Status, paused.Reason = metav1.ConditionFalse, clusterv1.NotPausedReason
	}
	conditions.Set(obj, paused)
}
