package cluster

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

// ensureFirewalls keeps the firewalls and their reach. A new server gets them in its order, so applying
// them here is for edits and drift.
func (v *visit) ensureFirewalls(ctx context.Context) error {
	if err := v.project.Require(hcloud.KindFirewall); err != nil {
		if len(v.hetzner.Spec.HCloudFirewalls)+len(v.hetzner.Status.HCloudFirewalls) == 0 {
			return nil // Any that is left over is deleted once the kind can be read.
		}
		return err
	}
	own := v.ownFirewalls()
	var status []infrav1.FirewallStatus
	var errs []error
	for _, spec := range v.hetzner.Spec.HCloudFirewalls {
		firewall, err := v.ensureFirewall(ctx, spec, own)
		errs = append(errs, err)
		if firewall != nil {
			status = append(status, infrav1.FirewallStatus{Name: spec.Name, ID: firewall.ID, Existing: spec.Existing})
			errs = append(errs, v.ensureReach(ctx, firewall, spec.Role))
		}
	}
	v.hetzner.Status.HCloudFirewalls = status
	// The old ones go only when the new ones are in force, so that no server is open in between.
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return v.retireFirewalls(ctx, own, status)
}

func (v *visit) ownFirewalls() []*hcloud.Firewall {
	var ids []int64
	for _, status := range v.hetzner.Status.HCloudFirewalls {
		if !status.Existing {
			ids = append(ids, status.ID)
		}
	}
	return ours(v, v.project.Firewalls(), ids...)
}

// ensureFirewall returns the firewall once it exists, also alongside an error.
func (v *visit) ensureFirewall(ctx context.Context, spec infrav1.FirewallSpec, own []*hcloud.Firewall) (*hcloud.Firewall, error) {
	table := v.project.Firewalls()
	if spec.Existing {
		firewall, err := existing(ctx, v, table, spec.Name, "hcloudFirewalls", infrav1.FirewallNotFoundReason)
		if err == nil {
			err = v.book.Add(ctx, "Firewall", strconv.FormatInt(firewall.ID, 10))
		}
		return firewall, err
	}

	rules, err := rulesOf(spec)
	if err != nil {
		return nil, err
	}
	var knownID int64
	if i := slices.IndexFunc(v.hetzner.Status.HCloudFirewalls, func(s infrav1.FirewallStatus) bool { return s.Name == spec.Name }); i >= 0 {
		knownID = v.hetzner.Status.HCloudFirewalls[i].ID
	}
	base := v.hetzner.Name + "-" + spec.Name
	firewall := pick(own, knownID, v.called(base))
	if firewall == nil {
		return nil, v.note(createdEvent, pass.Outcome(v.project.CreateFirewall(ctx, newMeta(v, table, base), rules)))
	}
	if !hcloud.SameRules(firewall.Rules, rules) {
		err = v.note(changedEvent, pass.Outcome(v.project.SetRules(ctx, firewall, rules)))
	}
	return firewall, errors.Join(err, ensureLabels(ctx, v, table, firewall))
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

// serverRole is a server, and whether it is a control plane.
type serverRole struct {
	server       *hcloud.Server
	controlPlane bool
}

// guardedServers returns the public servers that are to stay. One without a machine has the role that its label names.
func (v *visit) guardedServers() []serverRole {
	servers := v.serversByMachine()
	var all []serverRole
	for _, member := range v.members {
		if server := servers[member.Object.GetName()]; server != nil && member.Object.GetDeletionTimestamp().IsZero() {
			all = append(all, serverRole{server, member.ControlPlane()})
		}
	}
	for _, server := range v.orphans() {
		if role, known := server.Labels[infrav1.MachineTypeLabel]; known {
			all = append(all, serverRole{server, role == infrav1.MachineTypeControlPlane})
		}
	}
	return slices.DeleteFunc(all, func(s serverRole) bool { return !s.server.Public() })
}

// ensureReach applies a firewall to the servers of its role, and takes it off the cluster's other servers.
func (v *visit) ensureReach(ctx context.Context, firewall *hcloud.Firewall, role infrav1.Role) error {
	var apply, lift []*hcloud.Server
	var errs []error
	for _, guarded := range v.guardedServers() {
		server := guarded.server
		covered, applied := role.Covers(guarded.controlPlane), slices.Contains(server.FirewallIDs, firewall.ID)
		if covered == applied || (applied && !liftable(firewall, server)) {
			continue
		}
		if err := v.project.Servers().CheckIdle(server); err != nil {
			errs = append(errs, err)
		} else if covered {
			apply = append(apply, server)
		} else {
			lift = append(lift, server)
		}
	}
	if len(apply) > 0 {
		errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.ApplyFirewall(ctx, firewall, apply))))
	}
	if len(lift) > 0 {
		errs = append(errs, v.note(changedEvent, pass.Outcome(v.project.RemoveFirewall(ctx, firewall, lift))))
	}
	return errors.Join(errs...)
}

// liftable is false where a firewall may reach the server by someone's label selector.
func liftable(firewall *hcloud.Firewall, server *hcloud.Server) bool {
	return len(firewall.Selectors) == 0 || slices.Contains(firewall.DirectIDs, server.ID)
}

// retireFirewalls takes the firewalls that left the spec off the servers, and deletes the cluster's own.
func (v *visit) retireFirewalls(ctx context.Context, own []*hcloud.Firewall, current []infrav1.FirewallStatus) error {
	retired := func(id int64) bool {
		return !slices.ContainsFunc(current, func(s infrav1.FirewallStatus) bool { return s.ID == id })
	}
	var errs []error
	for _, firewall := range own {
		if !retired(firewall.ID) {
			continue
		}
		err := v.liftEverywhere(ctx, firewall)
		if err == nil {
			err = deleteGroup(ctx, v, v.project.Firewalls(), firewall)
		}
		errs = append(errs, err)
	}
	borrowed := slices.DeleteFunc(v.book.Added("Firewall"), func(text string) bool {
		id, _ := strconv.ParseInt(text, 10, 64)
		if !retired(id) {
			return false
		}
		firewall, err := v.project.Firewalls().Confirm(ctx, id)
		if firewall != nil {
			err = v.liftEverywhere(ctx, firewall)
		}
		errs = append(errs, err)
		return err == nil
	})
	return errors.Join(append(errs, v.book.Keep(ctx, "Firewall", borrowed))...)
}

func (v *visit) liftEverywhere(ctx context.Context, firewall *hcloud.Firewall) error {
	servers := slices.DeleteFunc(v.ownServers(), func(server *hcloud.Server) bool {
		return !slices.Contains(server.FirewallIDs, firewall.ID) || !liftable(firewall, server)
	})
	for _, server := range servers {
		if err := v.project.Servers().CheckIdle(server); err != nil {
			return err
		}
	}
	if len(servers) == 0 {
		return nil
	}
	return v.note(changedEvent, pass.Outcome(v.project.RemoveFirewall(ctx, firewall, servers)))
}
