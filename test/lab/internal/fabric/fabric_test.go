package fabric

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func TestRoutingTable(t *testing.T) {
	members := map[int]Attachment{
		2: {Address: addr("10.0.0.2")},
		3: {Address: addr("10.0.0.3"), Aliases: []netip.Addr{addr("10.0.0.30")}},
	}
	network := Network{Range: prefix("10.0.0.0/16"), Routes: []Route{
		{Destination: prefix("10.0.128.0/24"), Gateway: addr("10.0.0.2")},
		{Destination: prefix("0.0.0.0/0"), Gateway: addr("10.0.0.30")},
		{Destination: prefix("10.0.129.0/24"), Gateway: addr("10.0.0.9")},
	}}
	first, second := hop{link: 2, via: addr("10.0.0.2")}, hop{link: 3, via: addr("10.0.0.3")}
	assert.Equal(t, map[netip.Prefix]hop{
		prefix("10.0.0.2/32"): first, prefix("10.0.128.0/24"): first,
		prefix("10.0.0.3/32"): second, prefix("10.0.0.30/32"): second, prefix("0.0.0.0/0"): second,
	}, routingTable(network, members), "a route to nobody is left out")
	assert.Equal(t, addr("10.0.0.1"), network.gateway())
}

func TestRuleset(t *testing.T) {
	render := func(rules ...Rule) string { return strings.Join(ruleset("port1", &Firewall{Rules: rules}), "\n") }

	assert.Equal(t, []string{"add table inet port1", "delete table inet port1"}, ruleset("port1", nil))

	closed := render()
	assert.True(t, strings.HasSuffix(closed, "postrouting drop"), "no rules let nothing in")
	assert.Contains(t, closed, "ct state established,related accept")
	assert.NotContains(t, closed, "prerouting", "and everything out")

	anywhere := []netip.Prefix{prefix("0.0.0.0/0"), prefix("::/0")}
	open := render(
		Rule{Protocol: "icmp", Peers: anywhere},
		Rule{Protocol: "tcp", FirstPort: 22, LastPort: 22, Peers: []netip.Prefix{prefix("192.0.2.7/24")}},
		Rule{Outbound: true, Protocol: "udp", FirstPort: 50, LastPort: 60, Peers: anywhere[:1]},
	)
	for _, rule := range []string{
		"postrouting ip saddr 0.0.0.0/0 meta l4proto 1 accept",
		"postrouting ip6 saddr ::/0 meta l4proto 58 accept",
		"postrouting ip saddr 192.0.2.0/24 meta l4proto 6 th dport 22 accept",
		"prerouting ip daddr 0.0.0.0/0 meta l4proto 17 th dport 50-60 accept",
		"prerouting ip daddr " + metadata4.String() + " accept",
		"prerouting ip6 daddr " + metadata6.String() + " accept",
		"prerouting drop",
	} {
		assert.Contains(t, open, rule)
	}
}
