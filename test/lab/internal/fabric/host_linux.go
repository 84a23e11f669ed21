package fabric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"slices"

	"github.com/werft-capi/werft/test/lab/internal/netspace"
)

const (
	publicMTU  = 1500
	privateMTU = 1450

	// The PCI buses of a Hetzner server's interfaces.
	publicBus       = 1
	firstPrivateBus = 7
)

// Hetzner's gateways, which are the same for every server.
var (
	gateway4 = netip.MustParseAddr("172.31.1.1")
	gateway6 = netip.MustParsePrefix("fe80::1/64")
)

// Host is the network stack of a node or a load balancer. The fabric sets its addresses and
// routes, as DHCP would. For a virtual machine it is where the cables meet the network cards.
type Host struct {
	fabric *Fabric
	stack  *stack
	// cards is nil unless the host is a virtual machine's.
	cards cards
	// configurer is the stack, or the cards.
	configurer configurer

	port     string
	public   Public
	uplink   cable
	firewall *Firewall
	private  map[int64]privateLink
	metadata http.Handler
	// metadataServers are keyed by the index of the host's interface.
	metadataServers map[int]*http.Server
	// tapped are the indexes of the interfaces that are in a capture.
	tapped []int
}

// configurer gives a host's links their addresses and routes.
type configurer interface {
	addAddress(link int, address netip.Prefix) error
	addRoute(link int, destination netip.Prefix, via netip.Addr) error
}

type privateLink struct {
	cable
	bus     int
	address netip.Addr
}

// NewHost makes a host that is connected to nothing.
func (f *Fabric) NewHost() (*Host, error) { return f.newHost(hostSysctls) }

func (f *Fabric) newHost(sysctls map[string]string) (*Host, error) {
	s, err := newStack(sysctls)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return &Host{fabric: f, stack: s, configurer: s, port: f.linkName(), private: map[int64]privateLink{}, metadataServers: map[int]*http.Server{}}, nil
}

// Space is the host's network namespace.
func (h *Host) Space() *netspace.Space { return h.stack.space }

// Wire connects the host as described, and leaves alone what has not changed.
func (h *Host) Wire(ctx context.Context, wiring Wiring) error {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	// The firewall comes first, so that it holds from the first packet.
	if !reflect.DeepEqual(h.firewall, wiring.Firewall) {
		if err := h.fabric.filter(ctx, h.port, wiring.Firewall); err != nil {
			return err
		}
		h.firewall = wiring.Firewall
	}
	h.metadata = wiring.Metadata
	return errors.Join(h.wirePublic(ctx, wiring.Public), h.wirePrivate(ctx, wiring.Private))
}

// Close unplugs the host. The kernel would do that too, but later, when a successor may already
// need the addresses.
func (h *Host) Close(ctx context.Context) error {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	err := errors.Join(h.wirePublic(ctx, Public{}), h.wirePrivate(ctx, nil), h.stack.close())
	if h.firewall != nil {
		err = errors.Join(err, h.fabric.filter(ctx, h.port, nil))
	}
	return err
}

func (h *Host) wirePublic(ctx context.Context, public Public) error {
	if public == h.public {
		return nil
	}
	internet := h.fabric.internet
	if h.uplink != (cable{}) {
		h.stopMetadata(h.uplink)
		if err := errors.Join(h.removeCard(h.uplink.host), internet.disconnect(h.uplink)); err != nil {
			return err
		}
		h.uplink, h.public = cable{}, Public{}
	}
	if public == (Public{}) {
		return nil
	}
	var err error
	if h.uplink, err = h.connect(internet, h.port, publicBus, publicMTU, public.hardwareAddr()); err != nil {
		return err
	}
	err = h.serveMetadata(ctx, internet, h.uplink)
	if public.IPv4.IsValid() {
		err = errors.Join(err, h.address(single(public.IPv4), single(gateway4), netip.PrefixFrom(netip.IPv4Unspecified(), 0)))
	}
	if public.SharedIPv4.IsValid() {
		err = errors.Join(err, h.address(single(public.SharedIPv4), single(gateway4), single(metadata4)))
	}
	if public.IPv6.IsValid() {
		err = errors.Join(err, h.address(public.IPv6, gateway6, netip.PrefixFrom(netip.IPv6Unspecified(), 0)))
	}
	if err == nil {
		h.public = public
	}
	return err
}

