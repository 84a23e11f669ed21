package machine

import (
	"context"
	"hash/fnv"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// offer is a server type in a location.
type offer struct {
	serverType *hcloud.ServerType
	location   string
	// unusable says why it cannot be ordered at all, or is nil.
	unusable error
}

// offers returns what the machine may be ordered as, best first: each type in each location.
func (v *visit) offers(ctx context.Context) ([]offer, error) {
	locations, err := v.locations()
	if err != nil {
		return nil, err
	}
	if v.hetzner.Spec.HCloudNetwork.Enabled { // Its zone limits the locations.
		if err := v.project.Require(hcloud.KindNetwork); err != nil {
			return nil, err
		}
	}
	var offers []offer
	var first *hcloud.ServerType
	for _, name := range append([]string{v.hcloud.Spec.Type}, v.hcloud.Spec.FallbackTypes...) {
		serverType, err := v.project.ServerType(ctx, name)
		if reconcile.HasReason(err, infrav1.ServerTypeNotFoundReason) {
			offers = append(offers, offer{unusable: err})
			continue
		} else if err != nil {
			return nil, err
		}
		if first == nil {
			first = serverType
		}
		if serverType.Architecture != first.Architecture {
			return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "server type %s is %s and %s is %s: list only types of one architecture in fallbackTypes",
				first.Name, first.Architecture, serverType.Name, serverType.Architecture)
		}
		for _, location := range locations {
			offers = append(offers, offer{serverType: serverType, location: location, unusable: v.obstacle(serverType, location)})
		}
	}
	return offers, nil
}

func (v *visit) obstacle(serverType *hcloud.ServerType, location string) error {
	if err := v.project.CheckOffered(serverType, location); err != nil {
		return err
	}
	if zone := v.networkZone(); v.hetzner.Spec.HCloudNetwork.Enabled && infrav1.Region(location).Zone() != zone {
		return reconcile.Waitf(infrav1.InvalidConfigurationReason, "%s lies outside the network's zone %s: choose a location in it", location, zone)
	}
	return nil
}

// locations returns where the server may be. A Machine's failure domain is a promise to its owner, and
// has no fallback.
func (v *visit) locations() ([]string, error) {
	if domain := v.machine.Spec.FailureDomain; domain != "" {
		return []string{strings.ToLower(domain)}, nil
	}
	var locations []string
	if regions := slices.Sorted(slices.Values(v.hetzner.Spec.ControlPlaneRegions)); len(regions) > 0 {
		// A hash spreads the machines, and gives the same answer in each pass.
		hash := fnv.New32a()
		hash.Write([]byte(v.hcloud.Name))
		locations = append(locations, string(regions[hash.Sum32()%uint32(len(regions))]))
	}
	for _, fallback := range v.hcloud.Spec.FallbackLocations {
		if !slices.Contains(locations, string(fallback)) {
			locations = append(locations, string(fallback))
		}
	}
	if len(locations) == 0 {
		return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "the server has no location: set the Machine's failureDomain, or controlPlaneRegions of the HetznerCluster")
	}
	return locations, nil
}
