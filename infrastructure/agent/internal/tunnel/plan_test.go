package tunnel

import (
	"encoding/binary"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
)

var (
	podRange4    = netip.MustParsePrefix("10.0.128.0/17")
	podRange6    = netip.MustParsePrefix("fd00:10::/48")
	networkRange = netip.MustParsePrefix("10.0.0.0/16")

	routedSettings    = agentconfig.Settings{PodNetwork: true, PodRanges: []netip.Prefix{podRange4}, Network: networkRange, PodRoutes: true}
	encryptedSettings = agentconfig.Settings{PodNetwork: true, PodRanges: []netip.Prefix{podRange4, podRange6}, Encrypt: true}
)

func testKey(i int) (key wgtypes.Key) {
	binary.BigEndian.PutUint32(key[8:], uint32(i))
	return key
}

// prefixes takes an address for a prefix of its full length.
func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			parsed = append(parsed, single(address))
		} else {
			parsed = append(parsed, netip.MustParsePrefix(text))
		}
	}
	return parsed
}

// server returns a cloud server with the given addresses and pod CIDRs.
func server(texts ...string) (member agentconfig.Member) {
	for _, prefix := range prefixes(texts...) {
		switch {
		case !prefix.IsSingleIP():
			member.PodCIDRs = append(member.PodCIDRs, prefix)
		case prefix.Addr().IsPrivate():
			member.Private = append(member.Private, prefix.Addr())
		default:
			member.Public = append(member.Public, prefix.Addr())
		}
	}
	return member
}

func dedicated(texts ...string) agentconfig.Member {
	member := server(texts...)
	member.Dedicated = true
	return member
}

func stateOf(settings agentconfig.Settings, self agentconfig.Member, peers ...agentconfig.Member) agentconfig.State {
	return agentconfig.State{Settings: settings, PodCIDRs: self.PodCIDRs, Self: &self, Peers: peers}
}

func TestPlanRouting(t *testing.T) {
	gateway := prefixes("10.0.128.1")
	for name, test := range map[string]struct {
		state agentconfig.State
		want  routing
	}{
		"a routed node routes only its tunnelled peers": {
			stateOf(routedSettings, server("10.0.0.2", "10.0.128.0/24"), server("10.0.0.3", "10.0.129.0/24"), dedicated("203.0.113.3", "192.168.0.3", "10.0.130.0/24")),
			routing{gateway, prefixes("10.0.130.0/24", "192.168.0.3"), prefixes("203.0.113.3"), nil},
		},
		"a host routes the pod range and the network's members": {
			stateOf(routedSettings, dedicated("203.0.113.1", "10.0.128.0/24"), server("10.0.0.3", "203.0.113.3", "10.0.129.0/24")),
			routing{gateway, prefixes("10.0.0.3", "10.0.128.0/17"), prefixes("203.0.113.3"), nil},
		},
		"hosts on a vSwitch reach each other directly": {
			stateOf(routedSettings, dedicated("192.168.0.1", "10.0.128.0/24"), dedicated("192.168.0.2"), server("10.0.0.3")),
			routing{gateway, prefixes("10.0.0.3", "10.0.128.0/17"), prefixes("192.168.0.2"), prefixes("192.168.0.2")},
		},
		"dual stack": {
			stateOf(encryptedSettings, server("10.0.128.0/24", "fd00:10:0:1::/64"), server("203.0.113.3", "2001:db8::3")),
			routing{prefixes("10.0.128.1", "fd00:10:0:1::1"), prefixes("10.0.128.0/17", "fd00:10::/48"), prefixes("203.0.113.3", "2001:db8::3"), nil},
		},
		"a family without pods is left alone": {
			stateOf(encryptedSettings, server("10.0.128.0/24"), server("203.0.113.3", "2001:db8::3")),
			routing{gateway, prefixes("10.0.128.0/17"), prefixes("203.0.113.3"), nil},
		},
		"a node without pod CIDRs routes nothing": {stateOf(encryptedSettings, server(), server("203.0.113.3")), routing{}},
		"the node's own address and pod CIDRs outside the range are no peer's": {
			stateOf(routedSettings, server("10.0.0.2", "203.0.113.1", "10.0.128.0/24"), dedicated("203.0.113.1", "0.0.0.0/0", "10.0.0.0/24", "10.0.128.0/25")),
			routing{addresses: gateway},
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, test.want, planRouting(test.state)) })
	}
}

