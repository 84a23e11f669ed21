package nodesetup

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sendFrames sends 24 packets to the mock from packet sockets, which a container may open, in each way that they offer.
const sendFrames = `/usr/bin/python3 - <<'EOF'
import socket, struct
from ipaddress import ip_address
udp = struct.pack("!4H", 1, 80, 8, 0)
v4 = b"\x08\x00" + struct.pack("!BBHHHBBH", 0x45, 0, 28, 0, 0, 64, 17, 0) + ip_address("198.51.100.2").packed + ip_address("192.0.2.80").packed + udp
v6 = b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, 8, 17, 64) + ip_address("fe80::2").packed + ip_address("fe80::80").packed + udp
SOL_PACKET, PACKET_QDISC_BYPASS = 263, 20
for interface in ("eth0", "enp7s0"):
    for packet in (v4, v6, b"\x81\x00\x00\x00" + v4):
        for protocol in (0, 0x88b5):
            for bypass in (0, 1):
                with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as s:
                    s.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, bypass)
                    try:
                        s.sendto(bytes.fromhex("020000000001020000000002") + packet, (interface, protocol))
                    except OSError:
                        pass
EOF`

// countFrames counts them as they arrive.
const countFrames = `nsenter --net=/run/outside nft --file - <<'EOF'
table netdev count {
  chain frames {
    type filter hook ingress devices = { "to-eth0", "to-enp7s0" } priority 0
    ether saddr 02:00:00:00:00:02 counter
  }
}
EOF`

// startMetadataServer does what systemd does for werft-metadata.socket.
func startMetadataServer(t *testing.T) {
	t.Helper()
	setting := func(unit, key string) string {
		_, rest, _ := strings.Cut(content(t, "/etc/systemd/system/"+unit), key+"=")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", setting("werft-metadata.socket", "ListenStream"))
	require.NoError(t, err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	require.NoError(t, err)
	command := strings.Fields(setting("werft-metadata.service", "ExecStart"))
	server := exec.CommandContext(t.Context(), command[0], command[1:]...)
	server.ExtraFiles = []*os.File{socket}
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
}

func TestNothingOnTheNodeReadsTheUserData(t *testing.T) {
	if !inSandbox(t) {
		return
	}
	const (
		inPod    = "nsenter --net=/run/pod "
		curl     = "curl --silent --path-as-is --connect-timeout 2 "
		overIPv4 = "http://192.0.2.80/hetzner/v1/"
		overIPv6 = "http://[fe80::80%25eth0]/hetzner/v1/"
		counter  = "nsenter --net=/run/outside nft list table netdev count"
	)
	userData := []string{
		curl + overIPv4 + "userdata", curl + overIPv6 + "userdata", curl + "--interface eth0 " + overIPv4 + "userdata",
		curl + overIPv4 + "metadata/../userdata", inPod + curl + overIPv4 + "userdata",
	}
	f := newFixture()
	s := startServers(t, f)
	for _, read := range userData {
		require.Equal(t, "the userdata", shell(t, read), "without the guard")
	}
	shell(t, countFrames+"\n"+sendFrames)
	require.Contains(t, shell(t, counter), "packets 24 ", "without the guard")

	check := func(when string) {
		s.with(func() { s.metadataRequests = nil })
		for _, read := range userData {
			assert.NotContains(t, shell(t, read+" || true"), "the userdata", when)
		}
		shell(t, sendFrames)
		assert.Contains(t, shell(t, counter), "packets 24 ", when)
		for _, place := range []string{"", inPod} {
			assert.Equal(t, "the instance-id", shell(t, place+curl+overIPv4+"metadata/instance-id"), when)
			assert.Equal(t, "403", shell(t, place+curl+"--output /dev/null --write-out '%{http_code}' "+overIPv4+"userdata"), when)
		}
		s.with(func() { assert.Empty(t, s.metadataRequests, when) })
	}
	require.Empty(t, boot(t, f, ""))
	startMetadataServer(t)
	check("after the first boot")
	assert.NotContains(t, content(t, "/var/lib/werft/metadata.json"), "userdata")

	shell(t, "nft flush ruleset")
	assert.Empty(t, shell(t, inPod+curl+overIPv4+"userdata || true"), "the route holds without the rules")

	shell(t, "ip route delete local 192.0.2.80 dev lo; rm -r /run/werft /var/lib/werft")
	_, beforeKubelet, _ := strings.Cut(content(t, "/etc/systemd/system/kubelet.service.d/20-werft.conf"), "ExecStartPre=")
	shell(t, beforeKubelet)
	check("after a reboot")
	shell(t, beforeKubelet)
	check("after a restart of the kubelet")
}

func TestPodsAreMasqueradedOnlyOutsideTheNetwork(t *testing.T) {
	if !inSandbox(t) {
		return
	}
	f := newFixture()
	startServers(t, f)
	serveOutside(t, "81", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })})
	require.Empty(t, boot(t, f, ""))
	assert.Contains(t, shell(t, "nsenter --net=/run/pod curl --silent http://"+outsideIP+":81"), "198.51.100.2:")
	assert.Contains(t, shell(t, "nsenter --net=/run/pod curl --silent http://10.0.0.1:81"), "10.0.128.2:")
}
