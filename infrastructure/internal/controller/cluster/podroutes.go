package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/cloud"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/internal/hold"
)

// podRoutes returns a route from each Node's pod CIDR to its server. Alongside an error it returns the
// routes on record that still lead to a server, since not seeing the Nodes is no reason to cut them off.
func (v *visit) podRoutes(ctx context.Context, network *cloud.Network) ([]cloud.Route, error) {
	if !v.hetzner.Spec.HCloudNetwork.PodRoutes {
		return nil, nil
	}
	gateways := map[string]netip.Addr{} // by providerID
	for _, server := range v.serversByMachine() {
		if ip := server.Private.In(network.ID); ip.IsValid() {
			gateways[infrav1.CloudProviderID(server.ID)] = ip
		}
	}
	podRanges, err := podRanges(v.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks, network)
	if err != nil {
		return v.recordedRoutes(gateways), err
	}
	nodes, err := v.nodes(ctx)
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		err = nil
		if ptr.Deref(v.cluster.Status.Initialization.ControlPlaneInitialized, false) {
			// Cluster API reports a lost connection itself, and the routes that exist keep working.
			err = &hold.Hold{Reason: infrav1.WaitingForWorkloadClusterReason, Message: "new Nodes get their routes once the cluster's API server answers", Brief: true}
		}
		return v.recordedRoutes(gateways), err
	}
	if err != nil {
		return v.recordedRoutes(gateways), err
	}
	return routesOf(nodes, gateways, podRanges), nil
}

// routesOf takes only CIDRs in the cluster's pod ranges, so that a Node cannot draw other traffic to itself.
func routesOf(nodes []corev1.Node, gateways map[string]netip.Addr, podRanges []netip.Prefix) []cloud.Route {
	var routes []cloud.Route
	for i := range nodes {
		gateway, known := gateways[nodes[i].Spec.ProviderID]
		for _, text := range nodes[i].Spec.PodCIDRs {
			cidr, err := netip.ParsePrefix(text)
			if known && err == nil && slices.ContainsFunc(podRanges, func(r netip.Prefix) bool { return inside(cidr, r) }) {
				routes = append(routes, cloud.Route{Destination: cidr.Masked(), Gateway: gateway})
			}
		}
	}
	slices.SortFunc(routes, func(a, b cloud.Route) int { return a.Destination.Compare(b.Destination) })
	return routes
}

func (v *visit) recordedRoutes(gateways map[string]netip.Addr) []cloud.Route {
	alive := sets.New(slices.Collect(maps.Values(gateways))...)
	var routes []cloud.Route
	for _, text := range v.book.Added(infrav1.AddedRoute) {
		if route, ok := parseRoute(text); ok && alive.Has(route.Gateway) {
			routes = append(routes, route)
		}
	}
	return routes
}

// podRanges returns a Cluster's IPv4 pod ranges, if Hetzner can route them. Servers only send a network's
// own range to its gateway, and a route may not overlap a subnet.
func podRanges(cidrBlocks []string, network *cloud.Network) ([]netip.Prefix, error) {
	const field = "the Cluster's spec.clusterNetwork.pods.cidrBlocks"
	var ranges []netip.Prefix
	for _, text := range cidrBlocks {
		podRange, err := netip.ParsePrefix(text)
		if err != nil || !podRange.Addr().Is4() {
			continue
		}
		if !inside(podRange, network.Range) {
			return nil, hold.New(infrav1.PodCIDRInvalidReason, "the pod range %s lies outside the network's range %s: move it inside, in %s", podRange, network.Range, field)
		}
		if i := slices.IndexFunc(network.Subnets, func(s cloud.Subnet) bool { return s.Range.Overlaps(podRange) }); i >= 0 {
			return nil, hold.New(infrav1.PodCIDRInvalidReason, "the pod range %s overlaps the subnet %s: move it to a free part of %s, in %s",
				podRange, network.Subnets[i].Range, network.Range, field)
		}
		ranges = append(ranges, podRange)
	}
	if len(ranges) == 0 {
		return nil, hold.New(infrav1.PodCIDRInvalidReason, "podRoutes needs an IPv4 pod range inside %s: set one in %s", network.Range, field)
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
		Predicates:   []predicate.Predicate{pass.Changed(routing)},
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
