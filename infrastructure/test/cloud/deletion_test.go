package cloud_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestClusterThatNeverCreatedAnythingDeletesWithABadToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(func(f *fleet) { f.secret.Data["token"] = []byte(strings.Repeat("x", 64)) })
	w.blocked(f.add("worker").hcloud, infrav1.TokenRejectedReason)
	w.blocked(f.hetzner, infrav1.TokenRejectedReason)
	f.down()
}

func TestDeletionWaitsForARefusedTokenUntilTheUserLetsGo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet()
	first, second := f.add("first"), f.add("second")
	f.up()

	w.sim.RevokeToken(hetznersim.DefaultToken)
	w.delete(first.hcloud)
	w.condition(first.hcloud, clusterv1.DeletingCondition, infrav1.TokenRejectedReason, infrav1.AbandonAnnotation)
	require.NoError(t, w.sim.AddToken(hetznersim.DefaultProject, hetznersim.Token{Value: hetznersim.DefaultToken}))
	w.gone(first.hcloud)
	assert.Len(t, w.project().Servers, 1)

	left := w.project()
	w.sim.RevokeToken(hetznersim.DefaultToken)
	w.delete(f.hetzner)
	w.condition(f.hetzner, clusterv1.DeletingCondition, infrav1.WaitingForMachinesReason, "second")
	w.delete(second.hcloud)
	w.condition(second.hcloud, clusterv1.DeletingCondition, infrav1.TokenRejectedReason)
	annotate(w, f.hetzner, infrav1.AbandonAnnotation, "true")
	w.gone(second.hcloud, f.hetzner)
	assert.Empty(t, left.Diff(w.project()))
	assert.NotEmpty(t, w.events.with("Abandoned"))
}

func TestDeletingEverythingAtOnceLeaksNothingAndTheSecretGoesLast(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	first, second := w.newFleet(), w.draft(w.namespaces[0], "second").apply()
	m := first.add("worker")
	first.up()
	second.up()
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, read(w, c, first.secret).Finalizers, infrav1.SecretFinalizer)
	})
	assert.Empty(t, read(w, t, first.secret).OwnerReferences, "the user's Secret is not deleted with a cluster")

	w.delete(first.secret, first.cluster, m.owner, first.hetzner, m.hcloud)
	w.gone(m.hcloud, first.hetzner)
	second.add("late")
	second.up()
	second.down()
	w.gone(first.secret)
	assert.Empty(t, empty.Diff(w.project()))
}

func TestServerWithAVolumeIsShutDownFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(bare)
	m := f.add("worker")
	f.up()
	volume, _, err := w.console.Volume.Create(t.Context(), hcloud.VolumeCreateOpts{Name: "data", Size: 10, Server: &hcloud.Server{ID: w.serverOf(t, m).ID}})
	require.NoError(t, err)
	require.NoError(t, w.console.Action.WaitFor(t.Context(), append(volume.NextActions, volume.Action)...))
	w.restart() // The manager then knows of the volume, however little time has passed.
	w.sim.ResetRequests()

	f.down()
	var routes []string
	for _, r := range w.sim.Requests(hetznersim.Filter{Writes: true}) {
		routes = append(routes, r.Route)
	}
	assert.Equal(t, []string{"POST /servers/{id}/actions/shutdown", "DELETE /servers/{id}"}, slices.Compact(routes))
	assert.Len(t, w.project().Volumes, 1)
}

func TestProtectionAndStrangersAreRespected(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet()
	m := f.add("worker")
	f.settle()
	p, ctx := w.project(), t.Context()
	protect := func(on bool) {
		w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
			return w.console.Server.ChangeProtection(ctx, &hcloud.Server{ID: p.Servers[0].ID}, hcloud.ServerChangeProtectionOpts{Delete: &on, Rebuild: &on})
		})
	}
	protect(true)
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return w.console.LoadBalancer.ChangeProtection(ctx, &hcloud.LoadBalancer{ID: p.LoadBalancers[0].ID}, hcloud.LoadBalancerChangeProtectionOpts{Delete: new(true)})
	})
	gateway := w.orderByHand("gateway", func(o *hcloud.ServerCreateOpts) { o.Networks = []*hcloud.Network{{ID: p.Networks[0].ID}} })
	w.fullReads(2)

	w.delete(m.hcloud, f.hetzner)
	w.condition(m.hcloud, clusterv1.DeletingCondition, infrav1.ProtectedReason, "lift the protection")
	protect(false)
	w.condition(f.hetzner, clusterv1.DeletingCondition, infrav1.InUseReason, `network "demo"`)
	require.NoError(t, w.sim.RemoveServer(gateway.ID))
	w.gone(f.hetzner)

	p = w.project()
	assert.Empty(t, p.Networks)
	assert.Empty(t, one(t, p.LoadBalancers).Labels, "the protected load balancer stays, without the cluster's labels")
}

