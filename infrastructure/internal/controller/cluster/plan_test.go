package cluster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
)

func TestPlanRoutes(t *testing.T) {
	const pods, moved, wide, nat = "10.0.1.0/24 via 10.0.0.2", "10.0.1.0/24 via 10.0.0.3", "10.0.0.0/20 via 10.0.0.9", "0.0.0.0/0 via 10.0.0.9"
	routes := func(texts []string) (parsed []hcloud.Route) {
		for _, text := range texts {
			route, ok := parseRoute(text)
			assert.True(t, ok)
			parsed = append(parsed, route)
		}
		return parsed
	}
	type list = []string
	for name, test := range map[string]struct {
		have, recorded, want list
		own                  bool
		add, remove, record  list
		conflicts            int
	}{
		"a route is recorded before it is added":        {want: list{pods}, add: list{pods}, record: list{pods}},
		"ours stays on record until it is seen gone":    {have: list{pods}, recorded: list{pods}, remove: list{pods}, record: list{pods}},
		"ours leaves the record once it is gone":        {recorded: list{pods}},
		"a stranger's stays, even in our network":       {have: list{wide}, own: true},
		"a default route is in nobody's way":            {have: list{nat}, want: list{pods}, add: list{pods}, record: list{pods}},
		"a reused pod CIDR goes before it comes":        {have: list{pods}, recorded: list{pods}, want: list{moved}, remove: list{pods}, record: list{pods}},
		"one in the way is drift in our network":        {have: list{wide}, want: list{pods}, own: true, remove: list{wide}, record: list{wide}},
		"one in the way is a conflict in the user's":    {have: list{wide}, want: list{pods}, conflicts: 1},
		"the user's own equal route never becomes ours": {have: list{nat}, want: list{nat}},
	} {
		t.Run(name, func(t *testing.T) {
			recorded := func(r hcloud.Route) bool { return slices.Contains(test.recorded, r.String()) }
			plan := planRoutes(&hcloud.Network{Routes: routes(test.have)}, routes(test.want), recorded, test.own)
			assert.Equal(t, routes(test.add), plan.add)
			assert.Equal(t, routes(test.remove), plan.remove)
			assert.Equal(t, test.record, plan.record)
			assert.Len(t, plan.conflicts, test.conflicts)
		})
	}
}

func TestChooseTargets(t *testing.T) {
	starting, healthy, leaving := standing{}, standing{Healthy: true}, standing{Leaving: true, Healthy: true}
	for name, test := range map[string]struct {
		machines []standing
		// on and want are indexes into machines.
		on, want []int64
		cautious bool
	}{
		"the first joins at once":                  {machines: []standing{starting}, cautious: true, want: []int64{0}},
		"a further one waits under a TCP check":    {machines: []standing{healthy, starting}, on: []int64{0}, cautious: true, want: []int64{0}},
		"a further one joins under an HTTP check":  {machines: []standing{healthy, starting}, on: []int64{0}, want: []int64{0, 1}},
		"one that turns unhealthy is Hetzner's":    {machines: []standing{healthy, starting}, on: []int64{0, 1}, cautious: true, want: []int64{0, 1}},
		"a leaving one goes":                       {machines: []standing{leaving, healthy}, on: []int64{0, 1}, want: []int64{1}},
		"a leaving one stays until another serves": {machines: []standing{leaving, starting}, on: []int64{0}, cautious: true, want: []int64{0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			targets := func(indexes ...int64) (list []hcloud.Target) {
				for _, i := range indexes {
					list = append(list, hcloud.Target{ServerID: 100 + i})
				}
				return list
			}
			var candidates []candidate
			for i, machine := range test.machines {
				candidates = append(candidates, candidate{standing: machine, targets: targets(int64(i))})
			}
			assert.Equal(t, targets(test.want...), chooseTargets(&hcloud.LoadBalancer{Targets: targets(test.on...)}, candidates, test.cautious))
		})
	}
}
