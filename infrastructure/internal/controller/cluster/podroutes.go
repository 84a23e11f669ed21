package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/internal/reconcile"
)

// podRoutes returns a route from each Node's pod CIDR to its server, and the routes that have to stay although no
// Node asks for them. It does so alongside an error too, since not seeing the Nodes is no reason to cut them off.
func (v *visit) podRoutes(ctx context.Context, network *hcloud.Network) ([]hcloud.Route, error) {
	if !v.hetzner.Spec.HCloudNetwork.PodRoutes {
		return nil, nil
	}
	podRanges, err := podRanges(v.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks, network)
	if err != nil {
		return v.recordedRoutes(network), err
	}
	nodes, err := v.nodes(ctx)
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		err = nil
		if ptr.Deref(v.cluster.Status.Initialization.ControlPlaneInitialized, false) {
			// Cluster API reports a lost connection itself, and the routes that exist keep working.
			err = &reconcile.WaitError{Reason: infrav1.WaitingForWorkloadClusterReason, Message: "new Nodes get their routes once the cluster's API server answers", Transient: true}
		}
	}
	gateways := map[string]netip.Addr{} // by providerID
	for _, server := range slices.Concat(v.ownServers(), slices.Collect(maps.Values(v.serversByMachine()))) {
		if ip := server.Private.In(network.ID); ip.IsValid() {
			gateways[infrav1.CloudProviderID(server.ID)] = ip
		}
	}
	var orphans []netip.Addr
	for _, server := range v.orphans() {
		orphans = append(orphans, server.Private.In(network.ID))
	}
	want := routesOf(nodes, gateways, podRanges)
	return append(want, keptRoutes(network.Routes, want, slices.Collect(maps.Values(gateways)), orphans, podRanges)...), err
}

// routesOf takes only CIDRs in the cluster's pod ranges, so that a Node cannot draw other traffic to itself.
func routesOf(nodes []corev1.Node, gateways map[string]netip.Addr, podRanges []netip.Prefix) []hcloud.Route {
	var routes []hcloud.Route
	for i := range nodes {
		gateway, known := gateways[nodes[i].Spec.ProviderID]
		for _, text := range nodes[i].Spec.PodCIDRs {
			cidr, err := netip.ParsePrefix(text)
			if known && err == nil && slices.ContainsFunc(podRanges, func(r netip.Prefix) bool { return networkspec.Inside(cidr, r) }) {
				routes = append(routes, hcloud.Route{Destination: cidr.Masked(), Gateway: gateway})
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
		forPods := slices.ContainsFunc(podRanges, func(r netip.Prefix) bool { return networkspec.Inside(route.Destination, r) })
		nodeSeen := slices.ContainsFunc(want, func(w hcloud.Route) bool { return w.Gateway == route.Gateway })
		reused := slices.ContainsFunc(want, func(w hcloud.Route) bool { return collide(w, route) })
		return !forPods || !slices.Contains(servers, route.Gateway) || nodeSeen || (reused && !slices.Contains(orphans, route.Gateway))
	})
}

// recordedRoutes returns the routes that the network has and that are on record.
func (v *visit) recordedRoutes(network *hcloud.Network) []hcloud.Route {
	return slices.DeleteFunc(slices.Clone(network.Routes), func(r hcloud.Route) bool { return !v.book.Has("Route", r.String()) })
}

// podRanges returns a Cluster's IPv4 pod ranges, if Hetzner can route them. Servers only send a network's
// own range to its gateway, and a route may not overlap a subnet.
func podRanges(cidrBlocks []string, network *hcloud.Network) ([]netip.Prefix, error) {
	const field = "the Cluster's spec.clusterNetwork.pods.cidrBlocks"
	var ranges []netip.Prefix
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

// nodes returns the workload cluster's Nodes, which must not be changed, and watches them from now on.
func (v *visit) nodes(ctx context.Context) ([]corev1.Node, error) {
	key := client.ObjectKeyFromObject(v.cluster)
	self := []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(v.hetzner)}}
	routing := func(node *corev1.Node) []string { return append([]string{node.Spec.ProviderID}, node.Spec.PodCIDRs...) }
	err := v.Workloads.Watch(ctx, key, clustercache.NewWatcher(clustercache.WatcherOptions{
		Name:         "hetznercluster-nodes",
		Watcher:      v.controller,
		Kind:         &corev1.Node{},
		EventHandler: handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return self }),
		Predicates:   []predicate.Predicate{reconcile.Changed(routing)},
	}))
	if err != nil {
		return nil, err
	}
	workload, err := v.Workloads.GetReader(ctx, key)
	if err != nil {
		return nil, err
	}
	var nodes corev1.NodeList
	if err := workload.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	return nodes.Items, nil
}
