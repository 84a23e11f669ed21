package network

import (
	"context"
	"net/netip"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/podcidr"
	"github.com/werft-capi/werft/infrastructure/internal/preflight"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/internal/reconcile"
)

// A network takes one change at a time, but any number of routes at its creation. So where werft-hetzner allocates the
// pod CIDRs, a new network has a route to each of the subnet's first addresses, which Hetzner gives out first. A Node
// gets the pod CIDR that is routed to its server. A spare route is one whose address no server has, yet or any more.

// spareLimit is the number of routes up to which spare ones are kept. The rest of Hetzner's limit is left to the user.
const spareLimit = hcloud.RoutesPerNetwork - 5

// create creates the cluster's network, with spare routes if it can use them.
func (m manager) create(ctx context.Context, subnet hcloud.Subnet) (reconcile.Result, error) {
	meta, ipRange := m.NewMeta(m.Hetzner.Name), networkspec.Range(m.Hetzner.Spec.HCloudNetwork.CIDRBlock)
	routes, err := m.firstRoutes(ctx, &hcloud.Network{Range: ipRange, Subnets: []hcloud.Subnet{subnet}})
	if err != nil {
		return reconcile.Result{}, err
	}
	if len(routes) > 0 {
		if err := m.Record.Update(ctx, func(r *infrav1.Record) { r.Network.SpareRoutes = true }); err != nil {
			return reconcile.Result{}, err
		}
		result, err := m.Project.CreateNetwork(ctx, meta, ipRange, subnet, routes...)
		if !reconcile.HasReason(err, infrav1.RequestRefusedReason) && !reconcile.HasReason(err, infrav1.QuotaExceededReason) {
			return m.Created(result, err)
		}
	}
	return m.Created(m.Project.CreateNetwork(ctx, meta, ipRange, subnet))
}

// firstRoutes returns the spare routes of a network that is about to be created.
func (m manager) firstRoutes(ctx context.Context, network *hcloud.Network) ([]hcloud.Route, error) {
	spec := m.Hetzner.Spec.HCloudNetwork
	routable, _ := podRanges(m.Cluster.Spec.ClusterNetwork.Pods.CIDRBlocks, network) // RoutesReady reports the error.
	if !spec.PodRoutes || len(routable) == 0 || m.Cluster.Spec.ControlPlaneRef.Kind != lookup.KubeadmControlPlaneKind {
		return nil, nil
	}
	controlPlane, err := lookup.KubeadmControlPlane(ctx, m.APIReader, m.Cluster)
	if err != nil {
		return nil, err
	}
	if controlPlane == nil {
		return nil, preflight.AwaitManifests(m.Hetzner, m.Clock, m.Project.Timing())
	}
	ranges := podcidr.Ranges(m.Cluster, controlPlane)
	i := slices.IndexFunc(ranges, func(r podcidr.Range) bool { return slices.Contains(routable, r.Prefix) })
	if i < 0 || !podcidr.AllocatedByProvider(m.Hetzner, controlPlane) {
		return nil, nil
	}
	static, _ := staticRoutes(spec) // RoutesReady reports the error.
	return spareRoutes(routesByAddress(ranges[i], network.Subnets[0].Range), static, 0, network.Subnets[0].Range), nil
}

// routesByAddress routes the parts of a pod range to the subnet's addresses, of which no server gets the first two or
// the last. It begins with the last part, as podcidr's LastFree does.
func routesByAddress(pods podcidr.Range, subnet netip.Prefix) (routes []hcloud.Route) {
	for address := subnet.Addr().Next().Next(); len(routes) < min(pods.Nodes(), spareLimit) && subnet.Contains(address.Next()); address = address.Next() {
		routes = append(routes, hcloud.Route{Destination: pods.Part(pods.Nodes() - 1 - len(routes)), Gateway: address})
	}
	return routes
}

// hasStranger reports whether one of some servers in the network is not the cluster's. The network may list one whose
// order is still under way, and no spare route is to be lost for that.
func hasStranger(ctx context.Context, s resource.Set[*hcloud.Network], ids []int64) (bool, error) {
	if !s.Record.Network.SpareRoutes {
		return len(ids) > 0, nil
	}
	for _, id := range ids {
		server, err := s.Project.Servers().Confirm(ctx, id)
		if err != nil || (server != nil && server.Owner() != s.Owner.ID) {
			return true, err
		}
	}
	return false, nil
}

// spareRoutes returns those of the unused pod routes that are worth keeping beside the wanted ones and a number of
// others: one for each address of the subnet, from the lowest, as long as there is room.
func spareRoutes(unused, want []hcloud.Route, others int, subnet netip.Prefix) []hcloud.Route {
	spare := slices.DeleteFunc(slices.Clone(unused), func(route hcloud.Route) bool {
		return !subnet.Contains(route.Gateway) || slices.ContainsFunc(want, func(w hcloud.Route) bool { return collide(w, route) })
	})
	slices.SortStableFunc(spare, func(a, b hcloud.Route) int { return a.Gateway.Compare(b.Gateway) })
	spare = slices.CompactFunc(spare, func(a, b hcloud.Route) bool { return a.Gateway == b.Gateway })
	return spare[:min(len(spare), max(0, spareLimit-len(want)-others))]
}
