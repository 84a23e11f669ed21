package machineindex

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

var cloudMachines = kind{object: &infrav1.HCloudMachine{}, list: listCloudMachines}

func listCloudMachines(ctx context.Context, c client.Reader, cluster client.ObjectKey, nodeName string) ([]Machine, error) {
	if nodeName != "" {
		machine, err := reconcile.GetShared(ctx, c, cluster.Namespace, nodeName, &infrav1.HCloudMachine{})
		if machine == nil || lookup.ClusterName(machine) != cluster.Name {
			return nil, err
		}
		return []Machine{cloudMember(machine)}, nil
	}

	var machines infrav1.HCloudMachineList
	err := c.List(ctx, &machines, client.InNamespace(cluster.Namespace), client.MatchingFields{lookup.ClusterIndex: cluster.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, fmt.Errorf("listing HCloudMachines: %w", err)
	}
	members := make([]Machine, len(machines.Items))
	for i := range machines.Items {
		members[i] = cloudMember(&machines.Items[i])
	}
	return members, nil
}

func cloudMember(machine *infrav1.HCloudMachine) Machine {
	serverID, _ := infrav1.ParseCloudProviderID(machine.Spec.ProviderID)
	return Machine{
		Object:     machine,
		NodeName:   machine.Name,
		ProviderID: machine.Spec.ProviderID,
		Addresses:  machine.Status.Addresses,
		// Hetzner has no zones within a location any more, and spreading by zone should still work.
		Topology: Topology{InstanceType: machine.Status.ServerType, Region: machine.Status.Region, Zone: machine.Status.Region},
		ServerID: serverID,
	}
}
