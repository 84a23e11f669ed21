// Package dhcp answers a server's DHCP requests as Hetzner does: with a /32, and classless routes (RFC 3442).
package dhcp

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// Lease is what the one client on a link gets.
type Lease struct {
	Address netip.Addr
	// Gateway is on the link. It is also the DHCP server's address.
	Gateway netip.Addr
	// Routes are the destinations behind the gateway.
	Routes    []netip.Prefix
	Resolvers []netip.Addr
	MTU       int
}

const (
	ipHeaderSize  = 20
	udpHeaderSize = 8
	protocolUDP   = 17
	serverPort    = 67
	clientPort    = 68
	leaseSeconds  = 24 * 60 * 60
)

// The layout of a message, from RFC 2131.
const (
	opRequest = 1
	opReply   = 2

	clientAddressOffset = 12
	yourAddressOffset   = 16
	serverNameOffset    = 44
	cookieOffset        = 236
	optionsOffset       = 240
)

// Options and message types, from RFC 2132.
const (
	optionPad              = 0
	optionSubnetMask       = 1
	optionRouter           = 3
	optionResolvers        = 6
	optionMTU              = 26
	optionRequestedAddress = 50
	optionLeaseTime        = 51
	optionMessageType      = 53
	optionServerID         = 54
	optionClasslessRoutes  = 121
	optionEnd              = 255

	typeDiscover = 1
	typeOffer    = 2
	typeRequest  = 3
	typeAck      = 5
	typeNak      = 6
)

// Reply takes an IPv4 packet and returns the one that answers it, or nil if it is no request for a lease.
func (l Lease) Reply(packet []byte) []byte {
	request := payload(packet)
	if len(request) < optionsOffset || request[0] != opRequest {
		return nil
	}
	options := parseOptions(request[optionsOffset:])
	wanted, asked := netip.AddrFromSlice(options[optionRequestedAddress])
	if !asked {
		wanted = netip.AddrFrom4([4]byte(request[clientAddressOffset:]))
	}
	switch kind := options[optionMessageType]; {
	case slices.Equal(kind, []byte{typeDiscover}):
		return l.packet(l.Address, l.message(request, typeOffer))
	case !slices.Equal(kind, []byte{typeRequest}):
		return nil
	case wanted != l.Address:
		return l.packet(netip.AddrFrom4([4]byte{255, 255, 255, 255}), l.message(request, typeNak))
	default:
		return l.packet(l.Address, l.message(request, typeAck))
	}
}

// payload returns what a packet carries to the server's port.
func payload(packet []byte) []byte {
	if len(packet) < ipHeaderSize || packet[9] != protocolUDP {
		return nil
	}
	udp := packet[min(len(packet), int(packet[0]&0xf)*4):]
	if len(udp) < udpHeaderSize || binary.BigEndian.Uint16(udp[2:]) != serverPort {
		return nil
	}
	return udp[udpHeaderSize:]
}

func parseOptions(data []byte) map[byte][]byte {
	options := map[byte][]byte{}
	for len(data) >= 2 && data[0] != optionEnd {
		if data[0] == optionPad {
			data = data[1:]
			continue
		}
		end := min(len(data), 2+int(data[1]))
		options[data[0]], data = data[2:end], data[end:]
	}
	return options
}

func (l Lease) message(request []byte, kind byte) []byte {
	reply := slices.Clone(request[:optionsOffset])
	reply[0] = opReply
	clear(reply[serverNameOffset:cookieOffset])
	add := func(option byte, value []byte) {
		if len(value) > 0 {
			reply = append(append(reply, option, byte(len(value))), value...)
		}
	}
	add(optionMessageType, []byte{kind})
	add(optionServerID, l.Gateway.AsSlice())
	if kind == typeNak {
		return append(reply, optionEnd)
	}
	copy(reply[yourAddressOffset:], l.Address.AsSlice())
	add(optionLeaseTime, binary.BigEndian.AppendUint32(nil, leaseSeconds))
	add(optionSubnetMask, []byte{255, 255, 255, 255})
	add(optionMTU, binary.BigEndian.AppendUint16(nil, uint16(l.MTU)))
	var resolvers []byte
	for _, resolver := range l.Resolvers {
		resolvers = append(resolvers, resolver.AsSlice()...)
	}
	add(optionResolvers, resolvers)
	routes := appendRoute(nil, netip.PrefixFrom(l.Gateway, 32), netip.IPv4Unspecified())
	for _, destination := range l.Routes {
		routes = appendRoute(routes, destination, l.Gateway)
		if destination.Bits() == 0 {
			add(optionRouter, l.Gateway.AsSlice())
		}
	}
	add(optionClasslessRoutes, routes)
	return append(reply, optionEnd)
}

func appendRoute(routes []byte, destination netip.Prefix, via netip.Addr) []byte {
	significant := destination.Masked().Addr().AsSlice()[:(destination.Bits()+7)/8]
	return slices.Concat(routes, []byte{byte(destination.Bits())}, significant, via.AsSlice())
}

// packet wraps a message in UDP, whose checksum is optional, and IPv4.
func (l Lease) packet(to netip.Addr, message []byte) []byte {
	const versionAndSize, timeToLive = 0x45, 64
	packet := make([]byte, ipHeaderSize+udpHeaderSize)
	packet[0], packet[8], packet[9] = versionAndSize, timeToLive, protocolUDP
	binary.BigEndian.PutUint16(packet[2:], uint16(len(packet)+len(message)))
	copy(packet[12:], l.Gateway.AsSlice())
	copy(packet[16:], to.AsSlice())
	binary.BigEndian.PutUint16(packet[10:], checksum(packet[:ipHeaderSize]))

	udp := packet[ipHeaderSize:]
	binary.BigEndian.PutUint16(udp, serverPort)
	binary.BigEndian.PutUint16(udp[2:], clientPort)
	binary.BigEndian.PutUint16(udp[4:], uint16(udpHeaderSize+len(message)))
	return slices.Concat(packet, message)
}

func checksum(header []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(header, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
