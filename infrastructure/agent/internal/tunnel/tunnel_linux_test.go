package tunnel

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
	"github.com/werft-capi/werft/test/netnstest"
)

// isolated runs the tests side by side, since they mostly wait.
func isolated(t *testing.T) bool {
	t.Helper()
	t.Parallel()
	return netnstest.Isolated(t)
}

func (n *node) keyPath() string {
	return filepath.Join(n.hostRoot, agentconfig.StateDir, "wireguard.key")
}

// assertTunnelled checks each kind of traffic from one node to another.
func (c *cluster) assertTunnelled(from, to *node) {
	t := c.t
	t.Helper()
	for family, cidr := range from.PodCIDRs {
		assert.Equal(t, from.podIP(family), sourceSeen(t, from.pod, to.podIP(family)), "%s to %s", from.pod, to.pod)
		assert.Equal(t, from.seenAs(family), sourceSeen(t, from.host, to.podIP(family)), "%s to %s", from.host, to.pod)
		for _, address := range to.Addresses() {
			if address.Is4() == cidr.Addr().Is4() {
				assert.Equal(t, from.podIP(family), sourceSeen(t, from.pod, address), "%s to %s", from.pod, address)
			}
		}
		assert.True(t, echoesPacket(t, from.pod, to.podIP(family), c.settings.TunnelMTU(), patience), "%s to %s", from.pod, to.pod)
	}
}

func (c *cluster) assertAllTunnelled() {
	c.t.Helper()
	for _, from := range c.nodes {
		for _, to := range c.nodes {
			if from != to {
				c.assertTunnelled(from, to)
			}
		}
	}
}

func TestNodesWithoutANetworkTunnelAllPodTraffic(t *testing.T) {
	for name, ranges := range map[string][]netip.Prefix{"IPv4": {podRange4}, "IPv6": {podRange6}, "DualStack": {podRange4, podRange6}} {
		t.Run(name, func(t *testing.T) {
			if !isolated(t) {
				return
			}
			c := newCluster(t, agentconfig.Settings{PodNetwork: true, Encrypt: true, PodRanges: ranges})
			a, b := c.add("a", host), c.add("b", cloud)
			c.add("c", cloudIPv6)
			c.settle()

			stop := c.capture(c.internet)
			c.assertAllTunnelled()
			assertOnlyWireGuard(t, stop())

			stop = c.capture(c.internet)
			for _, r := range ranges {
				website, public := website4, 0
				if r.Addr().Is6() {
					website, public = website6, 1
				}
				assert.Equal(t, a.Public[public], sourceSeen(t, a.pod, website), "masqueraded")
				assert.Equal(t, a.Public[public], sourceSeen(t, a.host, b.Public[public]), "etcd and the kubelets need no tunnel")
			}
			seen := stop()
			assert.Positive(t, seen.secrets, "the capture sees plain traffic")
			assert.Zero(t, seen.podAddresses)

			for _, n := range c.nodes {
				assert.Empty(t, c.ensure(n).Log, "settled")
			}
		})
	}
}

// olderMasquerading is what a node may have from its set-up, at the priority of set-up's table and of iptables.
const olderMasquerading = `nft 'add table ip werft
	add chain ip werft late { type nat hook postrouting priority 110; }
	add rule ip werft late ip saddr 10.0.128.0/17 ip daddr != 10.0.0.0/16 masquerade
	add chain ip werft usual { type nat hook postrouting priority 100; }
	add rule ip werft usual ip saddr 10.0.128.0/17 ip daddr != 10.0.0.0/16 masquerade'`

