// Package baremetalmachine reconciles HetznerBareMetalMachines. It claims a host and reports on it. All
// work on the server is the host controller's.
package baremetalmachine

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/annotation"
	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachines,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachines/status,verbs=patch

// Reconciler gives each machine one host.
type Reconciler struct {
	runner.Runner
}

var (
	hostClaimed = reconcile.Event{Reason: "HostClaimed", Action: "Claim"}
)

// Reconcile brings one machine up to date.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	machine, err := reconcile.Get(ctx, r.Client, request.Namespace, request.Name, &infrav1.HetznerBareMetalMachine{})
	if machine == nil {
		return ctrl.Result{}, err
	}
	cluster, err := lookup.Cluster(ctx, r.Client, machine)
	if err != nil {
		return ctrl.Result{}, err
	}
	if machine.DeletionTimestamp.IsZero() && caph.Adopting(machine) {
		return r.adoptFromCAPH(ctx, cluster, machine)
	}
	return r.Run(ctx, cluster, machine, pass.Step(func() error {
		if !machine.DeletionTimestamp.IsZero() {
			return pass.ReportDeleting(machine, r.awaitRelease(ctx, machine))
		}
		outcome := pass.Report(machine, infrav1.HostReadyCondition, r.ensureHost(ctx, cluster, machine))
		if err := reconcile.SetReady(machine, infrav1.HostReadyCondition); err != nil {
			return err
		}
		return outcome
	}))
}

func (r *Reconciler) ensureHost(ctx context.Context, cluster *clusterv1.Cluster, machine *infrav1.HetznerBareMetalMachine) error {
	infra, err := lookup.HetznerCluster(ctx, r.Client, cluster)
	if err != nil {
		return err
	}
	if infra == nil {
		return reconcile.Waitf(infrav1.WaitingForClusterReason, "the machine belongs to no Cluster with a HetznerCluster yet")
	}
	owner, err := lookup.Machine(ctx, r.Client, machine)
	if err != nil {
		return err
	}
	saved := reconcile.Copy(machine)
	if owner != nil && machine.Spec.ProviderID == "" {
		// A re-apply may have stripped it, and without it the machine would pass for a new one.
		if err := reconcile.Patch(ctx, r.Client, saved, func(m *infrav1.HetznerBareMetalMachine) { m.Spec.ProviderID = owner.Spec.ProviderID }); err != nil {
			return err
		}
	}
	cached, err := pool.Read(ctx, r.Client)
	if err != nil {
		return err
	}
	host := cached.HostOf(machine)
	hrobot, unreadable := wantsHRobotID(infra, saved)
	if host == nil {
		if metav1.HasAnnotation(machine.ObjectMeta, infrav1.ReleasedDuringMoveAnnotation) {
			return r.requestReplacement(ctx, owner)
		}
		if unreadable != nil {
			return unreadable
		}
		if err := checkReadyToClaim(cluster, owner, saved); err != nil {
			return err
		}
		if host, err = r.claim(ctx, saved, cached); err != nil {
			return err
		}
	}
	record, _ := host.Record() // The host's condition reports a damaged one.
	err = reconcile.Patch(ctx, r.Client, saved, func(m *infrav1.HetznerBareMetalMachine) {
		controllerutil.AddFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, infrav1.HostAnnotation, client.ObjectKeyFromObject(host).String())
		if m.Spec.ProviderID == "" && record.State == infrav1.HostProvisioned && record.Review == nil && unreadable == nil {
			m.Spec.ProviderID = infrav1.BareMetalProviderID(host.Spec.ServerID, hrobot)
		}
	})
	if err != nil {
		return err
	}
	describe(machine, host, record)
	if saved.Spec.ProviderID != "" {
		machine.Status.Initialization.Provisioned = new(true)
	}
	if unreadable != nil {
		return unreadable
	}
	return readiness(machine, host, record)
}

// wantsHRobotID reports which form of providerID a machine is to get. One that has a providerID keeps it.
func wantsHRobotID(infra *infrav1.HetznerCluster, machine *infrav1.HetznerBareMetalMachine) (bool, error) {
	if machine.Spec.ProviderID != "" {
		return false, nil
	}
	hrobot, err := annotation.Bool(infra, infrav1.HRobotProviderIDAnnotation)
	if invalid, is := errors.AsType[*reconcile.WaitError](err); is {
		return false, invalid.RetryAfter(time.Minute) // A HetznerCluster's annotations wake no machine.
	}
	return hrobot, err
}

// awaitRelease ends the deletion once no host names the machine. The host controller sees the deletion
// and releases the host, within a deadline of its own.
func (r *Reconciler) awaitRelease(ctx context.Context, machine *infrav1.HetznerBareMetalMachine) error {
	abandoned, err := annotation.Bool(machine, infrav1.AbandonAnnotation)
	if err != nil {
		return err
	}
	if !abandoned {
		for _, reader := range []client.Reader{r.Client, r.APIReader} {
			hosts, err := pool.Read(ctx, reader, client.InNamespace(machine.Namespace))
			if err != nil {
				return err
			}
			if host := hosts.HostOf(machine); host != nil {
				machine.Status.Phase = host.Status.Record.State
				return releasePending(host)
			}
		}
	}
	return reconcile.Patch(ctx, r.Client, reconcile.Copy(machine), func(m *infrav1.HetznerBareMetalMachine) {
		controllerutil.RemoveFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
		controllerutil.RemoveFinalizer(m, infrav1.OldHetznerBareMetalMachineFinalizer)
	})
}

func releasePending(host *infrav1.HetznerBareMetalHost) error {
	detail := conditions.GetMessage(host, clusterv1.ReadyCondition)
	if conditions.IsTrue(host, clusterv1.PausedCondition) {
		detail = "it is paused"
	}
	if detail == "" {
		return reconcile.Waitf(string(infrav1.HostReleasing), "waiting for host %s to be released", host.Name)
	}
	return reconcile.Waitf(string(infrav1.HostReleasing), "waiting for host %s to be released: %s", host.Name, detail)
}
