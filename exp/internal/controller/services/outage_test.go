package services_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/clusterset"
)

func (w *world) outlastGrace() { w.Advance(2 * grace) }

// newBusyWorld has a Service that both members export, and one that only west does.
func newBusyWorld(t *testing.T) (w *world, both, solo app) {
	w = newWorld(t)
	both, solo = w.app("both"), w.app("solo")
	w.east.publish(both, "10.1.0.1")
	w.west.publish(both, "10.2.0.1")
	w.west.publish(solo, "10.2.0.2")
	w.west.awaitExport(solo, "Ready", "Exported")
	for _, s := range []*site{w.east, w.west} {
		s.awaitExport(both, "Ready", "Exported")
		s.awaitImport(both, "Ready", "east", "west")
		s.awaitImport(solo, "Ready", "west")
		s.awaitEndpoints(both, "east 10.1.0.1", "west 10.2.0.1")
		s.awaitEndpoints(solo, "west 10.2.0.2")
		s.takeWrites()
	}
	return w, both, solo
}

func TestAnUnreachableMemberIsWithdrawnAfterTheGracePeriodAndReturns(t *testing.T) {
	w, both, solo := newBusyWorld(t)
	east, west := w.east, w.west
	ips := east.awaitImport(solo, "Ready", "west").Spec.IPs

	west.cut()
	west.awaitReason(meshv1.ServicesSharedCondition, meshv1.ClusterUnreachableReason)
	assert.Empty(t, east.takeWrites())
	east.Create(both.slice(2, "10.1.0.2"))
	east.awaitEndpoints(both, "east 10.1.0.1", "east 10.1.0.2", "west 10.2.0.1")

	w.outlastGrace()
	east.awaitEndpoints(both, "east 10.1.0.1", "east 10.1.0.2")
	east.awaitEndpoints(solo)
	assert.Equal(t, ips, east.awaitImport(solo, "Pending", "west").Spec.IPs)

	west.Create(solo.slice(2, "10.2.0.3"))
	west.down.Store(false)
	east.awaitEndpoints(solo, "west 10.2.0.2", "west 10.2.0.3")
	assert.Equal(t, ips, east.awaitImport(solo, "Ready", "west").Spec.IPs)
	west.awaitEndpoints(both, "east 10.1.0.1", "east 10.1.0.2", "west 10.2.0.1")
	west.awaitReason(meshv1.ServicesSharedCondition, meshv1.ServicesSharedCondition)
}

func TestAMemberThatAnswersOnlyTheProbeIsNotCurrent(t *testing.T) {
	w, _, solo := newBusyWorld(t)
	w.west.slicesFail.Store(true)
	w.west.proxy.CloseClientConnections()
	w.west.awaitState(clusterset.Stale)
	w.outlastGrace()
	w.east.awaitEndpoints(solo)

	t.Log("the feature that reads no EndpointSlices goes on")
	w.west.awaitServicesAloneFail()
}

// awaitServicesAloneFail checks that a lasting failure of Services leaves the member's cache running for NetworkPolicies.
func (s *site) awaitServicesAloneFail() {
	s.Helper()
	s.awaitReason(meshv1.ServicesSharedCondition, meshv1.InternalErrorReason)
	s.awaitReason(meshv1.PoliciesWatchedCondition, meshv1.PoliciesWatchedCondition)
	cache := func() client.Reader {
		return s.set.View("networkpolicy", client.ObjectKeyFromObject(s.mesh)).Members[1].Cache
	}
	before := cache()
	s.takeWrites()
	assert.Same(s, before, cache())
}

func TestAKindThatIsListedButCannotBeWatchedStopsOnlyItsFeature(t *testing.T) {
	west := newWorld(t).west
	west.sliceWatchesFail.Store(true)
	west.proxy.CloseClientConnections()
	west.awaitServicesAloneFail()
	west.sliceWatchesFail.Store(false)
	west.awaitState(clusterset.Current)
}

