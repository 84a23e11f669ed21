// Package membership decides which Clusters may join a mesh, and which nodes belong to a member.
package membership

import (
	"net/netip"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Admit returns the spec of a Cluster's ClusterMeshMember, or a WaitError that says why the Cluster is refused.
// members are all those of the namespace. Where ranges overlap, the existing member wins.
func Admit(mesh *meshv1.ClusterMesh, cluster *clusterv1.Cluster, members []*meshv1.ClusterMeshMember) (meshv1.ClusterMeshMemberSpec, error) {
	spec := meshv1.ClusterMeshMemberSpec{MeshRef: meshv1.LocalReference{Name: mesh.Name}, HeadscaleRef: mesh.Spec.HeadscaleRef}
	for _, member := range members {
		if member.Name == cluster.Name && member.Spec.MeshRef.Name != mesh.Name {
			return spec, reconcile.Waitf(meshv1.InAnotherMeshReason,
				"it is a member of ClusterMesh %s: change its labels so that only one mesh selects it", member.Spec.MeshRef.Name)
		}
	}

	var err error
	network := cluster.Spec.ClusterNetwork
	if len(network.Pods.CIDRBlocks) == 0 {
		return spec, reconcile.Waitf(meshv1.InvalidCIDRReason, "it has no pod CIDR: set spec.clusterNetwork.pods.cidrBlocks to the range that its pods use")
	}
	if spec.PodCIDRs, err = parseCIDRs("pods", network.Pods.CIDRBlocks); err != nil {
		return spec, err
	}
	if spec.ServiceCIDRs, err = parseCIDRs("services", network.Services.CIDRBlocks); err != nil {
		return spec, err
	}
	for _, member := range members {
		if member.Name != cluster.Name && !conditions.IsTrue(member, meshv1.AccessRevokedCondition) {
			if err := checkOverlap(spec, member); err != nil {
				return spec, err
			}
		}
	}
	return spec, nil
}

// CheckApprovers refuses a new Cluster whose pods lie in a range that an approver gives to routers. Grants go by
// address, so the mesh would be opened to the network behind those. current is its member, if it has one.
func CheckApprovers(spec meshv1.ClusterMeshMemberSpec, current *meshv1.ClusterMeshMember, approvers []*meshv1.HeadscaleAutoApprover) error {
	if current != nil && slices.Equal(current.Spec.PodCIDRs, spec.PodCIDRs) {
		return nil
	}
	for _, approver := range approvers {
		if route := OverlappingRoute(approver, spec.PodCIDRs); route != "" {
			return reconcile.Waitf(meshv1.OverlappingCIDRReason,
				"its pod CIDR overlaps the route %s of HeadscaleAutoApprover %s: narrow that, or create the cluster with another range", route, approver.Name)
		}
	}
	return nil
}

// OverlappingRoute returns a route of an approver that overlaps these pod CIDRs, or "".
func OverlappingRoute(approver *meshv1.HeadscaleAutoApprover, pods []meshv1.CIDR) meshv1.CIDR {
	for _, route := range approver.Spec.Routes {
		if prefix, err := netip.ParsePrefix(string(route.CIDR)); err == nil && slices.ContainsFunc(agentconfig.Prefixes(pods), prefix.Overlaps) {
			return route.CIDR
		}
	}
	return ""
}

// parseCIDRs normalises the ranges in a field of spec.clusterNetwork, and refuses those that the mesh cannot route.
func parseCIDRs(field string, blocks []string) ([]meshv1.CIDR, error) {
	var cidrs []meshv1.CIDR
	for _, block := range blocks {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(block))
		if err != nil || prefix.Addr().Is4In6() {
			return nil, reconcile.Waitf(meshv1.InvalidCIDRReason, "%q in spec.clusterNetwork.%s.cidrBlocks is not a range such as 10.1.0.0/16", block, field)
		}
		for _, reserved := range []netip.Prefix{agentconfig.TailnetV4, agentconfig.TailnetV6} {
			if prefix.Overlaps(reserved) {
				return nil, reconcile.Waitf(meshv1.ReservedRangeReason,
					"%s in spec.clusterNetwork.%s.cidrBlocks overlaps %s, which the tailnet uses: create the cluster with another range", block, field, reserved)
			}
		}
		cidrs = append(cidrs, meshv1.CIDR(prefix.Masked().String()))
	}
	return cidrs, nil
}

// checkOverlap checks pod CIDRs across all meshes of a Headscale, which takes two nodes with one route for a failover pair.
// Service CIDRs may overlap each other, but would hide a peer's pods.
func checkOverlap(spec meshv1.ClusterMeshMemberSpec, member *meshv1.ClusterMeshMember) error {
	other := member.Spec
	for _, pair := range []struct {
		applies      bool
		mine, theirs []meshv1.CIDR
		myKind, kind string
	}{
		{spec.HeadscaleRef == other.HeadscaleRef, spec.PodCIDRs, other.PodCIDRs, "pod", "pod"},
		{spec.MeshRef == other.MeshRef, spec.PodCIDRs, other.ServiceCIDRs, "pod", "service"},
		{spec.MeshRef == other.MeshRef, spec.ServiceCIDRs, other.PodCIDRs, "service", "pod"},
	} {
		theirs := agentconfig.Prefixes(pair.theirs)
		for _, mine := range agentconfig.Prefixes(pair.mine) {
			if i := slices.IndexFunc(theirs, mine.Overlaps); i >= 0 && pair.applies {
				return reconcile.Waitf(meshv1.OverlappingCIDRReason,
					"its %s CIDR %s overlaps the %s CIDR %s of Cluster %s: create the cluster with a range of its own",
					pair.myKind, mine, pair.kind, theirs[i], member.Name)
			}
		}
	}
	return nil
}

// Peers returns the other members of member's mesh that are not leaving.
func Peers(member *meshv1.ClusterMeshMember, all []*meshv1.ClusterMeshMember) []*meshv1.ClusterMeshMember {
	return slices.DeleteFunc(slices.Clone(all), func(other *meshv1.ClusterMeshMember) bool {
		return other.Name == member.Name || other.Spec.MeshRef != member.Spec.MeshRef || !other.DeletionTimestamp.IsZero()
	})
}
