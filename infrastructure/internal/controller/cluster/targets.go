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
	"github.com/werft-capi/werft/infrastructure/internal/cloud"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/controller/roster"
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
	targets []cloud.Target
}

func (c candidate) on(lb *cloud.LoadBalancer) bool {
	return slices.ContainsFunc(c.targets, func(t cloud.Target) bool { return slices.Contains(lb.Targets, t) })
}

// chooseTargets keeps the API reachable through a rollout. A machine leaves as soon as its deletion
// starts, which is before its etcd member goes, unless no other is left. With cautious, a further
// machine only joins once it is healthy: a TCP check would pass while its API server still starts.
func chooseTargets(lb *cloud.LoadBalancer, candidates []candidate, cautious bool) []cloud.Target {
	served := slices.ContainsFunc(candidates, func(c candidate) bool { return !c.Leaving && c.on(lb) })
	var want []cloud.Target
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

func (v *visit) ensureTargets(ctx context.Context, lb *cloud.LoadBalancer, network *cloud.Network) error {
	if network != nil && !lb.Private.In(network.ID).IsValid() {
		return nil // The attachment comes first, and reports for itself.
	}
	candidates, allKnown, err := v.candidates(ctx, network)
	if err != nil {
		return err
	}
	service := serviceOn(lb, int(v.hetzner.Spec.APIPort()))
	cautious := v.cluster.Spec.ControlPlaneRef.Kind == "KubeadmControlPlane" && (service == nil || !service.Check.HTTP())
	want := chooseTargets(lb, candidates, cautious)
	if !allKnown {
		want = append(want, lb.Targets...)
	}
	return errors.Join(v.syncServerTargets(ctx, lb, want), v.syncIPTargets(ctx, lb, want))
}

// candidates returns the provisioned control plane machines. allKnown is false while one of them has
// yet to be seen again, as after a move, and no target may be taken for a stranger.
func (v *visit) candidates(ctx context.Context, network *cloud.Network) (candidates []candidate, allKnown bool, err error) {
	allKnown = true
	for _, member := range v.members {
		if !member.ControlPlane() {
			continue
		}
		machine, err := pass.Machine(ctx, v.Gate.Client, member.Object)
		if err != nil {
			return nil, false, err
		}
		if err := v.confirmServers(ctx, member); err != nil {
			return nil, false, err
		}
		c := candidate{targets: v.targetsOf(member, network)}
		if machine != nil {
			c.standing = standingOf(machine)
		}
		c.Leaving = c.Leaving || !member.Object.GetDeletionTimestamp().IsZero()
		provisioned := member.ProviderID != "" || (machine != nil && machine.Spec.ProviderID != "")
		allKnown = allKnown && (!provisioned || member.Observed() || c.Leaving)
		candidates = append(candidates, c)
	}
	return candidates, allKnown, nil
}

func (v *visit) targetsOf(member roster.Member, network *cloud.Network) []cloud.Target {
	if server := v.serverOf(member); server != nil {
		return []cloud.Target{{ServerID: server.ID, Private: network != nil}}
	}
	var targets []cloud.Target
	for _, ip := range member.TargetIPs {
		if inFamily(ip, v.hetzner.Spec.ControlPlaneLoadBalancer.TargetAddressFamily) {
			targets = append(targets, cloud.Target{IP: ip})
		}
	}
	return targets
}

func inFamily(ip netip.Addr, family infrav1.AddressFamily) bool {
	return (family != infrav1.AddressFamilyIPv4 || ip.Is4()) && (family != infrav1.AddressFamilyIPv6 || ip.Is6())
}

// syncServerTargets handles all targets but IP addresses. On the user's load balancer, it only removes
// the cluster's own servers.
func (v *visit) syncServerTargets(ctx context.Context, lb *cloud.LoadBalancer, want []cloud.Target) error {
	var errs []error
	for _, target := range want {
		// One that is there with the wrong address has to go first.
		present := slices.ContainsFunc(lb.Targets, func(t cloud.Target) bool { return t.ServerID == target.ServerID })
		if target.ServerID != 0 && !present {
			errs = append(errs, v.note(changedEvent, v.project.AddTarget(ctx, lb, target)))
		}
	}
	for _, target := range lb.Targets {
		server := v.project.Servers.Get(target.ServerID)
		ours := !v.broughtLoadBalancer() || (server != nil && server.Owner() == v.book.OwnerID)
		if ours && !target.IP.IsValid() && !slices.Contains(want, target) {
			errs = append(errs, v.note(changedEvent, v.project.RemoveTarget(ctx, lb, target)))
		}
	}
	return errors.Join(errs...)
}

func (v *visit) syncIPTargets(ctx context.Context, lb *cloud.LoadBalancer, want []cloud.Target) error {
	plan := planSet(addresses(lb.Targets), addresses(want), v.mayRemove(infrav1.AddedTarget))
	if err := v.keepOnBorrowed(ctx, infrav1.AddedTarget, plan.ours); err != nil {
		return err
	}
	var errs []error
	for _, target := range want {
		if target.IP.IsValid() && !slices.Contains(lb.Targets, target) {
			errs = append(errs, v.note(changedEvent, v.project.AddTarget(ctx, lb, target)))
		}
	}
	for _, target := range lb.Targets {
		if target.IP.IsValid() && slices.Contains(plan.remove, target.IP.String()) {
			errs = append(errs, v.note(changedEvent, v.project.RemoveTarget(ctx, lb, target)))
		}
	}
	return errors.Join(errs...)
}

func addresses(targets []cloud.Target) []string {
	var ips []string
	for _, target := range targets {
		if target.IP.IsValid() {
			ips = append(ips, target.IP.String())
		}
	}
	return ips
}
