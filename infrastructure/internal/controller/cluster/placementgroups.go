package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
)

// ensurePlacementGroups keeps as many groups as the machines need, and deletes the others once they are empty.
func (v *visit) ensurePlacementGroups(ctx context.Context) error {
	if err := v.project.Require(hcloud.KindPlacementGroup); err != nil {
		if len(v.hetzner.Spec.HCloudPlacementGroups)+len(v.hetzner.Status.HCloudPlacementGroups) == 0 {
			return nil // Any that is left over is deleted once the kind can be read.
		}
		return err
	}
	table := v.project.PlacementGroups()
	spare := v.ownPlacementGroups()
	var status []infrav1.PlacementGroupStatus
	var errs []error
	for i, spec := range v.hetzner.Spec.HCloudPlacementGroups {
		if slices.ContainsFunc(v.hetzner.Spec.HCloudPlacementGroups[:i], func(earlier infrav1.PlacementGroupSpec) bool { return earlier.Name == spec.Name }) {
			continue
		}
		needed := v.groupsNeeded(spec)
		for n := 1; n <= maxPlacementGroups; n++ {
			base := v.placementGroupName(spec.Name, n)
			group := pick(spare, v.placementGroupID(spec.Name, n), v.called(base))
			if group == nil {
				if n <= needed {
					errs = append(errs, v.note(createdEvent, pass.Outcome(v.project.CreatePlacementGroup(ctx, newMeta(v, table, base)))))
				}
				continue
			}
			if servers := v.project.Members(group); n <= needed || (spec.Overflow && len(servers) > 0) {
				spare = slices.DeleteFunc(spare, func(g *hcloud.PlacementGroup) bool { return g == group })
				status = append(status, infrav1.PlacementGroupStatus{ID: group.ID, Name: spec.Name, Servers: servers})
				errs = append(errs, ensureLabels(ctx, v, table, group))
			}
		}
	}
	v.hetzner.Status.HCloudPlacementGroups = status
	for _, group := range spare {
		if len(v.project.Members(group)) == 0 {
			errs = append(errs, v.note(deletedEvent, pass.Outcome(table.Delete(ctx, group))))
		}
	}
	return errors.Join(errs...)
}

// maxPlacementGroups is as many as Hetzner allows in a project.
const maxPlacementGroups = 50

func (v *visit) ownPlacementGroups() []*hcloud.PlacementGroup {
	return ours(v, v.project.PlacementGroups(), v.placementGroupIDs()...)
}

func (v *visit) placementGroupIDs() []int64 {
	ids := make([]int64, len(v.hetzner.Status.HCloudPlacementGroups))
	for i, status := range v.hetzner.Status.HCloudPlacementGroups {
		ids[i] = status.ID
	}
	return ids
}

func (v *visit) placementGroupName(name string, n int) string {
	if n == 1 {
		return v.hetzner.Name + "-" + name
	}
	return fmt.Sprintf("%s-%s.%d", v.hetzner.Name, name, n)
}

// placementGroupID returns the ID that status has for a first group, which finds it after a rename.
func (v *visit) placementGroupID(name string, n int) int64 {
	groups := slices.DeleteFunc(slices.Clone(v.hetzner.Status.HCloudPlacementGroups), func(s infrav1.PlacementGroupStatus) bool { return s.Name != name })
	if n > 1 || len(groups) != 1 {
		return 0
	}
	return groups[0].ID
}

func (v *visit) groupsNeeded(spec infrav1.PlacementGroupSpec) int {
	var machines int
	for _, member := range v.members {
		if machine, ok := member.Object.(*infrav1.HCloudMachine); ok && spec.Overflow && machine.Spec.PlacementGroupName == spec.Name {
			machines++
		}
	}
	return max(1, (machines+hcloud.ServersPerPlacementGroup-1)/hcloud.ServersPerPlacementGroup)
}
