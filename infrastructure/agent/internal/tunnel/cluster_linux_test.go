package tunnel

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
	"github.com/werft-capi/werft/test/netnstest"
)

const (
	echoPort = 7000
	// secret is in every message, so that a capture shows what was not encrypted.
	secret = "not for the underlay"
	// patience covers a few handshakes, which WireGuard repeats every five seconds.
	patience = 30 * time.Second
)

// Addresses outside the cluster.
var (
	website4   = netip.MustParseAddr("198.51.100.1")
	website6   = netip.MustParseAddr("2001:db8:ffff::1")
	natGateway = netip.MustParseAddr("198.51.100.2")
	// database is a server in the private network that is no member.
	database = netip.MustParseAddr("10.0.0.250")
)

// cluster is nodes with one pod each, between two routers: the internet, and a private network with a NAT gateway.
type cluster struct {
	t                 *testing.T
	settings          agentconfig.Settings
	internet, network netnstest.Namespace
	nodes             []*node
	added             int
}

// node is a member with its agent. Its kernel filters reverse paths strictly, unless the test says otherwise.
type node struct {
	agentconfig.Member
	host, pod netnstest.Namespace
	hostRoot  string
	agent     *agent
}

func (n *node) gateway(family int) netip.Addr { return n.PodCIDRs[family].Addr().Next() }
func (n *node) podIP(family int) netip.Addr   { return n.gateway(family).Next() }

// seenAs is the address at which other nodes' pods see the node.
func (n *node) seenAs(family int) netip.Addr {
	for _, address := range n.Addresses() {
		if address.Is4() == n.gateway(family).Is4() {
			return address
		}
	}
	return n.gateway(family)
}

// kind says how a node is connected.
type kind struct{ ipv4, ipv6, private, dedicated bool }

var (
	host        = kind{ipv4: true, ipv6: true, dedicated: true}
	cloud       = kind{ipv4: true, ipv6: true}
	cloudIPv6   = kind{ipv6: true}
	networked   = kind{ipv4: true, private: true}
	privateOnly = kind{private: true}
)

const forwarding = "echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding\n"

func newNamespace(t *testing.T, name string) netnstest.Namespace {
	t.Helper()
	namespace := netnstest.New(t, name)
	namespace.Shell(t, "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad")
	serveEcho(t, namespace, echoPort)
	return namespace
}

func newCluster(t *testing.T, settings agentconfig.Settings) *cluster {
	t.Helper()
	c := &cluster{t: t, settings: settings, internet: newNamespace(t, "internet"), network: newNamespace(t, "network")}
	c.internet.Shell(t, forwarding+fmt.Sprintf(`
		ip address add %[1]s dev lo; ip address add %[2]s dev lo
		ip link add name nat up type veth peer name uplink netns network; ip route add %[3]s dev nat
		nft 'add table ip hetzner; add chain ip hetzner firewall { type filter hook forward priority 0; }'`, website4, website6, natGateway))
	c.network.Shell(t, forwarding+fmt.Sprintf(`
		ip address add 10.0.0.1 dev lo; ip address add %[3]s dev lo
		ip address add %[2]s dev uplink; ip link set uplink up; ip route add default via %[1]s dev uplink onlink
		nft 'add table ip gateway; add chain ip gateway out { type nat hook postrouting priority 100; }
			add rule ip gateway out oifname uplink masquerade fully-random'`, website4, natGateway, database))
	return c
}

