package server

import (
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/test/hetznersim"
)

func (f *fixture) startDeletion() (Deleter, *clocktesting.FakePassiveClock) {
	f.HCloudMachine.DeletionTimestamp = new(metav1.Now())
	clock := clocktesting.NewFakePassiveClock(time.Now())
	return Deleter{Recorder: f.Recorder, Projects: f.Projects, Clock: clock, ShutdownGrace: time.Minute}, clock
}

func TestDeleteIsNotDoneBeforeTheServerIsGone(t *testing.T) {
	f := newFixture(t)
	f.boot()
	f.sim.SetTiming(hetznersim.Timing{DeleteServer: time.Hour})
	deleter, _ := f.startDeletion()
	result, err := deleter.Delete(t.Context(), f.Scope)
	require.NoError(t, err)
	assert.False(t, result.Done())
	assert.Equal(t, infrav1.WaitingForHetznerReason, reasonOf(deleter.Delete(t.Context(), f.Scope)))

	f.sim.Advance(time.Hour)
	f.await(clusterv1.ReadyReason, deleter.Delete)
	assert.Empty(t, f.servers())
}

func TestServerWithAVolumeGetsTheShutdownGraceAndNoMore(t *testing.T) {
	f := newFixture(t)
	server := f.boot()
	_, _, err := f.console.Volume.Create(t.Context(), hcloudgo.VolumeCreateOpts{Name: "data", Size: 10, Server: &hcloudgo.Server{ID: server.ID}})
	require.NoError(t, err)
	f.sim.Advance(time.Minute)
	require.NoError(t, f.Project.Servers().Search(t.Context(), hcloud.Query{Name: server.Name}))
	f.sim.SetTiming(hetznersim.Timing{Shutdown: time.Hour})

	deleter, clock := f.startDeletion()
	f.await(infrav1.ShuttingDownReason, deleter.Delete)
	clock.SetTime(clock.Now().Add(deleter.ShutdownGrace))
	f.await(infrav1.ShuttingDownReason, deleter.Delete)
	assert.Len(t, f.servers(), 1)

	clock.SetTime(clock.Now().Add(time.Second))
	f.await(clusterv1.ReadyReason, deleter.Delete)
	assert.Empty(t, f.servers())
	assert.Equal(t, 1, f.sim.Counts(hetznersim.Filter{Route: "*/shutdown"}).Total())
}

func TestOnlyAMachineThatMayHaveAServerWaitsForCredentials(t *testing.T) {
	f := newFixture(t)
	f.Hetzner = nil
	deleter, _ := f.startDeletion()
	assert.Equal(t, clusterv1.ReadyReason, reasonOf(deleter.Delete(t.Context(), f.Scope)))

	f.Record.OwnerID = owner
	_, err := deleter.Delete(t.Context(), f.Scope)
	assert.ErrorContains(t, err, infrav1.AbandonAnnotation)

	f.HCloudMachine.Annotations = map[string]string{infrav1.AbandonAnnotation: "true"}
	assert.Equal(t, clusterv1.ReadyReason, reasonOf(deleter.Delete(t.Context(), f.Scope)))
}
