package cloud_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestClustersOfOneNameInTwoNamespacesShareNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, secondNamespace)
	first := w.newFleet(everything)
	first.add("cp", controlPlane)
	first.up()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Len(c, p.LoadBalancers[0].Targets, 1) })
	alone := w.project()

	second := w.draft(w.namespaces[1], "demo").apply(everything)
	second.add("cp-2", controlPlane)
	second.up()
	p := w.project()
	assert.Equal(t, []int{2, 2, 2, 2}, []int{len(p.Networks), len(p.LoadBalancers), len(p.Firewalls), len(p.PlacementGroups)})
	w.blocked(second.add("cp").hcloud, infrav1.NameTakenReason)

	second.down()
	assert.Empty(t, alone.Diff(w.project()))
}

func TestRebuiltManagementClusterChoosesBetweenTakeoverAndANewCluster(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	lost := w.newFleet(everything)
	lost.up()
	original := w.project()

	// Another manager, which sees other namespaces only, stands for another management cluster.
	w.namespaces = []string{env.Namespace(t), env.Namespace(t)}
	w.restart()
	separate := w.draft(w.namespaces[1], "demo").apply(everything)
	w.blocked(separate.hetzner, infrav1.OwnershipConflictReason, infrav1.OwnerIDAnnotation+"="+lost.ownerID())
	assert.Empty(t, original.Diff(w.project()))
	separate.followSeparateAdvice()
	separate.up()
	assert.Len(t, w.project().LoadBalancers, 2)
	separate.down()

	w.sim.ResetRequests()
	rebuilt := w.newFleet(everything)
	w.blocked(rebuilt.hetzner, infrav1.OwnershipConflictReason)
	annotate(w, rebuilt.hetzner, infrav1.OwnerIDAnnotation, strings.ToUpper(lost.ownerID())+"\n")
	rebuilt.up()
	assert.Zero(t, w.writes(""))
	rebuilt.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestCopiedObjectsDoNotActOnTheOriginalsResources(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven, secondNamespace)
	original := w.newFleet()
	m := original.add("worker")
	original.up()
	w.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, read(w, c, original.hetzner).Status.Record.TokenDigest) })
	before := w.project()

	copied := w.draft(w.namespaces[1], "demo").apply(func(f *fleet) {
		source := read(w, t, original.hetzner)
		f.hetzner.Annotations, f.hetzner.Finalizers = source.Annotations, source.Finalizers
	})
	w.blocked(copied.hetzner, infrav1.OwnershipConflictReason, w.namespaces[0])
	w.delete(copied.hetzner)
	w.condition(copied.hetzner, clusterv1.DeletingCondition, infrav1.OwnershipConflictReason, infrav1.AbandonAnnotation)
	annotate(w, copied.hetzner, infrav1.AbandonAnnotation, "true")
	w.gone(copied.hetzner)

	impostor := original.add("impostor", func(i *machine) {
		i.hcloud.Spec.ProviderID, i.hcloud.Finalizers = infrav1.CloudProviderID(w.serverOf(t, m).ID), []string{infrav1.HCloudMachineFinalizer}
	})
	w.blocked(impostor.hcloud, infrav1.OwnershipConflictReason, "left alone")
	w.delete(impostor.hcloud)
	w.gone(impostor.hcloud)
	assert.Empty(t, before.Diff(w.project()))
}

func TestAnotherProvidersLoadBalancerIsNeverShared(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	_, _, err := w.console.LoadBalancer.Create(t.Context(), hcloud.LoadBalancerCreateOpts{
		Name: "demo-kube-apiserver-abcde", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		Labels: map[string]string{"caph-cluster-demo": "owned"},
	})
	require.NoError(t, err)
	f := w.newFleet()
	w.blocked(f.hetzner, infrav1.OwnershipConflictReason, "another provider")
	f.down()
	assert.Zero(t, w.writes(""))
}

func TestTokenOfAnotherProjectHarmsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	other := strings.Repeat("o", 64)
	require.NoError(t, w.sim.AddProject("other", other))
	empty := w.project()
	f := w.newFleet()
	kept, deleted := f.add("kept"), f.add("deleted")
	f.up()
	w.sim.ResetRequests()

	f.setToken(other)
	w.blocked(f.hetzner, infrav1.WrongProjectReason)
	w.blocked(kept.hcloud, infrav1.WrongProjectReason)
	w.delete(deleted.hcloud)
	w.condition(deleted.hcloud, clusterv1.DeletingCondition, infrav1.WrongProjectReason)
	assert.NotContains(t, read(w, t, kept.owner).Annotations, clusterv1.RemediateMachineAnnotation)
	assert.Zero(t, w.writes(""))

	rotated := strings.Repeat("n", 64)
	require.NoError(t, w.sim.AddToken(hetznersim.DefaultProject, hetznersim.Token{Value: rotated}))
	w.sim.RevokeToken(hetznersim.DefaultToken)
	f.setToken(rotated)
	w.ready(kept.hcloud)
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestExternallyManagedClusterIsUntouchedAndItsMachinesWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	bringResources(w)
	before := w.project()
	f := w.newFleet(func(f *fleet) { f.hetzner.Annotations = map[string]string{clusterv1.ManagedByAnnotation: "terraform"} })
	m := f.add("worker")
	w.blocked(m.hcloud, infrav1.WaitingForInfrastructureReason)
	editStatus(w, f.hetzner, func(c *infrav1.HetznerCluster) {
		c.Status.Network.ID, c.Status.Initialization.Provisioned = before.Networks[0].ID, new(true)
	})
	version := read(w, t, f.hetzner).ResourceVersion
	w.ready(m.hcloud)
	assert.Equal(t, before.Networks[0].ID, one(t, w.serverOf(t, m).PrivateNets).Network)
	w.delete(m.hcloud)
	w.gone(m.hcloud)
	assert.Equal(t, version, read(w, t, f.hetzner).ResourceVersion)
	assert.Empty(t, before.Diff(w.project()))
}

func TestFailedCreateFollowedByALostReplyMakesNoDuplicate(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	w.inject("POST /firewalls", 1, hetznersim.Effect{Error: "unavailable"})
	w.inject("POST /firewalls", 2, hetznersim.Effect{LoseReply: true})
	w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) {
		s.HCloudFirewalls = []infrav1.FirewallSpec{sshFirewall("a", infrav1.RoleAll), sshFirewall("b", infrav1.RoleAll)}
	})).up()
	assert.Equal(t, 2, w.sim.Counts(hetznersim.Filter{Route: "POST /firewalls"}).WithStatus(http.StatusCreated))
}
