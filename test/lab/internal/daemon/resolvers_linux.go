package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/resolver"
)

// startResolvers answers on the addresses that virtual machines are told, and on the one in other nodes' resolv.conf.
func (d *daemon) startResolvers(ctx context.Context) error {
	for _, address := range slices.Concat(layout.ResolversIPv4, layout.ResolversIPv6, []netip.Addr{netip.MustParseAddr(layout.ServiceAddress)}) {
		if err := d.fabric.AddServiceAddress(address); err != nil {
			return err
		}
		conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", netip.AddrPortFrom(address, 53).String())
		if err != nil {
			return err
		}
		go func() { slog.Error("A resolver has stopped", "address", address, "err", resolver.Serve(conn)) }()
	}
	return nil
}
