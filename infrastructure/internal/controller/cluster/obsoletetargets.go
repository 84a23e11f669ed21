package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
)

// obsolete reports whether a target that no control plane machine wants is to be removed.
func (v *visit) obsolete(ctx context.Context, lb *hcloud.LoadBalancer, target hcloud.Target) (bool, error) {
	switch {
	case target.ServerID != 0:
		return v.obsoleteServer(ctx, target)
	case target.IP.IsValid():
		return v.obsoleteAddress(ctx, lb, target)
	default:
		return !v.broughtLoadBalancer(), nil // The provider adds no label selectors.
	}
}

// obsoleteServer leaves a server that is gone to Hetzner, which removes its target.
func (v *visit) obsoleteServer(ctx context.Context, target hcloud.Target) (bool, error) {
	if v.broughtLoadBalancer() {
		if server := v.project.Servers().Get(target.ServerID); server == nil || !v.owns(&server.Meta) {
			return false, nil
		}
	}
	server, err := v.project.Servers().Confirm(ctx, target.ServerID)
	if server == nil {
		return false, err
	}
	if member := v.memberAt(target); member != nil && member.ControlPlane() {
		return true, nil // It is leaving, or is a target by the wrong address.
	}
	return server.Labels[infrav1.MachineTypeLabel] == infrav1.MachineTypeWorker || (server.Owner() != "" && !v.owns(&server.Meta)), nil
}

func (v *visit) obsoleteAddress(ctx context.Context, lb *hcloud.LoadBalancer, target hcloud.Target) (bool, error) {
	if v.markedLeaving(target.IP) {
		return true, nil
	}
	if !v.mayRemove("Target")(target.IP.String()) {
		return false, nil
	}
	if member := v.memberAt(target); member != nil {
		// A control plane's is of the wrong address family. A worker's host may have become a control plane since a backup.
		return member.ControlPlane() || slices.Contains(lb.Unhealthy, target.IP), nil
	}
	// The machine may have come and gone unseen. A host's record alone could be old, so the health check has to agree.
	if !slices.Contains(lb.Unhealthy, target.IP) {
		return false, nil
	}
	return v.hostIsReleased(ctx, target.IP)
}

// hostIsReleased reports whether the host with an address exists, and is free or another cluster's.
func (v *visit) hostIsReleased(ctx context.Context, ip netip.Addr) (bool, error) {
	var hosts infrav1.HetznerBareMetalHostList
	if err := v.Client.List(ctx, &hosts, client.InNamespace(v.hetzner.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("listing HetznerBareMetalHosts: %w", err)
	}
	for i := range hosts.Items {
		host := &hosts.Items[i]
		record, _ := host.Record() // A damaged one has no address.
		if record.Server.IPv4 == ip.String() || record.Server.IPv6 == ip.String() {
			return host.Consumer() == "" || (record.Claim != nil && record.Claim.Cluster != "" && record.Claim.Cluster != v.cluster.Name), nil
		}
	}
	return false, nil
}

// memberAt returns the machine that a target leads to, or nil.
func (v *visit) memberAt(target hcloud.Target) *machineindex.Machine {
	i := slices.IndexFunc(v.members, func(m machineindex.Machine) bool {
		return (target.ServerID != 0 && m.ServerID == target.ServerID) || slices.Contains(m.TargetIPs, target.IP)
	})
	if i < 0 {
		return nil
	}
	return &v.members[i]
}

// unaccountedTargets returns the targets that may be control planes of the cluster, and have no machine.
func (v *visit) unaccountedTargets(lb *hcloud.LoadBalancer) []hcloud.Target {
	return slices.DeleteFunc(slices.Clone(lb.Targets), func(target hcloud.Target) bool {
		if v.memberAt(target) != nil {
			return true
		}
		if target.IP.IsValid() {
			return !v.mayRemove("Target")(target.IP.String())
		}
		server := v.project.Servers().Get(target.ServerID)
		return server == nil || !v.owns(&server.Meta)
	})
}

// markLeavingTargets notes in status which IP targets belong to machines that are leaving, since a machine can be
// gone before its target is. A move or a restore drops status, so the mark does not come back from a backup.
func (v *visit) markLeavingTargets(ctx context.Context) error {
	status := v.hetzner.Status.ControlPlaneLoadBalancer
	if status == nil {
		return nil
	}
	for i := range status.Targets {
		ip, _ := netip.ParseAddr(status.Targets[i].IP) // A server has none, and matches no machine.
		member := v.memberAt(hcloud.Target{IP: ip})
		if member == nil || !member.ControlPlane() {
			continue
		}
		standing, err := v.standingOfMember(ctx, *member)
		if err != nil {
			return err
		}
		status.Targets[i].Leaving = standing.Leaving
	}
	return nil
}

func (v *visit) markedLeaving(ip netip.Addr) bool {
	status := v.hetzner.Status.ControlPlaneLoadBalancer
	return status != nil && slices.ContainsFunc(status.Targets, func(t infrav1.TargetStatus) bool { return t.Leaving && t.IP == ip.String() })
}