// address sets up one address on the uplink, and a route to destination.
func (h *Host) address(own, gateway, destination netip.Prefix) error {
	internet := h.fabric.internet
	return errors.Join(
		internet.addAddress(h.uplink.router, gateway),
		internet.addRoute(h.uplink.router, own, netip.Addr{}),
		h.configurer.addAddress(h.uplink.host, own),
		h.configurer.addRoute(h.uplink.host, single(gateway.Addr()), netip.Addr{}),
		h.configurer.addRoute(h.uplink.host, destination, gateway.Addr()),
	)
}

func (h *Host) wirePrivate(ctx context.Context, attachments []Attachment) error {
	for network, link := range h.private {
		same := func(a Attachment) bool { return a.Network == network && a.Address == link.address }
		if slices.ContainsFunc(attachments, same) {
			continue
		}
		delete(h.private, network)
		h.stopMetadata(link.cable)
		if err := h.removeCard(link.host); err != nil {
			return err
		}
		if r := h.fabric.routers[network]; r != nil {
			delete(r.members, link.router)
			if err := errors.Join(r.syncRoutes(), r.disconnect(link.cable)); err != nil {
				return err
			}
		}
	}
	for _, attachment := range attachments {
		if err := h.attach(ctx, attachment); err != nil {
			return fmt.Errorf("attaching to network %d: %w", attachment.Network, err)
		}
	}
	return nil
}

func (h *Host) attach(ctx context.Context, attachment Attachment) error {
	r := h.fabric.routers[attachment.Network]
	if r == nil {
		return errors.New("it does not exist")
	}
	link, attached := h.private[attachment.Network]
	if !attached {
		link = privateLink{bus: h.freeBus(), address: attachment.Address}
		var err error
		if link.cable, err = h.connect(r.stack, h.fabric.linkName(), link.bus, privateMTU, attachment.MAC); err != nil {
			return err
		}
		h.private[attachment.Network] = link
		gateway := r.network.gateway()
		if err := errors.Join(
			r.addAddress(link.router, single(gateway)),
			h.configurer.addAddress(link.host, single(attachment.Address)),
			h.configurer.addRoute(link.host, single(gateway), netip.Addr{}),
			h.configurer.addRoute(link.host, r.network.Range, gateway),
			h.serveMetadata(ctx, r.stack, link.cable),
		); err != nil {
			return err
		}
	}
	if h.metadata != nil && h.public == (Public{}) {
		if err := h.configurer.addRoute(link.host, single(metadata4), r.network.gateway()); err != nil {
			return err
		}
	}
	r.members[link.router] = attachment
	return r.syncRoutes()
}

// connect lays a cable from a router to the host's interface on a PCI bus.
func (h *Host) connect(router *stack, routerName string, bus, mtu int, mac net.HardwareAddr) (cable, error) {
	if h.cards == nil {
		return router.connect(routerName, h.stack, interfaceName(bus), mtu, mac)
	}
	c, err := router.connect(routerName, h.stack, interfaceName(bus), mtu, nil)
	if err != nil {
		return c, err
	}
	if err := h.addCard(c.host, Card{Tap: fmt.Sprintf("tap%d", c.host), MAC: mac, Bus: bus}, mtu); err != nil {
		return cable{}, errors.Join(err, router.disconnect(c))
	}
	return c, nil
}

func (h *Host) freeBus() int {
	links := slices.Collect(maps.Values(h.private))
	for bus := firstPrivateBus; ; bus++ {
		if !slices.ContainsFunc(links, func(l privateLink) bool { return l.bus == bus }) {
			return bus
		}
	}
}

// interfaceName names an interface as a Hetzner server does.
func interfaceName(bus int) string {
	if bus == publicBus {
		return "eth0"
	}
	return fmt.Sprintf("enp%ds0", bus)
}
