// Package volume is the controller's side of the volume driver: the provisioner, attacher and resizer of each workload
// cluster that asks for them.
//
// kubernetes-csi's sidecars and SIG Storage's provisioner library each serve one cluster with their own informers and
// queues, and call a driver that blocks until the work is done. They also take the cluster's objects for proof. So this
// package follows their protocol, with the names from k8s.io/component-helpers, and has a reconciler of its own.
package volume

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
	"github.com/werft-capi/werft/internal/reconcile"
)

// timeSlice is how long one reconcile starts tasks. The cluster then goes to the end of the queue.
const timeSlice = 3 * time.Second

// Reconciler serves the claims of workload clusters, and sets the condition VolumesReady. One reconcile covers a whole
// cluster. So a cluster occupies one worker at most, and nothing runs beside a check of its cap.
type Reconciler struct {
	runner.Runner
	Projects  access.Projects
	Workloads clustercache.ClusterCache
	Events    *workload.Recorder

	controller controller.Controller
	debouncer  runner.Debouncer
	// states holds a *clusterState by request.
	states sync.Map
}

// clusterState is what one reconcile of a cluster leaves for the next. Losing it only costs time.
type clusterState struct {
	// nextTask is where the last reconcile ran out of time.
	nextTask int
	// applied describes the storage objects as they were when they last needed no change.
	applied string
	// ordered holds the sizes that Hetzner may have accepted and the inventory does not show yet, by the volume's name.
	ordered map[string]expiringSize
	// soldOut holds the smallest size that a location has had no room for.
	soldOut map[string]expiringSize
	// unusedSince holds when a volume that is to be detached was first seen unused, by its ID.
	unusedSince map[int64]time.Time
	// unmounted holds the deleted VolumeAttachments for which seenUnmounted is true.
	unmounted sets.Set[types.UID]
}

func newClusterState() *clusterState {
	return &clusterState{
		ordered: map[string]expiringSize{}, soldOut: map[string]expiringSize{}, unusedSince: map[int64]time.Time{}, unmounted: sets.New[types.UID](),
	}
}

type expiringSize struct {
	gigabytes int
	until     time.Time
}

// Reconcile handles one HetznerCluster.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hetzner, err := reconcile.Get(ctx, r.Client, req.Namespace, req.Name, &infrav1.HetznerCluster{})
	if hetzner == nil || !serves(hetzner) {
		r.states.Delete(req)
		r.debouncer.SetSize(req, 0)
		return ctrl.Result{}, err
	}
	cluster, err := lookup.Cluster(ctx, r.Client, hetzner)
	if cluster == nil {
		return ctrl.Result{}, err
	}
	if active, err := r.Active(ctx, cluster, hetzner); !active {
		return ctrl.Result{}, err
	}
	machines, err := machineindex.List(ctx, r.Client, client.ObjectKeyFromObject(cluster))
	if err != nil || (!hetzner.DeletionTimestamp.IsZero() && len(machines) == 0) { // The cluster controller takes over.
		return ctrl.Result{}, err
	}
	r.debouncer.SetSize(req, len(machines))
	stored, _ := r.states.LoadOrStore(req, newClusterState())
	state, _ := stored.(*clusterState)
	s := &scope{Reconciler: r, state: state, hetzner: hetzner, cluster: cluster, machines: machines, timing: r.Projects.Pool.Timing()}

	ctx = ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx, clusterv1.ClusterKind, klog.KObj(cluster)))
	result, err := s.reconcile(hcloud.WithWorkloadPriority(ctx, record.Of(hetzner).OwnerID), req)
	_, saveErr := r.RunAlways(ctx, hetzner, func(context.Context) (reconcile.Result, error) {
		if workload.SetCondition(hetzner, infrav1.VolumesReadyCondition, reconcile.Result{}, err); s.unused() {
			conditions.Delete(hetzner, infrav1.VolumesReadyCondition)
		}
		return reconcile.Result{}, nil
	})
	if errors.Is(err, clustercache.ErrClusterNotConnected) { // Connecting starts the next reconcile.
		err = nil
	}
	return reconcile.ToControllerResult(result, errors.Join(err, saveErr))
}

