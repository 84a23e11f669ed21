package server

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestListOfferings(t *testing.T) {
	f := newFixture(t)
	for name, test := range map[string]struct {
		types     []string
		fallbacks []infrav1.Region
		zone      infrav1.NetworkZone
		available []string
		reason    string
	}{
		"locations come before types":       {types: []string{"cpx22", "cpx32"}, fallbacks: []infrav1.Region{"hel1"}, available: []string{"cpx22 fsn1", "cpx22 hel1", "cpx32 fsn1", "cpx32 hel1"}},
		"an unknown type is skipped":        {types: []string{"missing", "cpx32"}, available: []string{"cpx32 fsn1"}},
		"a type goes where it is offered":   {types: []string{"cpx11"}, fallbacks: []infrav1.Region{"ash"}, available: []string{"cpx11 ash"}},
		"a network keeps it in its zone":    {types: []string{"ccx13"}, fallbacks: []infrav1.Region{"ash"}, zone: "eu-central", available: []string{"ccx13 fsn1"}},
		"the first type says why none does": {types: []string{"missing", "cpx11"}, reason: infrav1.ServerTypeNotFoundReason},
		"architectures do not mix":          {types: []string{"cpx22", "cax11"}, reason: infrav1.InvalidConfigurationReason},
	} {
		t.Run(name, func(t *testing.T) {
			f.HCloudMachine.Spec = infrav1.HCloudMachineSpec{Type: test.types[0], FallbackTypes: test.types[1:], FallbackLocations: test.fallbacks}
			f.Hetzner.Spec.HCloudNetwork = infrav1.NetworkSpec{Enabled: test.zone != "", NetworkZone: test.zone}
			offerings, _, err := listOfferings(t.Context(), f.Scope)
			assert.Equal(t, cmp.Or(test.reason, clusterv1.ReadyReason), reasonOf(reconcile.Result{}, err))
			var available []string
			for _, o := range offerings {
				if o.unavailable == nil {
					available = append(available, o.serverType.Name+" "+o.location)
				}
			}
			assert.Equal(t, test.available, available)
		})
	}
}

func TestLocations(t *testing.T) {
	machine := &infrav1.HCloudMachine{Spec: infrav1.HCloudMachineSpec{FallbackLocations: []infrav1.Region{"fsn1", "hel1"}}}
	assert.Equal(t, []string{"nbg1"}, locations(machine, "NBG1", []infrav1.Region{"fsn1"}), "a failure domain has no fallback")
	assert.Equal(t, []string{"hel1", "fsn1"}, locations(machine, "", []infrav1.Region{"hel1"}), "no location comes twice")
	assert.Equal(t, []string{"fsn1", "hel1"}, locations(machine, "", nil))
	assert.Empty(t, locations(&infrav1.HCloudMachine{}, "", nil))
	assert.ElementsMatch(t, []string{"fsn1", "nbg1"}, locations(&infrav1.HCloudMachine{}, "", []infrav1.Region{"fsn1", "nbg1"}), "each region will do")

	chosen := sets.New[string]()
	for i := range 20 {
		machine.Name = "worker-" + strconv.Itoa(i)
		first := locations(machine, "", []infrav1.Region{"fsn1", "nbg1", "hel1"})[0]
		assert.Equal(t, first, locations(machine, "", []infrav1.Region{"hel1", "fsn1", "nbg1"})[0], "the order of the regions does not matter")
		chosen.Insert(first)
	}
	assert.Len(t, chosen, 3, "machines are spread")
}
