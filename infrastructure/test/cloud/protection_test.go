package cloud_test

import (
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/test/timing"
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

// The manager's last read is recent, and from before the user's change.
func TestProtectionChangedByHandAMomentAgoIsTheUsers(t *testing.T) {
	t.Parallel()
	for name, protectedBySpec := range map[string]bool{"protected by hand": false, "label removed by hand": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, timing.Scale{Poll: eventDriven.Poll, HalfMinute: time.Hour, Resync: time.Hour})
			f := w.newFleet(spec(deleteProtection(protectedBySpec)))
			f.up()
			w.protectedByProvider(protectedBySpec)
			w.eventually(func(c *assert.CollectT) {
				assert.Equal(c, protectedBySpec, read(w, c, f.hetzner).Status.ControlPlaneLoadBalancer.Protected)
			})
			if lb := w.project().LoadBalancers[0]; protectedBySpec {
				delete(lb.Labels, infrav1.ProtectedLabel)
				_, _, err := w.console.LoadBalancer.Update(t.Context(), &hcloud.LoadBalancer{ID: lb.ID}, hcloud.LoadBalancerUpdateOpts{Labels: lb.Labels})
				require.NoError(t, err)
			} else {
				w.protectByHand(true)
			}
			before := w.writes("*")

			// The new algorithm comes after the protection, so it shows that the manager has decided.
			f.editSpec(func(s *infrav1.HetznerClusterSpec) {
				s.ControlPlaneLoadBalancer.DeleteProtection, s.ControlPlaneLoadBalancer.Algorithm = !protectedBySpec, "least_connections"
			})
			w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
				assert.Equal(c, "least_connections", one(c, p.LoadBalancers).Algorithm)
			})
			lb := one(t, w.project().LoadBalancers)
			assert.True(t, lb.Protected)
			assert.NotContains(t, lb.Labels, infrav1.ProtectedLabel)
			assert.Equal(t, before+1, w.writes("*"))
		})
	}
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
