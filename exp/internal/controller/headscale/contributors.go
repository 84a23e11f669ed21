package headscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/controller/frame"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/exp/internal/problem"
)

// contributor is an object that adds to a policy, and the condition in which it learns the outcome.
type contributor struct {
	policy.Contribution
	object    frame.Object
	condition string
	// objection, if set, is our own reason to leave it out.
	objection string
}

func (r *Reconciler) contributors(ctx context.Context, h client.ObjectKey) ([]contributor, error) {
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
			all = append(all, contributor{policy.ForApprover(approver), approver, meshv1.ReadyCondition, intrusion(approver, members)})
		}
	}
	for _, member := range members {
		if member.DeletionTimestamp.IsZero() {
			all = append(all, contributor{policy.ForMember(member, membership.Peers(member, members)), member, meshv1.PolicyAppliedCondition, ""})
		}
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
		outcome := common
		if objection := cmp.Or(c.objection, objections[c.Source]); objection != "" {
			outcome = problem.New(meshv1.PolicyRejectedReason,
				"left out of the policy until you correct it or spec.policy of its Headscale, which declares the tags: %s", objection)
		}
		errs = append(errs, r.ReportOn(ctx, c.object, c.condition, outcome))
	}
	return errors.Join(errs...)
}
