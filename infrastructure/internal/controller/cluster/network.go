package cluster

import (
	"context"
	"fmt"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureNetwork returns the network once servers can join it, also alongside an error about the rest.
func (v *visit) ensureNetwork(ctx context.Context) (*hcloud.Network, error) {
	spec := v.hetzner.Spec.HCloudNetwork
	if !spec.Enabled {
		return nil, nil
	}
	if err := v.project.Require(hcloud.KindNetwork); err != nil {
		return nil, err
	}
	network, brought, err := v.findNetwork(ctx)
	if err != nil {
		return nil, err
	}
	subnet := hcloud.Subnet{Range: networkspec.Range(spec.SubnetCIDRBlock), Zone: string(spec.NetworkZone)}
	if errs := networkspec.Check(&v.hetzner.Spec); len(errs) > 0 && (network == nil || !subnet.Range.IsValid()) {
		return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "%v", errs[0])
	}
	if network == nil {
		if id := v.hetzner.Status.Network.ID; id != 0 && len(v.ownServers()) > 0 {
			return nil, reconcile.Waitf(infrav1.NetworkNotFoundReason,
				"network %d was deleted, and the servers have lost their private addresses: a new network is created once the cluster has no servers", id)
		}
		meta := newMeta(v, v.project.Networks(), v.hetzner.Name)
		return nil, v.note(createdEvent, pass.Outcome(v.project.CreateNetwork(ctx, meta, networkspec.Range(spec.CIDRBlock), subnet)))
	}
	if err := v.ensureSubnet(ctx, network, subnet, brought); err != nil {
		return nil, err
	}
	v.hetzner.Status.Network = infrav1.NetworkStatus{ID: network.ID, Existing: brought}
	if brought {
		return network, nil
	}
	return network, ensureLabels(ctx, v, v.project.Networks(), network)
}

// findNetwork returns the cluster's network, or nil if it has yet to be created.
func (v *visit) findNetwork(ctx context.Context) (network *hcloud.Network, brought bool, err error) {
	networks, status := v.project.Networks(), v.hetzner.Status.Network
	if name := v.hetzner.Spec.HCloudNetwork.Name; name != "" {
		if known := networks.Get(status.ID); known != nil && status.Existing {
			return known, true, nil // It may have been renamed.
		}
		network, err = existing(ctx, v, networks, name, "hcloudNetwork.name", infrav1.NetworkNotFoundReason)
		return network, true, err
	}
	if network = pick(v.ownNetworks(), status.ID, anyName); network != nil {
		return network, false, nil
	}
	// CAPH's way to bring a network is to give it the cluster's label.
	labelled := networks.Where(func(n *hcloud.Network) bool { return n.User() == "" && marked(&n.Meta, v.hetzner.Name) })
	network = pick(labelled, status.ID, anyName)
	return network, network != nil, nil
}

func (v *visit) ownNetworks() []*hcloud.Network {
	if status := v.hetzner.Status.Network; !status.Existing && v.hetzner.Spec.HCloudNetwork.Name == "" {
		// One that the user labelled for CAPH may well be named after the cluster too.
		return slices.DeleteFunc(ours(v, v.project.Networks(), status.ID), func(n *hcloud.Network) bool {
			return n.Owner() == "" && !v.called(v.hetzner.Name)(n.Name)
		})
	}
	return ours(v, v.project.Networks())
}

func (v *visit) ensureSubnet(ctx context.Context, network *hcloud.Network, want hcloud.Subnet, brought bool) error {
	anyZone := v.hetzner.Spec.HCloudNetwork.Name == "" // CAPH ignores networkZone for a network that it finds by its label.
	if slices.ContainsFunc(network.Subnets, func(have hcloud.Subnet) bool {
		return have == want || anyZone && have.Range == want.Range && !have.VSwitch
	}) {
		return nil
	}
	if why := misfit(network, want); why != "" {
		return v.project.Networks().AwaitFix(network, reconcile.Waitf(infrav1.NetworkMismatchReason,
			"subnet %s in %s does not fit network %q, since %s: change the network, or create the cluster with another subnetCidrBlock or networkZone",
			want.Range, want.Zone, network.Name, why))
	}
	if brought {
		if err := v.book.Add(ctx, "Subnet", want.Range.String()); err != nil {
			return err
		}
	}
	return v.note(changedEvent, pass.Outcome(v.project.AddSubnet(ctx, network, want)))
}

// misfit says why a subnet cannot be added to a network, or nothing.
func misfit(network *hcloud.Network, want hcloud.Subnet) string {
	if !networkspec.Inside(want.Range, network.Range) {
		return fmt.Sprintf("its range is %s", network.Range)
	}
	for _, subnet := range network.Subnets {
		if subnet.Zone != want.Zone {
			return "it lies in " + subnet.Zone
		}
		if subnet.Range.Overlaps(want.Range) {
			return fmt.Sprintf("it has the subnet %s", subnet.Range)
		}
	}
	return ""
}
