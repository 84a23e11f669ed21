package network

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/infrastructure/internal/resource/clusterservers"
	"github.com/werft-capi/werft/infrastructure/internal/resource/natgateway"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureRoutes keeps the user's routes, the NAT gateway's and the pod routes.
func ensureRoutes(ctx context.Context, s resource.Set[*hcloud.Network], network *hcloud.Network) (reconcile.Result, error) {
	static, err := staticRoutes(s.Hetzner.Spec.HCloudNetwork)
	if err != nil {
		return reconcile.Result{}, err
	}
	gateway, toGateways, err := natgateway.Routes(ctx, s.Scope, network)
	if err != nil {
		return reconcile.Result{}, err
	}
	var pods podRoutes
	var podsErr error
	if s.Hetzner.Spec.HCloudNetwork.PodRoutes {
		if err := clusterservers.Of(s.Scope).Confirm(ctx, s.Machines...); err != nil {
			return reconcile.Result{}, err
		}
		// Without an answer, either a stranger's routes or the spare ones could be deleted.
		shared, err := hasStranger(ctx, s, otherMembers(s, network))
		if err != nil {
			return reconcile.Result{}, err
		}
		pods, podsErr = findPodRoutes(ctx, s, network, shared)
	}
	want := slices.Concat(static, gateway, pods.want)
	ours := slices.Concat(toGateways, pods.want, pods.unused)
	if s.Record.Network.SpareRoutes {
		recorded := recordedRoutes(network, s.Record.Network)
		others := slices.DeleteFunc(slices.Clone(network.Routes), func(r hcloud.Route) bool {
			return slices.Contains(want, r) || slices.Contains(ours, r) || slices.Contains(recorded, r)
		})
		want = append(want, spareRoutes(pods.unused, want, len(others), networkspec.Range(s.Hetzner.Spec.HCloudNetwork.SubnetCIDRBlock))...)
	}
	result, err := syncRoutes(ctx, s, network, want, ours)
	return result, errors.Join(podsErr, err)
}

func staticRoutes(spec infrav1.NetworkSpec) (routes []hcloud.Route, _ error) {
	for _, route := range spec.Routes {
		destination := networkspec.Range(string(route.Destination))
		gateway, err := netip.ParseAddr(route.Gateway)
		if err != nil || !destination.IsValid() {
			return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "correct the route to %s in hcloudNetwork.routes", route.Destination)
		}
		routes = append(routes, hcloud.Route{Destination: destination, Gateway: gateway})
	}
	return routes, nil
}

// syncRoutes makes want the cluster's routes. Even its own network may hold routes of a cloud controller manager or of
// another cluster, so a route only counts as the cluster's if it is on record or in ours. That holds in the user's
// network too, which puts back on record what a restore or a takeover has lost.
func syncRoutes(ctx context.Context, s resource.Set[*hcloud.Network], network *hcloud.Network, want, ours []hcloud.Route) (reconcile.Result, error) {
	// Seen in the middle of a change, a route that is on its way would be taken off the record.
	if err := s.Table.CheckIdle(network); err != nil {
		return reconcile.Result{}, err
	}
	plan := planRoutes(network, want, slices.Concat(recordedRoutes(network, s.Record.Network), ours), s.Owns(network))
	if err := s.Record.Update(ctx, func(r *infrav1.Record) { r.Network.Routes = plan.record }); err != nil {
		return reconcile.Result{}, err
	}
	var results reconcile.Results
	results.AddError(errors.Join(plan.conflicts...))
	if len(network.Routes) >= hcloud.RoutesPerNetwork && len(plan.remove) > 0 {
		plan.add = nil // Hetzner would refuse them until a route has gone.
	}
	for _, route := range plan.add {
		results.Add(s.Changed(s.Project.AddRoute(ctx, network, route)))
	}
	for _, route := range plan.remove {
		results.Add(s.Changed(s.Project.DeleteRoute(ctx, network, route)))
	}
	return results.Get()
}

func recordOf(route hcloud.Route) infrav1.RouteRecord {
	return infrav1.RouteRecord{Destination: route.Destination.String(), Gateway: route.Gateway.String()}
}

// recordedRoutes returns the routes that the network has and that are on record.
func recordedRoutes(network *hcloud.Network, added infrav1.NetworkRecord) []hcloud.Route {
	return slices.DeleteFunc(slices.Clone(network.Routes), func(r hcloud.Route) bool { return !slices.Contains(added.Routes, recordOf(r)) })
}

type routePlan struct {
	add, remove []hcloud.Route
	// record lists the routes that are the cluster's, or are about to be.
	record    []infrav1.RouteRecord
	conflicts []error
}

