package headscale

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	ctrl "sigs.k8s.io/controller-runtime"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/policy"
)

// replacePolicy puts next in the place of current. Headscale never takes an approval back, so it also withdraws
// the routes that only current approved. Until they are withdrawn, the policy itself lists what is to be done.
func (r *Reconciler) replacePolicy(ctx context.Context, conn *access.Connection, owner policy.Owner, contributors []contributor, current string, next policy.Result) error {
	var revoked policy.Approvals
	if policy.WriterOf(current) == owner {
		revoked = policy.Revoked(current, next.Text)
	}
	set := func(listed policy.Approvals) error {
		text := policy.WithRevoked(next.Text, listed)
		if text == current {
			return nil
		}
		if err := conn.SetPolicy(ctx, text); err != nil {
			return fmt.Errorf("setting the policy: %w", err)
		}
		current = text
		ctrl.LoggerFrom(ctx).Info("Replaced the policy in Headscale", "partsLeftOut", len(next.Rejections))
		policyPushed.Emit(r.Recorder, conn.Headscale, "Replaced the server's policy")
		return nil
	}
	if err := set(revoked); err != nil || len(revoked) == 0 {
		return err
	}

	// An approver that is left out for a mistake keeps the routes that overlap no member. They stay listed in case it is deleted.
	var (
		rejected policy.Approvals
		pods     []netip.Prefix
	)
	for _, c := range contributors {
		switch object := c.object.(type) {
		case *meshv1.ClusterMeshMember:
			pods = append(pods, agentconfig.Prefixes(object.Spec.PodCIDRs)...)
		case *meshv1.HeadscaleAutoApprover:
			if c.rejectionError(meshv1.ReadyCondition, next.Rejections) != nil {
				rejected = append(rejected, policy.ForApprover(object).Approvals()...)
			}
		}
	}
	approved := policy.ApprovalsIn(next.Text)
	err := r.withdrawRoutes(ctx, conn, func(node headscale.Node, route netip.Prefix) bool {
		// An exit node's default route draws no member's traffic.
		overlaps := route.Bits() > 0 && slices.ContainsFunc(pods, route.Overlaps)
		return revoked.Cover(node, route) && !approved.Cover(node, route) && (overlaps || !rejected.Cover(node, route))
	})
	if err != nil {
		return err
	}
	return set(revoked.Overlapping(rejected))
}

func (r *Reconciler) withdrawRoutes(ctx context.Context, conn *access.Connection, withdraw func(headscale.Node, netip.Prefix) bool) error {
	nodes, err := conn.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		routes := slices.DeleteFunc(slices.Clone(node.ApprovedRoutes), func(route netip.Prefix) bool { return withdraw(node, route) })
		if len(routes) == len(node.ApprovedRoutes) {
			continue
		}
		if err := conn.ApproveRoutes(ctx, node.ID, routes); err != nil {
			return fmt.Errorf("withdrawing routes of node %s: %w", node.Name, err)
		}
		ctrl.LoggerFrom(ctx).Info("Withdrew routes in Headscale", "node", node.Name, "nodeID", node.ID, "remaining", routes)
		routesWithdrawn.Emit(r.Recorder, conn.Headscale, "Withdrew the routes of node %s that the policy no longer approves", node.Name)
	}
	return nil
}
