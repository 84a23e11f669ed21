package headscale

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/werft-capi/werft/exp/internal/access"
	"github.com/werft-capi/werft/exp/internal/policy"
)

// replacePolicy puts next in the place of current. Headscale never takes an approval back, so it also withdraws
// the routes that only current approved. Until they are withdrawn, the policy itself lists what is to be done.
func (r *Reconciler) replacePolicy(ctx context.Context, conn *access.Connection, in policy.Input, current string, next policy.Result) error {
	var revoked policy.Approvals
	if policy.WriterOf(current) == in.Owner {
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
		r.Recorder.Eventf(conn.Headscale, nil, corev1.EventTypeNormal, "PolicyPushed", "Reconcile", "Replaced the server's policy")
		return nil
	}
	if err := set(revoked); err != nil || len(revoked) == 0 {
		return err
	}

	// An approver that is left out for a mistake keeps its routes, and they stay listed in case it is deleted.
	var rejected policy.Approvals
	for _, c := range in.Contributions {
		if next.Objections[c.Source] != "" {
			rejected = append(rejected, c.Approvals()...)
		}
	}
	if err := r.withdrawRoutes(ctx, conn, revoked, append(policy.ApprovalsIn(next.Text), rejected...)); err != nil {
		return err
	}
	return set(revoked.Overlapping(rejected))
}

func (r *Reconciler) withdrawRoutes(ctx context.Context, conn *access.Connection, revoked, kept policy.Approvals) error {
	nodes, err := conn.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		routes := slices.DeleteFunc(slices.Clone(node.ApprovedRoutes), func(route netip.Prefix) bool {
			return revoked.Cover(node, route) && !kept.Cover(node, route)
		})
		if len(routes) == len(node.ApprovedRoutes) {
			continue
		}
		if err := conn.ApproveRoutes(ctx, node.ID, routes); err != nil {
			return fmt.Errorf("withdrawing routes of node %s: %w", node.Name, err)
		}
		r.Recorder.Eventf(conn.Headscale, nil, corev1.EventTypeNormal, "RoutesWithdrawn", "Reconcile",
			"Withdrew the routes of node %s that the policy no longer approves", node.Name)
	}
	return nil
}
