// Package machine reconciles HCloudMachines. The steps that act on their servers are in resource/server.
package machine

import (
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/caph/machineadoption"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/resource/server"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachines,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hcloudmachines/status,verbs=patch

var goneEvent = reconcile.Event{Reason: "ServerNotFound", Action: "Observe", Warning: true}

// Reconciler reconciles HCloudMachines.
type Reconciler struct {
	runner.Runner
	Projects  access.Projects
	ImageURL  install.Options
	NodeSetup nodesetup.Renderer
	Timing    Timing

	pacer     pacer
	creator   server.Creator
	installer *server.Installer
	deleter   server.Deleter
}

// Timing holds the reconciler's own durations. A zero field has its default.
type Timing struct {
	// ShutdownGrace is how long a server gets to unmount its volumes before it is deleted.
	ShutdownGrace time.Duration
	// FirstStatusGrace is how long a new machine waits for its Machine and its bootstrap data before status says so. A
	// worker's server gets twice as long to start.
	FirstStatusGrace time.Duration
	// ConfirmInstallAfter is how long a sign that an install has ended or failed must last before it counts.
	ConfirmInstallAfter time.Duration
	// BootPollInterval is how often a server with node set-up is read until it has a Node. A node switches itself off
	// at most 30 seconds after a failure, and the default shows that within two minutes.
	BootPollInterval time.Duration
}

// Reconcile brings a machine's server and status up to date.
func (r *Reconciler) Reconcile(ctx context.Context, machine *infrav1.HCloudMachine) (ctrl.Result, error) {
	s, cluster, err := r.newScope(ctx, machine)
	if err != nil {
		return ctrl.Result{}, err
	}
	if err := r.ReleaseInactive(ctx, cluster, machine); err != nil {
		return reconcile.ToControllerResult(reconcile.Result{}, err)
	}
	ctx = machineContext(ctx, s)
	switch {
	case !machine.DeletionTimestamp.IsZero():
		return r.Run(ctx, cluster, machine, reconcile.WithDeleting(machine, func(ctx context.Context) (reconcile.Result, error) {
			return r.reconcileDelete(ctx, s)
		}))
	case caph.Adopting(machine):
		return r.Adopt(ctx, cluster, machine, []string{infrav1.ServerReadyCondition}, func(ctx context.Context) (reconcile.Result, error) {
			adopted, result, err := machineadoption.Adopt(ctx, s, r.Projects)
			if adopted != nil {
				// What these find shows in conditions of its own, and does not hold up the adoption.
				reconcile.SetCondition(machine, infrav1.ServerReadyCondition, result, server.CheckRunning(adopted))
				_, _ = syncServer(ctx, s, adopted)
			}
			return result, err
		})
	default:
		return r.Run(ctx, cluster, machine, func(ctx context.Context) (reconcile.Result, error) { return r.reconcileNormal(ctx, s) })
	}
}

// newScope reads the objects that a machine belongs to. The Cluster is nil if it is missing.
func (r *Reconciler) newScope(ctx context.Context, machine *infrav1.HCloudMachine) (s *server.Scope, cluster *clusterv1.Cluster, err error) {
	s = &server.Scope{HCloudMachine: machine, Record: record.NewStore(r.Client, machine, infrav1.HCloudMachineFinalizer)}
	if s.Machine, err = lookup.Machine(ctx, r.Client, machine); err != nil {
		return nil, nil, err
	}
	if cluster, err = lookup.Cluster(ctx, r.Client, machine); err != nil {
		return nil, nil, err
	}
	// The record still leads to the credentials when the Cluster is gone.
	if name := s.Record.HetznerCluster; name != "" {
		s.Hetzner, err = reconcile.GetShared(ctx, r.Client, machine.Namespace, name, &infrav1.HetznerCluster{})
	}
	if s.Hetzner == nil && err == nil {
		s.Hetzner, err = lookup.HetznerCluster(ctx, r.Client, cluster)
	}
	return s, cluster, err
}

// machineContext adds a machine's keys to the logger, and the priority of its requests to Hetzner.
func machineContext(ctx context.Context, s *server.Scope) context.Context {
	machine := s.HCloudMachine
	ctx = ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx, "Machine", klog.KObj(s.Machine), "Cluster", klog.KRef(machine.Namespace, lookup.ClusterName(machine))))
	if machine.Status.ServerID != 0 {
		ctx = hcloud.WithServerID(ctx, machine.Status.ServerID)
	}
	if s.ControlPlane() {
		ctx = hcloud.WithPriority(ctx, hcloud.PriorityHigh)
	} else if !machine.DeletionTimestamp.IsZero() {
		ctx = hcloud.WithPriority(ctx, hcloud.PriorityMedium)
	}
	return ctx
}

