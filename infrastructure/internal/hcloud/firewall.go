package hcloud

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/utils/ptr"

	"github.com/werft-capi/werft/internal/reconcile"
)

// Firewall filters the public interfaces of the servers that it is applied to.
type Firewall struct {
	Meta
	Rules []Rule
	// DirectIDs are the servers that it is applied to one by one, as of its last read.
	DirectIDs []int64
	// Selectors are the label selectors by which it is applied to further servers.
	Selectors []string

	serverIDs []int64
}

// Rule lets some traffic pass a firewall.
type Rule struct {
	Description, Direction, Protocol, Port string
	// Peers are the sources of an inbound rule, and the destinations of an outbound one.
	Peers []netip.Prefix
}

// SameRules reports whether two lists hold the same rules, in whatever order.
func SameRules(a, b []Rule) bool {
	text := func(rule Rule) string {
		rule.Peers = slices.Compact(slices.SortedFunc(slices.Values(rule.Peers), netip.Prefix.Compare))
		return fmt.Sprint(rule)
	}
	canonical := func(rules []Rule) []string { return slices.Sorted(slices.Values(mapSlice(rules, text))) }
	return slices.Equal(canonical(a), canonical(b))
}

func firewallOf(f *hcloudgo.Firewall) *Firewall {
	firewall := &Firewall{Meta: Meta{ID: f.ID, Name: f.Name, Labels: f.Labels}}
	for _, r := range f.Rules {
		rule := Rule{Description: ptr.Deref(r.Description, ""), Direction: string(r.Direction), Protocol: string(r.Protocol), Port: ptr.Deref(r.Port, "")}
		if strings.EqualFold(rule.Port, "any") {
			rule.Port = "1-65535"
		}
		for _, peer := range slices.Concat(r.SourceIPs, r.DestinationIPs) {
			rule.Peers = append(rule.Peers, prefixOf(&peer))
		}
		firewall.Rules = append(firewall.Rules, rule)
	}
	for _, applied := range f.AppliedTo {
		if applied.Server != nil {
			firewall.DirectIDs = append(firewall.DirectIDs, applied.Server.ID)
		}
		if applied.LabelSelector != nil {
			firewall.Selectors = append(firewall.Selectors, applied.LabelSelector.Selector)
		}
		for _, reached := range append(applied.AppliedToResources, applied) {
			if reached.Server != nil {
				firewall.serverIDs = append(firewall.serverIDs, reached.Server.ID)
			}
		}
	}
	return firewall
}

// KindFirewall is the kind of a Firewall.
const KindFirewall Kind = "firewall"

// Firewalls returns the inventory of firewalls.
func (p *Project) Firewalls() *Table[*Firewall] { return tableOf[*Firewall](p, KindFirewall) }

func firewallSource(api *hcloudgo.Client) source[*Firewall] {
	return newSource(KindFirewall, &api.Firewall, firewallOf,
		func(id int64) *hcloudgo.Firewall { return &hcloudgo.Firewall{ID: id} },
		func(page hcloudgo.ListOpts, name string) hcloudgo.FirewallListOpts {
			return hcloudgo.FirewallListOpts{ListOpts: page, Name: name}
		},
		func(labels Labels) hcloudgo.FirewallUpdateOpts { return hcloudgo.FirewallUpdateOpts{Labels: labels} })
}

func wireRules(rules []Rule) []hcloudgo.FirewallRule {
	wired := make([]hcloudgo.FirewallRule, len(rules))
	for i, rule := range rules {
		wired[i] = hcloudgo.FirewallRule{
			Description: unlessEmpty(rule.Description),
			Direction:   hcloudgo.FirewallRuleDirection(rule.Direction),
			Protocol:    hcloudgo.FirewallRuleProtocol(rule.Protocol),
			Port:        unlessEmpty(rule.Port),
		}
		peers := mapSlice(rule.Peers, func(peer netip.Prefix) net.IPNet { return *ipNetOf(peer) })
		if wired[i].Direction == hcloudgo.FirewallRuleDirectionIn {
			wired[i].SourceIPs = peers
		} else {
			wired[i].DestinationIPs = peers
		}
	}
	return wired
}

// CreateFirewall creates a firewall that is applied to nothing.
func (p *Project) CreateFirewall(ctx context.Context, meta Meta, rules []Rule) (reconcile.Result, error) {
	r := request{what: fmt.Sprintf("creating firewall %q", meta.Name), content: fmt.Sprint(meta.Labels, rules)}
	return p.Firewalls().create(ctx, meta, r, func() (*Firewall, []*hcloudgo.Action, error) {
		result, _, err := p.api.Firewall.Create(ctx, hcloudgo.FirewallCreateOpts{Name: meta.Name, Labels: meta.Labels, Rules: wireRules(rules)})
		return convertOne(result.Firewall, firewallOf), result.Actions, err
	})
}

// SetRules replaces a firewall's rules.
func (p *Project) SetRules(ctx context.Context, firewall *Firewall, rules []Rule) (reconcile.Result, error) {
	r := request{what: "setting the rules of " + p.Firewalls().describe(firewall), content: fmt.Sprint(rules)}
	return p.Firewalls().send(ctx, firewall, r, nil, func() ([]*hcloudgo.Action, error) {
		actions, _, err := p.api.Firewall.SetRules(ctx, &hcloudgo.Firewall{ID: firewall.ID}, hcloudgo.FirewallSetRulesOpts{Rules: wireRules(rules)})
		return actions, err
	})
}

// ApplyFirewall applies a firewall to servers.
func (p *Project) ApplyFirewall(ctx context.Context, firewall *Firewall, servers []*Server) (reconcile.Result, error) {
	return p.changeAppliedTo(ctx, firewall, "applying", servers, p.api.Firewall.ApplyResources)
}

// RemoveFirewall takes a firewall off servers that it was applied to one by one.
func (p *Project) RemoveFirewall(ctx context.Context, firewall *Firewall, servers []*Server) (reconcile.Result, error) {
	return p.changeAppliedTo(ctx, firewall, "lifting", servers, p.api.Firewall.RemoveResources)
}

type appliedToCall func(context.Context, *hcloudgo.Firewall, []hcloudgo.FirewallResource) ([]*hcloudgo.Action, *hcloudgo.Response, error)

func (p *Project) changeAppliedTo(ctx context.Context, firewall *Firewall, verb string, servers []*Server, call appliedToCall) (reconcile.Result, error) {
	ids := mapSlice(servers, func(server *Server) int64 { return server.ID })
	resources := mapSlice(ids, func(id int64) hcloudgo.FirewallResource {
		return hcloudgo.FirewallResource{Type: hcloudgo.FirewallResourceTypeServer, Server: &hcloudgo.FirewallResourceServer{ID: id}}
	})
	r := request{what: verb + " " + p.Firewalls().describe(firewall), content: fmt.Sprint(ids), touches: ids}
	return p.Firewalls().send(ctx, firewall, r, nil, func() ([]*hcloudgo.Action, error) {
		actions, _, err := call(ctx, &hcloudgo.Firewall{ID: firewall.ID}, resources)
		return actions, err
	})
}

// unlessEmpty returns nil for an empty text, which leaves the field out of a request.
func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
