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
	canonical := func(rules []Rule) []string {
		lines := make([]string, len(rules))
		for i, rule := range rules {
			rule.Peers = slices.Compact(slices.SortedFunc(slices.Values(rule.Peers), netip.Prefix.Compare))
			lines[i] = fmt.Sprint(rule)
		}
		slices.Sort(lines)
		return lines
	}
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
	return source[*Firewall]{
		kind: KindFirewall,
		list: func(ctx context.Context, page hcloudgo.ListOpts, name string) ([]*Firewall, *hcloudgo.Response, error) {
			items, response, err := api.Firewall.List(ctx, hcloudgo.FirewallListOpts{ListOpts: page, Name: name})
			return convertAll(items, firewallOf), response, err
		},
		get: getter(api.Firewall.GetByID, firewallOf),
		relabel: func(ctx context.Context, id int64, labels Labels) error {
			_, _, err := api.Firewall.Update(ctx, &hcloudgo.Firewall{ID: id}, hcloudgo.FirewallUpdateOpts{Labels: labels})
			return err
		},
		remove: func(ctx context.Context, id int64) (*hcloudgo.Action, error) {
			_, err := api.Firewall.Delete(ctx, &hcloudgo.Firewall{ID: id})
			return nil, err
		},
	}
}

func wireRules(rules []Rule) []hcloudgo.FirewallRule {
	wired := make([]hcloudgo.FirewallRule, len(rules))
	for i, rule := range rules {
		wired[i] = hcloudgo.FirewallRule{
			Description: unlessZero(rule.Description),
			Direction:   hcloudgo.FirewallRuleDirection(rule.Direction),
			Protocol:    hcloudgo.FirewallRuleProtocol(rule.Protocol),
			Port:        unlessZero(rule.Port),
		}
		peers := make([]net.IPNet, len(rule.Peers))
		for j, peer := range rule.Peers {
			peers[j] = *ipNetOf(peer)
		}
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
	ids := make([]int64, len(servers))
	resources := make([]hcloudgo.FirewallResource, len(servers))
	for i, server := range servers {
		ids[i] = server.ID
		resources[i] = hcloudgo.FirewallResource{Type: hcloudgo.FirewallResourceTypeServer, Server: &hcloudgo.FirewallResourceServer{ID: server.ID}}
	}
	r := request{what: verb + " " + p.Firewalls().describe(firewall), content: fmt.Sprint(ids), touches: ids}
	return p.Firewalls().send(ctx, firewall, r, nil, func() ([]*hcloudgo.Action, error) {
		actions, _, err := call(ctx, &hcloudgo.Firewall{ID: firewall.ID}, resources)
		return actions, err
	})
}

// unlessZero returns nil for a zero value, which leaves the field out of a request.
func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
