package server

import (
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestCreateSavesItsIntentAndLogsTheFallback(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.sim.SetOffer("cpx22", "fsn1", hetznersim.Offer{SoldOut: true}))
	assert.Equal(t, infrav1.SoldOutReason, reasonOf(reconcile.Result{}, f.Create(t.Context(), f.Scope)))
	assert.Equal(t, owner, record.Of(f.HCloudMachine).OwnerID)
	assert.Contains(t, f.HCloudMachine.Finalizers, infrav1.HCloudMachineFinalizer)

	f.sim.SetTiming(hetznersim.Timing{CreateServer: time.Hour})
	f.HCloudMachine.Spec.FallbackLocations = []infrav1.Region{"hel1"}
	var lines []string
	ctx := ctrl.LoggerInto(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	require.NoError(t, f.Create(ctx, f.Scope))
	assert.Equal(t, "hel1", FindByLabels(f.Scope).Location)
	require.Len(t, lines, 1, "the remembered refusal is not logged again")
	assert.Contains(t, lines[0], `"serverType"="cpx22" "location"="hel1" "fallback"=true`)
	assert.Equal(t, infrav1.ServerStartingReason, reasonOf(start(t.Context(), f.Scope)))
}

func TestCreateSavesAndCreatesNothingWhileItHasToWait(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Scope)
		want   string
	}{
		"the Machine is being deleted": {func(s *Scope) { s.Machine.DeletionTimestamp = new(metav1.Now()) }, infrav1.WaitingForMachineReason},
		"the cluster is not ready":     {func(s *Scope) { s.Hetzner.Status.Initialization.Provisioned = nil }, infrav1.WaitingForInfrastructureReason},
		"there is no bootstrap data":   {func(s *Scope) { s.Machine.Spec.Bootstrap.DataSecretName = nil }, infrav1.WaitingForBootstrapDataReason},
		"a firewall is missing": {func(s *Scope) {
			s.Hetzner.Spec.HCloudFirewalls = []infrav1.FirewallSpec{{Name: "ssh", Role: infrav1.RoleAll}}
		}, infrav1.FirewallNotFoundReason},
		"the group is not declared": {func(s *Scope) { s.HCloudMachine.Spec.PlacementGroupName = "spread" }, infrav1.PlacementGroupNotFoundReason},
		"it would have no address":  {func(s *Scope) { s.HCloudMachine.Spec.PublicNetwork = &infrav1.PublicNetworkSpec{} }, infrav1.InvalidConfigurationReason},
		"a mistake shows before a wait": {func(s *Scope) {
			s.HCloudMachine.Spec.ImageName, s.Hetzner.Status.Initialization.Provisioned = "missing", nil
		}, infrav1.ImageNotFoundReason},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			test.change(f.Scope)
			assert.Equal(t, test.want, reasonOf(reconcile.Result{}, f.Create(t.Context(), f.Scope)))
			assert.Empty(t, f.HCloudMachine.Finalizers)
			assert.Zero(t, f.sim.Counts(hetznersim.Filter{Writes: true}).Total())
		})
	}
}
