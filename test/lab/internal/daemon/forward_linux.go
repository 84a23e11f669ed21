package daemon

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/werft-capi/werft/test/lab/internal/netspace"
	"github.com/werft-capi/werft/test/lab/internal/relay"
)

// forwards are the only ways into the lab: loopback ports of the host. They last as long as the daemon.
type forwards struct {
	host *netspace.Space

	mu    sync.Mutex
	local map[netip.AddrPort]string
}

// open returns the host's address for an address in the lab.
func (f *forwards) open(address string) (string, error) {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return "", fmt.Errorf("forwarding to %q: the lab has no names, so give ip:port", address)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if local, exists := f.local[target]; exists {
		return local, nil
	}
	ctx := context.Background()
	listener, err := f.host.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go relay.Serve(ctx, listener, func(client net.Conn) {
		dialer := net.Dialer{Timeout: 5 * time.Second}
		if server, err := dialer.DialContext(ctx, "tcp", target.String()); err == nil {
			relay.Join(ctx, client, server)
		}
	})
	f.local[target] = listener.Addr().String()
	return f.local[target], nil
}
