package cloud_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// TestEditsSurviveFailedActions covers the writes that the sweep's clusters never need.
func TestEditsSurviveFailedActions(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(everything, spec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudFirewalls = append(s.HCloudFirewalls, sshFirewall("old", infrav1.RoleAll))
		s.ControlPlaneLoadBalancer.ExtraServices = []infrav1.ServiceSpec{{ListenPort: 8132}}
	}))
	cp, worker := f.add("cp", controlPlane), f.add("worker")
	f.up()
	volume, _, err := w.console.Volume.Create(t.Context(), hcloud.VolumeCreateOpts{Name: "data", Size: 10, Server: &hcloud.Server{ID: w.serverOf(t, worker).ID}})
	require.NoError(t, err)
	require.NoError(t, w.console.Action.WaitFor(t.Context(), append(volume.NextActions, volume.Action)...))

	var seen sync.Map
	w.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) (effect hetznersim.Effect) {
		if _, again := seen.LoadOrStore(r.Route, true); !again {
			effect.FailAction = "action_failed"
		}
		return effect
	}})
	w.restart() // The manager then knows of the volume.
	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudFirewalls[0].Rules[0].Port, s.HCloudFirewalls[1].Name = "2222", "new"
		s.HCloudNetwork.Routes = nil
		lb := &s.ControlPlaneLoadBalancer
		lb.Type, lb.Algorithm, lb.ExtraServices = "lb21", "least_connections", nil
		lb.HealthCheck = &infrav1.HealthCheckSpec{Protocol: infrav1.ProtocolTCP, Retries: 5}
	})
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		require.Len(c, p.Firewalls, 2)
		assert.Equal(c, "demo-new", p.Firewalls[1].Name)
		assert.Equal(c, []string{"2222", "22"}, []string{one(c, p.Firewalls[0].Rules).Port, one(c, p.Firewalls[1].Rules).Port})
		for _, server := range p.Servers {
			assert.Equal(c, []int64{p.Firewalls[0].ID, p.Firewalls[1].ID}, server.Firewalls)
		}
		assert.Empty(c, one(c, p.Networks).Routes)
		lb := one(c, p.LoadBalancers)
		assert.Equal(c, []string{"lb21", "least_connections"}, []string{lb.Type, lb.Algorithm})
		assert.Equal(c, 5, one(c, lb.Services).HealthCheck.Retries)
	})
	f.up()

	w.delete(worker.hcloud, cp.hcloud)
	w.gone(worker.hcloud, cp.hcloud)
	assert.Empty(t, w.project().Servers)
	assert.True(t, slices.ContainsFunc(w.sim.Requests(hetznersim.Filter{}), func(r hetznersim.Request) bool { return slices.Contains(r.Actions, "shutdown_server") }))
}
