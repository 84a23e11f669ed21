package caph

import (
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
)

// ResourceIDs returns those of the resources in a cluster's status that CAPH can have made, or nil if there are none.
func ResourceIDs(c *infrav1.HetznerCluster) *infrav1.ResourceIDs {
	ids := &infrav1.ResourceIDs{Network: c.Status.Network.ID, LoadBalancer: c.Status.LoadBalancerID()}
	for _, group := range c.Status.HCloudPlacementGroups {
		ids.PlacementGroups = append(ids.PlacementGroups, group.ID)
	}
	if ids.Network == 0 && ids.LoadBalancer == 0 && len(ids.PlacementGroups) == 0 {
		return nil
	}
	return ids
}

// LabelledNetworks returns the networks that the user brought in CAPH's way, by giving them the cluster's label.
func LabelledNetworks(networks *hcloud.Table[*hcloud.Network], clusterName string) []*hcloud.Network {
	return networks.Where(func(n *hcloud.Network) bool { return n.User() == "" && labelling.HasCluster(n.Labels, clusterName) })
}

// IgnoresNetworkZone reports whether a subnet in another zone than the spec's will do. It does for CAPH, which knows
// no hcloudNetwork.name and takes a labelled network as it is.
func IgnoresNetworkZone(spec infrav1.NetworkSpec) bool { return spec.Name == "" }

// ConflictingLoadBalancer reports whether a resource with a cluster's label is a load balancer that CAPH made for
// another cluster of that name.
func ConflictingLoadBalancer(c *infrav1.HetznerCluster, kind hcloud.Kind, meta *hcloud.Meta) bool {
	return kind == hcloud.KindLoadBalancer && meta.User() == "" && meta.ID != c.Status.LoadBalancerID() &&
		!strings.EqualFold(meta.Name, c.Spec.ControlPlaneLoadBalancer.Name)
}
