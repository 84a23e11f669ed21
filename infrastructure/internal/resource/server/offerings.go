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
	serverType, location string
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
		return nil, nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "the server has no location: set the Machine's failureDomain, or controlPlaneRegions of the HetznerCluster")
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
		for _, location := range allowed {
			err := s.Project.CheckOffered(serverType, location)
			if err == nil && s.Hetzner.Spec.HCloudNetwork.Enabled && infrav1.Region(location).Zone() != zone {
				err = reconcile.Waitf(infrav1.InvalidConfigurationReason, "%s lies outside the network's zone %s: choose a location in it", location, zone)
			}
			offerings = append(offerings, offering{serverType: serverType.Name, location: location, unavailable: err})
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

// locations returns where a machine's server may be, best first. A Machine's failure domain has no fallback, since
// its owner counts on it.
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
	for _, fallback := range machine.Spec.FallbackLocations {
		if !slices.Contains(locations, string(fallback)) {
			locations = append(locations, string(fallback))
		}
	}
	return locations
}
