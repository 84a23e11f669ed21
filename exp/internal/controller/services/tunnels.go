package services

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/clusterset"
	"github.com/werft-capi/werft/exp/internal/mcs"
)

// readTunnels returns, by cluster ID, what the target can reach of each other member that exports something.
func readTunnels(ctx context.Context, scope clusterset.Scope, exports []mcs.Export) (map[string]mcs.Tunnels, error) {
	own, ownNodes, err := tunnelsOf(ctx, scope.Target.Cache)
	if err != nil || len(own.Up) == 0 {
		return nil, err
	}
	// A cluster that has just joined waits for all of its nodes. Later, one node does not cut the imports of the others.
	if slices.ContainsFunc(ownNodes, func(node corev1.Node) bool { return needsTunnel(&node) && !hasTunnel(&node, own) }) {
		if used, err := usesRemoteEndpoints(ctx, scope.Target); err != nil || !used {
			return nil, err
		}
	}
	tunnels := map[string]mcs.Tunnels{}
	for _, member := range scope.Members {
		if member.ID == scope.Target.ID || !slices.ContainsFunc(exports, func(e mcs.Export) bool { return e.Cluster.ID == member.ID }) {
			continue
		}
		theirs, _, err := tunnelsOf(ctx, member.Cache)
		if err != nil {
			return nil, err
		}
		for _, cidr := range member.PodCIDRs {
			if agentconfig.HoldsNode(cidr, ownNodes) {
				theirs.Up, theirs.Closing = slices.DeleteFunc(theirs.Up, cidr.Overlaps), slices.DeleteFunc(theirs.Closing, cidr.Overlaps)
			}
		}
		tunnels[member.ID] = theirs
	}
	return tunnels, nil
}

// needsTunnel reports whether a Node runs pods, and without a tunnel would send their traffic for other members along its default route.
func needsTunnel(node *corev1.Node) bool {
	tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
	return node.Labels[corev1.LabelOSStable] == string(corev1.Linux) && agentconfig.AwaitsGuard(node) && !tainted
}

func hasTunnel(node *corev1.Node, tunnels mcs.Tunnels) bool {
	return slices.ContainsFunc(agentconfig.PodCIDRs(node), func(cidr netip.Prefix) bool { return slices.Contains(tunnels.Up, cidr) })
}

// usesRemoteEndpoints reports whether any import of a member has an endpoint of another member in use.
func usesRemoteEndpoints(ctx context.Context, member clusterset.Member) (bool, error) {
	var imported discoveryv1.EndpointSliceList
	err := member.Cache.List(ctx, &imported, client.MatchingLabels{discoveryv1.LabelManagedBy: mcs.SliceManager})
	return slices.ContainsFunc(imported.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slice.Labels[mcsv1.LabelSourceCluster] != member.ID && slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			return ptr.Deref(e.Conditions.Ready, true) || ptr.Deref(e.Conditions.Serving, false)
		})
	}), err
}

// tunnelsOf takes a ready agent for a tunnel that is up. It also returns the member's Nodes.
func tunnelsOf(ctx context.Context, cache client.Reader) (tunnels mcs.Tunnels, _ []corev1.Node, _ error) {
	var (
		nodes  corev1.NodeList
		agents corev1.PodList
	)
	errAgents := cache.List(ctx, &agents, client.InNamespace(agentconfig.Namespace), client.MatchingLabels(agentconfig.PodLabels(agentconfig.Name)))
	if err := errors.Join(cache.List(ctx, &nodes), errAgents); err != nil {
		return tunnels, nil, err
	}
	podCIDRs := map[string][]netip.Prefix{}
	for i := range nodes.Items {
		podCIDRs[nodes.Items[i].Name] = agentconfig.PodCIDRs(&nodes.Items[i])
	}
	for i := range agents.Items {
		switch agent := &agents.Items[i]; {
		case !podReady(agent):
		case agent.DeletionTimestamp.IsZero():
			tunnels.Up = append(tunnels.Up, podCIDRs[agent.Spec.NodeName]...)
		default:
			tunnels.Closing = append(tunnels.Closing, podCIDRs[agent.Spec.NodeName]...)
		}
	}
	return tunnels, nodes.Items, nil
}

func podReady(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func nodeChanged(ctx context.Context, scope clusterset.Scope, before, after *corev1.Node) error {
	if before != nil && after != nil && needsTunnel(before) == needsTunnel(after) &&
		slices.Equal(before.Spec.PodCIDRs, after.Spec.PodCIDRs) && slices.Equal(before.Status.Addresses, after.Status.Addresses) {
		return nil
	}
	return tunnelsChanged(ctx, scope)
}

// podChanged acts only for agents, since the cache has the conditions of no other pod.
func podChanged(ctx context.Context, scope clusterset.Scope, before, after *corev1.Pod) error {
	if !podReady(before) && !podReady(after) {
		return nil
	}
	return tunnelsChanged(ctx, scope)
}

// tunnelsChanged enqueues the target's exports in every member, and all exports in the target.
func tunnelsChanged(ctx context.Context, scope clusterset.Scope) error {
	return errors.Join(enqueueListed(ctx, scope.EnqueueEverywhere, scope.Target.Cache, &mcsv1.ServiceExportList{}), enqueueExports(ctx, scope))
}
