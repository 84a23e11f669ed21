// Package runner adds to reconcile.Runner what is particular to werft-mesh: its finalizer, waiting for a move,
// polling Headscale, and the Ready condition with its event.
package runner

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/movedetect"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// CreationFinalizer is on an object from its creation until meshv1.Finalizer replaces it.
	CreationFinalizer = reconcile.CreationFinalizer(meshv1.CreationFinalizer)
	// rereadDelay follows the first write of an object's status, which most of our watches ignore.
	rereadDelay = 100 * time.Millisecond
	// fastPollFactor gives a poll every 5 s by default.
	fastPollFactor = 6
)

// fastPollReasons are the waits that end without any event in Kubernetes, and usually soon.
var fastPollReasons = []string{meshv1.UnreachableReason, meshv1.RequestFailedReason, meshv1.NodesNotConnectedReason, meshv1.APIKeyRefusedReason, meshv1.MovingReason}

// Runner runs the steps of werft-mesh's reconcilers, and holds what they share.
type Runner struct {
	// Runner's Client comes from Moves.Client, and has no cache. These objects are few, and acting on a stale one
	// would create or expire a key twice.
	reconcile.Runner
	// Cache serves event handlers, and Clusters.
	Cache     client.Reader
	Connector access.Connector
	Moves     *movedetect.Detector
	// PollInterval is how often a settled object is compared with Headscale, which has no watch.
	PollInterval time.Duration
	// DeleteTimeout is the longest that the API server works on a request to delete an object.
	DeleteTimeout time.Duration
}

// Run calls ensure, or remove for an object that is being deleted, and sets Ready from what that returns. The
// finalizer goes once remove is done. Neither is called for an object that is paused, moving or of another shard.
// cluster, which may be nil, pauses the object with it.
func (r Runner) Run(ctx context.Context, cluster *clusterv1.Cluster, obj meshv1.Object, ensure, remove reconcile.Step) (ctrl.Result, error) {
	if !r.InShard(obj) {
		return ctrl.Result{}, nil
	}
	step, deleting := ensure, !obj.GetDeletionTimestamp().IsZero()
	if deleting {
		step = remove
		err := reconcile.Patch[client.Object](ctx, r.Client, obj, CreationFinalizer.Remove)
		if err != nil || !controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) {
			return reconcile.ToControllerResult(reconcile.Result{}, err)
		}
	}
	err := r.Moves.Await(ctx, obj)
	if err == nil {
		err = r.ensureFinalizer(ctx, obj)
	} else if Failure(err) != nil {
		return ctrl.Result{}, err // Moves may not have read status.lastMoveTime yet, and setReady would clear it.
	}
	// The condition Paused is what says that work has begun, to ensureFinalizer and to Moves. So a wait must not
	// set it, and it is saved before the first step.
	if err != nil || !conditions.Has(obj, clusterv1.PausedCondition) {
		return r.RunAlways(ctx, obj, func(context.Context) (reconcile.Result, error) {
			if err != nil {
				return r.setReady(obj, reconcile.Result{}, err), err
			}
			reconcile.SetPaused(cluster, obj)
			return reconcile.Result{RequeueAfter: rereadDelay}, nil
		})
	}
	return r.Runner.Run(ctx, cluster, obj, func(ctx context.Context) (reconcile.Result, error) {
		result, err := step(movedetect.IntoContext(ctx, obj))
		if deleting && err == nil && result.Done() {
			return reconcile.Result{}, r.removeFinalizer(ctx, obj)
		}
		previous := conditions.GetReason(obj, meshv1.ReadyCondition)
		if result = r.setReady(obj, result, err); conditions.GetReason(obj, meshv1.ReadyCondition) != previous {
			r.recordReadyChange(ctx, obj, err)
		}
		return result, err
	})
}

// ensureFinalizer replaces CreationFinalizer by meshv1.Finalizer, as soon as no deletion can have missed both.
func (r Runner) ensureFinalizer(ctx context.Context, obj meshv1.Object) error {
	// If work has begun, a re-apply has stripped the finalizer, and it is put back at once.
	if !controllerutil.ContainsFinalizer(obj, meshv1.Finalizer) && !conditions.Has(obj, clusterv1.PausedCondition) {
		if err := CreationFinalizer.Await(ctx, r.Runner, obj, r.DeleteTimeout); err != nil {
			return err
		}
	}
	return reconcile.Patch(ctx, r.Client, obj, func(obj meshv1.Object) {
		CreationFinalizer.Remove(obj)
		controllerutil.AddFinalizer(obj, meshv1.Finalizer)
	})
}

// removeFinalizer retries a conflict at once. A deletion that has revoked its own credentials cannot run again.
func (r Runner) removeFinalizer(ctx context.Context, obj meshv1.Object) error {
	return retry.OnError(retry.DefaultRetry, reconcile.IsStale, func() error {
		latest, err := reconcile.Get(ctx, r.APIReader, obj.GetNamespace(), obj.GetName(), reconcile.Copy(obj))
		if latest == nil || latest.GetUID() != obj.GetUID() {
			return err
		}
		return reconcile.Patch(ctx, r.Client, latest, func(obj meshv1.Object) { controllerutil.RemoveFinalizer(obj, meshv1.Finalizer) })
	})
}

// setReady sets Ready and status.lastMoveTime, and returns result with the next poll.
func (r Runner) setReady(obj meshv1.Object, result reconcile.Result, err error) reconcile.Result {
	SetCondition(obj, meshv1.ReadyCondition, result, err)
	obj.Common().LastMoveTime = r.Moves.LastMoveTime(obj)
	poll := reconcile.Result{RequeueAfter: r.PollInterval}
	if slices.Contains(fastPollReasons, conditions.GetReason(obj, meshv1.ReadyCondition)) {
		poll.RequeueAfter /= fastPollFactor
	}
	return result.Merge(poll)
}
