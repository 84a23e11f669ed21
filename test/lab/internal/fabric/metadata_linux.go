package fabric

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// serveMetadata answers on the metadata addresses at the router's end of one of the host's cables. The
// cable tells who asks, so the source address does not matter, and no other host reaches the handler.
func (h *Host) serveMetadata(ctx context.Context, router *stack, c cable) error {
	if h.metadata == nil {
		return nil
	}
	// On the link, the IPv4 address could become the source of the router's own packets.
	if err := errors.Join(
		router.addAddress(loopbackIndex, single(metadata4)),
		router.addAddress(c.router, netip.PrefixFrom(metadata6, 64)),
	); err != nil {
		return err
	}
	server := &http.Server{Handler: h.metadata, ReadHeaderTimeout: time.Minute}
	h.metadataServers[c.host] = server
	for _, address := range []netip.Addr{metadata4, metadata6} {
		listener, err := router.listenOnLink(ctx, c.router, netip.AddrPortFrom(address, 80))
		if err != nil {
			return fmt.Errorf("serving the metadata: %w", err)
		}
		go server.Serve(listener) //nolint:errcheck // It ends with ErrServerClosed.
	}
	return nil
}

func (h *Host) stopMetadata(c cable) {
	if server := h.metadataServers[c.host]; server != nil {
		_ = server.Close()
		delete(h.metadataServers, c.host)
	}
}

func (s *stack) listenOnLink(ctx context.Context, link int, address netip.AddrPort) (listener net.Listener, err error) {
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var failure error
		err := conn.Control(func(fd uintptr) {
			failure = errors.Join(
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, link),
				// An IPv6 address is tentative until the link has a carrier.
				unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_FREEBIND, 1),
			)
		})
		return errors.Join(err, failure)
	}}
	config.SetMultipathTCP(false)
	err = s.space.Do(func() error {
		listener, err = config.Listen(ctx, "tcp", address.String())
		return err
	})
	return listener, err
}