func TestAHostJoinsAndLeavesARoutedCluster(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, routedSettings)
	older, private := c.add("older", networked), c.add("private", privateOnly)
	older.host.Shell(t, olderMasquerading)
	c.settle()
	assertRouted := func() {
		t.Helper()
		stop := c.capture(c.network)
		for from, to := range map[*node]*node{older: private, private: older} {
			for _, address := range []netip.Addr{to.podIP(0), to.Private[0], database} {
				assert.Equal(t, from.podIP(0), sourceSeen(t, from.pod, address))
			}
		}
		assert.Positive(t, stop().secrets)
		assert.Equal(t, older.Public[0], sourceSeen(t, older.pod, website4))
		assert.Equal(t, natGateway, sourceSeen(t, private.pod, website4))
	}
	assertNoTunnel := func() {
		t.Helper()
		for _, n := range c.nodes {
			assert.Empty(t, n.PublicKey)
			assert.NoFileExists(t, n.keyPath())
			assert.NotRegexp(t, "werft-wg|5182[56]|525[456]", n.host.Shell(t, "ip link; ip rule"))
		}
	}
	assertNoTunnel()
	assertRouted()

	metal := c.add("metal", host)
	c.settle()
	stop := c.capture(c.internet)
	for _, n := range []*node{older, private} {
		// The host goes first, through Hetzner's firewall and the NAT gateway.
		c.assertTunnelled(metal, n)
		c.assertTunnelled(n, metal)
		assert.Equal(t, metal.gateway(0), sourceSeen(t, metal.host, n.Private[0]))
		bound := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(metal.Public[0], 0))}
		dial(t, metal.host, bound, netip.AddrPortFrom(n.Private[0], echoPort)).exchange(t)
	}
	assertOnlyWireGuard(t, stop())
	assertRouted()
	assert.Equal(t, metal.Public[0], sourceSeen(t, metal.pod, website4))
	for _, n := range c.nodes {
		assert.Empty(t, c.ensure(n).Log, "settled")
	}

	// The pods have an MTU of 1450, and TCP must not depend on ICMP to learn of the tunnel's.
	older.pod.Shell(t, "ip route flush cache")
	metal.pod.Shell(t, "ip route flush cache")
	raw, err := connect(t, older.pod, metal.podIP(0)).Conn.(*net.TCPConn).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) {
		mss, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG)
		assert.NoError(t, err)
		assert.LessOrEqual(t, mss, c.settings.TunnelMTU()-40)
	}))

	c.remove(metal)
	c.settle()
	assertNoTunnel()
	assertRouted()
}

func TestEncryptionIsTurnedOnAndOff(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, routedSettings)
	a, b := c.add("a", networked), c.add("b", privateOnly)
	a.host.Shell(t, olderMasquerading)
	c.settle()
	lasting := connect(t, a.pod, b.podIP(0))
	lasting.exchange(t)

	c.settings.Encrypt = true
	c.settle()
	stop := c.capture(c.network)
	lasting.exchange(t)
	c.assertAllTunnelled()
	assertOnlyWireGuard(t, stop())
	assert.Equal(t, a.Private[0], sourceSeen(t, a.host, b.Private[0]))
	assert.Equal(t, a.podIP(0), sourceSeen(t, a.pod, database))

	c.settings.Encrypt = false
	c.settle()
	stop = c.capture(c.network)
	lasting.exchange(t)
	seen := stop()
	assert.Positive(t, seen.secrets)
	assert.Zero(t, seen.wireGuard)
}

func TestANetworkWithoutPodRoutesSeesNoPodAddress(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, agentconfig.Settings{PodNetwork: true, Encrypt: true, PodRanges: []netip.Prefix{podRange4}, Network: networkRange})
	a := c.add("a", networked)
	c.add("b", networked)
	c.settle()
	stop := c.capture(c.network)
	c.assertAllTunnelled()
	assert.Equal(t, a.Private[0], sourceSeen(t, a.pod, database))
	assert.Zero(t, stop().podAddresses)
}

// serve does what kube-proxy does for a Service with one endpoint, whose NodePorts are 30000, and 30001 with the
// traffic policy Local.
func (n *node) serve(t *testing.T, clusterIP, endpoint netip.Addr) {
	t.Helper()
	n.host.Shell(t, fmt.Sprintf(`nft 'add table ip kube-proxy; flush table ip kube-proxy; table ip kube-proxy {
		chain services {
			ip daddr %[1]s ip saddr != %[3]s meta mark set 0x4000
			ip daddr %[1]s meta l4proto tcp dnat to %[2]s:%[4]d
			fib daddr type local tcp dport 30000 meta mark set 0x4000
			fib daddr type local tcp dport { 30000, 30001 } dnat to %[2]s:%[4]d
		}
		chain in { type nat hook prerouting priority -100; jump services; }
		chain local { type nat hook output priority -100; jump services; }
		chain out { type nat hook postrouting priority 100; meta mark 0x4000 meta mark set 0 masquerade fully-random; }
	}'`, clusterIP, endpoint, podRange4, echoPort))
}

