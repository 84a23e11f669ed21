package hetznersim

import (
	"cmp"
	"slices"
)

const maxFirewallsPerServer = 5

type appliedJSON struct {
	Type      string        `json:"type"`
	Server    *idJSON       `json:"server,omitempty"`
	Selector  *selectorJSON `json:"label_selector,omitempty"`
	Resources []appliedJSON `json:"applied_to_resources,omitzero"`
}

type applyRequest struct {
	ApplyTo []appliedJSON `json:"apply_to"`
}

type removeRequest struct {
	RemoveFrom []appliedJSON `json:"remove_from"`
}

// scope is what a firewall is applied to: a server or a selector.
type scope struct {
	server   int64
	selector string
}

func (a appliedJSON) scope() scope {
	if a.Type == "server" {
		return scope{server: valueOr(a.Server, idJSON{}).ID}
	}
	return scope{selector: valueOr(a.Selector, selectorJSON{}).Selector}
}

func (s scope) mentions() []resourceRef {
	if s.server == 0 {
		return nil
	}
	return []resourceRef{{s.server, "server"}}
}

func errPrivateNetOnly() error {
	return refuse("private_net_only_server", "the server has no public interface")
}

func (f *Firewall) has(s scope) bool {
	return hasID(f.Servers, s.server) || slices.ContainsFunc(f.Selectors, func(fs FirewallSelector) bool { return fs.Selector == s.selector })
}

func (f *Firewall) guards(serverID int64) bool {
	return hasID(f.Servers, serverID) || slices.ContainsFunc(f.Selectors, func(s FirewallSelector) bool { return hasID(s.Servers, serverID) })
}

func (f *Firewall) forget(serverID int64) {
	f.Servers = withoutID(f.Servers, serverID)
	for i := range f.Selectors {
		f.Selectors[i].Servers = withoutID(f.Selectors[i].Servers, serverID)
	}
}

func (p *project) firewallsOf(serverID int64) []int64 {
	return idsOf(where(p.firewalls, func(f *Firewall) bool { return f.guards(serverID) }))
}

// checkRoomFor says whether a server can take a firewall.
func (p *project) checkRoomFor(f *Firewall, srv *server) error {
	if srv.isPrivateOnly() {
		return errPrivateNetOnly()
	}
	return withinLimit("firewalls_per_server", len(withID(p.firewallsOf(srv.ID), f.ID)), maxFirewallsPerServer)
}

// catchUpFirewalls lets the selectors notice the servers, after the lag. A
// server that cannot take a firewall is passed over in silence.
func (p *project) catchUpFirewalls(servers ...*server) {
	servers = slices.Clone(servers)
	p.sim.after(p.sim.timing.SelectorLag, func() {
		for _, f := range p.firewalls {
			for i := range f.Selectors {
				s := &f.Selectors[i]
				sel := storedSelector(s.Selector)
				for _, srv := range servers {
					s.Servers = withoutID(s.Servers, srv.ID)
					if p.servers.get(srv.ID) != nil && sel.matches(srv.Labels) && p.checkRoomFor(f, srv) == nil {
						s.Servers = withID(s.Servers, srv.ID)
					}
				}
			}
		}
	})
}

func (p *project) checkScopes(field string, list []appliedJSON) error {
	for _, a := range list {
		if err := oneOf(field, a.Type, "server", "label_selector"); err != nil {
			return err
		}
		if a.Type == "label_selector" {
			if err := checkSelector(field, a.Selector); err != nil {
				return err
			}
		} else if p.servers.get(a.scope().server) == nil {
			return refuse("firewall_resource_not_found", "server %d not found", a.scope().server)
		}
	}
	if hasDuplicates(convert(list, appliedJSON.scope)) {
		return invalid(field, "a resource is listed twice")
	}
	return nil
}

func (p *project) checkApplicable(f *Firewall, list []appliedJSON) error {
	if err := p.checkScopes("apply_to", list); err != nil {
		return err
	}
	for _, s := range convert(list, appliedJSON.scope) {
		if f.has(s) {
			return refuse("firewall_already_applied", "the firewall is already applied to the resource")
		}
		if s.server != 0 {
			if err := p.checkRoomFor(f, p.servers.get(s.server)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *call) startApplying(f *Firewall, list []appliedJSON) []actionJSON {
	return convert(list, func(a appliedJSON) actionJSON {
		s := a.scope()
		return c.startOnFirewall("apply_firewall", f, func() {
			if s.selector != "" {
				f.Selectors = append(f.Selectors, FirewallSelector{Selector: s.selector})
				c.catchUpFirewalls(c.servers...)
			} else if c.servers.get(s.server) != nil {
				f.Servers = withID(f.Servers, s.server)
			}
		}, s.mentions()...)
	})
}

func requireSome(field string, list []appliedJSON) error {
	if len(list) == 0 {
		return invalid(field, "at least one resource is required")
	}
	return nil
}

func applyFirewall(c *call, f *Firewall, req applyRequest) (reply, error) {
	if err := cmp.Or(requireSome("apply_to", req.ApplyTo), c.checkApplicable(f, req.ApplyTo)); err != nil {
		return reply{}, err
	}
	return createdReply(envelope{"actions": c.startApplying(f, req.ApplyTo)})
}

func removeFirewall(c *call, f *Firewall, req removeRequest) (reply, error) {
	if err := cmp.Or(requireSome("remove_from", req.RemoveFrom), c.checkScopes("remove_from", req.RemoveFrom)); err != nil {
		return reply{}, err
	}
	scopes := convert(req.RemoveFrom, appliedJSON.scope)
	for _, s := range scopes {
		switch {
		case f.has(s):
		case f.guards(s.server):
			return reply{}, refuse("firewall_managed_by_label_selector", "the firewall is applied through a label selector")
		default:
			return reply{}, refuse("firewall_already_removed", "the firewall is not applied to the resource")
		}
	}
	return createdReply(envelope{"actions": convert(scopes, func(s scope) actionJSON {
		return c.startOnFirewall("remove_firewall", f, func() {
			f.Servers = withoutID(f.Servers, s.server)
			f.Selectors = slices.DeleteFunc(f.Selectors, func(fs FirewallSelector) bool { return fs.Selector == s.selector })
		}, s.mentions()...)
	})})
}
