// Package fabric is the lab's cabling: an "internet" that routes between public addresses, and a
// router for each private network. As at Hetzner, no two hosts share a layer 2 segment.
package fabric

import (
	"net"
	"net/http"
	"net/netip"

	"github.com/werft-capi/werft/test/lab/internal/layout"
)

var (
	metadata4 = netip.MustParseAddr(layout.MetadataIPv4)
	metadata6 = netip.MustParseAddr(layout.MetadataIPv6)
)

// Wiring is how a host is connected.
type Wiring struct {
	Public Public
	// Firewall filters the public side. Nil leaves it open.
	Firewall *Firewall
	Private  []Attachment
	// Metadata, if set, answers the host on the metadata addresses, over each of its links and whatever
	// the firewall says. A link keeps the handler that it was plugged in with.
	Metadata http.Handler
}

// Public holds a host's public addresses. Either or both may be missing.
type Public struct {
	IPv4 netip.Addr
	// IPv6 is the host's address, with the length of the prefix that is routed to it.
	IPv6 netip.Prefix
	// SharedIPv4, from 100.64.0.0/10, takes the place of a missing IPv4. It has a route only to the metadata.
	SharedIPv4 netip.Addr
	// MAC is the interface's hardware address. Without it the kernel makes one up.
	MAC [6]byte
}

func (p Public) hardwareAddr() net.HardwareAddr {
	if p.MAC == [6]byte{} {
		return nil
	}
	return p.MAC[:]
}

// Attachment is a host's place in a private network.
type Attachment struct {
	Network int64
	Address netip.Addr
	// Aliases are routed to the host, which has to configure them itself.
	Aliases []netip.Addr
	MAC     net.HardwareAddr
}

// Network is a private network.
type Network struct {
	ID     int64
	Range  netip.Prefix
	Routes []Route
}

// Route sends a destination to a member of the network.
type Route struct {
	Destination netip.Prefix
	Gateway     netip.Addr
}

func (n Network) gateway() netip.Addr { return n.Range.Masked().Addr().Next() }

// hop is where a network's router sends a packet: to a member, through one of its links.
type hop struct {
	link int
	via  netip.Addr
}

// routingTable gives the routes of a network's router. The members are keyed by link index.
func routingTable(network Network, members map[int]Attachment) map[netip.Prefix]hop {
	table := map[netip.Prefix]hop{}
	for link, member := range members {
		for _, address := range append([]netip.Addr{member.Address}, member.Aliases...) {
			table[single(address)] = hop{link: link, via: member.Address}
		}
	}
	for _, route := range network.Routes {
		if next, attached := table[single(route.Gateway)]; attached {
			table[route.Destination] = next
		}
	}
	return table
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