func TestServicesWorkAcrossTheTunnel(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, routedSettings)
	a, b, controlPlane := c.add("a", host), c.add("b", host), c.add("cp", networked)
	c.settle()
	clusterIP := netip.MustParseAddr("10.96.0.1")
	source := func(from netnstest.Namespace, to netip.Addr, port uint16) netip.Addr {
		t.Helper()
		conn := dial(t, from, net.Dialer{}, netip.AddrPortFrom(to, port))
		conn.exchange(t)
		return conn.source
	}

	for _, endpoint := range []netip.Addr{controlPlane.Private[0], controlPlane.podIP(0), b.podIP(0)} {
		a.serve(t, clusterIP, endpoint)
		assert.Equal(t, a.podIP(0), source(a.pod, clusterIP, 443), "a pod to %s", endpoint)
		node := a.seenAs(0)
		if endpoint == controlPlane.Private[0] {
			node = a.gateway(0)
		}
		assert.Equal(t, node, source(a.host, clusterIP, 443), "the node to %s", endpoint)
		assert.Equal(t, node, source(c.internet, a.Public[0], 30000), "a stranger to %s", endpoint)
		assert.Equal(t, node, source(b.pod, a.Public[0], 30000), "a peer's pod to %s", endpoint)
	}

	a.serve(t, clusterIP, a.podIP(0))
	assert.Equal(t, website4, source(c.internet, a.Public[0], 30001))
	assert.Equal(t, b.podIP(0), source(b.pod, a.Public[0], 30001))
	// The request comes directly and the reply through the tunnel, so the server's side must not be strict.
	a.host.Shell(t, "echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter")
	assert.Equal(t, b.Public[0], source(b.host, a.Public[0], 30001))
}

func TestAServiceGetsAroundAControlPlaneWhoseAgentHasNotStarted(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, routedSettings)
	worker, running := c.add("worker", host), c.add("running", networked)
	c.settle()
	joiner := c.add("joiner", networked)
	running.ControlPlane, joiner.ControlPlane = true, true
	c.ensure(worker)

	// kube-proxy chooses an endpoint at random. This chooses the joiner first.
	clusterIP := netip.MustParseAddr("10.96.0.1")
	worker.host.Shell(t, fmt.Sprintf(`nft 'table ip kube-proxy {
		chain services { ip daddr %s dnat to numgen inc mod 2 map { 0 : %s, 1 : %s }; }
		chain in { type nat hook prerouting priority -100; jump services; }
		chain local { type nat hook output priority -100; jump services; }
	}'`, clusterIP, joiner.Private[0], running.Private[0]))
	connect(t, worker.pod, clusterIP).exchange(t)
	connect(t, worker.host, clusterIP).exchange(t)

	c.settle()
	c.assertTunnelled(worker, joiner)
}

func TestARestartChangesNothingAndLeaksNothing(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a, b := c.add("a", cloud), c.add("b", cloud)
	c.settle()
	lasting := connect(t, b.pod, a.podIP(0))
	changes, stop := watchKernel(t, a.host), c.capture(c.internet)

	for _, end := range []func(){func() { a.agent.stop(t) }, func() { a.agent.kill() }} {
		end()
		// These arrive only with the kernel's WireGuard.
		for _, to := range []netip.Addr{b.podIP(0), b.podIP(1), b.Public[0], b.Public[1]} {
			echoesPacket(t, a.pod, to, 200, 50*time.Millisecond)
		}
		a.agent = startAgent(t, a.host, a.hostRoot)
		assert.Equal(t, a.PublicKey, c.ensure(a).PublicKey)
		started := time.Now()
		lasting.exchange(t)
		assert.Less(t, time.Since(started), 14*time.Second, "the peer must not wait for its session to time out")
	}
	assertOnlyWireGuard(t, stop())
	assert.Zero(t, changes())
}

func TestPeersReachARebootedNodeAtOnce(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a, b := c.add("a", cloud), c.add("b", cloud)
	c.settle()
	lasting := connect(t, b.pod, a.podIP(0))

	a.agent.kill()
	a.host.Shell(t, "ip link del werft-wg")
	a.agent = startAgent(t, a.host, a.hostRoot)
	c.ensure(a)
	started := time.Now()
	lasting.exchange(t)
	assert.Less(t, time.Since(started), 14*time.Second, "the peer must not wait for its session to time out")

	settled := c.ensure(a)
	assert.Empty(t, settled.Log)
	assert.Zero(t, settled.peer(b.PublicKey).PersistentKeepaliveInterval)
}

