package holdback

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
)

func TestMachineIsSkippedDuringAFaultAndThenForItsHealthChecksTimeout(t *testing.T) {
	hetzner := &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta(fakeapi.ClusterName)}
	check := &clusterv1.MachineHealthCheck{ObjectMeta: fakeapi.Meta("all"), Spec: clusterv1.MachineHealthCheckSpec{ClusterName: fakeapi.ClusterName}}
	check.Spec.Checks.UnhealthyNodeConditions = []clusterv1.UnhealthyNodeCondition{{TimeoutSeconds: new(int32(300))}}
	api := fakeapi.New(fakeapi.Cluster(), hetzner, check)
	add := func(name string, annotations map[string]string) *clusterv1.Machine {
		machine := &clusterv1.Machine{ObjectMeta: fakeapi.Meta(name)}
		machine.Annotations, machine.Spec.InfrastructureRef.Name = annotations, name
		require.NoError(t, api.Create(t.Context(), machine))
		require.NoError(t, api.Create(t.Context(), &infrav1.HCloudMachine{ObjectMeta: fakeapi.Meta(name), Spec: infrav1.HCloudMachineSpec{ProviderID: "hcloud://1"}}))
		return machine
	}
	broken, recovers, usersOwn := add("broken", nil), add("recovers", nil), add("users-own", map[string]string{clusterv1.MachineSkipRemediationAnnotation: "mine"})
	setNodeReady := func(status metav1.ConditionStatus, machines ...*clusterv1.Machine) {
		for _, machine := range machines {
			conditions.Set(machine, metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: status})
			require.NoError(t, api.Status().Update(t.Context(), machine))
		}
	}
	clock := clocktesting.NewFakeClock(time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC))
	r := Reconciler{Runner: fakeapi.Runner(api, clock)}
	// skippedAfter lets time pass, reconciles, and returns the Machines that health checks skip.
	skippedAfter := func(d time.Duration) (names []string, requeueAfter time.Duration) {
		clock.Step(d)
		result, err := r.Reconcile(t.Context(), hetzner)
		require.NoError(t, err)
		require.NoError(t, api.Get(t.Context(), client.ObjectKeyFromObject(hetzner), hetzner))
		for _, machine := range []*clusterv1.Machine{broken, recovers, usersOwn} {
			require.NoError(t, api.Get(t.Context(), client.ObjectKeyFromObject(machine), machine))
			if annotations.HasSkipRemediation(machine) {
				names = append(names, machine.Name)
			}
		}
		return names, result.RequeueAfter
	}

	setNodeReady(metav1.ConditionFalse, broken, recovers, usersOwn)
	skipped, _ := skippedAfter(0)
	assert.Equal(t, []string{"broken", "recovers", "users-own"}, skipped)
	assert.Equal(t, infrav1.TooManyUnhealthyReason, conditions.GetReason(hetzner, infrav1.RemediationAllowedCondition))

	setNodeReady(metav1.ConditionTrue, recovers, usersOwn)
	skipped, _ = skippedAfter(time.Hour)
	assert.Equal(t, []string{"broken", "users-own"}, skipped)
	assert.False(t, conditions.Has(hetzner, infrav1.RemediationAllowedCondition))

	skipped, requeueAfter := skippedAfter(299 * time.Second)
	assert.Equal(t, []string{"broken", "users-own"}, skipped)
	assert.Equal(t, time.Second, requeueAfter)
	skipped, _ = skippedAfter(time.Second)
	assert.Equal(t, []string{"users-own"}, skipped)
	assert.Empty(t, broken.Annotations)
}
