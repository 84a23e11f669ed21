package cluster

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
)

// standing is what a control plane Machine's place on the load balancer depends on.
type standing struct {
	Leaving, Healthy bool
}

func standingOf(machine *clusterv1.Machine) standing {
	if !inControlPlane(machine) {
		return standing{}
	}
	return standing{
		Leaving: !machine.DeletionTimestamp.IsZero(),
		Healthy: conditions.IsTrue(machine, controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition),
	}
}

// candidate is a control plane machine that could be a target.
type candidate struct {
	standing
	targets []hcloud.Target
}

func (c candidate) on(lb *hcloud.LoadBalancer) bool {
	return slices.ContainsFunc(c.targets, func(t hcloud.Target) bool { return slices.Contains(lb.Targets, t) })
}

// chooseTargets keeps the API reachable through a rollout. A machine leaves as soon as its deletion
// starts, which is before its etcd member goes, unless no other is left. With cautious, a further
// machine only joins once it is healthy: a TCP check would pass while its API server still starts.
func chooseTargets(lb *hcloud.LoadBalancer, candidates []candidate, cautious bool) []hcloud.Target {
	served := slices.ContainsFunc(candidates, func(c candidate) bool { return !c.Leaving && c.on(lb) })
	var want []hcloud.Target
	for _, c := range candidates {
		wanted := c.on(lb) || c.Healthy || !cautious || !served
		if c.Leaving {
			wanted = c.on(lb) && !served
		}
		if wanted {
			want = append(want, c.targets...)
		}
	}
	return want
}

// ensureTargets adds the control plane machines. It removes a target only for a reason that it can see, and never
// because no machine has it: after a takeover, and during a restore or a move, running control planes have none.
func (v *visit) ensureTargets(ctx context.Context, lb *hcloud.LoadBalancer, network *hcloud.Network) error {
	if network != nil && !lb.Private.In(network.ID).IsValid() {
		return nil // The attachment comes first, and reports for itself.
	}
	candidates, err := v.candidates(ctx, network)
	if err != nil {
		return err
	}
	if len(v.unaccountedTargets(lb)) > 0 { // So a machine that is leaving is not the last.
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.Leaving })
	}
	service := serviceOn(lb, int(v.hetzner.Spec.APIPort()))
	cautious := v.cluster.Spec.ControlPlaneRef.Kind == "KubeadmControlPlane" && (service == nil || !service.Check.HTTP())
	want := chooseTargets(lb, candidates, cautious)

	// A server that is there with the wrong address has to go first.
	add := slices.DeleteFunc(slices.Clone(want), func(w hcloud.Target) bool {
		return slices.ContainsFunc(lb.Targets, func(t hcloud.Target) bool { return t.ServerID == w.ServerID && t.IP == w.IP })
	})
	var remove []hcloud.Target
	for _, target := range lb.Targets {
		if slices.Contains(want, target) {
			continue
		}
		if obsolete, err := v.obsolete(ctx, lb, target); err != nil {
			return err
		} else if obsolete {
			remove = append(remove, target)
		}
	}
	return v.changeTargets(ctx, lb, add, remove)
}

// candidates returns the control plane machines.
func (v *visit) candidates(ctx context.Context, network *hcloud.Network) ([]candidate, error) {
	var candidates []candidate
	for _, member := range v.members {
		if !member.ControlPlane() {
			continue
		}
		if err := v.confirmServers(ctx, member); err != nil {
			return nil, err
		}
		standing, err := v.standingOfMember(ctx, member)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, candidate{standing: standing, targets: v.targetsOf(member, network)})
	}
	return candidates, nil
}

func (v *visit) standingOfMember(ctx context.Context, member machineindex.Machine) (s standing, err error) {
	machine, err := lookup.Machine(ctx, v.Client, member.Object)
	if machine != nil {
		s = standingOf(machine)
	}
	s.Leaving = s.Leaving || !member.Object.GetDeletionTimestamp().IsZero()
	return s, err
}

func (v *visit) targetsOf(member machineindex.Machine, network *hcloud.Network) []hcloud.Target {
	if server := v.serverOf(member); server != nil {
		return []hcloud.Target{{ServerID: server.ID, Private: network != nil}}
	}
	var targets []hcloud.Target
	for _, ip := range member.TargetIPs {
		if inFamily(ip, v.hetzner.Spec.ControlPlaneLoadBalancer.TargetAddressFamily) {
			targets = append(targets, hcloud.Target{IP: ip})
		}
	}
	return targets
}

func inFamily(ip netip.Addr, family infrav1.AddressFamily) bool {
	return (family != infrav1.AddressFamilyIPv4 || ip.Is4()) && (family != infrav1.AddressFamilyIPv6 || ip.Is6())
}

// changeTargets adds and removes targets. On the user's load balancer, it first records which IP targets are ours.
func (v *visit) changeTargets(ctx context.Context, lb *hcloud.LoadBalancer, add, remove []hcloud.Target) error {
	present := slices.DeleteFunc(addresses(lb.Targets), func(ip string) bool { return !v.book.Has("Target", ip) })
	if err := v.keepOnBorrowed(ctx, "Target", append(present, addresses(add)...)); err != nil {
		return err
	}
	var errs []error
	for _, target := range add {
		errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.AddTarget(ctx, lb, target))))
	}
	for _, target := range remove {
		errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.RemoveTarget(ctx, lb, target))))
	}
	return errors.Join(errs...)
}

func addresses(targets []hcloud.Target) []string {
	var ips []string
	for _, target := range targets {
		if target.IP.IsValid() {
			ips = append(ips, target.IP.String())
		}
	}
	return ips
}
