package cloud_test

import (
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

const protectionRoute = "POST /load_balancers/{id}/actions/change_protection"

func deleteProtection(on bool) func(*infrav1.HetznerClusterSpec) {
	return func(s *infrav1.HetznerClusterSpec) { s.ControlPlaneLoadBalancer.DeleteProtection = on }
}

func (w *world) protectByHand(on bool) {
	w.t.Helper()
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		lb := &hcloud.LoadBalancer{ID: w.project().LoadBalancers[0].ID}
		return w.console.LoadBalancer.ChangeProtection(w.t.Context(), lb, hcloud.LoadBalancerChangeProtectionOpts{Delete: &on})
	})
}

// protectedByProvider waits until the load balancer has both the protection and the label, or neither.
func (w *world) protectedByProvider(want bool) {
	w.t.Helper()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		lb := one(c, p.LoadBalancers)
		assert.Equal(c, want, lb.Protected)
		assert.Equal(c, want, lb.Labels[infrav1.ProtectedLabel] != "")
	})
}

func TestLoadBalancerIsProtectedUntilItsClusterIsDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	empty := w.project()
	w.inject(protectionRoute, 1, hetznersim.Effect{LoseReply: true})
	f := w.newFleet(spec(deleteProtection(true)))
	w.protectedByProvider(true)
	_, _, err := w.console.LoadBalancer.DeleteWithResult(t.Context(), &hcloud.LoadBalancer{ID: w.project().LoadBalancers[0].ID})
	assert.True(t, hcloud.IsError(err, hcloud.ErrorCodeProtected), err)

	w.protectByHand(false)
	w.protectedByProvider(true)
	f.editSpec(deleteProtection(false))
	w.protectedByProvider(false)
	f.editSpec(deleteProtection(true))
	w.protectedByProvider(true)

	w.loseManagementCluster().Restore(t, func(client.Object) {})
	w.start()
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestUsersProtectionIsNeverLifted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet()
	f.settle()
	w.protectByHand(true)
	for _, on := range []bool{true, false, true} {
		f.editSpec(deleteProtection(on))
		f.settle()
	}
	f.down()
	lb := one(t, w.project().LoadBalancers)
	assert.True(t, lb.Protected)
	assert.Empty(t, lb.Labels)
	assert.Zero(t, w.writes(protectionRoute))
}

func TestExistingLoadBalancerGetsItsProtectionBackAsItWas(t *testing.T) {
	t.Parallel()
	for name, protected := range map[string]bool{"protected": true, "unprotected": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, eventDriven)
			bringResources(w)
			w.protectByHand(protected)
			before := w.project()
			f := w.newFleet(useBrought, spec(deleteProtection(true)))
			f.up()
			w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.True(c, p.LoadBalancers[0].Protected) })
			f.down()
			assert.Empty(t, before.Diff(w.project()))
		})
	}
}