// planRoutes compares a network's routes with those wanted. It removes those in ours that are not. In the cluster's
// own network, any other route that is in the way is drift and is replaced. In the user's, it is a conflict.
func planRoutes(network *hcloud.Network, want, ours []hcloud.Route, ownNetwork bool) (plan routePlan) {
	for _, have := range network.Routes {
		wanted := slices.Contains(want, have)
		inTheWay := !wanted && slices.ContainsFunc(want, func(r hcloud.Route) bool { return collide(r, have) })
		if slices.Contains(ours, have) || (ownNetwork && (wanted || inTheWay)) {
			plan.record = append(plan.record, recordOf(have))
			if !wanted {
				plan.remove = append(plan.remove, have)
			}
		}
	}
	for _, route := range want {
		switch i := slices.IndexFunc(network.Routes, func(have hcloud.Route) bool { return collide(route, have) }); {
		case i < 0:
			plan.add, plan.record = append(plan.add, route), append(plan.record, recordOf(route))
		case !slices.Contains(network.Routes, route) && !slices.Contains(plan.remove, network.Routes[i]):
			plan.conflicts = append(plan.conflicts, reconcile.Waitf(infrav1.RouteConflictReason,
				"route %s overlaps route %s in network %q: remove that one if nothing needs it any more, or give this cluster a range of its own", route, network.Routes[i], network.Name))
		}
	}
	return plan
}

// collide reports whether Hetzner refuses the two routes side by side. A default route overlaps all
// others, and is allowed to.
func collide(a, b hcloud.Route) bool {
	return a.Destination == b.Destination || (a.Destination.Bits() > 0 && b.Destination.Bits() > 0 && a.Destination.Overlaps(b.Destination))
}

type podRoutes struct {
	// want has a route from each Node's pod CIDR to its server, and the routes that have to stay although no Node asks
	// for them.
	want []hcloud.Route
	// unused are routes for pods that lead to no server, in a network that is the cluster's alone.
	unused []hcloud.Route
}

// otherMembers returns the servers in a network that are not known as the cluster's nodes or NAT gateways.
func otherMembers(s resource.Set[*hcloud.Network], network *hcloud.Network) []int64 {
	known := sets.New(natgateway.ServerIDs(s.Scope)...)
	byMachine, orphans := clusterservers.Of(s.Scope).Match()
	for _, server := range slices.AppendSeq(slices.Clip(orphans), maps.Values(byMachine)) {
		if server.Private.In(network.ID).IsValid() {
			known.Insert(server.ID)
		}
	}
	return slices.DeleteFunc(s.Project.Members(network), known.Has)
}

// findPodRoutes returns the routes alongside an error too, since not seeing the Nodes is no reason to cut them off.
// shared tells that the network holds another's server.
func findPodRoutes(ctx context.Context, s resource.Set[*hcloud.Network], network *hcloud.Network, shared bool) (pods podRoutes, _ error) {
	ranges, err := podRanges(s.Cluster.Spec.ClusterNetwork.Pods.CIDRBlocks, network)
	if err != nil {
		return podRoutes{want: recordedRoutes(network, s.Record.Network)}, err
	}
	nodes, err := s.Nodes(ctx)
	byMachine, orphans := clusterservers.Of(s.Scope).Match()
	gateways := map[string]netip.Addr{} // by providerID
	servers := slices.AppendSeq(slices.Clip(orphans), maps.Values(byMachine))
	for _, server := range servers {
		if ip := server.Private.In(network.ID); ip.IsValid() {
			gateways[infrav1.CloudProviderID(server.ID)] = ip
		}
	}
	var orphanIPs []netip.Addr
	for _, server := range orphans {
		orphanIPs = append(orphanIPs, server.Private.In(network.ID))
	}
	serverIPs := slices.Collect(maps.Values(gateways))
	// A route may lead to another's server, whose addresses are not known, or to an alias IP, which moves between servers.
	if s.Owns(network) && !shared && !slices.ContainsFunc(servers, hasAliases) {
		pods.unused = blackholeRoutes(network.Routes, serverIPs, ranges)
	}
	pods.want = nodeRoutes(nodes, s.Machines, gateways, ranges)
	pods.want = append(pods.want, keptRoutes(network.Routes, pods.want, serverIPs, orphanIPs, ranges)...)
	return pods, err
}

func hasAliases(server *hcloud.Server) bool {
	return slices.ContainsFunc(server.Private, func(a hcloud.Attachment) bool { return a.HasAliases })
}