// add connects a node and its pod, and starts its agent. It does not call Ensure.
func (c *cluster) add(name string, k kind) *node {
	t := c.t
	t.Helper()
	c.added++
	n := &node{host: newNamespace(t, name), pod: newNamespace(t, name+"-pod"), hostRoot: t.TempDir()}
	n.NodeName, n.Dedicated = name, k.dedicated
	for _, r := range c.settings.PodRanges {
		format := map[bool]string{true: "10.0.%d.0/24", false: "fd00:10:0:%d::/64"}[r.Addr().Is4()]
		n.PodCIDRs = append(n.PodCIDRs, netip.MustParsePrefix(fmt.Sprintf(format, 128+c.added)))
	}
	n.host.Shell(t, forwarding+"echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
	if k.ipv4 || k.ipv6 {
		c.connectToInternet(n, k)
	}
	if k.private {
		c.connectToNetwork(n, k)
	}
	c.startPod(n)
	n.agent = startAgent(t, n.host, n.hostRoot)
	c.nodes = append(c.nodes, n)
	return n
}

func (c *cluster) connectToInternet(n *node, k kind) {
	router := fmt.Sprintf("ip link add name %[1]s up type veth peer name eth0 netns %[1]s; ip address add fe80::1/64 dev %[1]s\n", n.host)
	server := "ip link set eth0 up\n"
	if k.ipv4 {
		address := netip.MustParseAddr(fmt.Sprintf("203.0.113.%d", c.added))
		n.Public = append(n.Public, address)
		router += fmt.Sprintf("ip route add %s dev %s\n", address, n.host)
		server += fmt.Sprintf("ip address add %s dev eth0; ip route add default via %s dev eth0 onlink\n", address, website4)
	}
	if k.ipv6 {
		address := netip.MustParseAddr(fmt.Sprintf("2001:db8:%d::1", c.added))
		n.Public = append(n.Public, address)
		router += fmt.Sprintf("ip route add %s dev %s\n", address, n.host)
		server += fmt.Sprintf("ip address add %s dev eth0; ip -6 route add default via fe80::1 dev eth0\n", address)
	}
	if k.private {
		// Hetzner's firewall, with no port open.
		router += fmt.Sprintf("nft add rule ip hetzner firewall oifname %s ct state new drop\n", n.host)
	}
	c.internet.Shell(c.t, router)
	n.host.Shell(c.t, server)
}

func (c *cluster) connectToNetwork(n *node, k kind) {
	address := netip.MustParseAddr(fmt.Sprintf("10.0.0.%d", 1+c.added))
	n.Private = append(n.Private, address)
	router := fmt.Sprintf("ip link add name %[1]s up mtu 1450 type veth peer name eth1 mtu 1450 netns %[1]s; ip route add %[2]s dev %[1]s\n", n.host, address)
	server := fmt.Sprintf("ip address add %s dev eth1; ip link set eth1 up; ip route add 10.0.0.0/16 via 10.0.0.1 dev eth1 onlink\n", address)
	if c.settings.PodRoutes {
		router += fmt.Sprintf("ip route add %s via %s dev %s onlink\n", n.PodCIDRs[0], address, n.host)
	}
	if !k.ipv4 {
		server += "ip route add default via 10.0.0.1 dev eth1 onlink\n"
	}
	c.network.Shell(c.t, router)
	n.host.Shell(c.t, server)
}

// startPod does what the ptp plugin does. The pod has the MTU of one that is older than the tunnel.
func (c *cluster) startPod(n *node) {
	server := fmt.Sprintf("ip link add name veth0 up mtu 1450 type veth peer name eth0 mtu 1450 netns %s\n", n.pod)
	pod := "ip link set eth0 up\n"
	for family := range n.PodCIDRs {
		server += fmt.Sprintf("ip address add %s dev veth0; ip route add %s dev veth0\n", n.gateway(family), n.podIP(family))
		pod += fmt.Sprintf("ip address add %s dev eth0; ip route add default via %s dev eth0 onlink\n", n.podIP(family), n.gateway(family))
	}
	n.host.Shell(c.t, server)
	n.pod.Shell(c.t, pod)
}

func (c *cluster) remove(n *node) {
	c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
}

func (c *cluster) state(n *node) agentconfig.State {
	state := agentconfig.State{Settings: c.settings, PodCIDRs: n.PodCIDRs, Self: &n.Member}
	for _, other := range c.nodes {
		if other != n {
			state.Peers = append(state.Peers, other.Member)
		}
	}
	return state
}

func (c *cluster) ensure(n *node) outcome {
	c.t.Helper()
	return n.agent.ensure(c.t, c.state(n))
}

// settle runs all agents until they know each other's keys. Those that send keepalives come last, so that their first
// handshake is answered.
func (c *cluster) settle() {
	c.t.Helper()
	for _, n := range c.nodes {
		state := c.state(n)
		state.Peers = slices.Clone(state.Peers)
		for i := range state.Peers {
			if n.PublicKey == "" {
				state.Peers[i].PublicKey = ""
			}
		}
		n.PublicKey = n.agent.ensure(c.t, state).PublicKey
	}
	for _, private := range []bool{false, true} {
		for _, n := range c.nodes {
			if len(n.Private) > 0 == private {
				c.ensure(n)
			}
		}
	}
}

// serveEcho answers a TCP connection with a line that has its source, and then echoes. It echoes UDP too.
func serveEcho(t *testing.T, namespace netnstest.Namespace, port int) {
	t.Helper()
	namespace.Do(t, func() {
		for _, version := range []string{"4", "6"} {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp"+version, fmt.Sprint(":", port))
			require.NoError(t, err)
			packets, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp"+version, fmt.Sprint(":", port))
			require.NoError(t, err)
			t.Cleanup(func() { _, _ = listener.Close(), packets.Close() })
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					go func() {
						defer conn.Close()
						fmt.Fprintln(conn, conn.RemoteAddr())
						_, _ = io.Copy(conn, conn)
					}()
				}
			}()
			go func() {
				buffer := make([]byte, 1<<16)
				for n, from, err := packets.ReadFrom(buffer); err == nil; n, from, err = packets.ReadFrom(buffer) {
					_, _ = packets.WriteTo(buffer[:n], from)
				}
			}()
		}
	})
}

