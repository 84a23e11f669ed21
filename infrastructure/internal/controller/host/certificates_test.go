package host

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestRenewalComesBeforeTheRolloutAndNotAtOnce(t *testing.T) {
	assert.Greater(t, renewalLead(nil), 90*day)
	for _, days := range []struct{ validity, rollout int32 }{{365, 30}, {365, 300}, {10, 7}, {1, 0}, {1095, 7}} {
		controlPlane := &controlplanev1.KubeadmControlPlane{}
		controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.CertificateValidityPeriodDays = days.validity
		controlPlane.Spec.Rollout.Before.CertificatesExpiryDays = days.rollout
		assert.Greater(t, renewalLead(controlPlane), time.Duration(days.rollout)*day, days)
		assert.Less(t, renewalLead(controlPlane), time.Duration(days.validity)*day, days)
	}
}

func TestHostsRenewOneAtATimeWhileTheOthersAreHealthy(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	began := func(ago time.Duration) func(*clusterv1.Machine) {
		return func(m *clusterv1.Machine) {
			m.Annotations = map[string]string{infrav1.RenewingCertificatesAnnotation: now.Add(-ago).Format(time.RFC3339)}
		}
	}
	etcdDown := func(m *clusterv1.Machine) {
		conditions.Set(m, metav1.Condition{Type: controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition, Status: metav1.ConditionUnknown})
	}
	for name, test := range map[string]struct {
		other func(*clusterv1.Machine)
		left  time.Duration
		want  string
	}{
		"the other is renewing":       {began(time.Minute), 0, infrav1.RenewingCertificatesReason},
		"its turn has ended":          {began(2 * time.Hour), 90 * day, ""},
		"its etcd is down":            {etcdDown, 90 * day, infrav1.CertificatesExpiringReason},
		"and time has almost run out": {etcdDown, 6 * day, ""},
		"it is being deleted":         {func(m *clusterv1.Machine) { m.DeletionTimestamp = &metav1.Time{Time: now} }, 90 * day, infrav1.CertificatesExpiringReason},
		"it waits for a spare host":   {func(m *clusterv1.Machine) { m.Status = clusterv1.MachineStatus{} }, 20 * day, ""},
	} {
		own, other := clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "own"}}, clusterv1.Machine{}
		own.Status.CertificatesExpiryDate.Time, other.Status.NodeRef.Name = now.Add(test.left), "node"
		began(0)(&own)
		conditions.Set(&other, metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: metav1.ConditionTrue})
		test.other(&other)
		var reason string
		if wait := checkTurn(&own, []clusterv1.Machine{own, other}, now); wait != nil {
			reason = wait.Reason
		}
		assert.Equal(t, test.want, reason, name)
	}
}

func TestRenewalWaitsForEtcdsThirdMember(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	mustWait := func(joined int, left time.Duration) bool {
		machines := make([]clusterv1.Machine, joined+1) // The last has no Node.
		machines[0].Name, machines[0].Status.CertificatesExpiryDate.Time = "own", now.Add(left)
		for i := range joined {
			machines[i].Status.NodeRef.Name = "node"
			conditions.Set(&machines[i], metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: metav1.ConditionTrue})
		}
		return checkTurn(&machines[0], machines, now) != nil
	}
	assert.True(t, mustWait(2, 90*day))
	assert.False(t, mustWait(2, 6*day), "time has almost run out")
	assert.False(t, mustWait(3, 90*day), "the fourth waits for a spare host")
}
