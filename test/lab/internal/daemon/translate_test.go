package daemon

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/lab/internal/fabric"
)

func TestAServerGetsTheRulesOfItsOwnFirewalls(t *testing.T) {
	firewall := func(id int64, rules ...hetznersim.FirewallRule) hetznersim.Firewall {
		return hetznersim.Firewall{Meta: hetznersim.Meta{ID: id}, Rules: rules}
	}
	firewalls := []hetznersim.Firewall{
		firewall(1),
		firewall(2, hetznersim.FirewallRule{Direction: "in", Protocol: "tcp", Port: "22"}, hetznersim.FirewallRule{Direction: "in", Protocol: "udp", Port: "any"}),
		firewall(3, hetznersim.FirewallRule{Direction: "out", Protocol: "tcp", Port: "80-65535"}),
	}
	with := func(ids ...int64) *fabric.Firewall {
		return serverWiring(hetznersim.Server{Firewalls: ids}, firewalls).Firewall
	}
	assert.Nil(t, with(), "no firewall is open")
	assert.Equal(t, &fabric.Firewall{}, with(1), "an empty one is closed")
	assert.Equal(t, []fabric.Rule{
		{Protocol: "tcp", FirstPort: 22, LastPort: 22}, {Protocol: "udp"}, {Outbound: true, Protocol: "tcp", FirstPort: 80, LastPort: 65535},
	}, with(2, 3).Rules)
}

func TestOnlyAddressesThatAreSwitchedOnAreWired(t *testing.T) {
	ipv6Only := serverWiring(hetznersim.Server{Meta: hetznersim.Meta{ID: 7}, IPv6: netip.MustParsePrefix("2001:db8:1:2::/64")}, nil)
	assert.Equal(t, fabric.Public{
		IPv6: netip.MustParsePrefix("2001:db8:1:2::1/64"), SharedIPv4: netip.MustParseAddr("100.64.0.7"), MAC: [6]byte{0x96, 0, 0, 0, 0, 7},
	}, ipv6Only.Public)
	assert.Zero(t, serverWiring(hetznersim.Server{}, nil).Public)

	private := balancerWiring(hetznersim.LoadBalancer{
		IPv4: netip.MustParseAddr("198.18.0.2"), PrivateNets: []hetznersim.PrivateNet{{Network: 1, IP: netip.MustParseAddr("10.0.0.2")}},
	})
	assert.Zero(t, private.Public)
	assert.Equal(t, "10.0.0.2", firstAddress(private))
}
