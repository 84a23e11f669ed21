package network

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
)

func routes(texts []string) (parsed []hcloud.Route) {
	for _, text := range texts {
		destination, gateway, _ := strings.Cut(text, " via ")
		parsed = append(parsed, hcloud.Route{Destination: netip.MustParsePrefix(destination), Gateway: netip.MustParseAddr(gateway)})
	}
	return parsed
}

type list = []string

func TestPlanRoutes(t *testing.T) {
	const pods, moved, wide, nat = "10.0.1.0/24 via 10.0.0.2", "10.0.1.0/24 via 10.0.0.3", "10.0.0.0/20 via 10.0.0.9", "0.0.0.0/0 via 10.0.0.9"
	for name, test := range map[string]struct {
		have, ours, want    list
		own                 bool
		add, remove, record list
		conflicts           int
	}{
		"a route is recorded before it is added":        {want: list{pods}, add: list{pods}, record: list{pods}},
		"ours stays on record until it is seen gone":    {have: list{pods}, ours: list{pods}, remove: list{pods}, record: list{pods}},
		"ours leaves the record once it is gone":        {ours: list{pods}},
		"ours that is wanted is only recorded":          {have: list{pods}, ours: list{pods}, want: list{pods}, record: list{pods}},
		"a stranger's stays, even in our network":       {have: list{wide}, own: true},
		"a default route is in nobody's way":            {have: list{nat}, want: list{pods}, add: list{pods}, record: list{pods}},
		"a reused pod CIDR goes before it comes":        {have: list{pods}, ours: list{pods}, want: list{moved}, remove: list{pods}, record: list{pods}},
		"one in the way is drift in our network":        {have: list{wide}, want: list{pods}, own: true, remove: list{wide}, record: list{wide}},
		"one in the way is a conflict in the user's":    {have: list{wide}, want: list{pods}, conflicts: 1},
		"the user's own equal route never becomes ours": {have: list{nat}, want: list{nat}},
	} {
		t.Run(name, func(t *testing.T) {
			plan := planRoutes(&hcloud.Network{Routes: routes(test.have)}, routes(test.want), routes(test.ours), test.own)
			assert.Equal(t, routes(test.add), plan.add)
			assert.Equal(t, routes(test.remove), plan.remove)
			var recorded list
			for _, route := range plan.record {
				recorded = append(recorded, route.Destination+" via "+route.Gateway)
			}
			assert.Equal(t, test.record, recorded)
			assert.Len(t, plan.conflicts, test.conflicts)
		})
	}
}

var (
	podRange = []netip.Prefix{netip.MustParsePrefix("10.0.128.0/17")}
	shared   = &hcloud.Network{Range: netip.MustParsePrefix("10.0.0.0/16"), Subnets: []hcloud.Subnet{{Range: netip.MustParsePrefix("10.0.0.0/24"), Zone: "eu-central"}}}
)

func TestNodeGetsRoutesOnlyInsideThePodRangeAndToOurServers(t *testing.T) {
	nodes := []corev1.Node{
		{Spec: corev1.NodeSpec{ProviderID: "hcloud://1", PodCIDRs: list{"10.0.128.0/24", "0.0.0.0/0", "10.0.0.0/24", "fd00::/64", "junk"}}},
		{Spec: corev1.NodeSpec{ProviderID: "hcloud://2", PodCIDRs: list{"10.0.129.0/24"}}},
	}
	assert.Equal(t, routes(list{"10.0.128.0/24 via 10.0.0.2"}), nodeRoutes(nodes, nil, map[string]netip.Addr{"hcloud://1": netip.MustParseAddr("10.0.0.2")}, podRange))
}

func TestPodRouteWithoutANode(t *testing.T) {
	const route = "10.0.128.0/24 via 10.0.0.2"
	server := []netip.Addr{netip.MustParseAddr("10.0.0.2")}
	for name, test := range map[string]struct {
		want             list
		servers, orphans []netip.Addr
		kept             bool
	}{
		"stays while its server does":            {servers: server, kept: true},
		"goes with its server":                   {},
		"goes once its Node has another CIDR":    {want: list{"10.0.129.0/24 via 10.0.0.2"}, servers: server},
		"gives way to a Node with its CIDR":      {want: list{"10.0.128.0/24 via 10.0.0.3"}, servers: server},
		"does not give way if it is an orphan's": {want: list{"10.0.128.0/24 via 10.0.0.3"}, servers: server, orphans: server, kept: true},
	} {
		assert.Equal(t, test.kept, len(keptRoutes(routes(list{route}), routes(test.want), test.servers, test.orphans, podRange)) == 1, name)
	}
}

func TestBlackholesAreOnlyPodRoutesToNoServer(t *testing.T) {
	have := routes(list{"10.0.128.0/24 via 10.0.0.2", "10.0.129.0/24 via 10.0.0.3", "10.0.64.0/24 via 10.0.0.3", "0.0.0.0/0 via 10.0.0.3"})
	assert.Equal(t, have[1:2], blackholeRoutes(have, []netip.Addr{netip.MustParseAddr("10.0.0.2")}, podRange))
}

func TestPodRangeHasToBeRoutable(t *testing.T) {
	ranges, err := podRanges(list{"fd00::/48", "10.0.128.0/17"}, shared)
	require.NoError(t, err)
	assert.Equal(t, podRange, ranges)
	for block, complaint := range map[string]string{"192.168.0.0/16": "lies outside", "10.0.0.0/17": "overlaps the subnet", "fd00::/48": "needs an IPv4"} {
		_, err := podRanges(list{block}, shared)
		assert.ErrorContains(t, err, complaint)
	}
}

func TestSubnetConflict(t *testing.T) {
	conflict := func(cidr, zone string) string {
		return subnetConflict(shared, hcloud.Subnet{Range: netip.MustParsePrefix(cidr), Zone: zone})
	}
	assert.Empty(t, conflict("10.0.1.0/24", "eu-central"))
	assert.Equal(t, "its range is 10.0.0.0/16", conflict("10.1.0.0/24", "eu-central"))
	assert.Equal(t, "it lies in eu-central", conflict("10.0.1.0/24", "us-east"))
	assert.Equal(t, "it has the subnet 10.0.0.0/24", conflict("10.0.0.0/23", "eu-central"))
}
