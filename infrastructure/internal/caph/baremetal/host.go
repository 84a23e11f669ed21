// Package baremetal adopts CAPH's HetznerBareMetalHosts and HetznerBareMetalMachines.
package baremetal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/internal/reconcile"
)

var adopted = reconcile.Event{Reason: "Adopted", Action: "Adopt"}

// AdoptingHost reports whether spec.status has yet to be consumed, or a manager died before status showed that.
func AdoptingHost(host *infrav1.HetznerBareMetalHost, record *hostrecord.Store) bool {
	shown := host.Status.Record.Revision > 0 && conditions.Has(host, clusterv1.ReadyCondition)
	resting := record.State == infrav1.HostProvisioned || record.State == infrav1.HostNeedsReview
	return host.AwaitsAdoption() || (record.AdoptedFrom != "" && host.Spec.CAPHStatus != nil && resting && !shown)
}

// AdoptHost turns spec.status into a record, by which a host that CAPH had begun work on is never installed
// before a release. It contacts neither Robot nor the host.
func AdoptHost(ctx context.Context, recorder events.EventRecorder, host *infrav1.HetznerBareMetalHost, record *hostrecord.Store, consumer hostrecord.Consumer) error {
	left, consuming := host.CAPHState(), record.AdoptedFrom == ""
	if consuming {
		consumeStatus(host, record, consumer)
	}
	if err := record.Save(ctx); err != nil {
		return err
	}
	if consuming && left.ProvisioningState != "" {
		ctrl.LoggerFrom(ctx).Info("Adopted the host from CAPH", "from", left.ProvisioningState, "to", record.State)
		adopted.Emit(recorder, host, "Adopted from CAPH's state %q", left.ProvisioningState)
	}
	host.Status.Hardware = cmp.Or(host.Status.Hardware, hardwareOf(left.Hardware))
	switch record.State {
	case infrav1.HostProvisioned:
		conditions.Set(host, metav1.Condition{Type: clusterv1.ReadyCondition, Status: metav1.ConditionTrue, Reason: string(record.State)})
	case infrav1.HostNeedsReview:
		reconcile.SetCondition(host, clusterv1.ReadyCondition, reconcile.Result{}, ReviewWait(host, record))
	}
	return nil
}

func consumeStatus(host *infrav1.HetznerBareMetalHost, record *hostrecord.Store, consumer hostrecord.Consumer) {
	left := host.CAPHState()
	record.State, record.AdoptedFrom = infrav1.HostAvailable, cmp.Or(left.ProvisioningState, "idle")
	// CAPH lets a machine go some time after its host is idle again.
	stillClaimed := left.ProvisioningState == "" && consumer.Machine != nil && consumer.Machine.ServerID() == host.Spec.ServerID
	if left.ProvisioningState == "" && !stillClaimed {
		return
	}
	record.Server = infrav1.RobotServer{IPv4: left.IPv4, IPv6: left.IPv6}
	record.BeginClaim(consumer)
	if left.ProvisioningState == "provisioned" || stillClaimed {
		record.AssumeInstalled()
		record.Enter(infrav1.HostProvisioned)
	} else {
		record.Claim.System = &infrav1.HostIdentity{}
		record.Enter(infrav1.HostNeedsReview)
	}
	_ = record.CompleteClaim(consumer, 0) // Either state tries again, and then says what is missing.
	if left.Rebooted {
		// CAPH has served the request, and only waited to see the host come back.
		record.ConsumeAnnotation(infrav1.RebootAnnotation, host.Annotations[infrav1.RebootAnnotation])
	}
}

// hardwareOf spares a host the boot into the rescue system that would show its disks. found may be nil.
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

// ReviewWait returns the WaitError of a host in state NeedsReview.
func ReviewWait(host *infrav1.HetznerBareMetalHost, record *hostrecord.Store) error {
	return reconcile.Waitf(string(infrav1.HostNeedsReview),
		"CAPH was in state %q, so what is on the disks is not known. Delete the Machine of %s to release the host and start again",
		cmp.Or(record.AdoptedFrom, host.CAPHState().ProvisioningState), record.Claim.Machine)
}

// FollowClaim is for a claim whose machine is gone. If CAPH has installed the server for another machine, it
// empties the record and returns true, and the host is then adopted again for that one. v0.1.0 kept the older
// claim, and put its consumerRef back.
func FollowClaim(ctx context.Context, c client.Reader, host *infrav1.HetznerBareMetalHost, record *hostrecord.Store) (bool, error) {
	if record.Claim == nil || host.CAPHState().ProvisioningState == "" {
		return false, nil
	}
	nearby, err := pool.Read(ctx, c, client.InNamespace(host.Namespace))
	i := slices.IndexFunc(nearby.Machines, func(m infrav1.HetznerBareMetalMachine) bool {
		return m.Name != record.Claim.Machine && m.HostName() == host.Name && m.ServerID() == host.Spec.ServerID
	})
	if err != nil || i < 0 {
		return false, err
	}
	record.HostRecord = infrav1.HostRecord{}
	record.Edit(func(host *infrav1.HetznerBareMetalHost) {
		host.Spec.ConsumerRef = hostrecord.ConsumerRef(host, nearby.Machines[i].Name)
		delete(host.Annotations, infrav1.ReleaseAnnotation)
	})
	return true, nil
}

// Unfinished reports whether the claim was adopted in the middle of CAPH's work. Its system may then not exist,
// and a rescue system may run or be activated. adoptedFrom outlasts that claim, but a later one has disks.
func Unfinished(record *hostrecord.Store) bool {
	return !slices.Contains([]string{"", "idle", "provisioned"}, record.AdoptedFrom) && record.Claim.System != nil && len(record.Claim.Disks) == 0
}

// Progress says how far CAPH came with a host.
type Progress int

// The results of InspectProgress.
const (
	// MayBeInstalled calls for an ordinary release.
	MayBeInstalled Progress = iota
	// NotInstalled says that CAPH has written nothing.
	NotInstalled
	// InRescue says that CAPH may have written. No disk may be erased, since its installer may still run.
	InRescue
)

// InspectProgress asks the server of an Unfinished claim how far CAPH came. machine may be nil.
func InspectProgress(ctx context.Context, access *hostaccess.SSH, record *hostrecord.Store, machine *infrav1.HetznerBareMetalMachine) (Progress, error) {
	if !Unfinished(record) {
		return MayBeInstalled, nil
	}
	// In these states CAPH has not written to the disks, unless it has returned to them after a failed install.
	early := slices.Contains([]string{"preparing", "registering", "pre-provisioning"}, record.AdoptedFrom) && (machine == nil || machine.Spec.ProviderID == "")
	session, err := access.ConnectAny(ctx)
	if err != nil {
		// CAPH reads the address before all else, and what it installs lets the key in.
		if early && (record.Server.IPv4 == "" || errors.Is(err, rescue.ErrLogin)) {
			return NotInstalled, nil
		}
		return MayBeInstalled, nil
	}
	defer session.Close()
	switch {
	case !session.Rescue && early && !session.Node && !session.IsSystem(record.Claim.Hostname):
		return NotInstalled, nil
	case !session.Rescue:
		return MayBeInstalled, nil
	case !early:
		return InRescue, nil
	}
	all, err := session.ReadDisks(ctx, func(infrav1.Disk) bool { return true })
	if err != nil || slices.ContainsFunc(all, func(disk rescue.DiskContents) bool { return rescue.SameHostname(disk.Hostname, record.Claim.Hostname) }) {
		return InRescue, err
	}
	return NotInstalled, nil
}
