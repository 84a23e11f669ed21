package cloudremediation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestMachineWithoutAServerIsReplacedOnlyIfItIsAtFault(t *testing.T) {
	for name, test := range map[string]struct {
		serverReady string
		elapsed     time.Duration
		wait        string
	}{
		"waits for the budget":     {infrav1.WaitingForBudgetReason, time.Hour, infrav1.WaitingForBudgetReason},
		"waits for Hetzner":        {infrav1.HetznerUnreachableReason, time.Hour, infrav1.HetznerUnreachableReason},
		"waits for a firewall":     {infrav1.FirewallNotFoundReason, time.Hour, infrav1.WaitingForInfrastructureReason},
		"may be a live node":       {infrav1.NeedsReviewReason, time.Hour, infrav1.NeedsReviewReason},
		"has only just come up":    {clusterv1.ReadyReason, time.Hour, infrav1.ServerStartingReason},
		"is not reconciled yet":    {"", time.Minute - time.Second, infrav1.ServerStartingReason},
		"was never reconciled":     {"", time.Minute, ""},
		"has a type that is wrong": {infrav1.ServerTypeNotFoundReason, 0, ""},
	} {
		machine, now := &infrav1.HCloudMachine{}, time.Now()
		machine.Status.Conditions = []metav1.Condition{{Type: infrav1.ServerReadyCondition, Reason: test.serverReady}}
		target := serverTarget{clock: clocktesting.NewFakePassiveClock(now), machine: machine, requested: now.Add(-test.elapsed), timeout: time.Minute}
		why, err := target.Unrecoverable(t.Context())
		if test.wait == "" {
			assert.NoError(t, err, name)
			assert.Equal(t, "its server never ran", why, name)
		} else {
			assert.True(t, reconcile.HasReason(err, test.wait), "%s: %v", name, err)
			assert.Empty(t, why, name)
		}
	}
}
