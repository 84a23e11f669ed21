package dhcp

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var private = Lease{
	Address: netip.MustParseAddr("10.0.0.2"), Gateway: netip.MustParseAddr("10.0.0.1"),
	Routes: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/17")}, MTU: 1450,
}

func request(options ...byte) []byte {
	packet := make([]byte, ipHeaderSize+udpHeaderSize+optionsOffset)
	packet[0], packet[9], packet[ipHeaderSize+3], packet[ipHeaderSize+udpHeaderSize] = 0x45, protocolUDP, serverPort, opRequest
	return slices.Concat(packet, []byte{optionPad}, options, []byte{optionEnd})
}

func optionsOf(t *testing.T, reply []byte) map[byte][]byte {
	t.Helper()
	require.NotNil(t, reply)
	assert.Zero(t, checksum(reply[:ipHeaderSize]))
	return parseOptions(reply[ipHeaderSize+udpHeaderSize+optionsOffset:])
}

func TestAPrivateLeaseHasNoDefaultRoute(t *testing.T) {
	offer := private.Reply(request(optionMessageType, 1, typeDiscover))
	assert.Equal(t, map[byte][]byte{
		optionMessageType: {typeOffer}, optionServerID: {10, 0, 0, 1}, optionLeaseTime: {0, 1, 0x51, 0x80},
		optionSubnetMask: {255, 255, 255, 255}, optionMTU: {0x05, 0xaa},
		optionClasslessRoutes: {32, 10, 0, 0, 1, 0, 0, 0, 0, 17, 10, 0, 0, 10, 0, 0, 1},
	}, optionsOf(t, offer))
	assert.Equal(t, []byte{10, 0, 0, 2}, offer[ipHeaderSize+udpHeaderSize+yourAddressOffset:][:4])
}

func TestAPublicLeaseHasARouterAndResolvers(t *testing.T) {
	public := private
	public.Routes, public.Resolvers = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}, []netip.Addr{netip.MustParseAddr("192.0.2.53")}
	options := optionsOf(t, public.Reply(request(optionMessageType, 1, typeDiscover)))
	assert.Equal(t, []byte{10, 0, 0, 1}, options[optionRouter])
	assert.Equal(t, []byte{192, 0, 2, 53}, options[optionResolvers])
	assert.Equal(t, []byte{32, 10, 0, 0, 1, 0, 0, 0, 0, 0, 10, 0, 0, 1}, options[optionClasslessRoutes])
}

func TestOnlyTheLeasedAddressIsGranted(t *testing.T) {
	for last, want := range map[byte]byte{2: typeAck, 3: typeNak} {
		reply := private.Reply(request(optionMessageType, 1, typeRequest, optionRequestedAddress, 4, 10, 0, 0, last))
		assert.Equal(t, []byte{want}, optionsOf(t, reply)[optionMessageType])
	}
}

func TestOtherPacketsGetNoReply(t *testing.T) {
	const typeRelease = 7
	assert.Nil(t, private.Reply(request(optionMessageType, 1, typeRelease)))
	discover := request(optionMessageType, 1, typeDiscover)
	for size := range len(discover) - 1 {
		assert.Nil(t, private.Reply(discover[:size]), "cut to %d bytes", size)
	}
}
