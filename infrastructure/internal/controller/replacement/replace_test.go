package replacement

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func controlPlane(m *member) { m.Labels = map[string]string{clusterv1.MachineControlPlaneLabel: ""} }

func TestMachineThatEtcdMayNeedIsNotDeleted(t *testing.T) {
	inKubeadm := func(m *member) { m.failure.etcdMayRun = true }
	one := []member{newMember("1", controlPlane, up), newMember("worker", up)}
	two := append([]member{newMember("2", controlPlane, up)}, one...)
	for name, test := range map[string]struct {
		m      member
		others []member
		want   bool
	}{
		"a worker":                         {m: newMember("m", failed, inKubeadm)},
		"the only control plane":           {m: newMember("m", failed, controlPlane), want: true},
		"a second, before kubeadm":         {m: newMember("m", failed, controlPlane), others: one},
		"a second, in kubeadm":             {m: newMember("m", failed, controlPlane, inKubeadm), others: one, want: true},
		"a third, in kubeadm":              {m: newMember("m", failed, controlPlane, inKubeadm), others: two},
		"a fourth, while one is not ready": {m: newMember("m", failed, controlPlane, inKubeadm), others: append([]member{newMember("3", controlPlane)}, two...), want: true},
	} {
		assert.Equal(t, test.want, mayHoldEtcd(test.m, append([]member{test.m}, test.others...)), name)
	}
}

func TestSilentClusterLosesOnlyAControlPlaneThatNeverCameUp(t *testing.T) {
	fresh, initialized := &clusterv1.Cluster{}, &clusterv1.Cluster{}
	initialized.Status.Initialization.ControlPlaneInitialized = new(true)
	restored := func(m *member) { m.CreationTimestamp = metav1.NewTime(start.Add(time.Hour)) }
	assert.True(t, failedToInitialize(newMember("m", failed, controlPlane), fresh))
	assert.False(t, failedToInitialize(newMember("m", failed, controlPlane), initialized))
	assert.False(t, failedToInitialize(newMember("m", failed, controlPlane, restored), fresh))
	assert.False(t, failedToInitialize(newMember("m", failed), fresh))
}

func TestJudgeClaim(t *testing.T) {
	now, system := new(metav1.Now()), &infrav1.HostIdentity{}
	because := func(reason string) *infrav1.HostFailure { return &infrav1.HostFailure{Reason: reason} }
	for name, test := range map[string]struct {
		state                 infrav1.HostState
		since                 *metav1.Time
		claim                 infrav1.HostClaim
		unprovisioned, failed bool
	}{
		"waiting for its image":        {state: infrav1.HostPreparing, unprovisioned: true},
		"being installed":              {state: infrav1.HostInstalling, since: now},
		"installed":                    {state: infrav1.HostBooting, claim: infrav1.HostClaim{System: system}},
		"restored":                     {state: infrav1.HostInstalling, claim: infrav1.HostClaim{Restored: true}},
		"perhaps a live node":          {state: infrav1.HostNeedsReview},
		"failed by the host's fault":   {state: infrav1.HostFailed, claim: infrav1.HostClaim{Failure: because(infrav1.DiskUnhealthyReason)}, unprovisioned: true},
		"failed, perhaps by its image": {state: infrav1.HostFailed, claim: infrav1.HostClaim{Failure: because(infrav1.InstallFailedReason)}, failed: true},
	} {
		unprovisioned, failure := judgeClaim(infrav1.HostRecord{State: test.state, Since: test.since, Claim: &test.claim}, "host")
		assert.Equal(t, test.unprovisioned, unprovisioned, name)
		assert.Equal(t, test.failed, failure != nil, name)
	}
}

func TestMachineWhoseHostMayHaveBecomeItsNodeIsNotUnprovisioned(t *testing.T) {
	finding := func(name string) infrav1.HostRecord {
		return infrav1.HostRecord{
			UID: "host", Claim: &infrav1.HostClaim{Untouched: true, Hostname: "bm-a"},
			Review: &infrav1.HostReview{Found: infrav1.ServerTraits{Name: name}},
		}
	}
	for name, test := range map[string]struct {
		stored infrav1.HostRecord
		want   bool
	}{
		"another system is found":          {stored: finding("mail"), want: true},
		"its own system is found":          {stored: finding("bm-a")},
		"restored, and not reconciled yet": {stored: infrav1.HostRecord{UID: "backup", Claim: &infrav1.HostClaim{}}},
	} {
		unprovisioned, _ := judgeClaim(test.stored, "host")
		assert.Equal(t, test.want, unprovisioned, name)
	}
}
