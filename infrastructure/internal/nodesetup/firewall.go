package nodesetup

import (
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/infrastructure/internal/agentconfig"
	"github.com/werft-capi/werft/infrastructure/internal/agentsettings"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/nodefirewall"
)

const (
	firewallHookName   = "werft-firewall"
	firewallScriptPath = programDir + "/firewall.sh"
	// maxListedWorkers bounds the room that the first firewall takes in a control plane's user data.
	maxListedWorkers = 16
)

// firewallSettings cover the time before werft-node runs.
type firewallSettings struct {
	// FirewallScript is the path of the script that loads the first firewall, or empty.
	FirewallScript string `json:"firewallScript"`
	// AdmittedBy has an address of each control plane whose firewall must admit the node before it joins.
	AdmittedBy   []netip.Addr `json:"admittedBy"`
	ControlPlane bool         `json:"controlPlane"`
	// firewallHook is the boot hook that writes the script.
	firewallHook string
}

// firewall returns the settings for a cluster with werft-node. controlPlane are the control plane's Machines.
func (r Renderer) firewall(ctx context.Context, node Node, cluster *clusterv1.Cluster, controlPlane []clusterv1.Machine, network netip.Prefix) (firewallSettings, error) {
	var only []client.ListOption
	if !util.IsControlPlaneMachine(node.Machine) { // A worker's first firewall names no other worker.
		only = append(only, client.HasLabels{clusterv1.MachineControlPlaneLabel})
	}
	machines, err := machineindex.List(ctx, r.Client, client.ObjectKeyFromObject(cluster), only...)
	if err != nil {
		return firewallSettings{}, err
	}
	own := machineindex.From(node.InfraMachine)
	machines = slices.DeleteFunc(machines, func(m machineindex.Machine) bool {
		return m.Kind == own.Kind && m.Object.GetName() == own.Object.GetName()
	})
	self := agentsettings.Member(own)
	self.ControlPlane, self.Dedicated = util.IsControlPlaneMachine(node.Machine), node.Server == nil
	state := agentconfig.State{Settings: agentsettings.For(cluster, node.HetznerCluster), Self: &self}
	s := firewallSettings{AdmittedBy: admittedBy(node, state.Settings, running(machines, controlPlane)), ControlPlane: self.ControlPlane}

	var public []string
	if server := node.Server; server == nil || server.PublicIPv4 || server.PublicIPv6 {
		public = []string{"${public:-none}"}
	}
	if !needsFirstFirewall(state, len(public) > 0) {
		return s, nil
	}
	var workers []agentconfig.Member
	for _, machine := range machines {
		if member := agentsettings.Member(machine); member.ControlPlane {
			state.Peers = append(state.Peers, member)
		} else if self.ControlPlane && (self.Dedicated || !network.IsValid()) {
			// The API server has the node's address, which is IPv4 if there is one.
			member.Public = slices.DeleteFunc(member.Public, func(a netip.Addr) bool { return a.Is4() != (self.Dedicated || node.Server.PublicIPv4) })
			workers = append(workers, member)
		}
	}
	// Workers use a new API server at once, and so before the agent beside it admits them. More of them have to wait.
	if len(workers) <= maxListedWorkers {
		state.Peers = append(state.Peers, workers...)
	}
	if state.PodNetwork {
		state.PodRanges = nil // No pod starts before the agent has written its own rules.
	}
	rules, err := nodefirewall.Render(state, public)
	s.FirewallScript, s.firewallHook = firewallScriptPath, firewallHook(rules, network)
	return s, err
}

// needsFirstFirewall is false where the table would do nothing before the agent runs. That spares the default
// cluster's control planes its room in their user data.
func needsFirstFirewall(state agentconfig.State, public bool) bool {
	if !state.PodNetwork {
		return state.Firewall != nil
	}
	return !state.Self.ControlPlane || (public && (state.Firewall == nil || nodefirewall.Filters(state.Settings, *state.Self)))
}

// running returns the control plane's machines that stay and have a Node. Until one has a Node, it returns all that stay.
func running(machines []machineindex.Machine, controlPlane []clusterv1.Machine) []machineindex.Machine {
	var staying, joined []machineindex.Machine
	for _, machine := range machines {
		for i := range controlPlane {
			owner := &controlPlane[i]
			if ref := owner.Spec.InfrastructureRef; ref.Kind != machine.Kind || ref.Name != machine.Object.GetName() || !owner.DeletionTimestamp.IsZero() {
				continue
			}
			staying = append(staying, machine)
			if owner.Status.NodeRef.IsDefined() {
				joined = append(joined, machine)
			}
		}
	}
	if len(joined) == 0 {
		return staying
	}
	return joined
}

// admittedBy returns a public address of each control plane that filters what the node sends it.
func admittedBy(node Node, settings agentconfig.Settings, controlPlane []machineindex.Machine) []netip.Addr {
	server, addresses := node.Server, []netip.Addr{}
	reaches := func(a netip.Addr) bool {
		return server == nil || (a.Is4() && server.PublicIPv4) || (a.Is6() && server.PublicIPv6)
	}
	for _, machine := range controlPlane {
		member := agentsettings.Member(machine)
		sharesNetwork := server != nil && slices.ContainsFunc(member.Private, server.Network.Contains)
		if i := slices.IndexFunc(member.Public, reaches); i >= 0 && !sharesNetwork && nodefirewall.Filters(settings, member) {
			addresses = append(addresses, member.Public[i])
		}
	}
	return addresses
}

// firewallHook returns what cloud-init runs on each boot, before sshd starts. It leaves the agent's rules alone. If the
// image lacks nft, the hook does not fail, and the program runs the script again once it has installed the package.
func firewallHook(rules string, network netip.Prefix) string {
	name := `printf '%s", "' $name`
	if network.IsValid() {
		name = fmt.Sprintf(`[ "$(ip -o address show dev $name to %s)" ] || %s`, network, name)
	}
	var units []file
	for _, unit := range nodefirewall.Units() {
		units = append(units, file{unit.Path, unit.Content})
	}
	// The names go between the quotes that the rules have around $public.
	script := "set -e\numask 022\n" + defineWrite + "\n" +
		`public=$(for name in $({ ip -4 route show default; ip -6 route show default; } | grep -o ' dev [^ ]*' | cut -c6- | sort -u); do ` +
		name + "; done | head -c-4)\n" +
		"write 644 " + nodefirewall.RulesPath + " <<EOF\n" + rules + "EOF\n" + write("644", units...) +
		"mkdir -p " + path.Dir(nodefirewall.UnitLink) + "\nln -sf " + nodefirewall.UnitLinkTarget + " " + nodefirewall.UnitLink + "\n" +
		"nft --file " + nodefirewall.RulesPath + "\n"
	return "#!/bin/sh\n" + defineWrite + "\nwrite 644 " + firewallScriptPath + " <<'END'\n" + script + "END\n" +
		"[ -e " + nodefirewall.RulesPath + " ] || sh " + firewallScriptPath + " || true\n"
}
