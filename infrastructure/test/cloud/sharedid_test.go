package cloud_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func withOwnerID(id string) func(*fleet) {
	return func(f *fleet) { metav1.SetMetaDataAnnotation(&f.hetzner.ObjectMeta, infrav1.OwnerIDAnnotation, id) }
}

// onRecord gives a cluster an ID as if it had been working with it.
func onRecord(id string) func(*fleet) {
	return func(f *fleet) {
		record, err := json.Marshal(infrav1.Record{OwnerID: id})
		require.NoError(f.t, err)
		f.hetzner.Annotations = map[string]string{infrav1.OwnerIDAnnotation: id, infrav1.RecordAnnotation: string(record)}
		f.hetzner.Finalizers = []string{infrav1.HetznerClusterFinalizer}
	}
}

// switchManagementCluster replaces the manager by one that sees only a new namespace, which it returns.
func (w *world) switchManagementCluster() string {
	w.namespaces = []string{env.Namespace(w.t)}
	w.restart()
	w.sim.ResetRequests()
	return w.namespaces[0]
}

// followSeparateAdvice sets the ID that the end of a cluster's message names.
func (f *fleet) followSeparateAdvice() {
	f.t.Helper()
	message := conditions.GetMessage(read(f.world, f.t, f.hetzner), infrav1.ProjectReadyCondition)
	advice := regexp.MustCompile(`separate cluster, run: kubectl annotate hetznercluster .* (\S+)=(\w+)$`).FindStringSubmatch(message)
	require.NotNil(f.t, advice, message)
	annotate(f.world, f.hetzner, advice[1], advice[2])
}

func TestClustersWithOneOwnerIDLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 51) // Too long for a label.
	for name, test := range map[string]struct {
		first, second string
		id            func(string) func(*fleet)
	}{
		"different names":                {"alpha", "beta", withOwnerID},
		"one name begins with the other": {"prod-eu", "prod", withOwnerID},
		"the same name":                  {"alpha", "alpha", withOwnerID},
		"long names":                     {long + "-a", long, withOwnerID},
		"the ID on record":               {"alpha", "beta", onRecord},
		"the ID on record, long names":   {long + "a", long + "b", onRecord},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, eventDriven)
			first := w.draft(w.namespaces[0], test.first).apply(everything, withOwnerID("production"))
			w.targetsAre(first.add("cp", controlPlane))
			first.up()
			before := w.project()

			second := w.draft(w.switchManagementCluster(), test.second).apply(everything, test.id("production"))
			w.blocked(second.hetzner, infrav1.OwnershipConflictReason, "production")
			second.down()
			assert.Empty(t, w.sim.Counts(hetznersim.Filter{Writes: true}))
			assert.Empty(t, before.Diff(w.project()))
		})
	}
}

func TestAdviceForASharedIDGivesASeparateCluster(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	w.draft(w.namespaces[0], "alpha").apply(everything, withOwnerID("production")).up()
	before := w.project()

	beta := w.draft(w.switchManagementCluster(), "beta").apply(everything, withOwnerID("production"))
	w.blocked(beta.hetzner, infrav1.OwnershipConflictReason, `"alpha"`)
	beta.followSeparateAdvice()
	beta.up()
	assert.Len(t, w.project().LoadBalancers, 2)
	beta.down()
	assert.Empty(t, before.Diff(w.project()))
}

// The released version let the second cluster use the first one's resources, and put its own label on them too.
func TestClusterThatAlreadySharesAnIDDeletesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty, home := w.project(), w.namespaces
	alpha := w.draft(home[0], "alpha").apply(withOwnerID("production"))
	w.targetsAre(alpha.add("cp", controlPlane))
	alpha.up()
	w.process.Load().stop()
	p := w.project()
	both := map[string]string{infrav1.OwnerLabel: "production", "caph-cluster-alpha": "owned", "caph-cluster-beta": "owned"}
	_, _, err := w.console.Network.Update(t.Context(), &hcloud.Network{ID: p.Networks[0].ID}, hcloud.NetworkUpdateOpts{Labels: both})
	require.NoError(t, err)
	_, _, err = w.console.LoadBalancer.Update(t.Context(), &hcloud.LoadBalancer{ID: p.LoadBalancers[0].ID}, hcloud.LoadBalancerUpdateOpts{Labels: both})
	require.NoError(t, err)
	before := w.project()
	w.orderByHand("beta-worker", func(o *hcloud.ServerCreateOpts) {
		o.Labels = map[string]string{infrav1.OwnerLabel: "production", "caph-cluster-beta": "owned"}
	})
	beta := w.draft(env.Namespace(t), "beta").apply(onRecord("production"))
	editStatus(w, beta.hetzner, func(c *infrav1.HetznerCluster) {
		c.Status.Network.ID, c.Status.ControlPlaneLoadBalancer = p.Networks[0].ID, &infrav1.LoadBalancerStatus{ID: p.LoadBalancers[0].ID}
	})

	w.namespaces = []string{beta.hetzner.Namespace}
	w.start()
	w.blocked(beta.hetzner, infrav1.OwnershipConflictReason, `"alpha"`)
	beta.down()
	assert.Empty(t, before.Diff(w.project()))

	w.namespaces = home
	w.restart()
	alpha.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestClusterWithAChosenIDCanBeRestoredAndTakenOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	empty := w.project()
	f := w.newFleet(everything, withOwnerID("production"))
	f.up()

	w.loseManagementCluster().Restore(t, func(client.Object) {})
	w.start()
	f.up()
	assert.Zero(t, w.writes(""), "restored")

	f = w.draft(w.switchManagementCluster(), "demo").apply(everything)
	w.blocked(f.hetzner, infrav1.OwnershipConflictReason, infrav1.OwnerIDAnnotation+"=production")
	annotate(w, f.hetzner, infrav1.OwnerIDAnnotation, "production")
	f.up()
	assert.Zero(t, w.writes(""), "taken over as the message offers")

	f = w.draft(w.switchManagementCluster(), "demo").apply(everything, withOwnerID("production"))
	w.blocked(f.hetzner, infrav1.OwnershipConflictReason, infrav1.TakeOverAnnotation+"=true")
	annotate(w, f.hetzner, infrav1.TakeOverAnnotation, "True\n")
	f.up()
	assert.Zero(t, w.writes(""), "taken over with the ID from Git")
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}

func TestUnreadableAbandonAnnotationStopsAClustersDeletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet()
	f.up()
	before := w.project()
	annotate(w, f.hetzner, infrav1.AbandonAnnotation, "ture")
	w.delete(f.hetzner)
	w.condition(f.hetzner, clusterv1.DeletingCondition, infrav1.InvalidAnnotationReason, "ture")
	annotate(w, f.hetzner, infrav1.AbandonAnnotation, " TRUE")
	w.gone(f.hetzner)
	assert.Empty(t, before.Diff(w.project()))
}
