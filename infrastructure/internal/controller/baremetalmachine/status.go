package baremetalmachine

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph/baremetal"
	"github.com/werft-capi/werft/internal/reconcile"
)

// setStatus copies what is known of the host into the machine's status.
func setStatus(machine *infrav1.HetznerBareMetalMachine, host *infrav1.HetznerBareMetalHost, record infrav1.HostRecord) {
	machine.Status.Host, machine.Status.Phase = host.Name, record.State
	if machine.Spec.ProviderID != "" {
		machine.Status.Initialization.Provisioned = new(true)
	}
	if last, err := time.Parse(time.RFC3339, machine.Annotations[infrav1.LastRemediatedAnnotation]); err == nil {
		machine.Status.LastRemediatedAt = new(metav1.NewTime(last.Local()))
	}
	// An address makes a control plane a load balancer target, so it waits for a system to be there.
	if claim := record.Claim; claim != nil && claim.System != nil && claim.Hostname != "" && record.Server.IPv4 != "" {
		machine.Status.Server = record.Server
		machine.Status.Addresses = addresses(slices.Concat(host.Spec.Addresses, baremetal.InheritedAddresses(host, record)), record)
	}
}

// addresses lists the private addresses, then the public ones, then the hostname.
func addresses(declared []string, record infrav1.HostRecord) []clusterv1.MachineAddress {
	var internal, external []clusterv1.MachineAddress
	var seen []netip.Addr
	for i, text := range append([]string{record.Server.IPv4, record.Server.IPv6}, declared...) {
		address, err := netip.ParseAddr(text)
		if err != nil || slices.Contains(seen, address) {
			continue
		}
		seen = append(seen, address)
		if isDeclared := i >= 2; isDeclared && address.IsPrivate() {
			internal = append(internal, clusterv1.MachineAddress{Type: clusterv1.MachineInternalIP, Address: address.String()})
		} else {
			external = append(external, clusterv1.MachineAddress{Type: clusterv1.MachineExternalIP, Address: address.String()})
		}
	}
	return append(append(internal, external...), clusterv1.MachineAddress{Type: clusterv1.MachineHostName, Address: record.Claim.Hostname})
}

// hostProgress mirrors the host's Ready condition. Without one, as after a move, the state on record decides.
func hostProgress(machine *infrav1.HetznerBareMetalMachine, host *infrav1.HetznerBareMetalHost) reconcile.Result {
	switch ready := conditions.Get(host, clusterv1.ReadyCondition); {
	case conditions.IsFalse(host, clusterv1.ReadyCondition):
		return reconcile.InProgress(ready.Reason, "host "+host.Name+": "+ready.Message, 0)
	case machine.Status.Phase == infrav1.HostProvisioned && len(machine.Status.Addresses) > 0:
		return reconcile.Result{}
	default:
		return reconcile.InProgress(string(infrav1.HostPreparing), "host "+host.Name+" is claimed", 0)
	}
}

func releaseProgress(host *infrav1.HetznerBareMetalHost) reconcile.Result {
	message := "waiting for host " + host.Name + " to be released"
	if conditions.IsTrue(host, clusterv1.PausedCondition) {
		message += ": it is paused"
	} else if detail := conditions.GetMessage(host, clusterv1.ReadyCondition); detail != "" {
		message += ": " + detail
	}
	return reconcile.InProgress(string(infrav1.HostReleasing), message, 0)
}

// adviseTemplate adds to the error of a machine without a host how its immutable spec is corrected, if that may be at fault.
func adviseTemplate(machine *infrav1.HetznerBareMetalMachine, err error) error {
	wait, _ := errors.AsType[*reconcile.WaitError](err)
	template := machine.Annotations[clusterv1.TemplateClonedFromNameAnnotation]
	if wait == nil || template == "" || (wait.Reason != infrav1.InvalidConfigurationReason && wait.Reason != infrav1.NoHostAvailableReason) {
		return err
	}
	how := "copy its template " + template + " under a new name with the change, and point infrastructureRef of its control plane or MachineDeployment at the copy"
	if metav1.HasLabel(machine.ObjectMeta, clusterv1.ClusterTopologyOwnedLabel) {
		how = "change the Cluster's variables or its ClusterClass"
	}
	return errors.Join(err, reconcile.Waitf(wait.Reason, "to replace the machine by one with another spec, %s", how))
}
