// Package baremetalmachine reconciles HetznerBareMetalMachines. It claims a host and reports on it. All
// work on the server is the host controller's.
package baremetalmachine

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/caph/baremetal"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachines,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachines/status,verbs=patch

// clusterRetry is when the HetznerCluster's annotations and conditions are read again, since their change enqueues no machine.
const clusterRetry = 30 * time.Second

// Reconciler gives each machine one host.
type Reconciler struct {
	runner.Runner
	Projects access.Projects
}

// SetupWithManager starts the controller. It needs lookup.ClusterIndex for its kind.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager, concurrency int) error {
	list := &infrav1.HetznerBareMetalMachineList{}
	specChanged := predicate.GenerationChangedPredicate{}
	ofMachine := util.MachineToInfrastructureMapFunc(infrav1.GroupVersion.WithKind(hostrecord.MachineKind))
	return r.NewController(mgr, controller.Options{MaxConcurrentReconciles: concurrency}, &infrav1.HetznerBareMetalMachine{}, list).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(ofMachine), specChanged).
		Watches(&clusterv1.Cluster{}, r.EnqueueSameCluster(list), runner.ClusterChanged()).
		Watches(&infrav1.HetznerCluster{}, r.EnqueueSameCluster(list), specChanged).
		Watches(&infrav1.HetznerBareMetalHost{}, handler.EnqueueRequestsFromMapFunc(r.hostToMachines)).
		Complete(ctx, ctrlreconcile.AsReconciler(r.Client, r))
}

// hostToMachines enqueues a host's machine or, if it has none, all that might want it. It is called with both
// the old and the new host, so a machine hears of its release.
func (r *Reconciler) hostToMachines(ctx context.Context, obj client.Object) []ctrl.Request {
	host, _ := obj.(*infrav1.HetznerBareMetalHost)
	if name := host.Consumer(); name != "" {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: host.Namespace, Name: name}}}
	}
	return reconcile.Requests(ctx, r.Client, &infrav1.HetznerBareMetalMachineList{}, client.InNamespace(host.Namespace))
}

// Reconcile brings one machine up to date.
func (r *Reconciler) Reconcile(ctx context.Context, machine *infrav1.HetznerBareMetalMachine) (ctrl.Result, error) {
	cluster, err := lookup.Cluster(ctx, r.Client, machine)
	if err != nil {
		return ctrl.Result{}, err
	}
	ensureHost := reconcile.WithCondition(machine, infrav1.HostReadyCondition, func(ctx context.Context) (reconcile.Result, error) {
		host, err := r.ensureHost(ctx, cluster, machine)
		if err != nil {
			return reconcile.Result{}, adviseTemplate(machine, err)
		}
		return hostProgress(machine, host), nil
	})
	switch {
	case !machine.DeletionTimestamp.IsZero():
		return r.Run(ctx, cluster, machine, reconcile.WithDeleting(machine, func(ctx context.Context) (reconcile.Result, error) {
			return r.awaitRelease(ctx, machine)
		}))
	case caph.Adopting(machine):
		return r.Adopt(ctx, cluster, machine, []string{infrav1.HostReadyCondition}, func(ctx context.Context) (reconcile.Result, error) {
			return baremetal.AdoptMachine(ctx, r.Client, machine, ensureHost)
		})
	}
	return r.Run(ctx, cluster, machine, func(ctx context.Context) (reconcile.Result, error) {
		result, err := ensureHost(ctx)
		return result, errors.Join(err, reconcile.SetReady(machine, infrav1.HostReadyCondition))
	})
}