func TestPeersComeChangeAndGo(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a, b := c.add("a", cloud), c.add("b", cloud)
	c.settle()
	c.assertTunnelled(a, b)
	session := c.ensure(a).peer(b.PublicKey).LastHandshakeTime
	require.NotZero(t, session)

	joiner := c.add("joiner", cloud)
	assertDropped := func(addresses ...netip.Addr) {
		t.Helper()
		stop := c.capture(c.internet)
		for _, to := range addresses {
			assert.False(t, echoesPacket(t, a.pod, to, 200, 50*time.Millisecond), to)
		}
		assert.Zero(t, stop().secrets)
	}
	assertDropped(joiner.podIP(0), joiner.podIP(1))
	c.ensure(a)
	assertDropped(joiner.Public...)
	c.settle()
	c.assertTunnelled(a, joiner)

	firstKey := joiner.PublicKey
	require.NoError(t, os.WriteFile(joiner.keyPath(), []byte("damaged"), 0o600))
	c.settle()
	assert.NotEqual(t, firstKey, joiner.PublicKey)
	assert.Nil(t, c.ensure(a).peer(firstKey))
	c.assertTunnelled(a, joiner)

	c.remove(joiner)
	out := c.ensure(a)
	assertDropped(joiner.podIP(0))
	assert.Equal(t, a.Public[0], sourceSeen(t, a.pod, joiner.Public[0]), "it is a stranger now")
	require.Len(t, out.Peers, 1)
	assert.Equal(t, session, out.peer(b.PublicKey).LastHandshakeTime)
}

func TestEnsureRepairs(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a, b := c.add("a", cloud), c.add("b", cloud)
	c.settle()
	describe := func() string {
		return a.host.Shell(t, `(ip route show table all proto static; ip rule; ip -6 rule; ip -oneline address show werft-wg scope global | cut -d: -f2-
			ip link show werft-wg | grep -o 'mtu [0-9]*'; cat /proc/sys/net/ipv4/conf/werft-wg/rp_filter; nft list ruleset) | sed 's/ linkdown//' | sort`)
	}
	want := describe()
	for _, damage := range []string{
		"nft flush ruleset", "nft flush chain inet werft-pods masquerade-pods",
		"ip rule del priority 5255; ip -6 rule del priority 5255", "ip route flush table 51825", "ip address flush werft-wg",
		// This is what an agent without the rules for SSH leaves.
		"for v in 4 6; do ip -$v rule del priority 5254; ip -$v rule del priority 5256; done; nft flush chain inet werft-pods mark-replies",
		"ip rule del priority 5256",
		"ip route add 192.0.2.0/24 dev werft-wg proto static; ip address add 192.0.2.1 dev werft-wg",
		"ip link set werft-wg down mtu 1300; echo 1 >/proc/sys/net/ipv4/conf/werft-wg/rp_filter", "ip link del werft-wg",
	} {
		a.host.Shell(t, damage)
		c.ensure(a)
		assert.Equal(t, want, describe(), damage)
	}
	c.assertTunnelled(a, b)
}

func TestATakenPortIsReportedAndLeaksNothing(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a, b := c.add("a", cloud), c.add("b", cloud)
	var squatter net.PacketConn
	var err error
	a.host.Do(t, func() {
		squatter, err = new(net.ListenConfig).ListenPacket(t.Context(), "udp4", fmt.Sprint(":", agentconfig.WireGuardPort))
	})
	require.NoError(t, err)
	for range 2 {
		assert.Contains(t, a.agent.try(t, c.state(a)).Error, "UDP port 51825")
	}
	stop := c.capture(c.internet)
	assert.False(t, echoesPacket(t, a.pod, b.podIP(0), 200, 50*time.Millisecond))
	assert.Zero(t, stop().secrets)

	require.NoError(t, squatter.Close())
	c.settle()
	c.assertTunnelled(b, a)
}

func TestANodeThatIsNoMemberKeepsWhatItHas(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, routedSettings)
	a, b := c.add("a", host), c.add("b", host)
	outsider := c.state(a)
	outsider.Self = nil
	a.agent.ensure(t, outsider)
	assert.NotContains(t, a.host.Shell(t, "ip link"), linkName)
	assert.Equal(t, a.Public[0], sourceSeen(t, a.pod, website4))

	c.settle()
	changes := watchKernel(t, a.host)
	assert.Equal(t, a.PublicKey, a.agent.ensure(t, outsider).PublicKey)
	assert.Zero(t, changes())
	c.assertTunnelled(a, b)
}

