package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/networkspec"
	"github.com/werft-capi/werft/internal/reconcile"
)

// loadBalancerSuffix follows the cluster's name in that of its load balancer.
const loadBalancerSuffix = "-kube-apiserver"

// ensureLoadBalancer returns the load balancer once it is the cluster's, also alongside an error.
// network is nil if the cluster has none.
func (v *visit) ensureLoadBalancer(ctx context.Context, network *hcloud.Network) (*hcloud.LoadBalancer, error) {
	spec := v.hetzner.Spec.ControlPlaneLoadBalancer
	if !spec.Enabled {
		return nil, nil
	}
	if err := v.project.Require(hcloud.KindLoadBalancer); err != nil {
		return nil, err
	}
	if v.hetzner.Spec.ControlPlaneEndpoint == nil {
		if optional, err := v.endpointOptional(); err != nil {
			return nil, err
		} else if optional {
			return nil, reconcile.Waitf(infrav1.WaitingForEndpointReason, "the load balancer is created once spec.controlPlaneEndpoint gives its port")
		}
	}
	var lb *hcloud.LoadBalancer
	var err error
	if v.broughtLoadBalancer() {
		lb, err = v.borrowLoadBalancer(ctx)
	} else if lb = pick(v.ownLoadBalancers(), v.loadBalancerID(), anyName); lb == nil {
		err = v.createLoadBalancer(ctx, network)
	}
	if lb == nil {
		return nil, err
	}
	v.reportLoadBalancer(lb, network)
	if err := v.project.LoadBalancers().CheckIdle(lb); err != nil {
		return lb, err
	}

	// Hetzner takes one change at a time, so these are in order of urgency. One that is refused is
	// remembered, and lets the next have its turn.
	return lb, errors.Join(
		v.ensureAttachment(ctx, lb, network),
		v.ensurePublicInterface(ctx, lb),
		v.ensureServices(ctx, lb),
		v.ensureTargets(ctx, lb, network),
		v.ensureProtection(ctx, lb),
		v.ensureSettings(ctx, lb),
	)
}

func (v *visit) broughtLoadBalancer() bool { return v.hetzner.Spec.ControlPlaneLoadBalancer.Name != "" }

func (v *visit) loadBalancerID() int64 {
	if status := v.hetzner.Status.ControlPlaneLoadBalancer; status != nil {
		return status.ID
	}
	return 0
}

func (v *visit) ownLoadBalancers() []*hcloud.LoadBalancer {
	if v.broughtLoadBalancer() {
		return ours(v, v.project.LoadBalancers())
	}
	return ours(v, v.project.LoadBalancers(), v.loadBalancerID())
}

func (v *visit) borrowedLoadBalancers() []*hcloud.LoadBalancer {
	return v.project.LoadBalancers().Where(func(lb *hcloud.LoadBalancer) bool {
		return lb.Labels[infrav1.UsedByLabel] == v.book.OwnerID && !v.foreign(&lb.Meta)
	})
}

func (v *visit) createLoadBalancer(ctx context.Context, network *hcloud.Network) error {
	spec, before, endpoint := v.hetzner.Spec.ControlPlaneLoadBalancer, v.hetzner.Status.ControlPlaneLoadBalancer, v.hetzner.Spec.ControlPlaneEndpoint
	if before != nil && endpoint.Complete() && slices.Contains([]string{before.IPv4, before.IPv6, before.InternalIP}, endpoint.Host) {
		return reconcile.Waitf(infrav1.LoadBalancerNotFoundReason,
			"load balancer %d was deleted, and the endpoint %s went with it: a new one, with a new address, is created once spec.controlPlaneEndpoint.host is cleared",
			before.ID, endpoint.Host)
	}
	order := hcloud.LoadBalancerSpec{
		Meta: newMeta(v, v.project.LoadBalancers(), v.hetzner.Name+loadBalancerSuffix+v.suffix()),
		Type: spec.Type, Location: string(spec.Region), Algorithm: spec.Algorithm, Public: true,
	}
	if spec.DeleteProtection {
		order.Labels[infrav1.ProtectedLabel] = v.book.OwnerID // A create cannot protect, but it saves a request for the label.
	}
	// A create cannot choose among subnets. With several, it is attached and made private afterwards.
	if network != nil && network.CloudSubnets() == 1 {
		order.NetworkID, order.Public = network.ID, !spec.PrivateOnly
	}
	return v.note(createdEvent, pass.Outcome(v.project.CreateLoadBalancer(ctx, order)))
}