func TestBlockedDeletionShowsOnlyTheCostOfWhatIsLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet()
	m := f.add("worker", func(m *machine) { m.hcloud.Finalizers = []string{"example.com/keep"} })
	f.settle()
	whole := read(w, t, f.hetzner).Status.MonthlyCost
	gateway := w.orderByHand("gateway", func(o *hcloud.ServerCreateOpts) {
		o.Networks = []*hcloud.Network{{ID: one(t, w.project().Networks).ID}}
	})
	w.fullReads(2)

	w.delete(f.hetzner, m.hcloud)
	w.eventually(func(c *assert.CollectT) {
		assert.Nil(c, read(w, c, m.hcloud).Status.MonthlyCost)
		left := read(w, c, f.hetzner).Status.MonthlyCost
		require.NotNil(c, left)
		assert.NotContains(c, []string{whole.Net, "0.00"}, left.Net, "the load balancer is left")
		assert.Empty(c, w.scrape(c).Values("werft_hcloudmachine_monthly_cost"))
		assert.Equal(c, left.Net, fmt.Sprintf("%.2f", w.scrape(c).Sum("werft_hetznercluster_monthly_cost")))
	})
	edit(w, m.hcloud, func(m *infrav1.HCloudMachine) { m.Finalizers = nil })
	w.condition(f.hetzner, clusterv1.DeletingCondition, infrav1.InUseReason)
	w.eventually(func(c *assert.CollectT) {
		left := read(w, c, f.hetzner).Status.MonthlyCost
		require.NotNil(c, left)
		assert.Equal(c, "0.00", left.Net)
	})

	w.sim.RevokeToken(hetznersim.DefaultToken)
	w.condition(f.hetzner, clusterv1.DeletingCondition, infrav1.TokenRejectedReason)
	assert.Nil(t, read(w, t, f.hetzner).Status.MonthlyCost, "what is left is not known")
	assert.Equal(t, gateway.ID, one(t, w.project().Servers).ID)
}

func TestDeletionThatWaitsForATokenShowsNoCost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(func(f *fleet) { f.cluster.Finalizers = []string{clusterv1.ClusterFinalizer} })
	m := f.add("worker")
	f.settle()
	whole := read(w, t, m.hcloud).Status.MonthlyCost
	w.inject("DELETE /servers/{id}", hetznersim.Always, hetznersim.Effect{Error: "protected"})

	f.setToken("revoked")
	w.condition(f.hetzner, infrav1.ProjectReadyCondition, infrav1.TokenRejectedReason)
	w.delete(f.cluster, m.hcloud)
	w.eventually(func(c *assert.CollectT) {
		assert.Nil(c, read(w, c, m.hcloud).Status.MonthlyCost)
		assert.Nil(c, read(w, c, f.hetzner).Status.MonthlyCost)
	})

	f.setToken(hetznersim.DefaultToken)
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, whole, read(w, c, m.hcloud).Status.MonthlyCost)
		assert.NotNil(c, read(w, c, f.hetzner).Status.MonthlyCost)
	})
}

func TestTokenRotatedDuringADeletionLetsItEnd(t *testing.T) {
	t.Parallel()
	for name, external := range map[string]bool{"cluster with only servers": false, "externally managed cluster": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, eventDriven)
			empty := w.project()
			f := w.newFleet(bare, func(f *fleet) {
				if external {
					f.hetzner.Annotations = map[string]string{clusterv1.ManagedByAnnotation: "terraform"}
				}
			})
			editStatus(w, f.hetzner, func(c *infrav1.HetznerCluster) { c.Status.Initialization.Provisioned = new(true) })
			m := f.add("worker")
			w.ready(m.hcloud)
			if !external {
				w.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, read(w, c, f.hetzner).Status.Record.TokenDigest) })
				w.delete(f.hetzner)
			}

			readOnly, rotated := strings.Repeat("r", 64), strings.Repeat("n", 64)
			require.NoError(t, w.sim.AddToken(hetznersim.DefaultProject, hetznersim.Token{Value: readOnly, ReadOnly: true}))
			require.NoError(t, w.sim.AddToken(hetznersim.DefaultProject, hetznersim.Token{Value: rotated}))
			w.sim.RevokeToken(hetznersim.DefaultToken)
			f.setToken(readOnly)
			w.delete(m.hcloud)
			w.condition(m.hcloud, clusterv1.DeletingCondition, infrav1.ForbiddenReason, infrav1.AbandonAnnotation)
			f.setToken(rotated)
			f.down()
			assert.Empty(t, empty.Diff(w.project()))
		})
	}
}
