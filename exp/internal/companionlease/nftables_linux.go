package companionlease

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

// elementsPerMessage keeps a part of a set within the 64 KiB of a netlink attribute.
const elementsPerMessage = 1000

// family is the layout of an IP header.
type family struct {
	table               nftables.TableFamily
	address             nftables.SetDatatype
	source, destination uint32
}

var families = []family{{nftables.TableFamilyIPv4, nftables.TypeIPAddr, 12, 16}, {nftables.TableFamilyIPv6, nftables.TypeIP6Addr, 8, 24}}

// NFTables is the Filter of the node that it runs on. Its tables exist only while it blocks something.
type NFTables struct{ from, to []netip.Addr }

// Ensure implements Filter. It also puts back tables that are gone, as after `nft flush ruleset`.
func (n *NFTables) Ensure(from, to []netip.Addr) error {
	conn := &nftables.Conn{}
	tables, err := conn.ListTables()
	if err != nil {
		return fmt.Errorf("listing nftables tables: %w", err)
	}
	tables = slices.DeleteFunc(tables, func(t *nftables.Table) bool { return t.Name != Name })
	if wanted := len(from)+len(to) > 0; wanted == (len(tables) > 0) && slices.Equal(n.from, from) && slices.Equal(n.to, to) {
		return nil
	}
	n.from, n.to = nil, nil
	for _, table := range tables {
		conn.DelTable(table)
	}
	for _, f := range families {
		if err == nil {
			err = f.block(conn, "from", expr.MetaKeyIIFNAME, f.source, from)
		}
		if err == nil {
			err = f.block(conn, "to", expr.MetaKeyOIFNAME, f.destination, to)
		}
	}
	if err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("writing the nftables table %s: %w", Name, err)
	}
	n.from, n.to = from, to
	return nil
}

// block adds a chain that drops new connections whose address at offset is one of these. It lets replies pass,
// as a NetworkPolicy does.
func (f family) block(conn *nftables.Conn, name string, direction expr.MetaKey, offset uint32, addresses []netip.Addr) error {
	var elements []nftables.SetElement
	for _, addr := range addresses {
		if key := addr.AsSlice(); len(key) == int(f.address.Bytes) {
			elements = append(elements, nftables.SetElement{Key: key})
		}
	}
	if len(elements) == 0 {
		return nil
	}
	table := conn.AddTable(&nftables.Table{Family: f.table, Name: Name})
	set := &nftables.Set{Table: table, Name: name, KeyType: f.address}
	if err := conn.AddSet(set, nil); err != nil {
		return err
	}
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter,
	})
	tunnel, none := make([]byte, unix.IFNAMSIZ), make([]byte, 4)
	copy(tunnel, tailscaled.Interface)
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Meta{Key: direction, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: tunnel},
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{
			SourceRegister: 1, DestRegister: 1, Len: 4, Xor: none,
			Mask: binaryutil.NativeEndian.PutUint32(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED),
		},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: none},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: f.address.Bytes},
		&expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID},
		&expr.Verdict{Kind: expr.VerdictDrop},
	}})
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
