package hetznersim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

const (
	maxServersPerNetwork = 100
	maxNetworksPerServer = 3
	maxAliasIPs          = 5
)

// member is a server or a load balancer in a network.
type member struct {
	PrivateNet
	owner resourceRef
	// pending holds the addresses while the action runs, without showing them.
	pending bool
}

func (n *network) member(id int64) *member {
	for i := range n.members {
		if n.members[i].owner.ID == id {
			return &n.members[i]
		}
	}
	return nil
}

func (n *network) confirm(id int64) {
	if m := n.member(id); m != nil {
		m.pending = false
	}
}

func (n *network) leave(id int64) {
	n.members = slices.DeleteFunc(n.members, func(m member) bool { return m.owner.ID == id })
}

func (n *network) attached(kindName string) []int64 {
	var ids []int64
	for _, m := range n.members {
		if m.owner.Type == kindName && !m.pending {
			ids = withID(ids, m.owner.ID)
		}
	}
	return ids
}

func (p *project) networksOf(id int64) table[*network] {
	return where(p.networks, func(n *network) bool { return n.member(id) != nil })
}

func (p *project) privateNets(id int64) []PrivateNet {
	var nets []PrivateNet
	for _, n := range p.networks {
		if m := n.member(id); m != nil && !m.pending {
			nets = append(nets, PrivateNet{m.Network, m.IP, copied(m.AliasIPs), m.MAC})
		}
	}
	return nets
}

type attachRequest struct {
	Network  int64    `json:"network"`
	IP       string   `json:"ip"`
	IPRange  string   `json:"ip_range"`
	AliasIPs []string `json:"alias_ips"`
}

// seat is a free place in a network.
type seat struct {
	network *network
	ip      netip.Addr
	aliases []netip.Addr
}

func (s seat) reserve(owner resourceRef) {
	// The mix keeps a server's interfaces apart, and those of one network too.
	mix := uint32(owner.ID) + uint32(s.network.ID)<<20
	mac := fmt.Sprintf("86:00:%02x:%02x:%02x:%02x", byte(mix>>24), byte(mix>>16), byte(mix>>8), byte(mix))
	s.network.members = append(s.network.members, member{PrivateNet{s.network.ID, s.ip, s.aliases, mac}, owner, true})
}

// attach reserves the seat and starts the action that confirms it.
func (c *call) attach(s seat, owner resourceRef) (reply, error) {
	s.reserve(owner)
	return c.run(job{
		command: "attach_to_network", locks: []resourceRef{owner, s.network.ref()},
		apply: func() { s.network.confirm(owner.ID) },
		undo:  func() { s.network.leave(owner.ID) },
	})
}

// isFree reports whether a subnet can give out an address.
func (n *network) isFree(s Subnet, ip netip.Addr) bool {
	return s.Type != subnetVSwitch && s.IPRange.Contains(ip.Prev()) && s.IPRange.Contains(ip.Next()) &&
		ip != n.Gateway() && ip != publicGateway &&
		!slices.ContainsFunc(n.members, func(m member) bool { return m.IP == ip || slices.Contains(m.AliasIPs, ip) })
}

// parseFree parses addresses that must be free, or among those held.
func (n *network) parseFree(field string, texts []string, held []netip.Addr) ([]netip.Addr, error) {
	var ips []netip.Addr
	for _, text := range texts {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return nil, invalid(field, "%q is not an IP address", text)
		}
		free := slices.Contains(held, ip) || slices.ContainsFunc(n.Subnets, func(s Subnet) bool { return n.isFree(s, ip) })
		if !free || slices.Contains(ips, ip) {
			return nil, refuse("ip_not_available", "%s is not available", ip)
		}
		ips = append(ips, ip)
	}
	return ips, nil
}