// borrowLoadBalancer returns the user's load balancer once its label says that this cluster uses it.
func (v *visit) borrowLoadBalancer(ctx context.Context) (*hcloud.LoadBalancer, error) {
	if lb := pick(v.borrowedLoadBalancers(), v.loadBalancerID(), anyName); lb != nil {
		return lb, nil
	}
	table := v.project.LoadBalancers()
	lb, err := existing(ctx, v, table, v.hetzner.Spec.ControlPlaneLoadBalancer.Name, "controlPlaneLoadBalancer.name", infrav1.LoadBalancerNotFoundReason)
	if err != nil {
		return nil, err
	}
	if lb.User() != "" {
		return nil, table.AwaitFix(lb, reconcile.Waitf(infrav1.OwnershipConflictReason,
			"load balancer %q serves the cluster with the owner ID %s: name another, or if that cluster is gone, remove its labels that start with %s",
			lb.Name, lb.User(), infrav1.Prefix))
	}
	if err := table.ReadSince(lb, v.hetzner.CreationTimestamp.Time); err != nil {
		return nil, err // Another management cluster may have taken it since the last full read.
	}
	marks := hcloud.Labels{infrav1.UsedByLabel: v.book.OwnerID}
	labelling.MarkCluster(marks, v.hetzner.Name)
	return nil, setLabels(ctx, v, table, lb, labelling.Merge(lb.Labels, marks, nil))
}

func (v *visit) ensureAttachment(ctx context.Context, lb *hcloud.LoadBalancer, network *hcloud.Network) error {
	if network == nil || lb.Private.In(network.ID).IsValid() {
		return nil
	}
	if err := v.keepOnBorrowed(ctx, "Attachment", []string{strconv.FormatInt(network.ID, 10)}); err != nil {
		return err
	}
	return v.note(changedEvent, pass.Outcome(v.project.AttachLoadBalancer(ctx, lb, network, networkspec.Range(v.hetzner.Spec.HCloudNetwork.SubnetCIDRBlock))))
}

func (v *visit) ensurePublicInterface(ctx context.Context, lb *hcloud.LoadBalancer) error {
	public := !v.hetzner.Spec.ControlPlaneLoadBalancer.PrivateOnly
	// The user's load balancer is never opened to the internet unasked.
	if lb.Public == public || (public && v.broughtLoadBalancer()) {
		return nil
	}
	if err := v.rememberSetting(ctx, publicSetting, "true"); err != nil {
		return err
	}
	return v.note(changedEvent, pass.Outcome(v.project.SetPublic(ctx, lb, public)))
}

func (v *visit) ensureSettings(ctx context.Context, lb *hcloud.LoadBalancer) error {
	spec := v.hetzner.Spec.ControlPlaneLoadBalancer
	var errs []error
	if lb.Algorithm != spec.Algorithm {
		if err := v.rememberSetting(ctx, algorithmSetting, lb.Algorithm); err != nil {
			return err
		}
		errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.SetAlgorithm(ctx, lb, spec.Algorithm))))
	}
	if !v.broughtLoadBalancer() {
		errs = append(errs, ensureLabels(ctx, v, v.project.LoadBalancers(), lb))
		if lb.Type != spec.Type {
			errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.SetLoadBalancerType(ctx, lb, spec.Type))))
		}
	}
	return errors.Join(errs...)
}
