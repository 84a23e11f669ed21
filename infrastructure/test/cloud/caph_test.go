package cloud_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
	"github.com/werft-capi/werft/test/hetznersim"
)

// TestAdoption swaps the CRDs' schemas under stored objects, as switching providers does. So it does not
// run beside other tests, and all its cases are stored in one go.
func TestAdoption(t *testing.T) {
	cases := map[string]struct {
		store func(*legacy)
		check func(*testing.T, *legacy)
	}{
		"ends while paused":                  {(*legacy).store, endsWhilePaused},
		"unpaused too early, and killed":     {storeOld, survivesCrashes},
		"moved before the first label":       {(*legacy).store, survivesAMove},
		"token of another project":           {(*legacy).store, waitsForTheRightToken},
		"pre-labelled and renamed resources": {storeChangedByHand, keepsTheUsersNetwork},
		"namesake in another namespace":      {storeWithNamesake, sharesNothing},
		"machines that CAPH left halfway":    {storeHalfway, asksForReview},
		"deletion that CAPH had begun":       {storeOld, endsTheDeletion},
		"no network, and enableIPv4 off":     {storeWithoutNetwork, keepsGivingIPv4},
	}
	stored := map[string]*legacy{}
	caphtest.Beforehand(t, env.Client, func() {
		for name, c := range cases {
			stored[name] = newLegacy(t)
			c.store(stored[name])
		}
	})
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := stored[name]
			l.t = t
			l.sim.ResetRequests()
			c.check(t, l)
		})
	}
}

func storeOld(l *legacy) {
	l.caph.OldFinalizers = true
	l.store()
}

func endsWhilePaused(t *testing.T, l *legacy) {
	require.True(t, read(l.world, t, l.hetzner).Status.FailureDomains.StoredAsMap())
	l.start()
	l.adopted()

	// All of this holds the moment that the cluster says Adopted.
	hetzner := read(l.world, t, l.hetzner)
	assert.True(t, conditions.IsTrue(hetzner, clusterv1.PausedCondition) && hetzner.Status.Initialization.Done())
	assert.Equal(t, "fsn1", one(t, hetzner.Status.FailureDomains).Name)
	l.assertStamped()
	for _, m := range l.machines {
		assert.True(t, conditions.IsTrue(read(l.world, t, m.hcloud), infrav1.AdoptedCondition))
	}
	assert.Equal(t, 5, l.writes("PUT *"))
	l.condition(l.template, clusterv1.PausedCondition, clusterv1.PausedReason)

	l.unpause()
	l.settle()
	endpoint := hetzner.Spec.ControlPlaneEndpoint
	require.NoError(t, env.Client.Patch(t.Context(), l.hetzner, client.RawPatch(types.MergePatchType,
		[]byte(`{"metadata":{"annotations":null,"finalizers":null},"spec":{"controlPlaneEndpoint":{"host":""}}}`))))
	l.settle()
	assert.Equal(t, endpoint, read(l.world, t, l.hetzner).Spec.ControlPlaneEndpoint)
	assert.Equal(t, hetzner.Annotations[infrav1.OwnerIDAnnotation], l.ownerID())
	l.adopted()
	assert.Equal(t, 5, l.writes(""), "nothing but the labels, also after a re-apply")
	assert.Empty(t, read(l.world, t, l.secret).OwnerReferences, "the Secret outlives the cluster")

	added := l.add("added", spread)
	l.ready(added.hcloud)
	assert.Len(t, one(t, l.project().PlacementGroups).Servers, 3)
	assert.Len(t, one(t, l.project().Networks).Servers, 3)
	assert.False(t, conditions.Has(read(l.world, t, added.hcloud), infrav1.AdoptedCondition))
	l.assertNothingIsLeft()
}

func survivesCrashes(t *testing.T, l *legacy) {
	var crashes atomic.Int64
	l.sim.SetHooks(hetznersim.Hooks{After: func(r hetznersim.Request) hetznersim.Effect {
		if r.IsWrite() {
			crashes.Add(1)
			l.process.Load().dead.Store(true)
		}
		return hetznersim.Effect{LoseReply: r.IsWrite()}
	}})
	l.unpause()
	l.start()
	l.survive(func(c *assert.CollectT) {
		assert.True(c, conditions.IsTrue(read(l.world, c, l.hetzner), infrav1.AdoptedCondition))
	})
	l.sim.SetHooks(hetznersim.Hooks{})
	l.settle()
	l.assertStamped()
	assert.GreaterOrEqual(t, crashes.Load(), int64(5))
	assert.Equal(t, l.writes("PUT *"), l.writes(""), "%v", l.sim.Counts(hetznersim.Filter{Writes: true}))
	for obj, finalizer := range map[client.Object]string{
		l.hetzner: infrav1.HetznerClusterFinalizer, l.machines[0].hcloud: infrav1.HCloudMachineFinalizer, l.secret: infrav1.SecretFinalizer,
	} {
		assert.Equal(t, []string{finalizer}, l.latest(t, obj).GetFinalizers())
	}
	l.assertNothingIsLeft()
}

