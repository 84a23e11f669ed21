package hetznersim

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	maxRules          = 50
	maxPeersPerRule   = 100
	maxEffectiveRules = 500
)

func firewallKind() kind[*Firewall, firewallJSON] {
	return kind[*Firewall, firewallJSON]{name: "firewall", table: func(p *project) table[*Firewall] { return p.firewalls }, wire: wireFirewall}
}

func firewallRoutes(r router) {
	k := firewallKind()
	k.readRoutes(r)
	k.actionRoutes(r)
	r["POST /firewalls"] = withBody(createFirewall)
	r["PUT /firewalls/{id}"] = changing(k, k.update)
	r["POST /firewalls/{id}/actions/set_rules"] = changing(k, setRules)
	r["POST /firewalls/{id}/actions/apply_to_resources"] = changing(k, applyFirewall)
	r["POST /firewalls/{id}/actions/remove_from_resources"] = changing(k, removeFirewall)
	r["DELETE /firewalls/{id}"] = deleting(k, func(c *call, f *Firewall) (reply, error) {
		if len(f.Servers)+len(f.Selectors) > 0 {
			return reply{}, refuse("resource_in_use", "firewall with ID %d is still in use", f.ID)
		}
		c.firewalls.remove(f.ID)
		return noContent()
	})
}

type rulesRequest struct {
	Rules []ruleJSON `json:"rules"`
}

type firewallRequest struct {
	metaRequest
	rulesRequest
	applyRequest
}

func createFirewall(c *call, req firewallRequest) (reply, error) {
	rules, err := parseRules(req.Rules)
	f := &Firewall{Rules: rules}
	if err := cmp.Or(
		err, firewallKind().checkMeta(c.project, req.metaRequest, nil),
		withinLimit("firewall", len(c.firewalls)+1, c.quota.Firewalls), c.checkApplicable(f, req.ApplyTo),
	); err != nil {
		return reply{}, err
	}
	f.Meta = c.newMeta(req.metaRequest)
	c.firewalls.add(f)
	actions := []actionJSON{}
	if len(rules) > 0 {
		a := c.start(job{command: "set_firewall_rules", locks: []resourceRef{firewallKind().ref(f)}, undo: func() { f.Rules = nil }})
		actions = append(actions, c.wireAction(a))
	}
	actions = append(actions, c.startApplying(f, req.ApplyTo)...)
	return createdReply(envelope{"firewall": wireFirewall(c.project, f), "actions": actions})
}

func (c *call) startOnFirewall(command string, f *Firewall, apply func(), mentions ...resourceRef) actionJSON {
	return c.wireAction(c.start(job{command: command, locks: []resourceRef{firewallKind().ref(f)}, mentions: mentions, apply: apply}))
}

func setRules(c *call, f *Firewall, req rulesRequest) (reply, error) {
	if req.Rules == nil {
		return reply{}, invalid("rules", "rules is required; an empty list removes all")
	}
	rules, err := parseRules(req.Rules)
	if err != nil {
		return reply{}, err
	}
	return createdReply(envelope{"actions": []actionJSON{c.startOnFirewall("set_firewall_rules", f, func() { f.Rules = rules })}})
}

func parseRules(wishes []ruleJSON) ([]FirewallRule, error) {
	var rules []FirewallRule
	effective := 0
	for _, wish := range wishes {
		rule, err := parseRule(wish)
		if err != nil {
			return nil, err
		}
		rules, effective = append(rules, rule), effective+len(rule.Peers)
	}
	return rules, cmp.Or(between("rules", len(rules), 0, maxRules), withinLimit("effective_firewall_rules", effective, maxEffectiveRules))
}

func parseRule(req ruleJSON) (FirewallRule, error) {
	rule := FirewallRule{Description: valueOr(req.Description, ""), Direction: req.Direction, Protocol: req.Protocol, Port: valueOr(req.Port, "")}
	field, peers, others := "rules.source_ips", req.SourceIPs, req.DestinationIPs
	if rule.Direction == "out" {
		field, peers, others = "rules.destination_ips", others, peers
	}
	if err := cmp.Or(
		oneOf("rules.direction", rule.Direction, "in", "out"),
		oneOf("rules.protocol", rule.Protocol, "tcp", "udp", "icmp", "esp", "gre"),
		between("rules.description", len(rule.Description), 0, 255),
		between(field, len(peers), 1, maxPeersPerRule),
		checkPort(rule),
	); err != nil {
		return rule, err
	}
	if len(others) > 0 {
		return rule, invalid(field, "a rule with direction %s takes only %s", rule.Direction, field)
	}
	for _, text := range peers {
		peer, err := parseCIDR(field, text)
		if err != nil {
			return rule, err
		}
		rule.Peers = append(rule.Peers, peer)
	}
	return rule, nil
}

func checkPort(rule FirewallRule) error {
	if rule.Protocol != "tcp" && rule.Protocol != "udp" {
		if rule.Port != "" {
			return invalid("rules.port", "only tcp and udp take a port")
		}
		return nil
	}
	first, last, isRange := strings.Cut(rule.Port, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(first, 10, 16)
	high, highErr := strconv.ParseUint(last, 10, 16)
	if rule.Port != "any" && (lowErr != nil || highErr != nil || low == 0 || low > high) {
		return invalid("rules.port", "%q is not a port, a range or any", rule.Port)
	}
	return nil
}

type ruleJSON struct {
	Description    *string  `json:"description"`
	Direction      string   `json:"direction"`
	Protocol       string   `json:"protocol"`
	Port           *string  `json:"port"`
	SourceIPs      []string `json:"source_ips"`
	DestinationIPs []string `json:"destination_ips"`
}

func (r FirewallRule) wire() ruleJSON {
	out := ruleJSON{orNull(r.Description), r.Direction, r.Protocol, orNull(r.Port), convert(r.Peers, netip.Prefix.String), []string{}}
	if r.Direction == "out" {
		out.SourceIPs, out.DestinationIPs = out.DestinationIPs, out.SourceIPs
	}
	return out
}

type firewallJSON struct {
	metaJSON
	Rules     []ruleJSON    `json:"rules"`
	AppliedTo []appliedJSON `json:"applied_to"`
}

func wireFirewall(_ *project, f *Firewall) firewallJSON {
	toServer := func(id int64) appliedJSON { return appliedJSON{Type: "server", Server: &idJSON{id}} }
	return firewallJSON{f.wire(), convert(f.Rules, FirewallRule.wire), orEmpty(slices.Concat(
		convert(f.Servers, toServer),
		convert(f.Selectors, func(s FirewallSelector) appliedJSON {
			return appliedJSON{Type: "label_selector", Selector: &selectorJSON{s.Selector}, Resources: convert(s.Servers, toServer)}
		}),
	))}
}
