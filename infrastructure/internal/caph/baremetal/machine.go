package baremetal

import (
	"context"
	"net/netip"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/reconcile"
)

// AdoptMachine is the step for a machine that CAPH left. It is done once the machine's status describes its
// adopted host. ensureHost is the machine's ordinary step, and is called only where it can take no new host.
func AdoptMachine(ctx context.Context, c client.Client, machine *infrav1.HetznerBareMetalMachine, ensureHost reconcile.Step) (reconcile.Result, error) {
	err := reconcile.Patch(ctx, c, machine, func(m *infrav1.HetznerBareMetalMachine) {
		if controllerutil.RemoveFinalizer(m, infrav1.OldHetznerBareMetalMachineFinalizer) {
			controllerutil.AddFinalizer(m, infrav1.HetznerBareMetalMachineFinalizer)
		}
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	hosts, err := pool.Read(ctx, c, client.InNamespace(machine.Namespace))
	switch host := hosts.HostOf(machine); {
	case err != nil || (host == nil && machine.Spec.ProviderID == ""):
		return reconcile.Result{}, err // CAPH had not given it a host.
	case host != nil && host.AwaitsAdoption():
		return reconcile.InProgress(infrav1.AdoptingReason, "waiting for host "+host.Name+" to be adopted", 0), nil
	}
	switch result, err := ensureHost(ctx); {
	case reconcile.HasReason(err, infrav1.HostNotFoundReason):
		return reconcile.Result{}, reconcile.Waitf(infrav1.NeedsReviewReason, "%v", err)
	case machine.Status.Host == "":
		return result, err
	case machine.Status.Phase == infrav1.HostNeedsReview:
		return reconcile.Result{}, reconcile.Waitf(infrav1.NeedsReviewReason, "CAPH was still working on host %s: delete the Machine to release the host and start again", machine.Status.Host)
	case machine.Spec.ProviderID != "" && machine.Status.Server.IPv4 == "":
		return reconcile.Result{}, reconcile.Waitf(infrav1.AdoptingReason, "waiting for the address of host %s: without spec.status, it is read from Robot after the pause", machine.Status.Host)
	default:
		return reconcile.Result{}, nil // An adopted machine need not be ready.
	}
}

// InheritedAddresses returns those that CAPH found on a host that it installed. The kubelet's next certificate
// may name them, as its last one could.
func InheritedAddresses(host *infrav1.HetznerBareMetalHost, record infrav1.HostRecord) (found []string) {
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