func survivesAMove(t *testing.T, l *legacy) {
	l.sim.SetHooks(hetznersim.Hooks{Before: func(r hetznersim.Request) hetznersim.Effect {
		if r.IsWrite() {
			return hetznersim.Effect{Error: "unavailable"}
		}
		return hetznersim.Effect{}
	}})
	l.start()
	l.eventually(func(c *assert.CollectT) {
		assert.NotEmpty(c, read(l.world, c, l.hetzner).Annotations[infrav1.OwnerIDAnnotation])
	})
	l.process.Load().stop()
	require.Equal(t, caphLabels(), one(t, l.project().LoadBalancers).Labels)
	for _, obj := range append(l.hcloudMachines(), l.hetzner) {
		require.NoError(t, env.Client.Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"status":null}`))))
	}

	l.sim.SetHooks(hetznersim.Hooks{})
	l.unpause()
	l.start()
	l.adopted()
	l.settle()
	l.assertStamped()
	assert.Equal(t, l.writes("PUT *"), l.writes(""), "%v", l.sim.Counts(hetznersim.Filter{Writes: true}))
	assert.Nil(t, read(l.world, t, l.hetzner).Status.Record.Adopting)
	l.assertNothingIsLeft()
}

func waitsForTheRightToken(t *testing.T, l *legacy) {
	other := strings.Repeat("o", 64)
	require.NoError(t, l.sim.AddProject("other", other))
	l.setToken(other)
	l.unpause()
	l.start()
	l.condition(l.hetzner, infrav1.AdoptedCondition, infrav1.WrongProjectReason)
	l.blocked(l.hetzner, infrav1.WrongProjectReason)
	l.condition(l.machines[0].hcloud, infrav1.AdoptedCondition, infrav1.WaitingForInfrastructureReason)
	assert.NotContains(t, read(l.world, t, l.machines[0].owner).Annotations, clusterv1.RemediateMachineAnnotation)
	assert.Zero(t, l.writes(""))

	l.setToken(hetznersim.DefaultToken)
	l.adopted()
	l.assertStamped()
}

func storeChangedByHand(l *legacy) {
	l.store()
	p := l.project()
	_, _, err := l.console.Network.Update(l.t.Context(), &hcloud.Network{ID: p.Networks[0].ID}, hcloud.NetworkUpdateOpts{Name: "demo-shared"})
	require.NoError(l.t, err)
	_, _, err = l.console.LoadBalancer.Update(l.t.Context(), &hcloud.LoadBalancer{ID: p.LoadBalancers[0].ID}, hcloud.LoadBalancerUpdateOpts{Name: "front"})
	require.NoError(l.t, err)
}

func keepsTheUsersNetwork(t *testing.T, l *legacy) {
	l.start()
	l.adopted()
	l.unpause()
	l.settle()
	assert.Equal(t, 4, l.writes(""))
	l.down()
	assert.Equal(t, caphLabels(), one(t, l.project().Networks).Labels)
	assert.Len(t, l.empty.Diff(l.project()), 1)
}

// storeWithNamesake adds a cluster in which CAPH, going by its label, has found the first one's resources.
func storeWithNamesake(l *legacy) {
	l.store()
	l.namesake = l.draft(env.Namespace(l.t), "demo").apply(paused)
	store := l.caph
	store.Namespace = l.namesake.hetzner.Namespace
	store.Cluster("demo", caphtest.ResourcesOf("demo", l.project()))
}

func sharesNothing(t *testing.T, l *legacy) {
	// A new cluster of the same name takes nothing while the old one has yet to be adopted.
	own := l.namespaces[0]
	l.namespaces = []string{env.Namespace(t)}
	l.start()
	newcomer := l.draft(l.namespaces[0], "demo").apply()
	l.blocked(newcomer.hetzner, infrav1.OwnershipConflictReason, "another provider")
	assert.Zero(t, l.writes(""))

	l.namespaces = append(l.namespaces, own)
	l.restart()
	l.adopted()
	newcomer.up()
	assert.Len(t, l.project().LoadBalancers, 2)
	newcomer.down()
	l.assertStamped()
	adopted := l.project()

	l.namespaces = append(l.namespaces, l.namesake.hetzner.Namespace)
	l.restart()
	l.namesake.unpause()
	l.condition(l.namesake.hetzner, infrav1.AdoptedCondition, infrav1.OwnershipConflictReason, l.ownerID())
	l.namesake.down()
	assert.Empty(t, adopted.Diff(l.project()))
}

func storeHalfway(l *legacy) {
	l.store()
	l.add("unborn")
	l.caph.CloudMachine("unborn", hetznersim.Server{})
	l.add("unsaved")
	l.createServer("unsaved", infrav1.MachineTypeWorker)
	l.caph.CloudMachine("unsaved", hetznersim.Server{})
	l.add("installing", machineSpec(func(s *infrav1.HCloudMachineSpec) {
		s.ImageName, s.ImageURL, s.ImageURLCommand = "", "https://images.invalid/node.tgz", "install"
	}))
	l.caph.CloudMachine("installing", l.createServer("installing", infrav1.MachineTypeWorker))
	require.NoError(l.t, l.sim.RemoveServer(l.serverOf(l.t, l.machines[1]).ID))
}

func asksForReview(t *testing.T, l *legacy) {
	gone, unborn, unsaved, installing := l.machines[1], l.machines[2], l.machines[3], l.machines[4]
	providerID := infrav1.CloudProviderID(l.serverOf(t, unsaved).ID)
	l.start()
	l.condition(l.hetzner, infrav1.AdoptedCondition, infrav1.NeedsReviewReason, "worker", "unsaved", "installing")
	l.condition(gone.hcloud, infrav1.AdoptedCondition, infrav1.NeedsReviewReason, "has no server")
	l.condition(unsaved.hcloud, infrav1.AdoptedCondition, infrav1.NeedsReviewReason, providerID)
	l.condition(installing.hcloud, infrav1.AdoptedCondition, infrav1.NeedsReviewReason, "imageURL")
	assert.Equal(t, l.writes("PUT *"), l.writes(""))

	// They hold up nothing else.
	l.unpause()
	l.ready(l.hetzner, unborn.hcloud)
	l.blocked(installing.hcloud, infrav1.NeedsReviewReason)
	assert.Equal(t, 1, l.writes("POST /servers*"))

	// A health check may get to them first. That reboots nothing, and leaks nothing.
	for _, m := range []*machine{installing, unsaved} {
		request := &infrav1.HCloudRemediation{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespaces[0], Name: m.owner.Name, OwnerReferences: ownedBy(m.owner)}}
		request.Spec.Strategy = &infrav1.RemediationStrategy{RetryLimit: 1}
		l.setHealth(m, metav1.ConditionFalse)
		l.create(request)
		l.condition(request, infrav1.RemediatedCondition, infrav1.HandedToOwnerReason, "CAPH")
	}
	assert.Equal(t, 1, l.writes("POST /servers*"))
	l.delete(unsaved.hcloud)
	l.condition(unsaved.hcloud, clusterv1.DeletingCondition, infrav1.NeedsReviewReason, providerID)
	edit(l.world, unsaved.hcloud, func(m *infrav1.HCloudMachine) { m.Spec.ProviderID = providerID })
	l.delete(gone.hcloud, installing.hcloud)
	l.adopted()
	l.assertNothingIsLeft()
}

func endsTheDeletion(t *testing.T, l *legacy) {
	l.delete(append(l.hcloudMachines(), l.hetzner, l.secret)...)
	l.unpause()
	l.start()
	l.gone(append(l.hcloudMachines(), l.hetzner, l.secret)...)
	assert.Empty(t, l.empty.Diff(l.project()))
}

func storeWithoutNetwork(l *legacy) {
	l.apply(paused, bare)
	l.caph.Cluster("demo", caphtest.Resources{})
}

func keepsGivingIPv4(t *testing.T, l *legacy) {
	l.start()
	l.adopted()
	l.unpause()
	m := l.add("worker", machineSpec(func(s *infrav1.HCloudMachineSpec) { s.PublicNetwork = &infrav1.PublicNetworkSpec{EnableIPv6: true} }))
	l.up()
	assert.True(t, l.serverOf(t, m).IPv4.IsValid())
	l.condition(m.hcloud, infrav1.ServerInSyncCondition, clusterv1.ReadyReason)
}

// TestNothingIsReconciledWhileCAPHIsInstalled does not run beside other tests, whose managers would stop too.
func TestNothingIsReconciledWhileCAPHIsInstalled(t *testing.T) {
	// Cluster API Operator labels a provider by the name that its user has chosen.
	env.AddProvider(t, "werft-hetzner-system-controller-manager", "infrastructure-hetzner")
	caph := env.AddProvider(t, "caph-controller-manager", "infrastructure-syself")

	w := newWorld(t, eventDriven)
	unused := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespaces[0], Name: "unused", Finalizers: []string{infrav1.SecretFinalizer}}}
	w.create(unused)
	f := w.newFleet()
	f.add("worker")
	// Each edit brings a pass, and each pass an event.
	for i := range 3 {
		annotate(w, f.hetzner, "edit", strings.Repeat("x", i))
		w.eventually(func(c *assert.CollectT) { assert.Greater(c, len(w.events.with("CAPHInstalled")), i) })
	}
	event := w.events.with("CAPHInstalled")[0]
	assert.Contains(t, event, client.ObjectKeyFromObject(caph).String())
	assert.Contains(t, event, "clusterctl delete --infrastructure syself")
	assert.Zero(t, w.process.Load().writes.Load())
	assert.Zero(t, w.sim.Counts(hetznersim.Filter{}).Total())

	w.delete(caph)
	f.up()
	assert.Equal(t, 1, w.sim.Counts(hetznersim.Filter{Route: "POST /servers"}).WithStatus(http.StatusCreated))
	w.eventually(func(c *assert.CollectT) { assert.Empty(c, read(w, c, unused).Finalizers) })
}
