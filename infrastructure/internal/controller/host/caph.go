package host

import (
	"cmp"
	"context"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/reconcile"
)

// adopting reports whether spec.status has yet to be consumed, or a manager died before status showed that.
func (v *visit) adopting() bool {
	shown := v.host.Status.Record.Revision > 0 && conditions.Has(v.host, clusterv1.ReadyCondition)
	resting := v.record.State == infrav1.HostProvisioned || v.record.State == infrav1.HostNeedsReview
	return v.host.AwaitsAdoption() || (v.record.AdoptedFrom != "" && v.host.Spec.CAPHStatus != nil && resting && !shown)
}

// adoptFromCAPH turns spec.status into a record, by which a host that CAPH had begun work on is never
// installed before a release. It contacts neither Robot nor the host.
func (v *visit) adoptFromCAPH(ctx context.Context) error {
	left, consuming := v.host.CAPHState(), v.record.AdoptedFrom == ""
	if consuming {
		v.consume(left)
	}
	if err := v.save(ctx); err != nil {
		return err
	}
	if consuming && left.ProvisioningState != "" {
		adopted.Emit(v.Recorder, v.host, "Adopted from CAPH's state %q", left.ProvisioningState)
	}
	v.host.Status.Hardware = cmp.Or(v.host.Status.Hardware, hardwareOf(left.Hardware))
	switch v.record.State {
	case infrav1.HostProvisioned:
		v.setCondition(clusterv1.ReadyCondition, true, string(infrav1.HostProvisioned), "")
	case infrav1.HostNeedsReview:
		v.setCondition(clusterv1.ReadyCondition, false, string(infrav1.HostNeedsReview), v.needsReview().Message)
	}
	return nil
}

func (v *visit) consume(left infrav1.CAPHHostState) {
	v.record.State, v.record.AdoptedFrom = infrav1.HostAvailable, cmp.Or(left.ProvisioningState, "idle")
	// CAPH lets a machine go some time after its host is idle again.
	stillClaimed := left.ProvisioningState == "" && v.machine != nil && v.machine.ServerID() == v.host.Spec.ServerID
	if left.ProvisioningState == "" && !stillClaimed {
		return
	}
	v.record.Server = infrav1.RobotServer{IPv4: left.IPv4, IPv6: left.IPv6}
	v.beginClaim()
	result := outcome{next: infrav1.HostNeedsReview}
	v.record.Claim.System = &infrav1.HostIdentity{}
	if left.ProvisioningState == "provisioned" || stillClaimed {
		result, _ = v.takeAsProvisioned()
	}
	v.apply(result, nil, state{})
	_ = v.completeClaim() // Either state tries again, and then says what is missing.
	if left.Rebooted {
		// CAPH has served the request, and only waited to see the host come back.
		v.consumeAnnotation(infrav1.RebootAnnotation, v.host.Annotations[infrav1.RebootAnnotation])
	}
}

// hardwareOf spares a host the visit to the rescue system that would show its disks. found may be nil.
func hardwareOf(found *infrav1.CAPHHardware) *infrav1.Hardware {
	if found == nil {
		return nil
	}
	hardware := &infrav1.Hardware{Architecture: found.CPU.Arch, CPUModel: found.CPU.Model, CPUThreads: found.CPU.Threads, MemoryMiB: found.RAMGB << 10}
	for _, disk := range found.Storage {
		hardware.Disks = append(hardware.Disks, infrav1.Disk{
			Name: disk.Name, WWN: disk.WWN, SerialNumber: disk.SerialNumber, Model: strings.TrimSpace(disk.Vendor + " " + disk.Model),
			SizeGB: disk.SizeBytes / 1e9, Rotational: disk.Rota,
		})
	}
	// CAPH lists an interface once for each of its addresses.
	for _, nic := range found.NICs {
		i := slices.IndexFunc(hardware.NICs, func(known infrav1.NIC) bool { return known.Name == nic.Name })
		if i < 0 {
			i, hardware.NICs = len(hardware.NICs), append(hardware.NICs, infrav1.NIC{Name: nic.Name, MAC: nic.MAC, SpeedMbps: nic.SpeedMbps})
		}
		if address, _, _ := strings.Cut(nic.IP, "/"); address != "" {
			hardware.NICs[i].Addresses = append(hardware.NICs[i].Addresses, address)
		}
	}
	return hardware
}

// completeServer asks Robot for what an adopted host's record lacks. The IPv6 address that CAPH chose
// stays until the release: it is the one that a load balancer has as its target.
func (v *visit) completeServer(ctx context.Context) error {
	chosen := v.record.Server.IPv6
	server, err := v.readServer(ctx)
	v.record.Server.IPv6 = cmp.Or(chosen, v.record.Server.IPv6)
	if claim := v.record.Claim; v.hostnameIsConstant() && server.Name == infrav1.HostnamePrefix+claim.Machine {
		claim.Hostname = server.Name // It was installed before the annotation asked for a constant one.
	}
	return err
}

// followCAPHsClaim is for a claim whose machine is gone. If CAPH has installed the server for another machine, it
// has the host adopted again for that one. v0.1.0 kept the older claim, and put its consumerRef back.
func (v *visit) followCAPHsClaim(ctx context.Context) (outcome, error) {
	if v.record.Claim == nil || v.host.CAPHState().ProvisioningState == "" {
		return outcome{}, nil
	}
	nearby, err := pool.Read(ctx, v.Client, client.InNamespace(v.host.Namespace))
	if err != nil {
		return outcome{}, err
	}
	i := slices.IndexFunc(nearby.Machines, func(m infrav1.HetznerBareMetalMachine) bool {
		return m.Name != v.record.Claim.Machine && m.HostName() == v.host.Name && m.ServerID() == v.host.Spec.ServerID
	})
	if i < 0 {
		return outcome{}, nil
	}
	successor := nearby.Machines[i].Name
	v.record = infrav1.HostRecord{}
	v.edits = append(v.edits, func(host *infrav1.HetznerBareMetalHost) {
		host.Spec.ConsumerRef = consumerRef(host, successor)
		delete(host.Annotations, infrav1.ReleaseAnnotation)
	})
	return enter(infrav1.HostAvailable)
}

func (v *visit) awaitReview(context.Context) (outcome, error) {
	if err := v.completeClaim(); err != nil {
		return outcome{}, err
	}
	return outcome{}, v.needsReview()
}

func (v *visit) needsReview() *reconcile.WaitError {
	return reconcile.Waitf(string(infrav1.HostNeedsReview),
		"CAPH was in state %q, so what is on the disks is not known. Delete the Machine of %s to release the host and start again",
		cmp.Or(v.record.AdoptedFrom, v.host.CAPHState().ProvisioningState), v.record.Claim.Machine)
}
