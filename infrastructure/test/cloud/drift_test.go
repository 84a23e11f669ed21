package cloud_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func firstAction(actions []*hcloud.Action, response *hcloud.Response, err error) (*hcloud.Action, *hcloud.Response, error) {
	if len(actions) == 0 {
		return nil, response, err
	}
	return actions[0], response, err
}

func noAction[T any](_ T, response *hcloud.Response, err error) (*hcloud.Action, *hcloud.Response, error) {
	return nil, response, err
}

func TestChangesByHandAreRepaired(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(everything, spec(func(s *infrav1.HetznerClusterSpec) {
		s.ControlPlaneLoadBalancer.HealthCheck = &infrav1.HealthCheckSpec{Protocol: infrav1.ProtocolHTTPS, Path: "/readyz"}
	}))
	cp, worker := f.add("cp", controlPlane), f.add("worker")
	f.settle()
	want, ctx, api := w.project(), t.Context(), w.console
	lb, network, firewall := &hcloud.LoadBalancer{ID: want.LoadBalancers[0].ID}, &hcloud.Network{ID: want.Networks[0].ID}, &hcloud.Firewall{ID: want.Firewalls[0].ID}
	server := &hcloud.Server{ID: w.serverOf(t, cp).ID}
	none := map[string]string{}

	for name, change := range map[string]func() (*hcloud.Action, *hcloud.Response, error){
		"service deleted": func() (*hcloud.Action, *hcloud.Response, error) { return api.LoadBalancer.DeleteService(ctx, lb, 443) },
		"service edited": func() (*hcloud.Action, *hcloud.Response, error) {
			return api.LoadBalancer.UpdateService(ctx, lb, 443, hcloud.LoadBalancerUpdateServiceOpts{
				DestinationPort: new(1), HealthCheck: &hcloud.LoadBalancerUpdateServiceOptsHealthCheck{Protocol: "tcp"},
			})
		},
		"service added": func() (*hcloud.Action, *hcloud.Response, error) {
			return api.LoadBalancer.AddService(ctx, lb, hcloud.LoadBalancerAddServiceOpts{Protocol: "tcp", ListenPort: new(22), DestinationPort: new(22)})
		},
		"target removed": func() (*hcloud.Action, *hcloud.Response, error) {
			return api.LoadBalancer.RemoveServerTarget(ctx, lb, server)
		},
		"target added": func() (*hcloud.Action, *hcloud.Response, error) {
			return api.LoadBalancer.AddServerTarget(ctx, lb, hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: w.serverOf(t, worker).ID}})
		},
		"route deleted": func() (*hcloud.Action, *hcloud.Response, error) {
			route := hcloud.NetworkRoute{Destination: ipNet("0.0.0.0/0"), Gateway: netip.MustParseAddr("10.0.0.200").AsSlice()}
			return api.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: route})
		},
		"rules emptied": func() (*hcloud.Action, *hcloud.Response, error) {
			return firstAction(api.Firewall.SetRules(ctx, firewall, hcloud.FirewallSetRulesOpts{Rules: []hcloud.FirewallRule{}}))
		},
		"firewall lifted": func() (*hcloud.Action, *hcloud.Response, error) {
			resources := []hcloud.FirewallResource{{Type: "server", Server: &hcloud.FirewallResourceServer{ID: server.ID}}}
			return firstAction(api.Firewall.RemoveResources(ctx, firewall, resources))
		},
		"server unlabelled": func() (*hcloud.Action, *hcloud.Response, error) {
			return noAction(api.Server.Update(ctx, server, hcloud.ServerUpdateOpts{Labels: none}))
		},
		"network unlabelled": func() (*hcloud.Action, *hcloud.Response, error) {
			return noAction(api.Network.Update(ctx, network, hcloud.NetworkUpdateOpts{Labels: none}))
		},
		"load balancer unlabelled": func() (*hcloud.Action, *hcloud.Response, error) {
			return noAction(api.LoadBalancer.Update(ctx, lb, hcloud.LoadBalancerUpdateOpts{Labels: none}))
		},
		"firewall unlabelled": func() (*hcloud.Action, *hcloud.Response, error) {
			return noAction(api.Firewall.Update(ctx, firewall, hcloud.FirewallUpdateOpts{Labels: none}))
		},
	} {
		before := w.writes("")
		w.byHand(change)
		w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
			assert.Empty(c, want.Diff(p), name)
			assert.Greater(c, w.writes(""), before, name)
		})
	}
	f.up()
}

