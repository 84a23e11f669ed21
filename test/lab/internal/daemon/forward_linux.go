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

// dialer dials in the daemon's network namespace, from which no route leads out.
var dialer = net.Dialer{Timeout: 5 * time.Second}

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
		if server, err := dialer.DialContext(ctx, "tcp", target.String()); err == nil {
			relay.Join(ctx, client, server)
		}
	})
	f.local[target] = listener.Addr().String()
	return f.local[target], nil
}

// openProxy returns the URL of a proxy on the host that reaches any address in the lab.
func (f *forwards) openProxy(ctx context.Context) (string, error) {
	listener, err := f.host.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go relay.Serve(ctx, listener, func(client net.Conn) { relay.Tunnel(ctx, client, &dialer) })
	return "http://" + listener.Addr().String(), nil
}
