package membership

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

// Registered returns those of a tailnet's nodes that carry a member's tag.
func Registered(tag meshv1.Tag, all []headscale.Node) []headscale.Node {
	return slices.DeleteFunc(slices.Clone(all), func(node headscale.Node) bool {
		return !slices.Contains(node.Tags, string(tag))
	})
}

// Permitted returns the routes that lie within a member's pod CIDRs.
func Permitted(member *meshv1.ClusterMeshMember, routes []netip.Prefix) []netip.Prefix {
	own := agentconfig.Prefixes(member.Spec.PodCIDRs)
	return slices.DeleteFunc(slices.Clone(routes), func(route netip.Prefix) bool {
		return !slices.ContainsFunc(own, func(cidr netip.Prefix) bool { return cidr.Bits() <= route.Bits() && cidr.Contains(route.Addr()) })
	})
}

// NodeDiff is a member's registered nodes, compared with its Nodes.
type NodeDiff struct {
	// Present are the registrations that belong to a Node.
	Present []headscale.Node
	// Stale are those whose Node is gone or has registered again. They would keep a pod CIDR that is reused.
	Stale []headscale.Node
	// Unregistered are the hostnames of Nodes without a registration, in order.
	Unregistered []string
	// Problems say, for each Node that carries no traffic, why.
	Problems []string
}

// Compare matches registrations to Nodes.
func Compare(member *meshv1.ClusterMeshMember, registered []headscale.Node, nodes []corev1.Node) NodeDiff {
	newest := map[string]headscale.Node{}
	for _, r := range registered {
		if r.ID > newest[r.Name].ID {
			newest[r.Name] = r
		}
	}
	var diff NodeDiff
	present := map[uint64]bool{}
	for _, node := range nodes {
		hostname := agentconfig.Hostname(&node)
		r, found := newest[hostname]
		if found {
			present[r.ID] = true
			diff.Present = append(diff.Present, r)
		} else {
			diff.Unregistered = append(diff.Unregistered, hostname)
		}
		if problem := problemOf(member, &node, r); problem != "" {
			diff.Problems = append(diff.Problems, fmt.Sprintf("%s (%s)", node.Name, problem))
		}
	}
	slices.Sort(diff.Unregistered)
	diff.Stale = slices.DeleteFunc(slices.Clone(registered), func(r headscale.Node) bool { return present[r.ID] })
	return diff
}

func problemOf(member *meshv1.ClusterMeshMember, node *corev1.Node, r headscale.Node) string {
	cidrs := agentconfig.PodCIDRs(node)
	served := servedRoutes(member, r)
	switch {
	case len(cidrs) == 0:
		return "no spec.podCIDRs"
	case len(Permitted(member, cidrs)) < len(cidrs):
		return "spec.podCIDRs outside the Cluster's pod CIDR"
	case r.ID == 0:
		return "not registered"
	case !r.Online:
		return "offline"
	case slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return !slices.Contains(served, cidr) }):
		return "route not approved"
	}
	return ""
}

// Count returns how many of these registrations are online, and how many routes they serve.
func Count(member *meshv1.ClusterMeshMember, registered []headscale.Node) (online, routes int32) {
	for _, r := range registered {
		if r.Online {
			online++
		}
		routes += int32(len(servedRoutes(member, r)))
	}
	return online, routes
}

func servedRoutes(member *meshv1.ClusterMeshMember, r headscale.Node) []netip.Prefix {
	return slices.DeleteFunc(Permitted(member, r.ApprovedRoutes), func(route netip.Prefix) bool { return !slices.Contains(r.AvailableRoutes, route) })
}
