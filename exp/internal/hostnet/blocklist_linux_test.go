package hostnet

import (
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/werft-capi/werft/exp/internal/tailscaled"
)

// attach makes a network namespace behind a link of the node, and returns a socket on each of its addresses, which
// are of one /24. The node is the gateway, at .1.
func attach(t *testing.T, link string, addresses ...string) (sockets []*net.UDPConn) {
	t.Helper()
	node, err := netns.Get()
	require.NoError(t, err)
	gateway := net.ParseIP(addresses[0]).Mask(net.CIDRMask(24, 32))
	gateway[3] = 1
	configure := func(name string, ips ...net.IP) {
		device, err := netlink.LinkByName(name)
		require.NoError(t, err)
		for _, ip := range ips {
			require.NoError(t, netlink.AddrAdd(device, &netlink.Addr{IPNet: &net.IPNet{IP: ip, Mask: net.CIDRMask(24, 32)}}))
		}
		require.NoError(t, netlink.LinkSetUp(device))
	}

	far, err := netns.New()
	require.NoError(t, err)
	require.NoError(t, netns.Set(node))
	require.NoError(t, netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: link}, PeerName: "eth0", PeerNamespace: netlink.NsFd(far)}))
	configure(link, gateway)
	require.NoError(t, netns.Set(far))
	for _, address := range addresses {
		configure("eth0", net.ParseIP(address))
		socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(address)})
		require.NoError(t, err)
		sockets = append(sockets, socket)
	}
	require.NoError(t, netlink.RouteAdd(&netlink.Route{Gw: gateway}))
	require.NoError(t, netns.Set(node))
	return sockets
}

func send(t *testing.T, from, to *net.UDPConn, text string) {
	t.Helper()
	_, err := from.WriteTo([]byte(text), to.LocalAddr())
	require.NoError(t, err)
}

func receive(t *testing.T, socket *net.UDPConn) string {
	t.Helper()
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
	buffer := make([]byte, 100)
	n, err := socket.Read(buffer)
	require.NoError(t, err)
	return string(buffer[:n])
}

// A packet counts as dropped if one that was sent after it arrives first.
func TestTheKernelDropsNewConnectionsOfBlockedAddresses(t *testing.T) {
	if !isolated(t) {
		return
	}
	runtime.LockOSThread()
	require.NoError(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600))
	remote := attach(t, tailscaled.Interface, "10.2.0.2", "10.2.0.3", "10.2.0.4")
	source, destination, other := remote[0], remote[1], remote[2]
	pod := attach(t, "pod", "10.1.0.2")[0]

	from := []netip.Addr{netip.MustParseAddr("fd00::2")}
	for addr := netip.MustParseAddr("10.3.0.0"); len(from) < 20_000; addr = addr.Next() {
		from = append(from, addr)
	}
	from, to := append(from, netip.MustParseAddr("10.2.0.2")), []netip.Addr{netip.MustParseAddr("10.2.0.3")}
	filter := &Blocklist{Table: "blocked"}
	require.NoError(t, filter.Ensure(from, to))
	conn := &nftables.Conn{}
	conn.FlushRuleset()
	require.NoError(t, conn.Flush())
	require.NoError(t, filter.Ensure(from, to), "it puts back what was flushed")

	send(t, source, pod, "blocked")
	send(t, other, pod, "not listed")
	assert.Equal(t, "not listed", receive(t, pod))

	t.Log("each address is blocked in one direction, and replies pass")
	send(t, pod, source, "request")
	assert.Equal(t, "request", receive(t, source))
	send(t, source, pod, "reply")
	assert.Equal(t, "reply", receive(t, pod))
	send(t, pod, destination, "blocked")

	require.NoError(t, filter.Ensure(nil, nil))
	send(t, pod, destination, "released")
	assert.Equal(t, "released", receive(t, destination))
	tables, err := conn.ListTables()
	require.NoError(t, err)
	assert.Empty(t, tables)
}