func TestOtherDriftIsReported(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	empty := w.project()
	f := w.newFleet()
	detached, removed := f.add("detached"), f.add("removed")
	f.settle()

	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return w.console.Server.DetachFromNetwork(t.Context(), &hcloud.Server{ID: w.serverOf(t, detached).ID},
			hcloud.ServerDetachFromNetworkOpts{Network: &hcloud.Network{ID: w.project().Networks[0].ID}})
	})
	w.condition(detached.hcloud, infrav1.ServerInSyncCondition, infrav1.DriftedReason, "not in the cluster's network")

	require.NoError(t, w.sim.RemoveServer(w.serverOf(t, removed).ID))
	w.blocked(removed.hcloud, infrav1.ServerNotFoundReason)
	assert.Contains(t, read(w, t, removed.owner).Annotations, clusterv1.RemediateMachineAnnotation)

	w.orderByHand("stray", func(o *hcloud.ServerCreateOpts) { o.Labels = map[string]string{infrav1.OwnerLabel: f.ownerID()} })
	w.condition(f.hetzner, infrav1.ServersAccountedForCondition, infrav1.OrphanedServersReason, "stray")
	assert.NotEmpty(t, w.events.with("OrphanedServers"))

	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		result, response, err := w.console.LoadBalancer.DeleteWithResult(t.Context(), &hcloud.LoadBalancer{ID: w.project().LoadBalancers[0].ID})
		return result.Action, response, err
	})
	w.blocked(f.hetzner, infrav1.LoadBalancerNotFoundReason, "endpoint")
	w.fullReads(2)
	assert.Len(t, w.project().Servers, 2, "the stray stays while the cluster lives, and nothing is created again")
	assert.Empty(t, w.project().LoadBalancers)

	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestSilentNodeHasItsServerReadAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	m := f.add("worker")
	f.up()
	require.NoError(t, w.sim.RemoveServer(w.serverOf(t, m).ID))
	editStatus(w, m.owner, func(m *clusterv1.Machine) {
		m.Status.NodeRef.Name = "worker"
		// Times in status are rounded down, so this is one that surely follows the last read.
		since := metav1.NewTime(time.Now().Add(time.Second))
		conditions.Set(m, metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: metav1.ConditionUnknown, Reason: "Unknown", LastTransitionTime: since})
	})
	w.blocked(m.hcloud, infrav1.ServerNotFoundReason)
}

func TestUsersLabelsAreKeptInStepAndOthersStay(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(everything, spec(func(s *infrav1.HetznerClusterSpec) { s.HCloudLabels = map[string]string{"team": "a", "old": "x"} }))
	m := f.add("worker", func(m *machine) {
		m.hcloud.Annotations = map[string]string{infrav1.HCloudLabelsAnnotation: "pool=gpu, team=b"}
	})
	f.settle()
	server := w.serverOf(t, m)
	assert.Subset(t, server.Labels, map[string]string{"team": "b", "old": "x", "pool": "gpu"})
	server.Labels["backup"] = "daily"
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return noAction(w.console.Server.Update(t.Context(), &hcloud.Server{ID: server.ID}, hcloud.ServerUpdateOpts{Labels: server.Labels}))
	})
	w.fullReads(2)

	f.editSpec(func(s *infrav1.HetznerClusterSpec) { s.HCloudLabels = map[string]string{"team": "c"} })
	annotate(w, m.hcloud, infrav1.HCloudLabelsAnnotation, "")
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		for _, meta := range []hetznersim.Meta{p.Servers[0].Meta, p.Networks[0].Meta, p.LoadBalancers[0].Meta, p.Firewalls[0].Meta, p.PlacementGroups[0].Meta} {
			assert.Equal(c, "c", meta.Labels["team"], meta.Name)
			assert.NotContains(c, meta.Labels, "old", meta.Name)
			assert.NotContains(c, meta.Labels, "pool", meta.Name)
		}
		assert.Equal(c, "daily", p.Servers[0].Labels["backup"])
	})
	assert.Equal(t, server.Boots, w.serverOf(t, m).Boots)

	annotate(w, m.hcloud, infrav1.HCloudLabelsAnnotation, "machine_type=boss")
	w.condition(m.hcloud, infrav1.ServerInSyncCondition, infrav1.InvalidConfigurationReason, "machine_type")
}
