package baremetalmachine

import (
	"context"
	"net/netip"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/reconcile"
)

// adoptFromCAPH is the pass over a machine that CAPH left, until its status describes its adopted host.
func (r *Reconciler) adoptFromCAPH(ctx context.Context, cluster *clusterv1.Cluster, machine *infrav1.HetznerBareMetalMachine) (ctrl.Result, error) {
	return r.Adopt(ctx, cluster, machine, []string{infrav1.HostReadyCondition}, pass.Step(func() error { return r.adopt(ctx, cluster, machine) }))
}

func (r *Reconciler) adopt(ctx context.Context, cluster *clusterv1.Cluster, machine *infrav1.HetznerBareMetalMachine) error {
	if controllerutil.ContainsFinalizer(machine, infrav1.OldHetznerBareMetalMachineFinalizer) {
		err := reconcile.Patch(ctx, r.Client, reconcile.Copy(machine), func(m *infrav1.HetznerBareMetalMachine) {
			controllerutil.RemoveFinalizer(m, infrav1.OldHetznerBareMetalMachineFinalizer)
			controllerutil.AddFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
		})
		if err != nil {
			return err
		}
	}
	hosts, err := pool.Read(ctx, r.Client, client.InNamespace(machine.Namespace))
	if err != nil {
		return err
	}
	host := hosts.HostOf(machine)
	switch {
	case host == nil && machine.Spec.ProviderID == "":
		return nil // CAPH had not given it a host.
	case host != nil && host.AwaitsAdoption():
		return reconcile.Waitf(infrav1.AdoptingReason, "waiting for host %s to be adopted", host.Name)
	}
	// The machine has a host or a providerID, so this takes no new host.
	outcome := pass.Report(machine, infrav1.HostReadyCondition, r.ensureHost(ctx, cluster, machine))
	switch {
	case reconcile.HasReason(outcome, infrav1.HostNotFoundReason):
		return reconcile.Waitf(infrav1.NeedsReviewReason, "%v", outcome)
	case machine.Status.Host == "":
		return outcome
	case machine.Status.Phase == infrav1.HostNeedsReview:
		return reconcile.Waitf(infrav1.NeedsReviewReason, "CAPH was still working on host %s: delete the Machine to release the host and start again", machine.Status.Host)
	case machine.Spec.ProviderID != "" && machine.Status.Server.IPv4 == "":
		return reconcile.Waitf(infrav1.AdoptingReason, "waiting for the address of host %s: without spec.status, it is read from Robot after the pause", machine.Status.Host)
	default:
		return nil
	}
}

// inheritedAddresses are those that CAPH found on a host that it installed. The kubelet's next certificate
// may name them, as its last one could.
func inheritedAddresses(host *infrav1.HetznerBareMetalHost, record infrav1.HostRecord) (found []string) {
	hardware := host.CAPHState().Hardware
	if record.AdoptedFrom != "provisioned" || hardware == nil {
		return nil
	}
	for _, nic := range hardware.NICs {
		text, _, _ := strings.Cut(nic.IP, "/")
		if address, err := netip.ParseAddr(text); err == nil && address.IsGlobalUnicast() {
			found = append(found, text)
		}
	}
	return found
}
