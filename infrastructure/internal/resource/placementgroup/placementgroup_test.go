package placementgroup

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
)

func TestOnlyOverflowAddsGroups(t *testing.T) {
	machines := func(n int, group string) []machineindex.Machine {
		return slices.Repeat([]machineindex.Machine{{Object: &infrav1.HCloudMachine{Spec: infrav1.HCloudMachineSpec{PlacementGroupName: group}}}}, n)
	}
	overflow := infrav1.PlacementGroupSpec{Name: "a", Overflow: true}
	assert.Equal(t, 1, groupsNeeded(overflow, nil))
	assert.Equal(t, 1, groupsNeeded(overflow, append(machines(10, "a"), machines(5, "b")...)))
	assert.Equal(t, 2, groupsNeeded(overflow, machines(11, "a")))
	assert.Equal(t, 1, groupsNeeded(infrav1.PlacementGroupSpec{Name: "a"}, machines(11, "a")))
}

func TestGroupIsRecognizedByNameOrStatus(t *testing.T) {
	c := &infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Name: "demo"}}
	c.Spec.HCloudPlacementGroups = []infrav1.PlacementGroupSpec{{Name: "a"}}
	c.Status.HCloudPlacementGroups = []infrav1.PlacementGroupStatus{{ID: 7}}
	m := manager{resource.Set[*hcloud.PlacementGroup]{Scope: &resource.Scope{Hetzner: c}}}
	for name, want := range map[string]resource.Recognition{
		"demo-a": resource.Expected, "demo-a.2": resource.Expected, "demo-a" + resource.Suffix("id"): resource.Expected,
		"demo-ab": resource.Unexpected, "other-a": resource.Unexpected,
	} {
		assert.Equal(t, want, m.Recognize(&hcloud.Meta{Name: name, Labels: hcloud.Labels{infrav1.OwnerLabel: "id"}}), name)
	}
	assert.Equal(t, resource.Expected, m.Recognize(&hcloud.Meta{ID: 7, Name: "renamed"}))
}
