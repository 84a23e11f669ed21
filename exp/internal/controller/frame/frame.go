// Package frame is the part of a reconciler that all of werft-mesh's kinds share.
package frame

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/paused"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// rereadPause is the wait before an object that has just changed is read again.
const rereadPause = 100 * time.Millisecond

// passing are the reasons that end without any event in Kubernetes, and usually soon.
var passing = []string{meshv1.UnreachableReason, meshv1.RequestFailedReason, meshv1.NodesNotConnectedReason, meshv1.APIKeyRefusedReason, meshv1.MovingReason}

// Env is what every reconciler works with.
type Env struct {
	// Client has no cache. These objects are few, and acting on a stale one would make or expire a key twice.
	// It should be Departures.Wary.
	Client client.Client
	// Cache serves event handlers, and Clusters.
	Cache     client.Reader
	Connector access.Connector
	Recorder  events.EventRecorder
	Clock     clock.PassiveClock
	// Departures is shared by all reconcilers.
	Departures *Departures
	// WatchFilter limits the manager to objects with this value of the watch-filter label.
	WatchFilter string
	// PollInterval is how often a settled object is compared with Headscale, which has no watch.
	PollInterval time.Duration
	// DeleteTimeout is the longest that the API server works on a request to delete an object.
	DeleteTimeout time.Duration
}

// Object is any of our kinds.
type Object interface {
	client.Object
	conditions.Setter
	Common() *meshv1.CommonStatus
}

// Steps are one kind's part of a pass. What they return becomes the Ready condition.
type Steps struct {
	// Cluster, if set, pauses the object with it.
	Cluster *clusterv1.Cluster
	// Conditions are those that the steps set, besides Ready.
	Conditions []string
	// Normal may return a time within which it must run again.
	Normal func(context.Context) (time.Duration, error)
	// Delete returns nil once the finalizer may go.
	Delete func(context.Context) error
}

// Get reads the object of a request, and reports whether there is one for this manager.
func (e Env) Get(ctx context.Context, req ctrl.Request, obj Object) (bool, error) {
	if err := e.Client.Get(ctx, req.NamespacedName, obj); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return e.Handles(obj), nil
}

// Handles reports whether obj passes the watch filter.
func (e Env) Handles(obj client.Object) bool {
	return e.WatchFilter == "" || obj.GetLabels()[clusterv1.WatchLabel] == e.WatchFilter
}

// Run takes obj through one pass and saves its status.
func (e Env) Run(ctx context.Context, obj Object, steps Steps) (ctrl.Result, error) {
	deleting := !obj.GetDeletionTimestamp().IsZero()
	if deleting {
		if err := e.releaseCreationFinalizer(ctx, obj); err != nil || !controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) {
			return RetryConflict(err)
		}
	}
	err := e.awaitMove(ctx, obj)
	if err == nil {
		err = e.ensureFinalizer(ctx, obj)
	}
	if err != nil {
		return e.wait(ctx, obj, err)
	}
	before := obj.DeepCopyObject()
	if stop, wrote, err := paused.EnsurePausedCondition(ctx, e.Client, steps.Cluster, obj); err != nil || stop {
		return ctrl.Result{}, err
	} else if wrote {
		return ctrl.Result{RequeueAfter: rereadPause}, nil
	}

	var within time.Duration
	if inSteps := context.WithValue(ctx, subjectKey{}, obj); !deleting {
		within, err = steps.Normal(inSteps)
	} else if err = steps.Delete(inSteps); err == nil {
		held, _ := obj.DeepCopyObject().(client.Object)
		controllerutil.RemoveFinalizer(obj, meshv1.Finalizer)
		return ctrl.Result{}, client.IgnoreNotFound(e.Client.Patch(ctx, obj, client.MergeFrom(held)))
	}
	if apierrors.IsConflict(err) {
		return RetryConflict(err)
	}
	err = access.Explain(err)
	e.reportReady(obj, err)
	obj.Common().LastMoveTime = e.Departures.lastMove(obj)
	if !equality.Semantic.DeepEqual(before, obj) {
		if err := e.saveStatus(ctx, obj, append([]string{meshv1.ReadyCondition, clusterv1.PausedCondition}, steps.Conditions...)); err != nil {
			return ctrl.Result{}, err
		}
	}
	return e.next(within, err)
}

// Patch saves what edit does to obj, unless obj has changed since it was read.
func (e Env) Patch(ctx context.Context, obj client.Object, edit func()) error {
	before, _ := obj.DeepCopyObject().(client.Object)
	edit()
	return e.Client.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// RetryConflict ends a pass with err. If someone else wrote first, that is no error, and the object is read again.
func RetryConflict(err error) (ctrl.Result, error) {
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: rereadPause}, nil
	}
	return ctrl.Result{}, err
}

// wait ends a pass before its steps, and reports the cause if that is a hold.
func (e Env) wait(ctx context.Context, obj Object, cause error) (ctrl.Result, error) {
	if _, ok := errors.AsType[*reconcile.WaitError](cause); !ok {
		return RetryConflict(cause)
	}
	before := obj.DeepCopyObject()
	Report(obj, meshv1.ReadyCondition, cause)
	obj.Common().LastMoveTime = e.Departures.lastMove(obj)
	if !equality.Semantic.DeepEqual(before, obj) {
		if err := e.saveStatus(ctx, obj, []string{meshv1.ReadyCondition}); err != nil {
			return ctrl.Result{}, err
		}
	}
	return e.next(0, cause)
}

func (e Env) next(within time.Duration, err error) (ctrl.Result, error) {
	after := e.PollInterval
	if p, ok := errors.AsType[*reconcile.WaitError](err); !ok && err != nil {
		return ctrl.Result{}, err
	} else if ok && slices.Contains(passing, p.Reason) {
		after /= 6
	} else if ok && p.RequeueAfter > 0 {
		after = min(after, p.RequeueAfter)
	}
	if within > 0 {
		after = min(after, within)
	}
	return ctrl.Result{RequeueAfter: after}, nil
}
