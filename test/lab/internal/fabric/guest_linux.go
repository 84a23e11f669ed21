package fabric

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/werft-capi/werft/test/lab/internal/dhcp"
	"github.com/werft-capi/werft/test/lab/internal/layout"
)

// The namespace of a virtual machine only passes frames on, and sends none of its own.
var hypervisorSysctls = map[string]string{"ipv6/conf/default/disable_ipv6": "1"}

// Card is a network card that a virtual machine should have.
type Card struct {
	// Tap is the card's other end, in the host's namespace. No later card has the same.
	Tap string
	MAC net.HardwareAddr
	// Bus is the card's PCI bus, after which the guest names it.
	Bus int
}

// card is a Card whose tap is bridged to a cable, with a DHCP server on the bridge.
type card struct {
	Card
	bridge, tap int
	socket      *os.File

	mu    sync.Mutex
	lease dhcp.Lease
}

// cards are a virtual machine's, keyed by the index of the host's end of their cables. They take the addresses and
// routes that a node's stack would, and offer them by DHCP. IPv6 is left to the metadata's network-config.
type cards map[int]*card

// NewVirtualHost makes a host for a virtual machine, which has to plug in its Cards and configure them itself.
func (f *Fabric) NewVirtualHost() (*Host, error) {
	h, err := f.newHost(hypervisorSysctls)
	if err == nil {
		h.cards = cards{}
		h.configurer = h.cards
	}
	return h, err
}

// Cards lists what a virtual machine should have plugged in.
func (h *Host) Cards() []Card {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	var all []Card
	for _, link := range slices.Sorted(maps.Keys(h.cards)) {
		all = append(all, h.cards[link].Card)
	}
	return all
}

func (h *Host) addCard(link int, wanted Card, mtu int) (err error) {
	c := &card{Card: wanted, lease: dhcp.Lease{MTU: mtu}}
	if c.Bus == publicBus {
		c.lease.Resolvers = layout.ResolversIPv4
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br-" + c.Tap, TxQLen: -1, Flags: net.FlagUp}}
	tap := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: c.Tap}, Mode: netlink.TUNTAP_MODE_TAP}
	handle := h.stack.netlink
	// A tap is made through a device file, in the namespace of the thread that opens it.
	if err := errors.Join(handle.LinkAdd(bridge), h.stack.space.Do(func() error { return handle.LinkAdd(tap) })); err != nil {
		return fmt.Errorf("adding tap %s: %w", c.Tap, err)
	}
	c.bridge, c.tap = bridge.Index, tap.Index
	if err := errors.Join(handle.LinkSetMaster(tap, bridge), handle.LinkSetMaster(linkAt(link), bridge), handle.LinkSetUp(tap)); err != nil {
		return fmt.Errorf("bridging tap %s: %w", c.Tap, err)
	}
	if c.socket, err = h.packetSocket(c.bridge, unix.ETH_P_IP); err != nil {
		return err
	}
	h.cards[link] = c
	go c.serveDHCP()
	return nil
}

func (h *Host) removeCard(link int) error {
	c := h.cards[link]
	if c == nil {
		return nil
	}
	delete(h.cards, link)
	return errors.Join(c.socket.Close(), h.stack.netlink.LinkDel(linkAt(c.tap)), h.stack.netlink.LinkDel(linkAt(c.bridge)))
}

// serveDHCP ends when the socket is closed. It sees only broadcasts, so a client keeps its lease by rebinding.
func (c *card) serveDHCP() {
	conn, err := c.socket.SyscallConn()
	if err != nil {
		return
	}
	client := &unix.SockaddrLinklayer{Protocol: networkOrder(unix.ETH_P_IP), Ifindex: c.bridge, Halen: uint8(len(c.MAC))}
	copy(client.Addr[:], c.MAC)
	packet := make([]byte, publicMTU)
	for {
		size, err := c.socket.Read(packet)
		if err != nil {
			return
		}
		c.mu.Lock()
		reply := c.lease.Reply(packet[:size])
		c.mu.Unlock()
		if reply != nil {
			// The client repeats its request if this fails.
			_ = conn.Control(func(fd uintptr) { _ = unix.Sendto(int(fd), reply, 0, client) })
		}
	}
}

func (all cards) addAddress(link int, address netip.Prefix) error {
	c := all[link]
	c.mu.Lock()
	defer c.mu.Unlock()
	if address.Addr().Is4() {
		c.lease.Address = address.Addr()
	}
	return nil
}

// addRoute skips the route to the gateway itself, which every lease has.
func (all cards) addRoute(link int, destination netip.Prefix, via netip.Addr) error {
	c := all[link]
	c.mu.Lock()
	defer c.mu.Unlock()
	if via.Is4() && !slices.Contains(c.lease.Routes, destination) {
		c.lease.Gateway, c.lease.Routes = via, append(c.lease.Routes, destination)
	}
	return nil
}