// connection is one to serveEcho.
type connection struct {
	net.Conn
	// source is the address that the server sees.
	source netip.Addr
}

func dial(t *testing.T, from netnstest.Namespace, dialer net.Dialer, to netip.AddrPort) connection {
	t.Helper()
	var conn net.Conn
	var err error
	dialer.Timeout = patience
	from.Do(t, func() { conn, err = dialer.DialContext(t.Context(), "tcp", to.String()) })
	require.NoError(t, err, "from %s", from)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err, "from %s", from)
	return connection{conn, netip.MustParseAddrPort(strings.TrimSpace(line)).Addr()}
}

func connect(t *testing.T, from netnstest.Namespace, to netip.Addr) connection {
	t.Helper()
	return dial(t, from, net.Dialer{}, netip.AddrPortFrom(to, echoPort))
}

// exchange sends several full packets each way.
func (c connection) exchange(t *testing.T) {
	t.Helper()
	message := bytes.Repeat([]byte(secret), 400)
	require.NoError(t, c.SetDeadline(time.Now().Add(patience)))
	_, err := c.Write(message)
	require.NoError(t, err)
	_, err = io.ReadFull(c, message)
	require.NoError(t, err)
}

// sourceSeen exchanges data with an address, and returns the source that its server saw.
func sourceSeen(t *testing.T, from netnstest.Namespace, to netip.Addr) netip.Addr {
	t.Helper()
	conn := connect(t, from, to)
	defer conn.Close()
	conn.exchange(t)
	return conn.source
}

// echoesPacket reports whether a UDP packet of that size, which may not be fragmented, comes back in time.
func echoesPacket(t *testing.T, from netnstest.Namespace, to netip.Addr, size int, timeout time.Duration) bool {
	t.Helper()
	level, option, headers := unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, 28
	if to.Is6() {
		level, option, headers = unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, 48
	}
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { assert.NoError(t, unix.SetsockoptInt(int(fd), level, option, unix.IP_PMTUDISC_DO)) })
	}}
	var conn net.Conn
	var err error
	from.Do(t, func() { conn, err = dialer.DialContext(t.Context(), "udp", netip.AddrPortFrom(to, echoPort).String()) })
	require.NoError(t, err)
	defer conn.Close()
	message := bytes.Repeat([]byte(secret), size)[:size-headers]
	require.NoError(t, conn.SetDeadline(time.Now().Add(timeout)))
	_, err = conn.Write(message)
	require.NoError(t, err)
	n, _ := conn.Read(message)
	return n == len(message)
}

