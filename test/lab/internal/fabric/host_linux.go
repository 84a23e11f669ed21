package fabric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/werft-capi/werft/test/lab/internal/netspace"
)

const (
	publicMTU  = 1500
	privateMTU = 1450
)

// Hetzner's gateways, which are the same for every server.
var (
	gateway4 = netip.MustParseAddr("172.31.1.1")
	gateway6 = netip.MustParsePrefix("fe80::1/64")
)

// Host is the network stack of a node or a load balancer. The fabric sets its addresses and
// routes, as DHCP would.
type Host struct {
	fabric *Fabric
	stack  *stack

	port     string
	public   Public
	uplink   cable
	firewall *Firewall
	private  map[int64]privateLink
	// tapped are the indexes of the interfaces that are in a capture.
	tapped []int
}

type privateLink struct {
	cable
	name    string
	address netip.Addr
}

// NewHost makes a host that is connected to nothing.
func (f *Fabric) NewHost() (*Host, error) {
	s, err := newStack(hostSysctls)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return &Host{fabric: f, stack: s, port: f.linkName(), private: map[int64]privateLink{}}, nil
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
	return errors.Join(h.wirePublic(wiring.Public), h.wirePrivate(wiring.Private))
}

// Close unplugs the host. The kernel would do that too, but later, when a successor may already
// need the addresses.
func (h *Host) Close(ctx context.Context) error {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	err := errors.Join(h.wirePublic(Public{}), h.wirePrivate(nil), h.stack.close())
	if h.firewall != nil {
		err = errors.Join(err, h.fabric.filter(ctx, h.port, nil))
	}
	return err
}

func (h *Host) wirePublic(public Public) error {
	if public == h.public {
		return nil
	}
	internet := h.fabric.internet
	if h.uplink != (cable{}) {
		if err := internet.disconnect(h.uplink); err != nil {
			return err
		}
		h.uplink, h.public = cable{}, Public{}
	}
	if public == (Public{}) {
		return nil
	}
	var err error
	if h.uplink, err = internet.connect(h.port, h.stack, "eth0", publicMTU, nil); err != nil {
		return err
	}
	if public.IPv4.IsValid() {
		err = h.address(single(public.IPv4), single(gateway4), netip.IPv4Unspecified())
	}
	if public.IPv6.IsValid() {
		err = errors.Join(err, h.address(public.IPv6, gateway6, netip.IPv6Unspecified()))
	}
	if err == nil {
		h.public = public
	}
	return err
}

// address sets up one address family on the uplink.
func (h *Host) address(own, gateway netip.Prefix, everywhere netip.Addr) error {
	internet := h.fabric.internet
	return errors.Join(
		internet.addAddress(h.uplink.router, gateway),
		internet.addRoute(h.uplink.router, own, netip.Addr{}),
		h.stack.addAddress(h.uplink.host, own),
		h.stack.addRoute(h.uplink.host, single(gateway.Addr()), netip.Addr{}),
		h.stack.addRoute(h.uplink.host, netip.PrefixFrom(everywhere, 0), gateway.Addr()),
	)
}

func (h *Host) wirePrivate(attachments []Attachment) error {
	for network, link := range h.private {
		same := func(a Attachment) bool { return a.Network == network && a.Address == link.address }
		if slices.ContainsFunc(attachments, same) {
			continue
		}
		delete(h.private, network)
		if r := h.fabric.routers[network]; r != nil {
			delete(r.members, link.router)
			if err := errors.Join(r.syncRoutes(), r.disconnect(link.cable)); err != nil {
				return err
			}
		}
	}
	for _, attachment := range attachments {
		if err := h.attach(attachment); err != nil {
			return fmt.Errorf("attaching to network %d: %w", attachment.Network, err)
		}
	}
	return nil
}

func (h *Host) attach(attachment Attachment) error {
	r := h.fabric.routers[attachment.Network]
	if r == nil {
		return errors.New("it does not exist")
	}
	link, attached := h.private[attachment.Network]
	if !attached {
		link = privateLink{name: h.freeName(), address: attachment.Address}
		var err error
		if link.cable, err = r.connect(h.fabric.linkName(), h.stack, link.name, privateMTU, attachment.MAC); err != nil {
			return err
		}
		h.private[attachment.Network] = link
		gateway := r.network.gateway()
		if err := errors.Join(
			r.addAddress(link.router, single(gateway)),
			h.stack.addAddress(link.host, single(attachment.Address)),
			h.stack.addRoute(link.host, single(gateway), netip.Addr{}),
			h.stack.addRoute(link.host, r.network.Range, gateway),
		); err != nil {
			return err
		}
	}
	r.members[link.router] = attachment
	return r.syncRoutes()
}

// freeName names a private interface as a Hetzner server's kernel does.
func (h *Host) freeName() string {
	links := slices.Collect(maps.Values(h.private))
	for slot := 7; ; slot++ {
		name := fmt.Sprintf("enp%ds0", slot)
		if !slices.ContainsFunc(links, func(l privateLink) bool { return l.name == name }) {
			return name
		}
	}
}
