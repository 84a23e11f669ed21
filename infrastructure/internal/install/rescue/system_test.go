package rescue

import (
	"net"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAnIdleStockSystemIsAsDelivered(t *testing.T) {
	for hostname, want := range map[string]bool{
		"Ubuntu-2404-noble-amd64-base": true, "Debian-bookworm-latest-arm64-base": true, "Ubuntu-2004-focal-64-minimal": true,
		"billing-db": false, "bm-worker": false, "": false,
	} {
		assert.Equal(t, want, Identity{Hostname: hostname}.IsAsDelivered(), hostname)
		assert.False(t, Identity{Hostname: hostname, Serving: true}.IsAsDelivered(), hostname)
	}
}

func TestIdentifySeesAListeningPort(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	out, err := exec.CommandContext(t.Context(), "bash", "-c", script("identify")).Output()
	require.NoError(t, err)
	assert.True(t, parseAnswer(string(out)).has("serving"), "%s", out)
}