// serves reports whether a cluster may have volumes. That stays so when spec.volumes is turned off, which only stops
// new ones.
func serves(hetzner *infrav1.HetznerCluster) bool {
	return record.Of(hetzner).Volumes && !annotations.IsExternallyManaged(hetzner)
}

// reconcile returns the errors that concern the whole cluster. Those of one object are shown on that object.
func (s *scope) reconcile(ctx context.Context, req ctrl.Request) (reconcile.Result, error) {
	if err := s.readWorkload(ctx, req); err != nil {
		// The API server may come back from a backup.
		clear(s.state.unusedSince)
		clear(s.state.unmounted)
		return reconcile.Result{}, err
	}
	var results reconcile.Results
	results.Add(s.ensureStorageObjects(ctx))
	if err := s.openProject(ctx); err != nil {
		results.AddError(reconcile.RetryWaitAfter(err, s.timing.RecheckInterval))
		results.Add(s.run(ctx, s.tasksWithoutProject(err)))
		return results.Get()
	}
	results.AddError(s.checkOrphans())
	results.Add(s.run(ctx, s.tasks()))
	results.Add(reconcile.Result{RequeueAfter: s.timing.ResyncPeriod}, nil) // This repeats the events of lasting refusals.
	return results.Get()
}

// task is the work for one object of the workload cluster.
type task struct {
	object client.Object
	// failed is the event for what stops it.
	failed reconcile.Event
	run    reconcile.Step
}

func tasksFor[T client.Object](objects []T, failed reconcile.Event, run func(context.Context, T) (reconcile.Result, error)) []task {
	tasks := make([]task, len(objects))
	for i, obj := range objects {
		tasks[i] = task{obj, failed, func(ctx context.Context) (reconcile.Result, error) { return run(ctx, obj) }}
	}
	return tasks
}

// run runs tasks for a timeSlice, beginning where the last reconcile stopped. It gives up if the API server does not
// answer. A task's Result is only good for its RequeueAfter.
func (s *scope) run(ctx context.Context, tasks []task) (reconcile.Result, error) {
	var merged reconcile.Result
	began, first := s.Clock.Now(), s.state.nextTask
	for i := range tasks {
		s.state.nextTask = (first + i) % len(tasks)
		if s.Clock.Since(began) > timeSlice {
			return reconcile.Result{RequeueAfter: time.Millisecond}, nil
		}
		t := tasks[s.state.nextTask]
		kind, _ := s.workload.GroupVersionKindFor(t.object) // It came from that client.
		ctx := ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx, kind.Kind, klog.KObj(t.object)))
		result, err := t.run(ctx)
		waits, failure := reconcile.Split(client.IgnoreNotFound(err))
		if _, broken := errors.AsType[net.Error](failure); broken {
			s.state.nextTask++
			return merged, failure
		}
		switch why, transient := reconcile.ConditionFor(reconcile.Result{}, err); {
		case workload.IsRefusal(failure):
			s.Events.Emit(ctx, s.workload, t.object, t.failed, "%v", failure)
			result.RequeueAfter = s.timing.RecheckInterval
		case failure != nil:
			// Returning it would put the timers of all other objects behind its backoff.
			ctrl.LoggerFrom(ctx).Error(failure, "Cannot reconcile an object of the workload cluster")
			result.RequeueAfter = 5 * s.timing.PollInterval
		case len(waits) > 0 && !transient:
			s.Events.Emit(ctx, s.workload, t.object, t.failed, "%s", why.Message)
		}
		merged = merged.Merge(reconcile.Result{RequeueAfter: result.RequeueAfter})
		for _, wait := range waits {
			merged = merged.Merge(reconcile.Result{RequeueAfter: wait.RequeueAfter})
		}
	}
	s.state.nextTask = 0
	s.forgetUnused()
	return merged, nil
}
