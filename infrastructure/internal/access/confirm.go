package access

import (
	"context"
	"strconv"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
)

// confirmResources reads each resource that a cluster knows by ID and that no list has shown. From then on
// the inventory follows it, so one that the inventory lacks is gone.
func confirmResources(ctx context.Context, project *hcloud.Project, cluster *infrav1.HetznerCluster, record infrav1.Record) error {
	status := &cluster.Status
	var loadBalancer int64
	if status.ControlPlaneLoadBalancer != nil {
		loadBalancer = status.ControlPlaneLoadBalancer.ID
	}
	var firewalls, groups []int64
	for _, firewall := range status.HCloudFirewalls {
		firewalls = append(firewalls, firewall.ID)
	}
	for _, addition := range record.Additions {
		if addition.Kind == infrav1.AddedFirewall {
			id, _ := strconv.ParseInt(addition.Value, 10, 64) // Zero is skipped.
			firewalls = append(firewalls, id)
		}
	}
	for _, group := range status.HCloudPlacementGroups {
		groups = append(groups, group.ID)
	}

	if err := confirm(ctx, project.Networks, status.Network.ID); err != nil {
		return err
	}
	if err := confirm(ctx, project.LoadBalancers, loadBalancer); err != nil {
		return err
	}
	if err := confirm(ctx, project.Firewalls, firewalls...); err != nil {
		return err
	}
	return confirm(ctx, project.PlacementGroups, groups...)
}

func confirm[T hcloud.Resource](ctx context.Context, table *hcloud.Table[T], ids ...int64) error {
	for _, id := range ids {
		if id == 0 {
			continue
		}
		if _, err := table.Confirm(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
