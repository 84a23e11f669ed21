package hostnet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
)

// elementsPerMessage keeps a part of a set within the 64 KiB of a netlink attribute.
const elementsPerMessage = 1000

// Blocklist drops new connections through the tunnel by address. Its nftables tables exist only while it blocks something.
type Blocklist struct {
	// Table is the name of those tables.
	Table string

	from, to []netip.Addr
}

// Ensure blocks connections from and to these addresses, and no others. It also puts back tables that are gone,
// as after `nft flush ruleset`.
func (b *Blocklist) Ensure(from, to []netip.Addr) error {
	conn := &nftables.Conn{}
	tables, err := tablesNamed(conn, b.Table)
	if err != nil {
		return err
	}
	if wanted := len(from)+len(to) > 0; wanted == (len(tables) > 0) && slices.Equal(b.from, from) && slices.Equal(b.to, to) {
		return nil
	}
	b.from, b.to = nil, nil
	for _, table := range tables {
		conn.DelTable(table)
	}
	for _, f := range families {
		if err == nil {
			err = b.block(conn, f, "from", expr.MetaKeyIIFNAME, f.source, from)
		}
		if err == nil {
			err = b.block(conn, f, "to", expr.MetaKeyOIFNAME, f.destination, to)
		}
	}
	if err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("writing the nftables table %s: %w", b.Table, err)
	}
	b.from, b.to = from, to
	return nil
}

// block adds a chain that drops new connections whose address at offset is one of these. It lets replies pass,
// as a NetworkPolicy does.
func (b *Blocklist) block(conn *nftables.Conn, f family, name string, direction expr.MetaKey, offset uint32, addresses []netip.Addr) error {
	var elements []nftables.SetElement
	for _, addr := range addresses {
		if key := addr.AsSlice(); len(key) == int(f.address.Bytes) {
			elements = append(elements, nftables.SetElement{Key: key})
		}
	}
	if len(elements) == 0 {
		return nil
	}
	table := conn.AddTable(&nftables.Table{Family: f.table, Name: b.Table})
	set := &nftables.Set{Table: table, Name: name, KeyType: f.address}
	if err := conn.AddSet(set, nil); err != nil {
		return err
	}
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter,
	})
	none := make([]byte, 4)
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append(onTunnel(direction),
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{
			SourceRegister: 1, DestRegister: 1, Len: 4, Xor: none,
			Mask: binaryutil.NativeEndian.PutUint32(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED),
		},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: none},
		f.loadAddress(offset),
		&expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID},
		&expr.Verdict{Kind: expr.VerdictDrop},
	)})
	for part := range slices.Chunk(elements, elementsPerMessage) {
		if err := conn.SetAddElements(set, part); err != nil {
			return err
		}
		if err := conn.Flush(); err != nil {
			return err
		}
	}
	return nil
}
