package resource

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/internal/reconcile"
)

func found(name string, recognition Recognition, clusters ...string) Found {
	labels := hcloud.Labels{infrav1.OwnerLabel: "id"}
	for _, cluster := range clusters {
		labelling.MarkCluster(labels, cluster)
	}
	return Found{Meta: &hcloud.Meta{Name: name, Labels: labels}, Recognition: recognition}
}

func TestClustersWithOneOwnerIDAreToldApart(t *testing.T) {
	for name, test := range map[string]struct{ own, foreign []Found }{
		"by the cluster's label":                {[]Found{found("a", Unexpected, "demo")}, []Found{found("b", InUse, "other")}},
		"with two labels, by the name":          {[]Found{found("demo-a", CannotTell, "demo", "other")}, []Found{found("other-a", CannotTell, "demo", "other")}},
		"one expected name claims all unmarked": {[]Found{found("a", Unexpected), found("b", Expected), found("c", CannotTell)}, nil},
		"without one, they are another's":       {[]Found{found("a", Expected, "demo")}, []Found{found("b", Unexpected), found("c", CannotTell)}},
		"names that say nothing are no doubt":   {[]Found{found("a", Expected, "demo"), found("c", CannotTell)}, nil},
		"another's resource has no say":         {nil, []Found{found("a", Expected, "other"), found("b", Unexpected)}},
	} {
		t.Run(name, func(t *testing.T) {
			owner := Owner{ID: "id", ClusterName: "demo"}
			own, foreign := owner.partition(slices.Concat(test.own, test.foreign))
			assert.Equal(t, test.own, own)
			assert.Equal(t, test.foreign, foreign)
			for _, f := range slices.Concat(own, foreign) {
				assert.Equal(t, slices.Contains(own, f), owner.Made(f.Meta), f.Name)
			}
		})
	}
}

func TestOwnershipNeedsTheOwnerLabelAndTheRole(t *testing.T) {
	set := NewSet[*hcloud.Meta](&Scope{Owner: Owner{ID: "id", ClusterName: "demo"}}, nil, infrav1.ControlPlaneLoadBalancerRole)
	owns := func(labels hcloud.Labels) bool { return set.Owns(&hcloud.Meta{Name: "demo", Labels: labels}) }
	assert.True(t, owns(hcloud.Labels{infrav1.OwnerLabel: "id", infrav1.RoleLabel: "control-plane"}))
	assert.True(t, owns(hcloud.Labels{infrav1.OwnerLabel: "id"}))
	assert.False(t, owns(hcloud.Labels{infrav1.OwnerLabel: "id", infrav1.RoleLabel: "service"}))
	assert.False(t, owns(hcloud.Labels{infrav1.OwnerLabel: "other"}))
	assert.False(t, owns(hcloud.Labels{infrav1.UsedByLabel: "id", "caph-cluster-demo": "owned"}))
	assert.False(t, Owner{}.Made(&hcloud.Meta{}), "a cluster without an ID has made nothing")
}

func TestPickGoesByIDAndThenByName(t *testing.T) {
	owner := Owner{ID: "id"}
	items := []*hcloud.Meta{{ID: 1, Name: "other"}, {ID: 2, Name: "demo" + Suffix("id")}, {ID: 3, Name: "renamed"}}
	assert.Same(t, items[2], Pick(items, 3, owner.Names("demo")...))
	assert.Same(t, items[1], Pick(items, 9, owner.Names("demo")...))
	assert.Same(t, items[0], Pick(items, 0))
	assert.Nil(t, Pick(items, 0, "missing"))
}

func TestUnusedConditionOnlyShowsAFault(t *testing.T) {
	const conditionType = infrav1.FirewallsReadyCondition
	s := &Scope{Hetzner: &infrav1.HetznerCluster{}}
	reason := func(result reconcile.Result, err error) string {
		_, _ = s.Report(conditionType, false, result, err)
		return conditions.GetReason(s.Hetzner, conditionType)
	}
	pending := reconcile.InProgress(infrav1.WaitingForHetznerReason, "", 0)
	assert.Empty(t, reason(pending, nil))
	assert.Equal(t, infrav1.InUseReason, reason(pending, reconcile.Waitf(infrav1.InUseReason, "in use")))
	assert.Equal(t, infrav1.WaitingForHetznerReason, reason(pending, nil), "it stays until the work has ended")
	assert.Empty(t, reason(reconcile.Result{}, nil))
}