func (r *Reconciler) reconcileNormal(ctx context.Context, s *server.Scope) (reconcile.Result, error) {
	recorded := s.HCloudMachine.Status.Record.DeepCopy()
	found, result, err := r.ensureServer(ctx, s)
	if reconcile.IsStale(err) {
		return result, err // Status would conflict too. The newer version has its own reconcile.
	}
	if delay := firstStatusDelay(s.HCloudMachine, err, r.Clock, r.Timing.FirstStatusGrace); delay > 0 {
		return reconcile.Result{RequeueAfter: delay}, nil
	}
	if delay := startingStatusDelay(s, found, result, r.Clock, 2*r.Timing.FirstStatusGrace); err == nil && delay > 0 {
		s.HCloudMachine.Status.Record = *recorded // The annotation has the record until then.
		return result.Merge(reconcile.Result{RequeueAfter: delay}), nil
	}
	reconcile.SetCondition(s.HCloudMachine, infrav1.ServerReadyCondition, result, err)
	synced, syncErr := syncServer(ctx, s, found)
	return result.Merge(synced), errors.Join(err, syncErr, reconcile.SetReady(s.HCloudMachine, infrav1.ServerReadyCondition))
}

// ensureServer is done while the machine's server runs. It returns the server once its owner is on record, also
// alongside an error.
func (r *Reconciler) ensureServer(ctx context.Context, s *server.Scope) (found *hcloud.Server, result reconcile.Result, err error) {
	if err := server.Open(ctx, s, r.Projects); err != nil {
		return nil, result, err
	}
	switch found, err = server.Find(ctx, s); {
	case err != nil:
		return nil, result, err
	case found == nil && s.Provisioned():
		return nil, result, r.handleServerGone(ctx, s)
	case found == nil:
		if err := r.creator.Create(ctx, s); err != nil {
			return nil, result, err
		}
		return server.FindByLabels(s), server.Starting(s), nil
	}
	if err := server.SaveOwner(ctx, s); err != nil {
		return nil, result, err
	}
	if !s.Provisioned() {
		if result, err = server.Start(ctx, s, found, r.installer); err != nil || !result.Done() {
			return found, result, err
		}
		if comesInBursts(s) {
			if wait := r.pacer.wait(s.HCloudMachine.UID, r.Clock.Now()); wait > 0 {
				return found, server.Starting(s).Merge(reconcile.Result{RequeueAfter: wait}), nil
			}
		}
	}
	if err := saveProviderID(ctx, r.Client, s, found); err != nil {
		return found, result, err
	}
	if result, err = r.checkFirstBoot(ctx, s, found); err != nil {
		return found, result, err
	}
	if since := nodeUnknownSince(s.Machine); since != nil {
		// The server may be gone or off. One read tells, minutes before the next resync would.
		_ = s.Project.Servers().ReadSince(found, since.Time) // The read's outcome enqueues the machine.
	}
	return found, result, server.CheckRunning(found)
}

// handleServerGone is for a server that is confirmed gone. A new one would not be the same Node, so the Machine
// has to be replaced, and its health check is asked to do that without waiting for its timeout.
func (r *Reconciler) handleServerGone(ctx context.Context, s *server.Scope) error {
	if requested, err := annotation.RequestRemediation(ctx, r.Client, s.Machine); err != nil {
		return err
	} else if requested {
		goneEvent.Emit(r.Recorder, s.HCloudMachine, "Server %s was deleted at Hetzner", s.ProviderID())
	}
	s.HCloudMachine.Status.InstanceState, s.HCloudMachine.Status.MonthlyCost = "", nil
	return reconcile.Waitf(infrav1.ServerNotFoundReason, "server %s was deleted at Hetzner: a MachineHealthCheck replaces the Machine; without one, delete it", s.ProviderID())
}

func (r *Reconciler) reconcileDelete(ctx context.Context, s *server.Scope) (reconcile.Result, error) {
	if result, err := r.deleter.Delete(ctx, s); err != nil || !result.Done() {
		return result, err
	}
	finalizers := len(s.HCloudMachine.Finalizers)
	err := s.Record.Release(ctx)
	if len(s.HCloudMachine.Finalizers) < finalizers {
		ctrl.LoggerFrom(ctx).Info("Removed the finalizer")
	}
	return reconcile.Result{}, err
}
