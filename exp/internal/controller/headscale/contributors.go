package headscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/internal/reconcile"
)

// contributor is an object that adds to a policy, and the condition in which it learns the outcome.
type contributor struct {
	parts     []policy.Contribution
	object    frame.Object
	condition string
	// objection, if set, is our own reason to leave it out.
	objection string
}

func (r *Reconciler) contributors(ctx context.Context, h client.ObjectKey, owner policy.Owner) ([]contributor, error) {
	approvers, err := frame.Dependents[*meshv1.HeadscaleAutoApprover](ctx, r.Client, &meshv1.HeadscaleAutoApproverList{}, h)
	if err != nil {
		return nil, err
	}
	members, err := frame.Dependents[*meshv1.ClusterMeshMember](ctx, r.Client, &meshv1.ClusterMeshMemberList{}, h)
	if err != nil {
		return nil, err
	}
	var all []contributor
	for _, approver := range approvers {
		if approver.DeletionTimestamp.IsZero() {
			all = append(all, contributor{[]policy.Contribution{policy.ForApprover(approver)}, approver, meshv1.ReadyCondition, intrusion(approver, members)})
		}
	}
	// A pair is the business of the member that came later, so that a newcomer leaves the others ready.
	slices.SortFunc(members, func(a, b *meshv1.ClusterMeshMember) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i, member := range members {
		if !member.DeletionTimestamp.IsZero() {
			continue
		}
		var pairs []policy.Contribution
		for _, peer := range membership.Peers(member, members[:i]) {
			pairs = append(pairs, policy.ForPair(owner, member, peer), policy.ForPair(owner, peer, member))
		}
		all = append(all,
			contributor{pairs, member, meshv1.PeersGrantedCondition, ""},
			contributor{[]policy.Contribution{policy.ForMember(owner, member)}, member, meshv1.PolicyAppliedCondition, ""})
	}
	return all, nil
}

// intrusion objects to an approver that would let other nodes draw a member's traffic.
func intrusion(approver *meshv1.HeadscaleAutoApprover, members []*meshv1.ClusterMeshMember) string {
	for _, member := range members {
		if route := membership.OverlappingRoute(approver, member.Spec.PodCIDRs); route != "" {
			return fmt.Sprintf("route %s overlaps the pod CIDR of Cluster %s", route, member.Name)
		}
	}
	return ""
}

// report gives every contributor the common failure, or else the server's objection to its own part.
func (r *Reconciler) report(ctx context.Context, contributors []contributor, common error, objections map[string]string) error {
	var errs []error
	for _, c := range contributors {
		if !r.Handles(c.object) {
			continue
		}
		errs = append(errs, r.ReportOn(ctx, c.object, c.condition, cmp.Or(c.rejection(objections), common)))
	}
	return errors.Join(errs...)
}

// rejection says why the first of c's parts that is left out is so.
func (c contributor) rejection(objections map[string]string) error {
	for _, part := range c.parts {
		if objection := cmp.Or(c.objection, objections[part.Source]); objection != "" {
			return reconcile.Waitf(meshv1.PolicyRejectedReason,
				"%s is left out of the policy until you correct it or spec.policy of the Headscale, which declares tags and tests: %s", part.Source, objection)
		}
	}
	return nil
}