// blackholeRoutes returns the routes into the pod ranges that lead to none of the servers. A cloud controller manager
// leaves such a route if it stops before it has seen a server go.
func blackholeRoutes(have []hcloud.Route, servers []netip.Addr, podRanges []netip.Prefix) []hcloud.Route {
	return slices.DeleteFunc(slices.Clone(have), func(route hcloud.Route) bool {
		return !insideAny(route.Destination, podRanges) || slices.Contains(servers, route.Gateway)
	})
}

// RoutablePodCIDRs returns those of a Node's pod CIDRs that get a route. cidrBlocks are the Cluster's pod ranges.
func RoutablePodCIDRs(node *corev1.Node, cidrBlocks []string, network *hcloud.Network) []netip.Prefix {
	ranges, _ := podRanges(cidrBlocks, network) // RoutesReady reports the error.
	return podCIDRs(node, ranges)
}

// podCIDRs takes only CIDRs in the cluster's pod ranges, so that a Node cannot draw other traffic to itself.
func podCIDRs(node *corev1.Node, podRanges []netip.Prefix) (cidrs []netip.Prefix) {
	for _, text := range node.Spec.PodCIDRs {
		if cidr, err := netip.ParsePrefix(text); err == nil && insideAny(cidr, podRanges) {
			cidrs = append(cidrs, cidr.Masked())
		}
	}
	return cidrs
}

// nodeRoutes finds a Node's server by its providerID, or else by its machine. The cloud controller manager that is to
// set the providerID cannot be scheduled until a Node has its route.
func nodeRoutes(nodes []corev1.Node, machines []machineindex.Machine, gateways map[string]netip.Addr, podRanges []netip.Prefix) (routes []hcloud.Route) {
	providerIDs := map[string]string{} // by Node name
	for _, machine := range machines {
		for _, name := range machine.NodeNames() {
			providerIDs[name] = machine.ProviderID
		}
	}
	for i := range nodes {
		if gateway, known := gateways[cmp.Or(nodes[i].Spec.ProviderID, providerIDs[nodes[i].Name])]; known {
			for _, cidr := range podCIDRs(&nodes[i], podRanges) {
				routes = append(routes, hcloud.Route{Destination: cidr, Gateway: gateway})
			}
		}
	}
	slices.SortFunc(routes, func(a, b hcloud.Route) int { return a.Destination.Compare(b.Destination) })
	return routes
}

// keptRoutes returns the pod routes in have that lead to one of the cluster's servers whose Node is not seen. Such
// a route gives way to a Node that now has its CIDR, unless the server has no machine either: after a takeover, the
// Nodes may be those of a new cluster, and the old one still running.
func keptRoutes(have, want []hcloud.Route, servers, orphans []netip.Addr, podRanges []netip.Prefix) []hcloud.Route {
	return slices.DeleteFunc(slices.Clone(have), func(route hcloud.Route) bool {
		nodeSeen := slices.ContainsFunc(want, func(w hcloud.Route) bool { return w.Gateway == route.Gateway })
		reused := slices.ContainsFunc(want, func(w hcloud.Route) bool { return collide(w, route) })
		return !insideAny(route.Destination, podRanges) || !slices.Contains(servers, route.Gateway) || nodeSeen || (reused && !slices.Contains(orphans, route.Gateway))
	})
}

func insideAny(cidr netip.Prefix, ranges []netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return networkspec.Inside(cidr, r) })
}

// podRanges returns a Cluster's IPv4 pod ranges, if Hetzner can route them. Servers only send a network's
// own range to its gateway, and a route may not overlap a subnet.
func podRanges(cidrBlocks []string, network *hcloud.Network) (ranges []netip.Prefix, err error) {
	const field = "the Cluster's spec.clusterNetwork.pods.cidrBlocks"
	for _, text := range cidrBlocks {
		podRange, err := netip.ParsePrefix(text)
		if err != nil || !podRange.Addr().Is4() {
			continue
		}
		if !networkspec.Inside(podRange, network.Range) {
			return nil, reconcile.Waitf(infrav1.PodCIDRInvalidReason, "the pod range %s lies outside the network's range %s: move it inside, in %s", podRange, network.Range, field)
		}
		if i := slices.IndexFunc(network.Subnets, func(s hcloud.Subnet) bool { return s.Range.Overlaps(podRange) }); i >= 0 {
			return nil, reconcile.Waitf(infrav1.PodCIDRInvalidReason, "the pod range %s overlaps the subnet %s: move it to a free part of %s, in %s",
				podRange, network.Subnets[i].Range, network.Range, field)
		}
		ranges = append(ranges, podRange)
	}
	if len(ranges) == 0 {
		return nil, reconcile.Waitf(infrav1.PodCIDRInvalidReason, "podRoutes needs an IPv4 pod range inside %s: set one in %s", network.Range, field)
	}
	return ranges, nil
}
