// Package frame is the part of a reconciler that all of werft-mesh's kinds share.
package frame

import (
	"cmp"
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
	"sigs.k8s.io/cluster-api/util/finalizers"
	"sigs.k8s.io/cluster-api/util/paused"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/internal/hold"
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
	if deleting && !controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) {
		return ctrl.Result{}, nil
	}
	if err := e.awaitMove(ctx, obj); err != nil {
		return e.next(0, cmp.Or(e.ReportOn(ctx, obj, meshv1.ReadyCondition, err), err))
	}
	if _, err := finalizers.EnsureFinalizer(ctx, e.Client, obj, meshv1.Finalizer); err != nil {
		return ctrl.Result{}, err
	}
	before := obj.DeepCopyObject()
	if isPaused, wrote, err := paused.EnsurePausedCondition(ctx, e.Client, steps.Cluster, obj); err != nil || isPaused {
		return ctrl.Result{}, err
	} else if wrote {
		return ctrl.Result{RequeueAfter: rereadPause}, nil
	}

	var (
		within time.Duration
		err    error
	)
	if inSteps := context.WithValue(ctx, subjectKey{}, obj); !deleting {
		within, err = steps.Normal(inSteps)
	} else if err = steps.Delete(inSteps); err == nil {
		held, _ := obj.DeepCopyObject().(client.Object)
		controllerutil.RemoveFinalizer(obj, meshv1.Finalizer)
		return ctrl.Result{}, client.IgnoreNotFound(e.Client.Patch(ctx, obj, client.MergeFrom(held)))
	}
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: rereadPause}, nil // Someone else wrote first, which is no news for a condition.
	}
	err = access.Explain(err)
	e.reportReady(obj, err)
	if !equality.Semantic.DeepEqual(before, obj) {
		if err := e.saveStatus(ctx, obj, append([]string{meshv1.ReadyCondition, clusterv1.PausedCondition}, steps.Conditions...)); err != nil {
			return ctrl.Result{}, err
		}
	}
	return e.next(within, err)
}

func (e Env) next(within time.Duration, err error) (ctrl.Result, error) {
	after := e.PollInterval
	if p, ok := errors.AsType[*hold.Hold](err); !ok && err != nil {
		return ctrl.Result{}, err
	} else if ok && slices.Contains(passing, p.Reason) {
		after /= 6
	} else if ok && p.After > 0 {
		after = min(after, p.After)
	}
	if within > 0 {
		after = min(after, within)
	}
	return ctrl.Result{RequeueAfter: after}, nil
}
