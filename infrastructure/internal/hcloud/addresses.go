package hcloud

import (
	"net"
	"net/netip"
)

// Attachment is a server's or load balancer's place in a private network.
type Attachment struct {
	NetworkID int64
	IP        netip.Addr
}

// Attachments are all the private networks of one resource.
type Attachments []Attachment

// In returns the address in a network, which is not valid if there is none.
func (a Attachments) In(networkID int64) netip.Addr {
	for _, attachment := range a {
		if attachment.NetworkID == networkID {
			return attachment.IP
		}
	}
	return netip.Addr{}
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	if addr = addr.Unmap(); addr.IsUnspecified() {
		return netip.Addr{}
	}
	return addr
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(network.IP)
	ones, _ := network.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), ones)
}

func ipNetOf(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