// captured counts the packets that a router has seen.
type captured struct{ wireGuard, fragments, podAddresses, secrets int }

// capture watches all interfaces of a router. The function that it returns stops it.
func (c *cluster) capture(router netnstest.Namespace) func() captured {
	t := c.t
	t.Helper()
	var socket *os.File
	router.Do(t, func() {
		all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(all))
		require.NoError(t, err)
		socket = os.NewFile(uintptr(fd), "capture")
	})
	var seen captured
	var reading sync.WaitGroup
	reading.Go(func() {
		buffer := make([]byte, 1<<17)
		for n, err := socket.Read(buffer); err == nil; n, err = socket.Read(buffer) {
			seen.count(buffer[:n], c.settings.PodRanges)
		}
	})
	return func() captured {
		require.NoError(t, socket.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
		reading.Wait()
		require.NoError(t, socket.Close())
		return seen
	}
}

func (c *captured) count(packet []byte, podRanges []netip.Prefix) {
	var addresses, payload []byte
	var transport byte
	var fragment bool
	switch {
	case len(packet) >= 24 && packet[0] == 0x45:
		transport, addresses, payload = packet[9], packet[12:20], packet[20:]
		fragment = binary.BigEndian.Uint16(packet[6:])&0x3fff != 0
	case len(packet) >= 44 && packet[0]>>4 == 6:
		transport, addresses, payload = packet[6], packet[8:40], packet[40:]
		fragment = transport == unix.IPPROTO_FRAGMENT
	default:
		return
	}
	for raw := range slices.Chunk(addresses, len(addresses)/2) {
		address, _ := netip.AddrFromSlice(raw)
		if slices.ContainsFunc(podRanges, func(r netip.Prefix) bool { return r.Contains(address) }) {
			c.podAddresses++
		}
	}
	switch {
	case fragment:
		c.fragments++
	case bytes.Contains(payload, []byte(secret)):
		c.secrets++
	case transport == unix.IPPROTO_UDP && binary.BigEndian.Uint16(payload[2:]) == agentconfig.WireGuardPort:
		c.wireGuard++
	}
}

func assertOnlyWireGuard(t *testing.T, seen captured) {
	t.Helper()
	assert.Positive(t, seen.wireGuard)
	assert.Equal(t, captured{wireGuard: seen.wireGuard}, seen)
}

// watchKernel returns a function that counts the changes to addresses, routes, routing rules and nftables since its
// last call.
func watchKernel(t *testing.T, namespace netnstest.Namespace) func() int {
	t.Helper()
	var sockets []int
	namespace.Do(t, func() {
		for family, groups := range map[int][]int{
			unix.NETLINK_ROUTE:     {unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV6_RULE},
			unix.NETLINK_NETFILTER: {unix.NFNLGRP_NFTABLES},
		} {
			fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, family)
			require.NoError(t, err)
			t.Cleanup(func() { _ = unix.Close(fd) })
			address := &unix.SockaddrNetlink{Family: unix.AF_NETLINK}
			for _, group := range groups {
				address.Groups |= 1 << (group - 1)
			}
			require.NoError(t, unix.Bind(fd, address))
			sockets = append(sockets, fd)
		}
	})
	return func() (changes int) {
		buffer := make([]byte, 1<<16)
		for _, fd := range sockets {
			for _, err := unix.Read(fd, buffer); !errors.Is(err, unix.EAGAIN); _, err = unix.Read(fd, buffer) {
				require.NoError(t, err)
				// The kernel adds link-local routes up to a second after a link has come up.
				route := nl.DeserializeRtMsg(buffer[unix.SizeofNlMsghdr:])
				if binary.NativeEndian.Uint16(buffer[4:]) != unix.RTM_NEWROUTE || route.Family != unix.AF_INET6 || route.Protocol != unix.RTPROT_KERNEL {
					changes++
				}
			}
		}
		return changes
	}
}
