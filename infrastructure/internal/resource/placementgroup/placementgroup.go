// Package placementgroup keeps the groups of a cluster's spec.hcloudPlacementGroups.
package placementgroup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Kind is the cluster's placement groups.
var Kind = resource.Kind{
	Name:        hcloud.KindPlacementGroup,
	Conditions:  []string{infrav1.PlacementGroupsReadyCondition},
	DeleteAfter: []hcloud.Kind{hcloud.KindServer},
	KnownIDs:    func(c *infrav1.HetznerCluster, _ infrav1.Record) []int64 { return statusIDs(c) },
	New: func(s *resource.Scope) resource.Manager {
		return manager{resource.NewSet(s, s.Project.PlacementGroups(), infrav1.MachinePlacementGroupRole)}
	},
}

// maxGroups is as many as Hetzner allows in a project.
const maxGroups = 50

type manager struct {
	resource.Set[*hcloud.PlacementGroup]
}

func (m manager) Ensure(ctx context.Context) (reconcile.Result, error) {
	result, err := m.ensure(ctx)
	return m.Report(infrav1.PlacementGroupsReadyCondition, len(m.Hetzner.Spec.HCloudPlacementGroups) > 0, result, err)
}

// ensure keeps as many groups as the machines need, and deletes the others once they are empty.
func (m manager) ensure(ctx context.Context) (reconcile.Result, error) {
	specs, before := m.Hetzner.Spec.HCloudPlacementGroups, m.Hetzner.Status.HCloudPlacementGroups
	if err := m.Project.Require(hcloud.KindPlacementGroup); err != nil {
		if len(specs)+len(before) == 0 {
			err = nil // Any that is left over is deleted once the kind can be read.
		}
		return reconcile.Result{}, err
	}
	spare := m.Own(statusIDs(m.Hetzner)...)
	var status []infrav1.PlacementGroupStatus
	var results reconcile.Results
	for i, spec := range specs {
		if slices.ContainsFunc(specs[:i], func(earlier infrav1.PlacementGroupSpec) bool { return earlier.Name == spec.Name }) {
			continue
		}
		needed := groupsNeeded(spec, m.Machines)
		for n := 1; n <= maxGroups; n++ {
			base := groupName(m.Hetzner.Name, spec.Name, n)
			group := resource.Pick(spare, knownID(before, spec.Name, n), m.Owner.Names(base)...)
			if group == nil {
				if n <= needed {
					results.Add(m.Created(m.Project.CreatePlacementGroup(ctx, m.NewMeta(base))))
				}
			} else if servers := m.Project.Members(group); n <= needed || (spec.Overflow && len(servers) > 0) {
				spare = slices.DeleteFunc(spare, func(g *hcloud.PlacementGroup) bool { return g == group })
				status = append(status, infrav1.PlacementGroupStatus{ID: group.ID, Name: spec.Name, Servers: servers})
				results.Add(m.EnsureLabels(ctx, group))
			}
		}
	}
	m.Hetzner.Status.HCloudPlacementGroups = status
	for _, group := range slices.DeleteFunc(spare, func(g *hcloud.PlacementGroup) bool { return len(m.Project.Members(g)) > 0 }) {
		results.Add(m.Deleted(m.Table.Delete(ctx, group)))
	}
	return results.Get()
}

func (m manager) Delete(ctx context.Context) (reconcile.Result, error) {
	return resource.DeleteUnused(ctx, m.Set, slices.Concat(m.Own(statusIDs(m.Hetzner)...), m.OtherRoles())...)
}

func (m manager) Recognize(meta *hcloud.Meta) resource.Recognition {
	named := func(spec infrav1.PlacementGroupSpec) bool {
		return strings.HasPrefix(resource.BaseName(meta)+".", groupName(m.Hetzner.Name, spec.Name, 1)+".")
	}
	if slices.ContainsFunc(m.Hetzner.Spec.HCloudPlacementGroups, named) || slices.Contains(statusIDs(m.Hetzner), meta.ID) {
		return resource.Expected
	}
	return resource.Unexpected
}

func statusIDs(c *infrav1.HetznerCluster) (ids []int64) {
	for _, group := range c.Status.HCloudPlacementGroups {
		ids = append(ids, group.ID)
	}
	return ids
}

// groupName returns the name of the nth group for an entry of the spec. Overflow groups end in .2, .3 and so on.
func groupName(clusterName, name string, n int) string {
	if n == 1 {
		return clusterName + "-" + name
	}
	return fmt.Sprintf("%s-%s.%d", clusterName, name, n)
}

// knownID returns the ID that status has for a first and only group, which finds it after a rename, or zero.
func knownID(status []infrav1.PlacementGroupStatus, name string, n int) int64 {
	groups := slices.DeleteFunc(slices.Clone(status), func(s infrav1.PlacementGroupStatus) bool { return s.Name != name })
	if n > 1 || len(groups) != 1 {
		return 0
	}
	return groups[0].ID
}

func groupsNeeded(spec infrav1.PlacementGroupSpec, machines []machineindex.Machine) int {
	var members int
	for _, machine := range machines {
		if cloud, ok := machine.Object.(*infrav1.HCloudMachine); ok && spec.Overflow && cloud.Spec.PlacementGroupName == spec.Name {
			members++
		}
	}
	return max(1, (members+hcloud.ServersPerPlacementGroup-1)/hcloud.ServersPerPlacementGroup)
}
