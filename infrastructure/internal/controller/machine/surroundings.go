package machine

import (
	"context"
	"net/netip"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// What a server shares with others is found by the IDs in the HetznerCluster's status. Whoever manages
// an externally managed cluster writes them there too.

// firewalls returns the firewalls of the machine's role, or a hold until all exist: a server is never
// started without one.
func (v *visit) firewalls() ([]int64, error) {
	if public := v.publicNetwork(); !public.EnableIPv4 && !public.EnableIPv6 {
		return nil, nil // There is nothing to guard, and Hetzner would refuse.
	}
	var ids []int64
	known := v.hetzner.Status.HCloudFirewalls
	for _, spec := range v.hetzner.Spec.HCloudFirewalls {
		if !spec.Role.Covers(v.controlPlane()) {
			continue
		}
		i := slices.IndexFunc(known, func(s infrav1.FirewallStatus) bool { return s.Name == spec.Name })
		if i < 0 {
			return nil, reconcile.Waitf(infrav1.FirewallNotFoundReason, "waiting for firewall %q: the conditions of HetznerCluster %s say why", spec.Name, v.hetzner.Name)
		}
		ids = append(ids, known[i].ID)
	}
	return ids, nil
}

// network returns the cluster's network and the subnet for its servers, or nil if it has none.
func (v *visit) network(ctx context.Context) (*hcloud.Network, netip.Prefix, error) {
	spec, id := v.hetzner.Spec.HCloudNetwork, v.hetzner.Status.Network.ID
	if !spec.Enabled {
		return nil, netip.Prefix{}, nil
	}
	if id == 0 {
		return nil, netip.Prefix{}, v.awaitInfrastructure()
	}
	network, err := v.project.Networks().Confirm(ctx, id)
	if err != nil {
		return nil, netip.Prefix{}, err
	}
	subnet, parseErr := netip.ParsePrefix(spec.SubnetCIDRBlock)
	if network == nil || parseErr != nil {
		return nil, netip.Prefix{}, v.awaitInfrastructure()
	}
	return network, subnet.Masked(), nil
}

// networkZone prefers the network's own zone, since the spec's need not be that of a network which the user labelled.
func (v *visit) networkZone() infrav1.NetworkZone {
	if network := v.project.Networks().Get(v.hetzner.Status.Network.ID); network != nil && len(network.Subnets) > 0 {
		return infrav1.NetworkZone(network.Subnets[0].Zone)
	}
	return v.hetzner.Spec.HCloudNetwork.NetworkZone
}

func noSeat() {}

// joinNetwork puts the network into the order, and keeps a seat in it until release is called.
func (v *visit) joinNetwork(ctx context.Context, order *hcloud.ServerSpec) (release func(), err error) {
	network, _, err := v.network(ctx)
	if network == nil {
		return noSeat, err
	}
	if release = v.project.ReserveSlot(network, hcloud.ServersPerNetwork); release == nil {
		return nil, v.project.Networks().AwaitFix(network, reconcile.Waitf(infrav1.NetworkFullReason,
			"network %q has the %d servers that Hetzner allows in one: remove some, or use larger servers", network.Name, hcloud.ServersPerNetwork))
	}
	order.NetworkID = network.ID
	// An order cannot choose among subnets. With several, the server stays off until it is in ours.
	// Only one without public addresses has to start out in whichever Hetzner picks.
	if network.CloudSubnets() > 1 {
		order.Stopped = true
		if order.IPv4 || order.IPv6 {
			order.NetworkID = 0
		}
	}
	return release, nil
}

// joinPlacementGroup puts a group with room into the order, and keeps a seat in it until release is called.
func (v *visit) joinPlacementGroup(ctx context.Context, order *hcloud.ServerSpec) (release func(), err error) {
	name := v.hcloud.Spec.PlacementGroupName
	if name == "" {
		return noSeat, nil
	}
	declared := slices.IndexFunc(v.hetzner.Spec.HCloudPlacementGroups, func(s infrav1.PlacementGroupSpec) bool { return s.Name == name })
	if declared < 0 {
		return nil, reconcile.Waitf(infrav1.PlacementGroupNotFoundReason,
			"HetznerCluster %s has no placement group %q: add it to hcloudPlacementGroups, or correct placementGroupName", v.hetzner.Name, name)
	}
	if err := v.project.Require(hcloud.KindPlacementGroup); err != nil {
		return nil, err
	}
	var full bool
	for _, status := range v.hetzner.Status.HCloudPlacementGroups {
		if status.Name != name {
			continue
		}
		group, err := v.project.PlacementGroups().Confirm(ctx, status.ID)
		if err != nil {
			return nil, err
		}
		if group == nil {
			continue
		}
		if release = v.project.ReserveSlot(group, hcloud.ServersPerPlacementGroup); release != nil {
			order.PlacementGroupID = group.ID
			return release, nil
		}
		full = true
	}
	// Seats come free without an event for this machine. Looking costs no request.
	soon := min(v.project.Timing().RecheckInterval, 10*v.project.Timing().PollInterval)
	if full && !v.hetzner.Spec.HCloudPlacementGroups[declared].Overflow {
		return nil, reconcile.Waitf(infrav1.PlacementGroupFullReason,
			"placement group %q has the %d servers that Hetzner allows in one: set overflow on it in the HetznerCluster, or use another group",
			name, hcloud.ServersPerPlacementGroup).RetryAfter(soon)
	}
	return nil, reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "waiting for room in placement group %q: the conditions of HetznerCluster %s say why", name, v.hetzner.Name).RetryAfter(soon)
}
