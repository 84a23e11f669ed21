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
	"github.com/werft-capi/werft/exp/internal/controller/clusterset"
	"github.com/werft-capi/werft/exp/internal/mcs"
)

// readTunnels returns, by cluster ID, what the target can reach of each other member that exports something.
func readTunnels(ctx context.Context, pass clusterset.Pass, exports []mcs.Export) (map[string]mcs.Tunnels, error) {
	own, ownNodes, err := tunnelsOf(ctx, pass.Target.Cache)
	if err != nil || len(own.Up) == 0 {
		return nil, err
	}
	// A cluster that has just joined waits for all of its nodes. Later, one node does not cut the imports of the others.
	if slices.ContainsFunc(ownNodes, func(node corev1.Node) bool { return needsTunnel(&node) && !hasTunnel(&node, own) }) {
		if used, err := usesRemoteEndpoints(ctx, pass.Target); err != nil || !used {
			return nil, err
		}
	}
	tunnels := map[string]mcs.Tunnels{}
	for _, member := range pass.Members {
		if member.ID == pass.Target.ID || !slices.ContainsFunc(exports, func(e mcs.Export) bool { return e.Cluster.ID == member.ID }) {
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
	if err := errors.Join(cache.List(ctx, &nodes), cache.List(ctx, &agents)); err != nil {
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
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// watchTunnels queues the names that a change to a member's Nodes or agents bears on.
func watchTunnels(ctx context.Context, l *link) error {
	changed := func() {
		own, all := keySet{}, keySet{}
		// A cache that has synced does not fail.
		_ = own.add(ctx, l.Cache, &mcsv1.ServiceExportList{})
		_ = all.addExports(ctx, l.View())
		for key := range own {
			l.EnqueueEverywhere(key)
		}
		for key := range all {
			l.Enqueue(key)
		}
	}
	return errors.Join(
		l.On(ctx, &corev1.Node{}, func(before, after client.Object) {
			was, _ := before.(*corev1.Node)
			is, _ := after.(*corev1.Node)
			if was == nil || is == nil || needsTunnel(was) != needsTunnel(is) ||
				!slices.Equal(was.Spec.PodCIDRs, is.Spec.PodCIDRs) || !slices.Equal(was.Status.Addresses, is.Status.Addresses) {
				changed()
			}
		}),
		l.On(ctx, &corev1.Pod{}, func(before, after client.Object) {
			was, _ := before.(*corev1.Pod)
			is, _ := after.(*corev1.Pod)
			if was != nil && podReady(was) || is != nil && podReady(is) {
				changed()
			}
		}),
	)
}
