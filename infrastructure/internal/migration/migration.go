// Package migration reads what earlier releases stored in objects and labelled at Hetzner. It converts on each
// read, so an upgrade needs no write to either. All knowledge of old formats belongs here.
package migration

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Record moves a record's additions, in which v0.1.0 kept everything as text, into the typed fields. An entry that
// cannot be read is dropped: it never matched anything at Hetzner.
func Record(r *infrav1.Record) {
	network, lb := &r.Network, &r.LoadBalancer
	for _, addition := range r.Additions {
		value := addition.Value
		number, numberErr := strconv.ParseInt(value, 10, 64)
		isID := numberErr == nil && number > 0
		destination, gateway, _ := strings.Cut(value, " via ")
		setting, former, _ := strings.Cut(value, "=")
		switch kind := addition.Kind; {
		case kind == "Label" && value != "":
			r.LabelKeys = append(r.LabelKeys, value)
		case kind == "SSHKey" && value != "":
			r.PlaceholderKeys = append(r.PlaceholderKeys, value)
		case kind == "Firewall" && isID:
			r.Firewalls = append(r.Firewalls, number)
		case kind == "Subnet" && parses(netip.ParsePrefix(value)):
			network.Subnets = append(network.Subnets, value)
		case kind == "Route" && parses(netip.ParsePrefix(destination)) && parses(netip.ParseAddr(gateway)):
			network.Routes = append(network.Routes, infrav1.RouteRecord{Destination: destination, Gateway: gateway})
		case kind == "Service" && isID && number <= 65535:
			lb.ServicePorts = append(lb.ServicePorts, int(number))
		case kind == "Target" && parses(netip.ParseAddr(value)):
			lb.IPTargets = append(lb.IPTargets, value)
		case kind == "Attachment" && isID:
			lb.Attachments = append(lb.Attachments, number)
		case kind == "Setting" && setting == "algorithm":
			lb.FormerAlgorithm = cmp.Or(lb.FormerAlgorithm, former)
		case kind == "Setting" && value == "public=true":
			lb.FormerlyPublic = true
		case kind == "Switch" && value == "proxyProtocol":
			lb.ProxyProtocol = true
		case kind == "Switch" && value == "httpHealthCheck":
			lb.HTTPHealthCheck = true
		}
	}
	r.Additions = nil
}

func parses[T any](_ T, err error) bool { return err == nil }

// unlabelledRoles are those of v0.1.0, which had one role for each kind of resource and no label for it. A new role
// is never added here.
var unlabelledRoles = []infrav1.ResourceRole{
	infrav1.MachineServerRole, infrav1.ControlPlaneLoadBalancerRole, infrav1.ClusterNetworkRole,
	infrav1.MachineFirewallRole, infrav1.MachinePlacementGroupRole, infrav1.PlaceholderKeyRole,
}

// HasRole reports whether a resource with these labels has a role, which must be one for its kind. Without the label,
// it has the role that its kind had in v0.1.0.
func HasRole(labels map[string]string, role infrav1.ResourceRole) bool {
	labelled := infrav1.ResourceRole(labels[infrav1.RoleLabel])
	return labelled == role || (labelled == "" && slices.Contains(unlabelledRoles, role))
}

// SameLabels reports whether a resource that has some labels need not be given those in want. A missing role label
// that HasRole implies is not worth a request, and is added when other labels change.
func SameLabels(have, want map[string]string) bool {
	if role, wanted := want[infrav1.RoleLabel]; wanted && HasRole(have, infrav1.ResourceRole(role)) {
		have = maps.Collect(maps.All(have))
		have[infrav1.RoleLabel] = role
	}
	return maps.Equal(have, want)
}
