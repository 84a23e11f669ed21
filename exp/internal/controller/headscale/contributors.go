package headscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/membership"
	"github.com/werft-capi/werft/exp/internal/policy"
	"github.com/werft-capi/werft/exp/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
)

// contributor is an object that adds to a Headscale's policy.
type contributor struct {
	object meshv1.Object
	// parts are keyed by the type of the object's condition that reports on them.
	parts map[string][]policy.Contribution
	// rejection, if set, is our own reason to leave all parts out.
	rejection string
}

// contributors returns the approvers and members that name a Headscale and are not being deleted.
func (r *Reconciler) contributors(ctx context.Context, h client.ObjectKey, owner policy.Owner) ([]contributor, error) {
	approvers, err := runner.Dependents[*meshv1.HeadscaleAutoApprover](ctx, r.Client, &meshv1.HeadscaleAutoApproverList{}, h)
	if err != nil {
		return nil, err
	}
	members, err := runner.Dependents[*meshv1.ClusterMeshMember](ctx, r.Client, &meshv1.ClusterMeshMemberList{}, h)
	if err != nil {
		return nil, err
	}
	var all []contributor
	for _, approver := range approvers {
		if approver.DeletionTimestamp.IsZero() {
			parts := map[string][]policy.Contribution{meshv1.ReadyCondition: {policy.ForApprover(approver)}}
			all = append(all, contributor{approver, parts, overlapWithMembers(approver, members)})
		}
	}
	// The grants between two members are reported on the younger, so that a new member leaves the others ready.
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
		parts := map[string][]policy.Contribution{meshv1.PeersGrantedCondition: pairs, meshv1.PolicyAppliedCondition: {policy.ForMember(owner, member)}}
		all = append(all, contributor{object: member, parts: parts})
	}
	return all, nil
}

// overlapWithMembers returns why an approver would let other nodes draw a member's traffic, or "".
func overlapWithMembers(approver *meshv1.HeadscaleAutoApprover, members []*meshv1.ClusterMeshMember) string {
	for _, member := range members {
		if route := membership.OverlappingRoute(approver, member.Spec.PodCIDRs); route != "" {
			return fmt.Sprintf("route %s overlaps the pod CIDR of Cluster %s", route, member.Name)
		}
	}
	return ""
}

// report saves each contributor's conditions: why a part of its own is rejected, or else common, which may be nil.
func (r *Reconciler) report(ctx context.Context, contributors []contributor, common error, rejections map[string]string) error {
	var errs []error
	for _, c := range contributors {
		outcomes := map[string]error{}
		for conditionType := range c.parts {
			outcomes[conditionType] = cmp.Or(c.rejectionError(conditionType, rejections), common)
		}
		if r.InShard(c.object) {
			errs = append(errs, r.SaveConditions(ctrl.LoggerInto(ctx, ctrl.LoggerFrom(ctx, "contributor", klog.KObj(c.object))), c.object, outcomes))
		}
	}
	return errors.Join(errs...)
}

// rejectionError returns a WaitError for the first of a condition's parts that is left out of the policy, or nil.
func (c contributor) rejectionError(conditionType string, rejections map[string]string) error {
	for _, part := range c.parts[conditionType] {
		if rejection := cmp.Or(c.rejection, rejections[part.Source]); rejection != "" {
			return reconcile.Waitf(meshv1.PolicyRejectedReason,
				"%s is left out of the policy until you correct it or spec.policy of the Headscale, which declares tags and tests: %s", part.Source, rejection)
		}
	}
	return nil
}