func TestAnOwnCNIIsLeftAlone(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, agentconfig.Settings{PodRanges: []netip.Prefix{podRange4}})
	a := c.add("a", host)
	c.add("b", host)
	assert.Zero(t, c.ensure(a))
	assert.NotContains(t, a.host.Shell(t, "ip link; nft list ruleset"), "werft")
	assert.NoDirExists(t, filepath.Join(a.hostRoot, agentconfig.StateDir))
}

func TestTheKeyIsPrivate(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a := c.add("a", cloud)
	require.NoError(t, os.MkdirAll(filepath.Dir(a.keyPath()), 0o700))
	require.NoError(t, os.WriteFile(a.keyPath(), nil, 0o644))
	out := c.ensure(a)
	key, err := os.ReadFile(a.keyPath())
	require.NoError(t, err)
	info, err := os.Stat(a.keyPath())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Contains(t, fmt.Sprint(out.Log), out.PublicKey)
	assert.NotContains(t, fmt.Sprint(out), strings.TrimSpace(string(key)))
}

// The rules are those that tailscaled and werft-mesh keep on a node.
func TestTheMeshKeepsItsTraffic(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, encryptedSettings)
	a, b := c.add("a", cloud), c.add("b", cloud)
	a.host.Shell(t, `ip link add name tailscale0 up type veth; ip route add 10.1.0.0/16 dev tailscale0 table 52
		ip rule add priority 5210 fwmark 0x80000/0xff0000 lookup main
		ip rule add priority 5250 fwmark 0x80000/0xff0000 unreachable
		ip rule add priority 5270 lookup 52; ip rule add priority 5271 nop
		ip rule add priority 5260 to 10.0.128.0/17 goto 5271; ip rule add priority 5266 goto 5271
		ip rule add priority 5262 to 10.1.0.0/16 lookup 52; ip rule add priority 5264 to 10.1.0.0/16 unreachable`)
	c.settle()
	c.assertAllTunnelled()
	assert.Contains(t, a.host.Shell(t, fmt.Sprintf("ip route get 10.1.0.5 from %s iif veth0", a.podIP(0))), "dev tailscale0")
	assert.Contains(t, a.host.Shell(t, fmt.Sprintf("ip route get %s from %s mark 0x80000", b.Public[0], a.gateway(0))), "dev eth0")
}

func TestAJoinAmongThousandsChangesOnlyThatPeer(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, agentconfig.Settings{PodNetwork: true, Encrypt: true, PodRanges: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}})
	a := c.add("a", cloud)
	state := c.state(a)
	join := func(i int) {
		state.Peers = append(state.Peers, agentconfig.Member{
			Public:    []netip.Addr{netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)})},
			PodCIDRs:  []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 16 + byte(i>>8), byte(i), 0}), 24)},
			PublicKey: testKey(i).String(),
		})
	}
	for i := range 3000 {
		join(i + 1)
	}
	require.Len(t, a.agent.ensure(t, state).Peers, 3000)
	changes := watchKernel(t, a.host)
	assert.Empty(t, a.agent.ensure(t, state).Log)
	assert.Zero(t, changes())

	join(3001)
	assert.Contains(t, fmt.Sprint(a.agent.ensure(t, state).Log), `"peers"=3001 "changedPeers"=1`)
	assert.Equal(t, 1, changes(), "one route")
}

func TestTheNodesFirewallPassesWhatTheTunnelSends(t *testing.T) {
	if !isolated(t) {
		return
	}
	c := newCluster(t, routedSettings)
	c.settings.Firewall = &agentconfig.Firewall{}
	a, b, metal := c.add("a", networked), c.add("b", privateOnly), c.add("metal", host)
	a.ControlPlane = true
	for _, encrypt := range []bool{false, true, false} {
		c.settings.Encrypt = encrypt
		c.settle()
		for _, n := range []*node{a, b} {
			c.assertTunnelled(metal, n)
			c.assertTunnelled(n, metal)
			assert.Equal(t, metal.gateway(0), sourceSeen(t, metal.host, n.Private[0]))
			assert.Equal(t, n.podIP(0), sourceSeen(t, n.pod, database))
		}
		assert.Equal(t, a.podIP(0), sourceSeen(t, a.pod, b.podIP(0)))
		assert.Equal(t, b.podIP(0), sourceSeen(t, b.pod, a.Private[0]))
		assert.Equal(t, metal.Public[0], sourceSeen(t, metal.pod, website4))
		assert.Equal(t, natGateway, sourceSeen(t, b.pod, website4))
	}
}