func TestAnObjectThatCannotBeDecodedStopsOnlyItsFeature(t *testing.T) {
	w := newWorld(t)
	first, last := &mcsv1.ServiceExport{ObjectMeta: w.meta("a")}, &mcsv1.ServiceExport{ObjectMeta: w.meta("z")}
	w.west.Create(first, last)
	w.stopManager()
	// The CRD's schema accepts a time in lower case, and Go does not.
	status := `{"status":{"conditions":[{"type":"A","status":"True","reason":"A","message":"","lastTransitionTime":"2026-01-01t00:00:00z"}]}}`
	metadata := &metav1.PartialObjectMetadata{ObjectMeta: w.meta(last.Name)}
	metadata.SetGroupVersionKind(mcsv1.SchemeGroupVersion.WithKind("ServiceExport"))
	require.NoError(t, w.west.client.Status().Patch(t.Context(), metadata.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(status))))
	defer func() { // Other tests share the API server.
		assert.NoError(t, w.west.client.Delete(t.Context(), metadata))
		w.west.awaitState(clusterset.Current)
	}()
	w.startManager()
	w.west.awaitServicesAloneFail()
}

func TestTheFeaturesShareACacheAndAnOutageIsOneWrite(t *testing.T) {
	w := newWorld(t)
	west := w.west
	west.awaitReason(meshv1.ServicesSharedCondition, meshv1.ServicesSharedCondition)
	west.awaitReason(meshv1.PoliciesWatchedCondition, meshv1.PoliciesWatchedCondition)
	west.awaitDNS(meshv1.CoreDNSNotFoundReason)
	west.takeWrites()
	assert.EqualValues(t, 1, west.podWatches.Load())

	watcher, err := client.NewWithWatch(management.Config, client.Options{Scheme: management.Client.Scheme()})
	require.NoError(t, err)
	changes, err := watcher.Watch(t.Context(), &meshv1.ClusterMeshMemberList{}, client.InNamespace(w.namespace), client.MatchingFields{"metadata.name": "west"})
	require.NoError(t, err)
	defer changes.Stop()
	<-changes.ResultChan() // The member as it is.

	west.cut()
	member, ok := (<-changes.ResultChan()).Object.(*meshv1.ClusterMeshMember)
	require.True(t, ok)
	for _, conditionType := range []string{meshv1.ServicesSharedCondition, meshv1.PoliciesWatchedCondition} {
		assert.Equal(t, meshv1.ClusterUnreachableReason, conditions.GetReason(member, conditionType))
	}
	west.takeWrites()
	assert.Equal(t, member.ResourceVersion, await(w.east, west.member()).ResourceVersion)
}

func TestANewManagerWithdrawsNothingThatItHasNotRead(t *testing.T) {
	w, both, solo := newBusyWorld(t)
	east, west := w.east, w.west
	w.stopManager()
	west.cut()
	w.outlastGrace()
	w.startManager()
	w.awaitCurrent(east)
	assert.Empty(t, east.takeWrites())
	east.Create(both.slice(2, "10.1.0.2"))
	east.awaitEndpoints(both, "east 10.1.0.1", "east 10.1.0.2", "west 10.2.0.1")
	assert.Equal(t, clusterset.Unseen, west.state())

	w.outlastGrace()
	east.awaitEndpoints(solo)
}

func TestAManagerThatReachesNoMemberWithdrawsNothing(t *testing.T) {
	w, _, solo := newBusyWorld(t)
	east, west := w.east, w.west
	east.cut()
	west.cut()
	east.awaitState(clusterset.Stale)
	west.awaitState(clusterset.Stale)
	w.outlastGrace()
	west.takeWrites()

	t.Log("not even in the member that it sees first")
	east.down.Store(false)
	w.awaitCurrent(east)
	assert.Empty(t, east.takeWrites())
	assert.Equal(t, []string{"west 10.2.0.2"}, east.endpoints(t, solo))
	assert.Equal(t, clusterset.Stale, west.state())
}

func TestAPausedClusterIsReadAndNotWrittenTo(t *testing.T) {
	w, both, _ := newBusyWorld(t)
	east, west := w.east, w.west
	cluster := &clusterv1.Cluster{ObjectMeta: w.meta("west")}
	east.Edit(cluster, func() { cluster.Spec.Paused = new(true) })
	w.eventually(func(c *assert.CollectT) {
		view := w.set.View("services", client.ObjectKeyFromObject(w.mesh))
		assert.True(c, view.Members[1].Paused)
	})
	west.Create(both.slice(2, "10.2.0.3"))
	east.awaitEndpoints(both, "east 10.1.0.1", "west 10.2.0.1", "west 10.2.0.3")
	assert.Empty(t, west.takeWrites())

	east.Edit(cluster, func() { cluster.Spec.Paused = new(false) })
	west.awaitEndpoints(both, "east 10.1.0.1", "west 10.2.0.1", "west 10.2.0.3")
}
