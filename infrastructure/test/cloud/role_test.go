package cloud_test

import (
	"maps"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestResourcesInAnotherRoleAreLeftAloneAndGoWithTheCluster(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, watchful)
	empty, ctx := w.project(), t.Context()
	// They are older than the cluster's own and have the names that it looks for, so only the role sets them apart.
	const ownerID = "aaaaaaaaaaaaaaaaaaaaaaaaaa"
	labels := map[string]string{
		infrav1.OwnerLabel: ownerID, infrav1.RoleLabel: "future", "caph-cluster-demo": "owned",
		infrav1.MachineNameLabel: "cp", infrav1.MachineTypeLabel: infrav1.MachineTypeControlPlane,
	}
	server := w.orderByHand("gateway", func(o *hcloud.ServerCreateOpts) { o.Labels = labels })
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		result, response, err := w.console.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
			Name: "demo-kube-apiserver", Labels: labels, LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		})
		return result.Action, response, err
	})
	_, _, err := w.console.Network.Create(ctx, hcloud.NetworkCreateOpts{Name: "demo", Labels: labels, IPRange: ipNet("10.0.0.0/16")})
	require.NoError(t, err)
	_, _, err = w.console.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "demo-ssh", Labels: labels})
	require.NoError(t, err)
	_, _, err = w.console.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: "demo-spread", Labels: labels, Type: hcloud.PlacementGroupTypeSpread})
	require.NoError(t, err)
	before := w.project()

	w.start()
	f := w.newFleet(everything, func(f *fleet) {
		f.hetzner.Annotations = map[string]string{infrav1.OwnerIDAnnotation: ownerID}
		f.hetzner.Spec.HCloudLabels = map[string]string{"team": "a"}
	})
	cp := f.add("cp", controlPlane, spread)
	f.up()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		require.Len(c, p.LoadBalancers, 2)
		assert.Equal(c, []hetznersim.Target{{Server: w.serverOf(c, cp).ID, UsePrivateIP: true}}, p.LoadBalancers[1].Targets)
	})
	w.fullReads(2)
	w.condition(f.hetzner, infrav1.ServersAccountedForCondition, clusterv1.ReadyReason)
	assert.Empty(t, w.events.with("OrphanedServers"))

	// A providerID is no reason to take such a server either.
	stray := f.add("gateway", machineSpec(func(s *infrav1.HCloudMachineSpec) { s.ProviderID = infrav1.CloudProviderID(server.ID) }), controlPlane)
	w.blocked(stray.hcloud, infrav1.OwnershipConflictReason)
	w.delete(f.hcloudMachines()...)
	w.gone(f.hcloudMachines()...)
	w.fullReads(2)
	p := w.project()
	p.Networks, p.LoadBalancers, p.Firewalls, p.PlacementGroups = p.Networks[:1], p.LoadBalancers[:1], p.Firewalls[:1], p.PlacementGroups[:1]
	p.PrimaryIPs = p.PrimaryIPs[:len(before.PrimaryIPs)] // The rest are those of the cluster's own load balancer.
	assert.Empty(t, before.Diff(p))

	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestMissingRoleIsAddedOnlyWithOtherLabels(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet()
	f.add("cp", controlPlane)
	f.settle()
	withoutRole := func(labels map[string]string) map[string]string {
		labels = maps.Clone(labels)
		delete(labels, infrav1.RoleLabel)
		return labels
	}
	server, lb := one(t, w.project().Servers), one(t, w.project().LoadBalancers)
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return noAction(w.console.Server.Update(t.Context(), &hcloud.Server{ID: server.ID}, hcloud.ServerUpdateOpts{Labels: withoutRole(server.Labels)}))
	})
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return noAction(w.console.LoadBalancer.Update(t.Context(), &hcloud.LoadBalancer{ID: lb.ID}, hcloud.LoadBalancerUpdateOpts{Labels: withoutRole(lb.Labels)}))
	})
	writes := w.writes("")
	w.fullReads(3)
	assert.Equal(t, writes, w.writes(""))

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudLabels = map[string]string{"team": "a"} })
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		assert.Subset(c, one(c, p.Servers).Labels, map[string]string{"team": "a", infrav1.RoleLabel: "machine"})
		assert.Subset(c, one(c, p.LoadBalancers).Labels, map[string]string{"team": "a", infrav1.RoleLabel: "control-plane"})
	})
}
