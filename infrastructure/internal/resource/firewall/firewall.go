// Package firewall keeps the firewalls of a cluster's spec.hcloudFirewalls, and the servers that they are applied
// to. A new server is created with its firewalls, so applying them here is for edits and drift.
package firewall

import (
	"context"
	"net/netip"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/infrastructure/internal/resource/clusterservers"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Kind is the cluster's firewalls.
var Kind = resource.Kind{
	Name:        hcloud.KindFirewall,
	Conditions:  []string{infrav1.FirewallsReadyCondition},
	DeleteAfter: []hcloud.Kind{hcloud.KindServer},
	KnownIDs: func(c *infrav1.HetznerCluster, r infrav1.Record) []int64 {
		return slices.Concat(statusIDs(c, false), statusIDs(c, true), r.Firewalls)
	},
	New: func(s *resource.Scope) resource.Manager {
		return manager{resource.NewSet(s, s.Project.Firewalls(), infrav1.MachineFirewallRole)}
	},
}

type manager struct{ resource.Set[*hcloud.Firewall] }

func (m manager) Ensure(ctx context.Context) (reconcile.Result, error) {
	result, err := m.ensure(ctx)
	return m.Report(infrav1.FirewallsReadyCondition, len(m.Hetzner.Spec.HCloudFirewalls) > 0, result, err)
}

func (m manager) ensure(ctx context.Context) (reconcile.Result, error) {
	if err := m.Project.Require(hcloud.KindFirewall); err != nil {
		if len(m.Hetzner.Spec.HCloudFirewalls)+len(m.Hetzner.Status.HCloudFirewalls) == 0 {
			err = nil // Any that is left over is deleted once the kind can be read.
		}
		return reconcile.Result{}, err
	}
	own := m.Own(statusIDs(m.Hetzner, false)...)
	var status []infrav1.FirewallStatus
	var results reconcile.Results
	for _, spec := range m.Hetzner.Spec.HCloudFirewalls {
		firewall, result, err := m.ensureFirewall(ctx, spec, own)
		if results.Add(result, err); firewall != nil {
			status = append(status, infrav1.FirewallStatus{Name: spec.Name, ID: firewall.ID, Existing: spec.Existing})
			results.Add(m.ensureAppliedTo(ctx, firewall, spec.Role))
		}
	}
	m.Hetzner.Status.HCloudFirewalls = status
	// The old ones go only when the new ones are in force, so that no server is open in between.
	if result, err := results.Get(); err != nil || !result.Done() {
		return result, err
	}
	return m.retire(ctx, own)
}

// ensureFirewall returns the firewall once it may be applied, also alongside an error. The user's has to be on record
// first, or it would stay on the servers after it has left the spec.
func (m manager) ensureFirewall(ctx context.Context, spec infrav1.FirewallSpec, own []*hcloud.Firewall) (firewall *hcloud.Firewall, result reconcile.Result, err error) {
	if spec.Existing {
		if firewall, err = m.Existing(ctx, spec.Name, resource.NameField{Path: "hcloudFirewalls"}, infrav1.FirewallNotFoundReason); err != nil {
			return nil, result, err
		}
		if err := m.Record.Update(ctx, func(r *infrav1.Record) { r.Firewalls = append(r.Firewalls, firewall.ID) }); err != nil {
			return nil, result, err
		}
		return firewall, result, nil
	}
	rules, err := rulesOf(spec)
	if err != nil {
		return nil, result, err
	}
	var knownID int64
	if i := slices.IndexFunc(m.Hetzner.Status.HCloudFirewalls, func(s infrav1.FirewallStatus) bool { return s.Name == spec.Name }); i >= 0 {
		knownID = m.Hetzner.Status.HCloudFirewalls[i].ID
	}
	var results reconcile.Results
	base := m.Hetzner.Name + "-" + spec.Name
	if firewall = resource.Pick(own, knownID, m.Owner.Names(base)...); firewall == nil {
		results.Add(m.Created(m.Project.CreateFirewall(ctx, m.NewMeta(base), rules)))
	} else {
		if !hcloud.SameRules(firewall.Rules, rules) {
			results.Add(m.Changed(m.Project.SetRules(ctx, firewall, rules)))
		}
		results.Add(m.EnsureLabels(ctx, firewall))
	}
	result, err = results.Get()
	return firewall, result, err
}

func rulesOf(spec infrav1.FirewallSpec) ([]hcloud.Rule, error) {
	rules := make([]hcloud.Rule, len(spec.Rules))
	for i, rule := range spec.Rules {
		rules[i] = hcloud.Rule{Description: rule.Description, Direction: rule.Direction, Protocol: rule.Protocol, Port: rule.Port}
		for _, text := range slices.Concat(rule.SourceIPs, rule.DestinationIPs) {
			peer, err := netip.ParsePrefix(string(text))
			if err != nil {
				return nil, reconcile.Waitf(infrav1.InvalidConfigurationReason, "correct the address range %q of firewall %q", text, spec.Name)
			}
			rules[i].Peers = append(rules[i].Peers, peer)
		}
	}
	return rules, nil
}

// ensureAppliedTo applies a firewall to the public servers of its role, and takes it off the cluster's others. A
// server whose machine is being deleted is left as it is. One without a machine has the role that its label names.
func (m manager) ensureAppliedTo(ctx context.Context, firewall *hcloud.Firewall, role infrav1.Role) (reconcile.Result, error) {
	var apply, remove []*hcloud.Server
	var results reconcile.Results
	check := func(server *hcloud.Server, controlPlane bool) {
		if covered := role.Covers(controlPlane); !needsChange(firewall, server, covered) {
			return
		} else if err := m.Project.Servers().CheckIdle(server); err != nil {
			results.AddError(err)
		} else if covered {
			apply = append(apply, server)
		} else {
			remove = append(remove, server)
		}
	}
	byMachine, orphans := clusterservers.Of(m.Scope).Match()
	for _, machine := range m.Machines {
		if server := byMachine[machine.Object.GetName()]; server != nil && machine.Object.GetDeletionTimestamp().IsZero() {
			check(server, machine.ControlPlane())
		}
	}
	for _, server := range orphans {
		if machineType, known := server.Labels[infrav1.MachineTypeLabel]; known {
			check(server, machineType == infrav1.MachineTypeControlPlane)
		}
	}
	if len(apply) > 0 {
		results.Add(m.Changed(m.Project.ApplyFirewall(ctx, firewall, apply)))
	}
	if len(remove) > 0 {
		results.Add(m.Changed(m.Project.RemoveFirewall(ctx, firewall, remove)))
	}
	return results.Get()
}

// needsChange reports whether a firewall has to be applied to a server that it is to cover, or taken off another.
func needsChange(firewall *hcloud.Firewall, server *hcloud.Server, covered bool) bool {
	return server.Public() && ((covered && !slices.Contains(server.FirewallIDs, firewall.ID)) || (!covered && removable(firewall, server)))
}

// removable reports whether a firewall is applied to a server, and not by what may be someone's label selector.
func removable(firewall *hcloud.Firewall, server *hcloud.Server) bool {
	return slices.Contains(server.FirewallIDs, firewall.ID) && (len(firewall.Selectors) == 0 || slices.Contains(firewall.DirectIDs, server.ID))
}

// retire takes the firewalls that have left the spec off the servers. It then deletes the cluster's own, and takes
// the user's off the record.
func (m manager) retire(ctx context.Context, own []*hcloud.Firewall) (reconcile.Result, error) {
	current := slices.Concat(statusIDs(m.Hetzner, false), statusIDs(m.Hetzner, true))
	var results reconcile.Results
	removed := func(firewall *hcloud.Firewall) bool {
		result, err := m.removeFromServers(ctx, firewall)
		results.Add(result, err)
		return err == nil && result.Done()
	}
	for _, firewall := range own {
		if !slices.Contains(current, firewall.ID) && removed(firewall) {
			results.Add(resource.DeleteUnused(ctx, m.Set, firewall))
		}
	}
	borrowed := slices.DeleteFunc(slices.Clone(m.Record.Firewalls), func(id int64) bool {
		if slices.Contains(current, id) {
			return false
		}
		firewall, err := m.Table.Confirm(ctx, id)
		results.AddError(err)
		return err == nil && (firewall == nil || removed(firewall))
	})
	results.AddError(m.Record.Update(ctx, func(r *infrav1.Record) { r.Firewalls = borrowed }))
	return results.Get()
}

func (m manager) removeFromServers(ctx context.Context, firewall *hcloud.Firewall) (reconcile.Result, error) {
	servers := slices.DeleteFunc(clusterservers.Of(m.Scope).Own(), func(server *hcloud.Server) bool { return !removable(firewall, server) })
	for _, server := range servers {
		if err := m.Project.Servers().CheckIdle(server); err != nil {
			return reconcile.Result{}, err
		}
	}
	if len(servers) == 0 {
		return reconcile.Result{}, nil
	}
	return m.Changed(m.Project.RemoveFirewall(ctx, firewall, servers))
}

func (m manager) Delete(ctx context.Context) (reconcile.Result, error) {
	return resource.DeleteUnused(ctx, m.Set, slices.Concat(m.Own(statusIDs(m.Hetzner, false)...), m.OtherRoles())...)
}

func (m manager) Recognize(meta *hcloud.Meta) resource.Recognition {
	named := func(spec infrav1.FirewallSpec) bool { return resource.BaseName(meta) == m.Hetzner.Name+"-"+spec.Name }
	if slices.ContainsFunc(m.Hetzner.Spec.HCloudFirewalls, named) || slices.Contains(statusIDs(m.Hetzner, false), meta.ID) {
		return resource.Expected
	}
	return resource.Unexpected
}

// statusIDs returns the firewalls in status that the user brought, or else those that the cluster made.
func statusIDs(c *infrav1.HetznerCluster, existing bool) (ids []int64) {
	for _, firewall := range c.Status.HCloudFirewalls {
		if firewall.Existing == existing {
			ids = append(ids, firewall.ID)
		}
	}
	return ids
}