func TestSSHPortsAreThoseThatARuleCanMatch(t *testing.T) {
	a, b := dedicated("203.0.113.2"), dedicated("203.0.113.3")
	a.SSHPorts, b.SSHPorts = []int{2223, 2222}, []int{2222, 0, 65535, 70000}
	assert.Equal(t, []uint16{22, 2222, 2223}, sshPorts(stateOf(routedSettings, server("10.0.0.2"), a, b)))
}

func TestPlanPath(t *testing.T) {
	const own4, own6, peer4, peer6 = "203.0.113.1", "2001:db8::1", "203.0.113.2", "2001:db8::2"
	for name, test := range map[string]struct {
		self, peer agentconfig.Member
		endpoint   string
		keepalive  bool
	}{
		"both in the network":           {server("10.0.0.2", own4), server("10.0.0.3", peer4), "10.0.0.3", false},
		"IPv4 comes first":              {server(own6, own4), server(peer6, peer4), peer4, false},
		"only IPv6 is shared":           {server(own6), dedicated(peer4, peer6), peer6, false},
		"no family is shared":           {server(own6), dedicated(peer4), "", false},
		"behind Hetzner's firewall":     {server("10.0.0.2", own4), dedicated(peer4), peer4, true},
		"to one behind that firewall":   {dedicated(own4), server("10.0.0.3", peer4), peer4, false},
		"behind NAT":                    {server("10.0.0.2"), dedicated(peer4, peer6), peer4, true},
		"to one behind NAT":             {dedicated(own4), server("10.0.0.3"), "", false},
		"a vSwitch has a small MTU":     {server("10.0.0.2", own4), dedicated("10.0.1.2", peer4), peer4, true},
		"a vSwitch is better than NAT":  {server("10.0.0.2"), dedicated("10.0.1.2", peer4), "10.0.1.2", false},
		"another network is not shared": {server("192.168.0.1", own4), server("192.168.0.2", peer4), peer4, false},
	} {
		t.Run(name, func(t *testing.T) {
			var want peer
			if test.endpoint != "" {
				want.endpoint = netip.AddrPortFrom(netip.MustParseAddr(test.endpoint), agentconfig.WireGuardPort)
			}
			if test.keepalive {
				want.keepalive = keepaliveInterval
			}
			assert.Equal(t, &want, planPath(stateOf(routedSettings, test.self), test.peer))
		})
	}
}

func withKey(key string, member agentconfig.Member) agentconfig.Member {
	member.PublicKey = key
	return member
}

func TestPlanPeersLeavesOutUnusableKeys(t *testing.T) {
	own, key := testKey(1), testKey(2)
	peers := planPeers(stateOf(routedSettings, server("10.0.0.2", "10.0.128.0/24"),
		withKey(key.String(), dedicated("203.0.113.2", "2001:db8::2", "10.0.129.0/24", "0.0.0.0/0")),
		withKey(key.String(), dedicated("203.0.113.3")),
		withKey(own.String(), dedicated("203.0.113.4")),
		withKey("no key", dedicated("203.0.113.5")),
		dedicated("203.0.113.6"),
		withKey(testKey(3).String(), server("10.0.0.3")),
	), own)
	assert.Equal(t, map[wgtypes.Key]*peer{key: {
		endpoint: netip.MustParseAddrPort("203.0.113.2:51825"), keepalive: keepaliveInterval,
		allowedIPs: prefixes("10.0.129.0/24", "203.0.113.2", "2001:db8::2"),
	}}, peers)
}
