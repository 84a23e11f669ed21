package cluster

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
)

// Hetzner does not say who protected a load balancer. So a label on it does, which outlasts a move, a restore and
// a takeover. It is set before the protection and removed after it. Protection without it is the user's.

// ensureProtection protects the load balancer if the spec asks for that, and otherwise lifts our own protection.
func (v *visit) ensureProtection(ctx context.Context, lb *hcloud.LoadBalancer) error {
	table := v.project.LoadBalancers()
	wanted, labelled := v.hetzner.Spec.ControlPlaneLoadBalancer.DeleteProtection, v.protects(lb)
	switch {
	case wanted && !labelled && !lb.Protected:
		return setLabels(ctx, v, table, lb, labelling.Merge(lb.Labels, hcloud.Labels{infrav1.ProtectedLabel: v.book.OwnerID}, nil))
	case wanted && !lb.Protected:
		return v.note(changedEvent, pass.Outcome(v.project.ProtectLoadBalancer(ctx, lb, true)))
	case !wanted && labelled && lb.Protected:
		return v.liftProtection(ctx, lb)
	case !wanted && labelled:
		return setLabels(ctx, v, table, lb, labelling.Merge(lb.Labels, nil, []string{infrav1.ProtectedLabel}))
	}
	return nil
}

// protects reports whether any protection that a load balancer has is the provider's own.
func (v *visit) protects(lb *hcloud.LoadBalancer) bool {
	return lb.Labels[infrav1.ProtectedLabel] == v.book.OwnerID
}

func (v *visit) liftProtection(ctx context.Context, lb *hcloud.LoadBalancer) error {
	return v.note(changedEvent, pass.Outcome(v.project.ProtectLoadBalancer(ctx, lb, false)))
}
