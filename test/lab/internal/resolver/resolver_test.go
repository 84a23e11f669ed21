package resolver

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/lab/internal/layout"
)

func TestOnlyTheMirrorHasAName(t *testing.T) {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer conn.Close()
	go func() { _ = Serve(conn) }()
	client := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", conn.LocalAddr().String())
	}}

	addresses, err := client.LookupHost(t.Context(), layout.MirrorName+".")
	require.NoError(t, err)
	assert.Equal(t, []string{layout.ServiceAddress}, addresses)

	_, err = client.LookupHost(t.Context(), "other."+layout.MirrorName+".")
	var failure *net.DNSError
	require.ErrorAs(t, err, &failure)
	assert.True(t, failure.IsNotFound)
}
