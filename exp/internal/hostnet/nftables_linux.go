package hostnet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/werft-capi/werft/exp/internal/tailscaled"
)

const (
	tableName = "werft-mesh"
	tunnelMTU = 1280

	tcpHeaderLen   = 20
	tcpFlagsOffset = 13
	tcpFlagSYN     = 0x02
	tcpOptionMSS   = 2
)

// family is the layout of an IP header.
type family struct {
	table               nftables.TableFamily
	headerLen           uint16
	address             nftables.SetDatatype
	source, destination uint32
}

var families = map[bool]family{
	false: {nftables.TableFamilyIPv4, 20, nftables.TypeIPAddr, 12, 16},
	true:  {nftables.TableFamilyIPv6, 40, nftables.TypeIP6Addr, 8, 24},
}

// ensureTables writes our tables if they are for other pod CIDRs, or are gone, as after `nft flush ruleset`.
func (k *Kernel) ensureTables(pods []netip.Prefix) error {
	tables, err := tablesNamed(&nftables.Conn{}, tableName)
	if err != nil {
		return err
	}
	missing := slices.ContainsFunc(pods, func(cidr netip.Prefix) bool {
		return !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Family == families[cidr.Addr().Is6()].table })
	})
	if !missing && slices.Equal(k.filtered, pods) {
		return nil
	}
	if err := writeTables(pods); err != nil {
		return err
	}
	k.filtered = pods
	return nil
}

func tablesNamed(conn *nftables.Conn, name string) ([]*nftables.Table, error) {
	tables, err := conn.ListTables()
	if err != nil {
		return nil, fmt.Errorf("listing nftables tables: %w", err)
	}
	return slices.DeleteFunc(tables, func(t *nftables.Table) bool { return t.Name != name }), nil
}

// writeTables replaces our tables in one transaction.
func writeTables(pods []netip.Prefix) error {
	conn := &nftables.Conn{}
	old, err := tablesNamed(conn, tableName)
	if err != nil {
		return err
	}
	for _, table := range old {
		conn.DelTable(table)
	}
	for v6, f := range families {
		if cidrs := ofFamily(pods, v6); len(cidrs) > 0 {
			f.addTable(conn, cidrs)
		}
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("writing the nftables table %s: %w", tableName, err)
	}
	return nil
}

func (f family) addTable(conn *nftables.Conn, pods []netip.Prefix) {
	table := conn.AddTable(&nftables.Table{Family: f.table, Name: tableName})
	add := func(chain *nftables.Chain, parts ...[]expr.Any) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(parts...)})
	}

	// A pod offers an MSS for its own, larger MTU. Both ends clamp what they send in, which covers both directions.
	clamp := conn.AddChain(&nftables.Chain{
		Table: table, Name: "clamp-mss", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityMangle,
	})
	add(clamp, onTunnel(expr.MetaKeyOIFNAME), f.clampMSS())

	// The first chain that translates a connection's source is the last to be asked. Translating it to itself,
	// ahead of the usual priority, therefore spares it the masquerading of whichever CNI runs here.
	keep := conn.AddChain(&nftables.Chain{
		Table: table, Name: "keep-source", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPostrouting, Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityNATSource - 10),
	})
	for _, cidr := range pods {
		add(keep, onTunnel(expr.MetaKeyOIFNAME), f.within(f.source, cidr), f.keepSource())
		add(keep, onTunnel(expr.MetaKeyIIFNAME), f.within(f.destination, cidr), f.keepSource())
	}
}

func onTunnel(direction expr.MetaKey) []expr.Any {
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, tailscaled.Interface)
	return []expr.Any{&expr.Meta{Key: direction, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: name}}
}

func (f family) loadAddress(offset uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: f.address.Bytes}
}

func (f family) within(offset uint32, cidr netip.Prefix) []expr.Any {
	return []expr.Any{
		f.loadAddress(offset),
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: f.address.Bytes, Mask: mask(cidr), Xor: make([]byte, f.address.Bytes)},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: cidr.Addr().AsSlice()},
	}
}

func (f family) keepSource() []expr.Any {
	return []expr.Any{f.loadAddress(f.source), &expr.NAT{Type: expr.NATTypeSourceNAT, Family: uint32(f.table), RegAddrMin: 1}}
}

// clampMSS relies on the kernel, which never raises an MSS.
func (f family) clampMSS() []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: tcpFlagsOffset, Len: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{tcpFlagSYN}, Xor: []byte{0}},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte{0}},
		&expr.Immediate{Register: 1, Data: binaryutil.BigEndian.PutUint16(tunnelMTU - f.headerLen - tcpHeaderLen)},
		&expr.Exthdr{Op: expr.ExthdrOpTcpopt, Type: tcpOptionMSS, Offset: 2, Len: 2, SourceRegister: 1},
	}
}
