package node

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/podcidr"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// allocationGrace is how long a Node is left to a kube-controller-manager that is meant to give it its pod CIDRs.
	// The one that leads may still have an earlier configuration, and its rollout waits for this very Node.
	allocationGrace = 2 * time.Minute
	// exhaustedRetry is how often a Node asks again while no pod CIDR is free.
	exhaustedRetry = 10 * time.Second
)

// noPodCIDREvent has the reason that kube-controller-manager gives such an event.
var noPodCIDREvent = reconcile.Event{Reason: "CIDRNotAvailable", Action: "AllocatePodCIDR", Warning: true}

// allocator gives no two Nodes the same pod CIDR, however far the cache lags. Its zero value is ready.
type allocator struct {
	mu sync.Mutex
	// unseen holds, by Cluster and Node, the pod CIDRs that were chosen and that the cache has yet to show.
	unseen map[client.ObjectKey]map[types.UID][]netip.Prefix
}

// choosePodCIDRs returns the pod CIDRs for a Node that has none and is to get them from us, or nil. The Node can be
// initialised alongside an error.
func (r *Reconciler) choosePodCIDRs(ctx context.Context, workload client.Client, s scope) ([]netip.Prefix, error) {
	if !podcidr.Used(s.hetzner) {
		return nil, nil
	}
	if s.node.Spec.PodCIDR != "" {
		r.allocator.seen(s)
		return nil, nil
	}
	controlPlane, err := lookup.KubeadmControlPlane(ctx, r.APIReader, s.cluster)
	ranges := podcidr.Ranges(s.cluster, controlPlane)
	if len(ranges) == 0 {
		return nil, err
	}
	if left := allocationGrace - r.Clock.Since(s.node.CreationTimestamp.Time); left > 0 && podcidr.AllocatedByKubernetes(controlPlane) {
		return nil, reconcile.Waitf(infrav1.WaitingForWorkloadClusterReason, "waiting for the Node's pod CIDR").RetryAfter(min(left, allocationGrace))
	}
	routes, err := r.readRoutes(ctx, s)
	if err != nil {
		r.Events.Emit(ctx, workload, s.node, noPodCIDREvent, "The Node's pod CIDR depends on the network's routes, which cannot be read: if that lasts, the HetznerCluster's conditions say why")
		return nil, err
	}
	cidrs, err := r.allocator.allocate(ctx, workload, s, ranges, routes)
	if cidrs == nil && err == nil {
		r.Events.Emit(ctx, workload, s.node, noPodCIDREvent, "Every pod CIDR of the Cluster's spec.clusterNetwork.pods.cidrBlocks is taken: the Node gets one once another Node is deleted")
		return nil, reconcile.Waitf(infrav1.PodCIDRTooSmallReason, "no pod CIDR is free").RetryAfter(exhaustedRetry)
	}
	return cidrs, err
}

// routedRanges are the destinations of a network's routes, by where they lead.
type routedRanges struct {
	// own lead to the Node's server, and spare to an address that no node can have.
	own, spare, others []netip.Prefix
}

// readRoutes returns a WaitError while the network cannot be read: a route may be all that tells of a server's pods.
func (r *Reconciler) readRoutes(ctx context.Context, s scope) (routes routedRanges, _ error) {
	if !s.hetzner.Spec.HCloudNetwork.PodRoutes {
		return routes, nil
	}
	project, err := r.Projects.Open(ctx, s.hetzner, hcloud.KindNetwork, hcloud.KindServer)
	if err != nil {
		return routes, r.recheck(err)
	}
	network := project.Networks().Get(s.hetzner.Status.Network.ID)
	if network == nil {
		return routes, r.recheck(reconcile.Waitf(infrav1.WaitingForInfrastructureReason, "waiting for the network"))
	}
	var addresses []netip.Addr
	unknown := false
	for _, id := range project.Members(network) {
		if server := project.Servers().Get(id); server == nil {
			unknown = true
		} else if server.Owner() == "" || server.HasRole(infrav1.MachineServerRole) { // A NAT gateway has no pods.
			addresses = append(addresses, server.Private.In(network.ID))
		}
	}
	for _, route := range network.Routes {
		switch {
		case route.Destination.Bits() == 0: // Any other route outranks a default route.
		case hasAddress(s.machine, route.Gateway.String()):
			routes.own = append(routes.own, route.Destination)
		case unknown || s.hetzner.Status.Network.Existing || slices.Contains(addresses, route.Gateway):
			routes.others = append(routes.others, route.Destination)
		default:
			routes.spare = append(routes.spare, route.Destination)
		}
	}
	return routes, nil
}

// allocate returns a part of each range, or nil if one has none left. A Node that asks again gets the same.
func (a *allocator) allocate(ctx context.Context, workload client.Reader, s scope, ranges []podcidr.Range, routes routedRanges) ([]netip.Prefix, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var nodes corev1.NodeList
	if err := workload.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	key := client.ObjectKeyFromObject(s.cluster)
	var taken []netip.Prefix
	unseen := map[types.UID][]netip.Prefix{}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if chosen := a.unseen[key][node.UID]; chosen != nil && node.Spec.PodCIDR == "" {
			unseen[node.UID] = chosen
		}
		for _, text := range node.Spec.PodCIDRs {
			if cidr, err := netip.ParsePrefix(text); err == nil {
				taken = append(taken, cidr)
			}
		}
	}
	earlier := unseen[s.node.UID]
	delete(unseen, s.node.UID)
	taken = append(taken, slices.Concat(slices.Collect(maps.Values(unseen))...)...)

	cidrs := earlier // Its write may have taken effect.
	if cidrs == nil || overlapsAny(cidrs, taken) {
		cidrs = choose(ranges, taken, routes)
	}
	if a.unseen == nil {
		a.unseen = map[client.ObjectKey]map[types.UID][]netip.Prefix{}
	}
	unseen[s.node.UID], a.unseen[key] = cidrs, unseen
	return cidrs, nil
}

// seen forgets what was chosen for a Node that the cache shows with its pod CIDRs.
func (a *allocator) seen(s scope) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := client.ObjectKeyFromObject(s.cluster)
	if delete(a.unseen[key], s.node.UID); len(a.unseen[key]) == 0 {
		delete(a.unseen, key)
	}
}

// choose prefers the part that is routed to the Node's server already, and then one that takes no route away.
func choose(ranges []podcidr.Range, taken []netip.Prefix, routes routedRanges) (cidrs []netip.Prefix) {
	for _, r := range ranges {
		var cidr netip.Prefix
		if i := slices.IndexFunc(routes.own, func(routed netip.Prefix) bool {
			return r.HasPart(routed) && !slices.ContainsFunc(taken, routed.Overlaps)
		}); i >= 0 {
			cidr = routes.own[i]
		} else if cidr = r.LastFree(slices.Concat(taken, routes.others, routes.spare)); !cidr.IsValid() {
			cidr = r.LastFree(slices.Concat(taken, routes.others))
		}
		if !cidr.IsValid() {
			return nil
		}
		cidrs = append(cidrs, cidr)
	}
	return cidrs
}

func overlapsAny(cidrs, others []netip.Prefix) bool {
	return slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return slices.ContainsFunc(others, cidr.Overlaps) })
}

func setPodCIDRs(node *corev1.Node, cidrs []netip.Prefix) {
	for _, cidr := range cidrs {
		node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, cidr.String())
		node.Spec.PodCIDR = node.Spec.PodCIDRs[0]
	}
}
