// Package baremetalmachine reconciles HetznerBareMetalMachines. It claims a host and reports on it. All
// work on the server is the host controller's.
package baremetalmachine

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/hold"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachines,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hetznerbaremetalmachines/status,verbs=patch

// Reconciler gives each machine one host.
type Reconciler struct {
	pass.Gate
	// Live reads past the cache, which may not yet show a claim that was just made.
	Live     client.Reader
	Recorder events.EventRecorder
}

var (
	ownedConditions = []string{clusterv1.ReadyCondition, clusterv1.DeletingCondition, infrav1.HostReadyCondition}
	hostClaimed     = pass.Event{Reason: "HostClaimed", Action: "Claim"}
)

// Reconcile brings one machine up to date.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	machine, err := pass.Find(ctx, r.Client, request.Namespace, request.Name, &infrav1.HetznerBareMetalMachine{})
	if machine == nil {
		return ctrl.Result{}, err
	}
	cluster, err := pass.Cluster(ctx, r.Client, machine)
	if err != nil {
		return ctrl.Result{}, err
	}
	if machine.DeletionTimestamp.IsZero() && pass.Adopting(machine) {
		return r.adoptFromCAPH(ctx, cluster, machine)
	}
	return r.Run(ctx, cluster, machine, ownedConditions, func() error {
		if !machine.DeletionTimestamp.IsZero() {
			return pass.ReportDeleting(machine, r.awaitRelease(ctx, machine))
		}
		outcome := pass.Report(machine, infrav1.HostReadyCondition, r.ensureHost(ctx, cluster, machine))
		if err := pass.Summarize(machine, infrav1.HostReadyCondition); err != nil {
			return err
		}
		return outcome
	})
}

func (r *Reconciler) ensureHost(ctx context.Context, cluster *clusterv1.Cluster, machine *infrav1.HetznerBareMetalMachine) error {
	infra, err := pass.HetznerCluster(ctx, r.Client, cluster)
	if err != nil {
		return err
	}
	if infra == nil {
		return hold.New(infrav1.WaitingForClusterReason, "the machine belongs to no Cluster with a HetznerCluster yet")
	}
	owner, err := pass.Machine(ctx, r.Client, machine)
	if err != nil {
		return err
	}
	saved := pass.Copy(machine)
	if owner != nil && machine.Spec.ProviderID == "" {
		// A re-apply may have stripped it, and without it the machine would pass for a new one.
		if err := pass.Amend(ctx, r.Client, saved, func(m *infrav1.HetznerBareMetalMachine) { m.Spec.ProviderID = owner.Spec.ProviderID }); err != nil {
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
	err = pass.Amend(ctx, r.Client, saved, func(m *infrav1.HetznerBareMetalMachine) {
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
	hrobot, err := pass.Flag(infra, infrav1.HRobotProviderIDAnnotation)
	if invalid, is := errors.AsType[*hold.Hold](err); is {
		return false, invalid.Retry(time.Minute) // A HetznerCluster's annotations wake no machine.
	}
	return hrobot, err
}

// awaitRelease ends the deletion once no host names the machine. The host controller sees the deletion
// and releases the host, within a deadline of its own.
func (r *Reconciler) awaitRelease(ctx context.Context, machine *infrav1.HetznerBareMetalMachine) error {
	abandoned, err := pass.Flag(machine, infrav1.AbandonAnnotation)
	if err != nil {
		return err
	}
	if !abandoned {
		for _, reader := range []client.Reader{r.Client, r.Live} {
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
	return pass.Amend(ctx, r.Client, pass.Copy(machine), func(m *infrav1.HetznerBareMetalMachine) {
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
		return hold.New(string(infrav1.HostReleasing), "waiting for host %s to be released", host.Name)
	}
	return hold.New(string(infrav1.HostReleasing), "waiting for host %s to be released: %s", host.Name, detail)
}
