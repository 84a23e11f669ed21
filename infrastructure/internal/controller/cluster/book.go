package cluster

import (
	"context"
	"fmt"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/record"
)

var roles = map[hcloud.Kind]infrav1.ResourceRole{
	hcloud.KindNetwork: infrav1.ClusterNetworkRole, hcloud.KindLoadBalancer: infrav1.ControlPlaneLoadBalancerRole,
	hcloud.KindFirewall: infrav1.MachineFirewallRole, hcloud.KindPlacementGroup: infrav1.MachinePlacementGroupRole,
}

// book shows the record as text, until the steps use its fields.
type book struct{ *record.Store }

func texts[T any](values []T) (all []string) {
	for _, value := range values {
		all = append(all, fmt.Sprint(value))
	}
	return all
}

func (b book) all() map[string][]string {
	lb := b.LoadBalancer
	all := map[string][]string{
		"Label": texts(b.LabelKeys), "Firewall": texts(b.Firewalls), "Subnet": texts(b.Network.Subnets),
		"Service": texts(lb.ServicePorts), "Target": texts(lb.IPTargets), "Attachment": texts(lb.Attachments),
	}
	add := func(is bool, kind, value string) {
		if is {
			all[kind] = append(all[kind], value)
		}
	}
	for _, route := range b.Network.Routes {
		add(true, "Route", route.Destination+" via "+route.Gateway)
	}
	add(lb.FormerAlgorithm != "", "Setting", algorithmSetting+lb.FormerAlgorithm)
	add(lb.FormerlyPublic, "Setting", "public=true")
	add(lb.ProxyProtocol, "Switch", proxySwitch)
	add(lb.HTTPHealthCheck, "Switch", httpCheckSwitch)
	return all
}

func (b book) Added(kind string) []string { return b.all()[kind] }

func (b book) Has(kind, value string) bool { return slices.Contains(b.Added(kind), value) }

func (b book) Add(ctx context.Context, kind string, values ...string) error {
	return b.Keep(ctx, kind, append(b.Added(kind), values...))
}

func (b book) Keep(ctx context.Context, kind string, values []string) error {
	all := b.all()
	all[kind] = values
	return b.Update(ctx, func(r *infrav1.Record) {
		r.LabelKeys, r.Firewalls, r.Network, r.LoadBalancer = nil, nil, infrav1.NetworkRecord{}, infrav1.LoadBalancerRecord{}
		for kind, values := range all {
			for _, value := range values {
				r.Additions = append(r.Additions, infrav1.Addition{Kind: kind, Value: value})
			}
		}
	})
}
