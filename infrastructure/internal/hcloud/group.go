package hcloud

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Hetzner's limits on the servers that share one resource.
const (
	ServersPerNetwork        = 100
	ServersPerPlacementGroup = 10
)

// Group is a resource that has servers as members: a network, a placement group or a firewall.
type Group interface {
	Info() *Meta
	// listed returns the members as of the group's last read.
	listed() []int64
	// has reports whether a server, as of its own last read, is a member.
	has(*Server) bool
}

// Members returns the IDs of a group's servers, in order. A group is not read again when a server
// comes or goes, so for each server in the inventory, its own last read decides.
func (p *Project) Members(group Group) []int64 {
	defer p.lock()()
	return p.members(group)
}

func (p *Project) members(group Group) []int64 {
	ids := sets.New(group.listed()...)
	for id, e := range p.Servers().entries {
		if e.exists() && group.has(e.item) {
			ids.Insert(id)
		} else {
			ids.Delete(id)
		}
	}
	return sets.List(ids)
}

// ReserveSlot keeps room in a group for a server that is about to be created, so that concurrent creates do
// not take it beyond its limit. release is nil if the group is full, and is otherwise to be called
// once CreateServer has returned.
func (p *Project) ReserveSlot(group Group, limit int) (release func()) {
	defer p.lock()()
	id := group.Info().ID
	if len(p.members(group))+p.reserved[id] >= limit {
		return nil
	}
	return reserve(p, p.reserved, id)
}

// ReserveServer is ReserveSlot for a limit on the machine servers of an owner.
func (p *Project) ReserveServer(ownerID string, limit int) (release func()) {
	defer p.lock()()
	count := p.reservedBy[ownerID]
	for _, e := range p.Servers().entries {
		if e.exists() && e.item.Owner() == ownerID && e.item.HasRole(infrav1.MachineServerRole) {
			count++
		}
	}
	if count >= limit {
		return nil
	}
	return reserve(p, p.reservedBy, ownerID)
}

// reserve counts a reservation until release is called. The project's lock is held.
func reserve[K comparable](p *Project, counts map[K]int, key K) (release func()) {
	counts[key]++
	return func() {
		defer p.lock()()
		if counts[key]--; counts[key] == 0 {
			delete(counts, key)
		}
	}
}

func (n *Network) listed() []int64 { return n.serverIDs }

func (n *Network) has(s *Server) bool {
	return slices.ContainsFunc(s.Private, func(a Attachment) bool { return a.NetworkID == n.ID })
}

func (g *PlacementGroup) listed() []int64 { return g.serverIDs }

func (g *PlacementGroup) has(s *Server) bool { return s.PlacementGroupID == g.ID }

func (f *Firewall) listed() []int64 { return f.serverIDs }

func (f *Firewall) has(s *Server) bool { return slices.Contains(s.FirewallIDs, f.ID) }
