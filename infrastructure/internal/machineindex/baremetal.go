package machineindex

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
)

var bareMetalMachines = kind{object: &infrav1.HetznerBareMetalMachine{}, list: listBareMetalMachines}

func listBareMetalMachines(ctx context.Context, c client.Reader, cluster client.ObjectKey, nodeName string) ([]Machine, error) {
	if nodeName != "" && !strings.HasPrefix(nodeName, infrav1.HostnamePrefix) {
		return nil, nil
	}
	var machines infrav1.HetznerBareMetalMachineList
	err := c.List(ctx, &machines, client.InNamespace(cluster.Namespace), client.MatchingFields{lookup.ClusterIndex: cluster.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, fmt.Errorf("listing HetznerBareMetalMachines: %w", err)
	}
	members := make([]Machine, len(machines.Items))
	for i := range machines.Items {
		members[i] = bareMetalMember(&machines.Items[i])
	}
	return members, nil
}

func bareMetalMember(machine *infrav1.HetznerBareMetalMachine) Machine {
	server := machine.Status.Server
	location, _, _ := strings.Cut(strings.ToLower(server.Datacenter), "-")
	member := Machine{Object: machine, ProviderID: machine.Spec.ProviderID, Topology: Topology{Region: location, Zone: location}}
	if product := strings.ReplaceAll(server.Product, " ", "-"); len(validation.IsValidLabelValue(product)) == 0 {
		member.Topology.InstanceType = product
	}
	if server.IPv4 == "" {
		return member // Any addresses are still CAPH's, and would make it pass for observed without a target.
	}
	for _, address := range machine.Status.Addresses {
		if address.Type == clusterv1.MachineHostName {
			member.NodeName = address.Address
		} else {
			member.Addresses = append(member.Addresses, address)
		}
	}
	// The first control plane must be a target before it is provisioned: kubeadm talks to it through the
	// load balancer while cloud-init still runs.
	for _, text := range []string{server.IPv4, server.IPv6} {
		if address, err := netip.ParseAddr(text); err == nil {
			member.TargetIPs = append(member.TargetIPs, address)
		}
	}
	return member
}
