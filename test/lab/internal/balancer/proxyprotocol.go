package balancer

import (
	"encoding/binary"
	"net"
	"net/netip"
)

// Version 2 of https://www.haproxy.org/download/3.0/doc/proxy-protocol.txt.
const (
	proxySignature = "\r\n\r\n\x00\r\nQUIT\n"
	proxyCommand   = 0x21
	proxyTCP4      = 0x11
	proxyTCP6      = 0x21
)

// proxyHeader tells a target the two ends of the client's connection.
func proxyHeader(source, destination net.Addr) []byte {
	from, to := netip.MustParseAddrPort(source.String()), netip.MustParseAddrPort(destination.String())
	family, length := byte(proxyTCP4), uint16(12)
	if from.Addr().Is6() {
		family, length = proxyTCP6, 36
	}
	header := append([]byte(proxySignature), proxyCommand, family)
	header = binary.BigEndian.AppendUint16(header, length)
	header = append(header, from.Addr().AsSlice()...)
	header = append(header, to.Addr().AsSlice()...)
	header = binary.BigEndian.AppendUint16(header, from.Port())
	return binary.BigEndian.AppendUint16(header, to.Port())
}
