package machine

import (
	"context"
	"errors"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/resource/server"
	"github.com/werft-capi/werft/internal/reconcile"
)

// firstStatusDelay returns how much longer a new machine may wait for its Machine or its bootstrap data before
// status says so. Every machine begins with these waits, and they are not worth a write.
func firstStatusDelay(machine *infrav1.HCloudMachine, err error, clock clock.PassiveClock, grace time.Duration) time.Duration {
	usual := reconcile.HasReason(err, infrav1.WaitingForMachineReason) || reconcile.HasReason(err, infrav1.WaitingForBootstrapDataReason)
	if !usual || len(machine.Status.Conditions) > 0 {
		return 0
	}
	return min(grace, grace-clock.Since(machine.CreationTimestamp.Time))
}

// startingStatusDelay is firstStatusDelay for a new worker whose server Hetzner is starting. found may be nil.
func startingStatusDelay(s *server.Scope, found *hcloud.Server, result reconcile.Result, clock clock.PassiveClock, grace time.Duration) time.Duration {
	starting := found != nil && len(result.Pending) == 1 && result.Pending[0].Reason == infrav1.ServerStartingReason
	if !starting || len(s.HCloudMachine.Status.Conditions) > 0 || !comesInBursts(s) {
		return 0
	}
	return min(grace, grace-clock.Since(found.Created))
}

// saveProviderID is for a server that has had its first boot. It also puts back a providerID that a re-apply has stripped.
func saveProviderID(ctx context.Context, c client.Client, s *server.Scope, found *hcloud.Server) error {
	id, first := infrav1.CloudProviderID(found.ID), !s.Provisioned()
	if s.HCloudMachine.Spec.ProviderID == id {
		return nil // Patch would find that out from a deep copy.
	}
	err := reconcile.Patch(ctx, c, s.HCloudMachine, func(m *infrav1.HCloudMachine) { m.Spec.ProviderID = id })
	if err == nil && first {
		ctrl.LoggerFrom(ctx).Info("Server is running", "providerID", id, "addresses", addresses(found, s.Hetzner.Status.Network.ID))
	}
	return err
}

// syncServer describes a server in status. Once that has run, it also repairs its labels and reports other drift.
// found may be nil.
func syncServer(ctx context.Context, s *server.Scope, found *hcloud.Server) (reconcile.Result, error) {
	if found == nil {
		return reconcile.Result{}, nil
	}
	status := &s.HCloudMachine.Status
	status.ServerType, status.Region, status.FailureDomain = found.Type, found.Location, found.Location
	status.ServerID, status.InstanceState = found.ID, string(found.Status)
	if !s.Provisioned() {
		// An installed image may be joining before its boot is seen, and the other nodes admit only known addresses.
		if s.HCloudMachine.Spec.ImageURL != "" && s.Hetzner.Spec.NodeAgent.Enabled {
			status.Addresses = addresses(found, s.Hetzner.Status.Network.ID)
		}
		return reconcile.Result{}, nil
	}
	if s.HCloudMachine.Spec.ProviderID != "" { // Cluster API expects it in a machine that is provisioned.
		status.Initialization.Provisioned = new(true)
	}
	status.Addresses = addresses(found, s.Hetzner.Status.Network.ID)
	if last, err := time.Parse(time.RFC3339, s.HCloudMachine.Annotations[infrav1.LastRemediatedAnnotation]); err == nil {
		status.LastRemediatedAt = new(metav1.NewTime(last.Local()))
	}
	prices, pricesErr := s.Project.Prices(ctx)
	if pricesErr == nil {
		status.MonthlyCost = prices.Total(found)
	}
	result, err := server.EnsureLabels(ctx, s, found)
	err = errors.Join(server.CheckDrift(s.HCloudMachine, s.Hetzner, found), err)
	reconcile.SetCondition(s.HCloudMachine, infrav1.ServerInSyncCondition, result, err)
	return result, errors.Join(pricesErr, err)
}

// addresses puts the address in the cluster's network first, which makes it the Node's.
func addresses(found *hcloud.Server, networkID int64) (list []clusterv1.MachineAddress) {
	add := func(kind clusterv1.MachineAddressType, ip netip.Addr) {
		if ip.IsValid() {
			list = append(list, clusterv1.MachineAddress{Type: kind, Address: ip.String()})
		}
	}
	add(clusterv1.MachineInternalIP, found.Private.In(networkID))
	for _, attachment := range found.Private {
		if attachment.NetworkID != networkID {
			add(clusterv1.MachineInternalIP, attachment.IP)
		}
	}
	add(clusterv1.MachineExternalIP, found.IPv4)
	add(clusterv1.MachineExternalIP, found.IPv6)
	return list
}
