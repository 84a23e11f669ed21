package cloud_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// addPool adds the machines of a MachineDeployment in mid-rollout, each in a MachineSet of its own, and waits for them.
func (f *fleet) addPool(name string, size int) (pool []*machine) {
	f.t.Helper()
	for i := range size {
		pool = append(pool, f.add(fmt.Sprint(name, "-", i), func(m *machine) {
			m.owner.Labels["nodepool"] = name
			m.owner.Labels[clusterv1.MachineDeploymentNameLabel], m.owner.Labels[clusterv1.MachineSetNameLabel] = name, m.owner.Name
		}))
	}
	f.up()
	f.setNodeReady(metav1.ConditionTrue, pool...)
	return pool
}

// setNodeReady reports that the machines' Nodes have been in a state for an hour, and waits until the manager knows.
func (f *fleet) setNodeReady(status metav1.ConditionStatus, machines ...*machine) {
	f.t.Helper()
	for _, m := range machines {
		editStatus(f.world, m.owner, func(m *clusterv1.Machine) {
			m.Status.NodeRef.Name = m.Name
			conditions.Set(m, metav1.Condition{
				Type: clusterv1.MachineNodeReadyCondition, Status: status, Reason: "Seen", LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour)),
			})
		})
		f.eventually(func(c *assert.CollectT) {
			var cached clusterv1.Machine
			require.NoError(c, f.process.Load().GetClient().Get(f.t.Context(), client.ObjectKeyFromObject(m.owner), &cached))
			require.True(c, conditions.Has(&cached, clusterv1.MachineNodeReadyCondition))
			assert.Equal(c, status, conditions.Get(&cached, clusterv1.MachineNodeReadyCondition).Status)
		})
	}
}

// skipped waits until health checks skip the machines, or do not.
func (f *fleet) skipped(want bool, machines ...*machine) {
	f.t.Helper()
	for _, m := range machines {
		f.eventually(func(c *assert.CollectT) {
			assert.Equal(c, want, annotations.HasSkipRemediation(read(f.world, c, m.owner)), m.owner.Name)
		})
	}
}

func (f *fleet) assertNotHandedOver(machines ...*machine) {
	f.t.Helper()
	for _, m := range machines {
		assert.False(f.t, conditions.Has(read(f.world, f.t, m.owner), clusterv1.MachineOwnerRemediatedCondition), m.owner.Name)
	}
}

func TestRemediationHoldsBackDuringASharedFault(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	pool, pair := f.addPool("md", 4), f.addPool("pair", 2)

	// The health check has only got to two of them so far.
	f.setNodeReady(metav1.ConditionUnknown, pool...)
	rebootable, impatient := f.remediate(pool[0], 1, time.Hour), f.remediate(pool[1], 0, 0)
	for _, request := range []client.Object{rebootable, impatient} {
		w.condition(request, infrav1.RemediatedCondition, infrav1.TooManyUnhealthyReason, "MachineDeployment md")
	}
	w.condition(f.hetzner, infrav1.RemediationAllowedCondition, infrav1.TooManyUnhealthyReason, "MachineDeployment md")
	f.skipped(true, pool[0], pool[1])
	assert.Zero(t, w.writes(rebootRoute))

	f.setNodeReady(metav1.ConditionFalse, pair[0])
	f.handedOver(pair[0], f.remediate(pair[0], 1, time.Millisecond), "after 1 reboots")

	require.NoError(t, w.sim.RemoveServer(w.serverOf(t, pool[1]).ID))
	f.handedOver(pool[1], impatient, "")
	f.skipped(false, pool[1])
	w.condition(rebootable, infrav1.RemediatedCondition, infrav1.TooManyUnhealthyReason)

	f.setNodeReady(metav1.ConditionTrue, pool[2], pool[3])
	w.condition(rebootable, infrav1.RemediatedCondition, infrav1.WaitingForRecoveryReason)
	annotate(w, rebootable, infrav1.RebootsAnnotation, `{"count":0,"resumed":"2001-01-01T00:00:00Z"}`) // The time to recover is over.
	w.condition(rebootable, infrav1.RemediatedCondition, infrav1.RebootedReason)
	f.skipped(false, pool...)
	f.assertNotHandedOver(pool[0], pool[2], pool[3])
	w.eventually(func(c *assert.CollectT) {
		assert.False(c, conditions.Has(read(w, c, f.hetzner), infrav1.RemediationAllowedCondition))
	})
}

func TestHealthCheckWithoutATemplateIsKeptOffASharedFault(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	pool, unchecked := f.addPool("md", 4), f.addPool("unchecked", 2)
	w.create(&clusterv1.MachineHealthCheck{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "md"},
		Spec: clusterv1.MachineHealthCheckSpec{
			ClusterName: f.cluster.Name, Selector: metav1.LabelSelector{MatchLabels: map[string]string{"nodepool": "md"}},
			Checks: clusterv1.MachineHealthCheckChecks{UnhealthyNodeConditions: []clusterv1.UnhealthyNodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionFalse, TimeoutSeconds: new(int32(7200))},
			}},
		},
	})
	broken, recovers, gone, usersOwn := pool[0], pool[1], pool[2], pool[3]
	annotate(w, usersOwn.owner, clusterv1.MachineSkipRemediationAnnotation, "")
	f.setNodeReady(metav1.ConditionFalse, append(unchecked, pool...)...)
	f.skipped(true, pool...)
	f.skipped(false, unchecked...)
	w.condition(f.hetzner, infrav1.RemediationAllowedCondition, infrav1.TooManyUnhealthyReason, "MachineDeployment md")

	require.NoError(t, w.sim.RemoveServer(w.serverOf(t, gone).ID))
	f.skipped(false, gone)

	f.setNodeReady(metav1.ConditionTrue, recovers, usersOwn)
	f.skipped(false, recovers)
	w.eventually(func(c *assert.CollectT) {
		end, err := time.Parse(time.RFC3339, read(w, c, broken.owner).Annotations[infrav1.HeldBackAnnotation])
		require.NoError(c, err)
		assert.Greater(c, time.Until(end), time.Hour, "the health check's timeout starts anew")
	})
	f.skipped(true, broken)
	annotate(w, broken.owner, infrav1.HeldBackAnnotation, "2001-01-01T00:00:00Z")
	f.skipped(false, broken)
	f.skipped(true, usersOwn)
}

func TestRestoredRemediationWaitsForTheHealthCheckAndForItsMachine(t *testing.T) {
	t.Parallel()
	w := newWorld(t, watchful)
	f := w.newFleet(bare)
	m := f.addPool("md", 1)[0]
	request := &infrav1.HCloudRemediation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: m.owner.Namespace, Name: m.owner.Name, OwnerReferences: ownedBy(m.owner),
			Annotations: map[string]string{infrav1.RebootsAnnotation: `{"count":1,"last":"2001-01-01T00:00:00Z"}`},
		},
		Spec: infrav1.HCloudRemediationSpec{Strategy: &infrav1.RemediationStrategy{RetryLimit: 1, Timeout: metav1.Duration{Duration: time.Hour}}},
	}
	w.create(request)
	w.condition(request, infrav1.RemediatedCondition, infrav1.WaitingForHealthCheckReason)

	annotate(w, m.hcloud, infrav1.AbandonAnnotation, "true")
	w.delete(m.hcloud)
	w.gone(m.hcloud)
	w.restart()
	f.setHealth(m, metav1.ConditionFalse)
	w.condition(request, infrav1.RemediatedCondition, infrav1.WaitingForMachineReason, "HCloudMachine")
	f.assertNotHandedOver(m)
}
