package pool

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Read returns the pool. Its objects may be a cache's own, and must not be changed.
func Read(ctx context.Context, c client.Reader, opts ...client.ListOption) (Pool, error) {
	opts = append(opts, client.UnsafeDisableDeepCopy)
	var hosts infrav1.HetznerBareMetalHostList
	if err := c.List(ctx, &hosts, opts...); err != nil {
		return Pool{}, fmt.Errorf("listing HetznerBareMetalHosts: %w", err)
	}
	var machines infrav1.HetznerBareMetalMachineList
	if err := c.List(ctx, &machines, opts...); err != nil {
		return Pool{}, fmt.Errorf("listing HetznerBareMetalMachines: %w", err)
	}
	return Pool{Hosts: hosts.Items, Machines: machines.Items}, nil
}

// HostOf returns the host that a machine holds, or nil. Should two name it, the machine's annotation decides.
func (p Pool) HostOf(machine *infrav1.HetznerBareMetalMachine) *infrav1.HetznerBareMetalHost {
	var found *infrav1.HetznerBareMetalHost
	for i := range p.Hosts {
		host := &p.Hosts[i]
		if host.Namespace == machine.Namespace && host.Consumer() == machine.Name && (found == nil || host.Name == machine.HostName()) {
			found = host
		}
	}
	return found
}