// ensureHost returns the machine's host, which it claims if there is none. It saves the machine's providerID once
// the host is provisioned, and describes the host in the machine's status.
func (r *Reconciler) ensureHost(ctx context.Context, cluster *clusterv1.Cluster, machine *infrav1.HetznerBareMetalMachine) (*infrav1.HetznerBareMetalHost, error) {
	hetznerCluster, err := lookup.HetznerCluster(ctx, r.Client, cluster)
	if err != nil {
		return nil, err
	}
	if hetznerCluster == nil {
		return nil, reconcile.Waitf(infrav1.WaitingForClusterReason, "the machine belongs to no Cluster with a HetznerCluster yet")
	}
	owner, err := lookup.Machine(ctx, r.Client, machine)
	if err == nil && owner != nil && machine.Spec.ProviderID == "" {
		// A re-apply may have stripped it, and without it the machine would look like a new one.
		err = reconcile.Patch(ctx, r.Client, machine, func(m *infrav1.HetznerBareMetalMachine) { m.Spec.ProviderID = owner.Spec.ProviderID })
	}
	if err != nil {
		return nil, err
	}
	cached, err := pool.Read(ctx, r.Client)
	if err != nil {
		return nil, err
	}
	host := cached.HostOf(machine)
	hrobot, invalidAnnotation := wantsHRobotID(hetznerCluster, machine)
	if host == nil {
		if metav1.HasAnnotation(machine.ObjectMeta, infrav1.ReleasedDuringMoveAnnotation) {
			return nil, requestReplacement(ctx, r.Client, owner)
		}
		if err := cmp.Or(invalidAnnotation, checkReadyToClaim(cluster, owner, machine)); err != nil {
			return nil, err
		}
		if err := r.checkCanJoin(ctx, cluster, hetznerCluster, machine); err != nil {
			return nil, err
		}
		if host, err = claimHost(ctx, r.Runner.Runner, machine, cached); err != nil {
			return nil, err
		}
	}
	record, _ := host.Record() // The host's condition reports a damaged one.
	err = reconcile.Patch(ctx, r.Client, machine, func(m *infrav1.HetznerBareMetalMachine) {
		controllerutil.AddFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.HostAnnotation, client.ObjectKeyFromObject(host).String())
		if m.Spec.ProviderID == "" && record.State == infrav1.HostProvisioned && record.Review == nil && invalidAnnotation == nil {
			m.Spec.ProviderID = infrav1.BareMetalProviderID(host.Spec.ServerID, hrobot)
		}
	})
	if err != nil {
		return nil, err
	}
	setStatus(machine, host, record)
	return host, invalidAnnotation
}

// wantsHRobotID reports which form of providerID a machine is to get. One that has a providerID keeps it.
func wantsHRobotID(cluster *infrav1.HetznerCluster, machine *infrav1.HetznerBareMetalMachine) (bool, error) {
	hrobot, err := annotation.Bool(cluster, infrav1.HRobotProviderIDAnnotation)
	if invalid, is := errors.AsType[*reconcile.WaitError](err); is && machine.Spec.ProviderID == "" {
		return false, invalid.RetryAfter(clusterRetry)
	}
	return hrobot, nil
}

// requestReplacement handles a machine whose host was released during a move. The server is no longer its
// node, so the Machine has to go. owner may be nil.
func requestReplacement(ctx context.Context, c client.Client, owner *clusterv1.Machine) error {
	const cause = "the machine's host was released during a move"
	if owner == nil {
		return reconcile.Waitf(infrav1.ReleasedDuringMoveReason, "%s: delete this object", cause)
	}
	if _, err := annotation.RequestRemediation(ctx, c, owner); err != nil {
		return err
	}
	return reconcile.Waitf(infrav1.ReleasedDuringMoveReason, "%s. Machine %s is marked for its MachineHealthCheck to replace; without one, delete it", cause, owner.Name)
}

// awaitRelease ends the deletion once no host names the machine. The host controller sees the deletion
// and releases the host, within a deadline of its own.
func (r *Reconciler) awaitRelease(ctx context.Context, machine *infrav1.HetznerBareMetalMachine) (reconcile.Result, error) {
	abandoned, err := annotation.Bool(machine, infrav1.AbandonAnnotation)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !abandoned {
		for _, reader := range []client.Reader{r.Client, r.APIReader} {
			hosts, err := pool.Read(ctx, reader, client.InNamespace(machine.Namespace))
			if err != nil {
				return reconcile.Result{}, err
			}
			if host := hosts.HostOf(machine); host != nil {
				machine.Status.Phase = host.Status.Record.State
				return releaseProgress(host), nil
			}
		}
	}
	return reconcile.Result{}, reconcile.Patch(ctx, r.Client, machine, func(m *infrav1.HetznerBareMetalMachine) {
		controllerutil.RemoveFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
		controllerutil.RemoveFinalizer(m, infrav1.OldHetznerBareMetalMachineFinalizer)
	})
}
