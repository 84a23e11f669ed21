package server

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// offering is a server type in a location.
type offering struct {
	// serverType is nil if it does not exist.
	serverType *hcloud.ServerType
	location   string
	// unavailable says why it cannot be created at all, or is nil. Whether it is sold out, only a create finds out.
	unavailable error
}

// listOfferings returns each of the machine's types in each of its locations, best first. It also returns the first
// type that exists, whose architecture they all have. If no offering is available, the error says why for each.
func listOfferings(ctx context.Context, s *Scope) (offerings []offering, first *hcloud.ServerType, err error) {
	// The network's own zone counts, since the spec's need not be that of a network which the user labelled.
	zone := s.Hetzner.Spec.HCloudNetwork.NetworkZone
	if err := s.Project.Require(hcloud.KindNetwork); err != nil && s.Hetzner.Spec.HCloudNetwork.Enabled {
		return nil, nil, err
	} else if network := s.Project.Networks().Get(s.Hetzner.Status.Network.ID); network != nil && len(network.Subnets) > 0 {
		zone = infrav1.NetworkZone(network.Subnets[0].Zone)
	}
	allowed := locations(s.HCloudMachine, s.Machine.Spec.FailureDomain, s.Hetzner.Spec.ControlPlaneRegions)
	if len(allowed) == 0 {
		return nil, nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "the server has no location: set controlPlaneRegions of the HetznerCluster, or the failureDomain of the Machine's pool")
	}
	for _, name := range append([]string{s.HCloudMachine.Spec.Type}, s.HCloudMachine.Spec.FallbackTypes...) {
		serverType, err := s.Project.ServerType(ctx, name)
		if reconcile.HasReason(err, infrav1.ServerTypeNotFoundReason) {
			offerings = append(offerings, offering{unavailable: err})
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if first = cmp.Or(first, serverType); serverType.Architecture != first.Architecture {
			return nil, nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "server type %s is %s and %s is %s: list only types of one architecture in fallbackTypes",
				first.Name, first.Architecture, serverType.Name, serverType.Architecture)
		}
		tooSmall := s.Project.CheckImageFits(ctx, s.HCloudMachine.Spec.ImageName, serverType)
		for _, location := range allowed {
			err := cmp.Or(s.Project.CheckOffered(serverType, location), tooSmall)
			if err == nil && s.Hetzner.Spec.HCloudNetwork.Enabled && infrav1.Region(location).Zone() != zone {
				err = reconcile.Waitf(infrav1.InvalidConfigurationReason, "%s lies outside the network's zone %s: in controlPlaneRegions, failureDomain and fallbackLocations, use only %v",
					location, zone, zone.Regions())
			}
			offerings = append(offerings, offering{serverType: serverType, location: location, unavailable: err})
		}
	}
	for _, o := range offerings {
		if o.unavailable == nil {
			return offerings, first, nil
		}
		err = errors.Join(err, o.unavailable)
	}
	return nil, nil, err
}

// locations returns where a machine's server may be, best first: one of the cluster's regions, the machine's
// fallbacks, and the other regions. A Machine's failure domain has no fallback, since its owner counts on it.
func locations(machine *infrav1.HCloudMachine, failureDomain string, regions []infrav1.Region) (locations []string) {
	if failureDomain != "" {
		return []string{strings.ToLower(failureDomain)}
	}
	if regions = slices.Sorted(slices.Values(regions)); len(regions) > 0 {
		// A hash spreads the machines, and gives the same answer in each reconcile.
		hash := fnv.New32a()
		hash.Write([]byte(machine.Name))
		locations = append(locations, string(regions[hash.Sum32()%uint32(len(regions))]))
	}
	for _, fallback := range slices.Concat(machine.Spec.FallbackLocations, regions) {
		if !slices.Contains(locations, string(fallback)) {
			locations = append(locations, string(fallback))
		}
	}
	return locations
}
