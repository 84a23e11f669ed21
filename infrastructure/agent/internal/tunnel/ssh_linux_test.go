package tunnel

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
)

const customSSHPort = 2222

// addSSHServer adds a node that echoes on port 22 and on customSSHPort, as does its pod.
func (c *cluster) addSSHServer(name string, k kind) *node {
	c.t.Helper()
	n := c.add(name, k)
	n.SSHPorts = []int{customSSHPort}
	for _, port := range []int{22, customSSHPort} {
		serveEcho(c.t, n.host, port)
		serveEcho(c.t, n.pod, port)
	}
	return n
}

// assertSSHSource checks the source that both SSH ports of an address see of a node's pod.
func assertSSHSource(t *testing.T, want netip.Addr, from *node, to netip.Addr) {
	t.Helper()
	for _, port := range []uint16{22, customSSHPort} {
		conn := dial(t, from.pod, net.Dialer{}, netip.AddrPortFrom(to, port))
		conn.exchange(t)
		assert.Equal(t, want, conn.source, "%s to port %d of %s", from.pod, port, to)
	}
}

func TestPodsReachSSHWhateverAPeerRuns(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	c.settings.Firewall = &agentconfig.Firewall{}
	manager := c.add("manager", cloud)
	c.settle()
	metal := c.addSSHServer("metal", host)
	metal.ControlPlane = true
	assertOnlySSH := func() {
		t.Helper()
		for family, address := range metal.Public {
			assertSSHSource(t, manager.Public[family], manager, address)
		}
		stop := c.capture(c.internet)
		for _, address := range metal.Public {
			for network, port := range map[string]uint16{"tcp": echoPort, "udp": 22} {
				manager.pod.Do(t, func() {
					dialer := net.Dialer{Timeout: 100 * time.Millisecond}
					conn, err := dialer.DialContext(t.Context(), network, netip.AddrPortFrom(address, port).String())
					require.Equal(t, network == "udp", err == nil, "%s: %v", network, err)
					if err == nil {
						_, err = conn.Write([]byte(secret))
						require.NoError(t, err)
						require.NoError(t, conn.Close())
					}
				})
			}
		}
		seen := stop()
		assert.Zero(t, seen.secrets)
		assert.Zero(t, seen.podAddresses)
	}

	// The host is claimed, and has no key.
	c.ensure(manager)
	assertOnlySSH()

	c.settle()
	c.assertAllTunnelled()
	for family, address := range metal.Public {
		assertSSHSource(t, manager.Public[family], manager, address)
	}

	// It runs the rescue system, and its key is still listed.
	metal.agent.kill()
	metal.host.Shell(t, "ip link del werft-wg; nft flush ruleset")
	assertOnlySSH()

	c.remove(metal)
	c.ensure(manager)
	assert.NotContains(t, manager.host.Shell(t, "ip rule; ip -6 rule"), fmt.Sprint(customSSHPort))
}

func TestSSHToPodsAndPrivateAddressesStaysInTheTunnel(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, routedSettings)
	c.settings.Encrypt = true
	a, b := c.add("a", networked), c.addSSHServer("b", networked)
	c.settle()
	stop := c.capture(c.network)
	assertSSHSource(t, a.podIP(0), a, b.Private[0])
	assertSSHSource(t, a.podIP(0), a, b.podIP(0))
	assertOnlyWireGuard(t, stop())
}

func TestRepliesToAnSSHPortStayInTheTunnel(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a, b := c.add("a", cloud), c.add("b", host)
	b.SSHPorts = []int{customSSHPort}
	c.settle()
	// The node's source NAT can choose this port by chance.
	b.host.Shell(t, fmt.Sprintf(`nft 'table inet chance { chain out { type nat hook postrouting priority 90
		tcp dport %d snat ip to %s:%[4]d; tcp dport %[1]d snat ip6 to [%[3]s]:%[4]d; }; }'`, echoPort, b.Public[0], b.Public[1], customSSHPort))
	stop := c.capture(c.internet)
	for family, address := range b.Public {
		assert.Equal(t, address, sourceSeen(t, b.host, a.podIP(family)))
	}
	assertOnlyWireGuard(t, stop())
}