// findSeat gives out the lowest free address, so a deleted server's is reused at once.
func (n *network) findSeat(locationName string, req attachRequest) (seat, error) {
	subnets := where(n.Subnets, func(s Subnet) bool {
		return s.Zone == zoneOf(locationName) && (req.IPRange == "" || req.IPRange == s.IPRange.String())
	})
	aliases, aliasErr := n.parseFree("alias_ips", req.AliasIPs, nil)
	if err := cmp.Or(aliasErr, between("alias_ips", len(aliases), 0, maxAliasIPs)); err != nil {
		return seat{}, err
	}
	if req.IP != "" && len(subnets) > 0 {
		ips, err := n.parseFree("ip", append([]string{req.IP}, req.AliasIPs...), nil)
		if err != nil {
			return seat{}, err
		}
		if !slices.ContainsFunc(subnets, func(s Subnet) bool { return s.IPRange.Contains(ips[0]) }) {
			return seat{}, invalid("ip", "%s is not within ip_range", ips[0])
		}
		return seat{n, ips[0], aliases}, nil
	}
	for _, s := range subnets {
		for ip := s.IPRange.Addr(); s.Type != subnetVSwitch && s.IPRange.Contains(ip); ip = ip.Next() {
			if n.isFree(s, ip) && !slices.Contains(aliases, ip) {
				return seat{n, ip, aliases}, nil
			}
		}
	}
	return seat{}, refuse("no_subnet_available", "network %d has no subnet with a free address in the zone %s", n.ID, zoneOf(locationName))
}

func checkServerCanJoin(n *network, joined []*network) error {
	switch {
	case slices.Contains(joined, n):
		return refuse("server_already_attached", "the server is already attached to the network")
	case slices.ContainsFunc(joined, func(other *network) bool { return other.IPRange.Overlaps(n.IPRange) }):
		return refuse("networks_overlap", "the network overlaps another of the server's networks")
	}
	servers := where(n.members, func(m member) bool { return m.owner.Type == "server" })
	return cmp.Or(
		withinLimit("servers_per_network", len(servers)+1, maxServersPerNetwork),
		withinLimit("networks_per_server", len(joined)+1, maxNetworksPerServer),
	)
}

func attachServer(c *call, srv *server, req attachRequest) (reply, error) {
	n, err := networkKind().findIdle(c.project, req.Network)
	if err != nil {
		return reply{}, err
	}
	s, err := n.findSeat(srv.Location, req)
	if err := cmp.Or(checkServerCanJoin(n, c.networksOf(srv.ID)), err); err != nil {
		return reply{}, err
	}
	return c.attach(s, srv.ref())
}

// joinedNetwork finds an idle network that the owner is a member of.
func (p *project) joinedNetwork(owner resourceRef, id int64) (*network, error) {
	n, err := networkKind().findIdle(p, id)
	if err == nil && n.member(owner.ID) == nil {
		return nil, refuse(owner.Type+"_not_attached_to_network", "the %s is not attached to the network", owner.Type)
	}
	return n, err
}

func (c *call) detach(n *network, owner resourceRef) (reply, error) {
	return c.run(job{command: "detach_from_network", locks: []resourceRef{owner, n.ref()}, apply: func() { n.leave(owner.ID) }})
}

func detachServer(c *call, srv *server, req attachRequest) (reply, error) {
	n, err := c.joinedNetwork(srv.ref(), req.Network)
	if err != nil {
		return reply{}, err
	}
	return c.detach(n, srv.ref())
}

func changeAliasIPs(c *call, srv *server, req attachRequest) (reply, error) {
	n, err := c.joinedNetwork(srv.ref(), req.Network)
	if err != nil {
		return reply{}, err
	}
	old := n.member(srv.ID).AliasIPs
	aliases, err := n.parseFree("alias_ips", req.AliasIPs, old)
	if err := cmp.Or(err, between("alias_ips", len(aliases), 0, maxAliasIPs)); err != nil {
		return reply{}, err
	}
	set := func(ips []netip.Addr) {
		if m := n.member(srv.ID); m != nil {
			m.AliasIPs = ips
		}
	}
	// They are taken at once, or a server created meanwhile could be given one.
	set(aliases)
	return c.run(job{command: "change_alias_ips", locks: []resourceRef{srv.ref(), n.ref()}, undo: func() { set(old) }})
}
