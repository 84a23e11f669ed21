package hetznersim

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// pool hands out the /32s of an IPv4 prefix or the /64s of an IPv6 one. It goes
// round instead of reusing the lowest, because a lab's neighbours would still
// have the last owner's MAC address cached.
type pool struct {
	prefix netip.Prefix
	bits   int
	size   uint64
	next   uint64
	used   map[netip.Prefix]bool
}

func newPool(prefix netip.Prefix, bits int) (*pool, error) {
	if !prefix.IsValid() || prefix.Addr().Is4() != (bits == 32) || prefix.Bits() > bits-2 {
		return nil, fmt.Errorf("%s must be of that address family and a /%d or larger", prefix, bits-2)
	}
	// The network's own address, a gateway and the broadcast address stay free.
	size := uint64(1)<<min(bits-prefix.Bits(), 32) - 3
	return &pool{prefix: prefix.Masked(), bits: bits, size: size, used: map[netip.Prefix]bool{}}, nil
}

func (p *pool) exhausted() bool { return uint64(len(p.used)) >= p.size }

// take must not be called on an exhausted pool.
func (p *pool) take() netip.Prefix {
	for {
		candidate := p.nth(2 + p.next%p.size)
		p.next++
		if !p.used[candidate] {
			p.used[candidate] = true
			return candidate
		}
	}
}

func (p *pool) release(prefix netip.Prefix) { delete(p.used, prefix) }

func (p *pool) nth(n uint64) netip.Prefix {
	raw := p.prefix.Addr().AsSlice()
	if p.bits == 32 {
		binary.BigEndian.PutUint32(raw, binary.BigEndian.Uint32(raw)+uint32(n))
	} else {
		binary.BigEndian.PutUint64(raw, binary.BigEndian.Uint64(raw)+n)
	}
	addr, _ := netip.AddrFromSlice(raw)
	return netip.PrefixFrom(addr, p.bits)
}

func hostPrefix(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

// reserve keeps an address that was chosen by hand from being given out.
func (p *pool) reserve(prefix netip.Prefix) {
	if p.prefix.Overlaps(prefix) {
		p.used[prefix] = true
	}
}
