package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

func TestTheLockPassesOnOnlyWhenItsHolderAndItsDataAreGone(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.addControlPlane("first")
	f.addControlPlane("second")
	d.reconcile("first")
	stillWaits := func(says string) {
		t.Helper()
		assert.Equal(t, 30*time.Second, d.reconcile("second"))
		assert.Contains(t, f.condition("second", dataCondition).Message, says)
		assert.False(t, exists[corev1.Secret](f, "second"))
	}

	edit(f, "first", func(m *clusterv1.Machine) { m.Finalizers = []string{clusterv1.MachineFinalizer} })
	f.delete(get[clusterv1.Machine](f, "first"))
	d.reconcile("first")
	stillWaits("Waiting for Machine first")

	edit(f, "first", func(m *clusterv1.Machine) { m.Finalizers = nil })
	stillWaits("delete Secret first")

	f.delete(get[corev1.Secret](f, "first"))
	d.reconcile("second")
	assert.Contains(t, f.data("second"), "kubeadm init")
}

func TestAFailedWriteOfInitDataKeepsTheLock(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.drive()
	f.addControlPlane("first")
	f.addControlPlane("second")
	d.hook = func(c call, do func() error) error {
		if c == (call{"create", "*v1.Secret first"}) {
			return errInjected
		}
		return do()
	}
	_, err := d.try("first")
	assert.ErrorIs(t, err, errInjected)
	assert.Contains(t, f.condition("first", "Ready").Message, "writing Secret first")
	d.reconcile("second")
	assert.False(t, exists[corev1.Secret](f, "second"), "the write may yet arrive")
}

func TestADamagedLockIsNamedAndKept(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(&corev1.ConfigMap{ObjectMeta: f.meta("demo-lock"), Data: map[string]string{"lock-information": "{"}})
	f.addControlPlane("first")
	f.drive().reconcile("first")
	assert.Contains(t, f.condition("first", dataCondition).Message, "ConfigMap demo-lock names no holder")
	assert.Equal(t, "{", get[corev1.ConfigMap](f, "demo-lock").Data["lock-information"])
}

func TestTheCertificatesOfAGoneHolderAreNotUsed(t *testing.T) {
	t.Parallel()
	f := &fixture{T: t, api: env.Client, namespace: env.Namespace(t)}
	f.addCluster()
	edit(f, clusterName, func(c *clusterv1.Cluster) { c.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{} })
	d := f.drive()
	for _, name := range []string{"first", "second"} {
		f.addControlPlane(name, func(c *bootstrapv1.KubeadmConfig) {
			c.Spec.ClusterConfiguration.EncryptionAlgorithm = bootstrapv1.EncryptionAlgorithmECDSAP256
		})
	}
	d.reconcile("first")
	f.delete(get[clusterv1.Machine](f, "first"))
	f.delete(f.config("first"))

	// The garbage collector takes its time.
	for _, name := range []string{"first", "demo-ca", "demo-proxy", "demo-etcd"} {
		f.delete(get[corev1.Secret](f, name))
	}
	d.reconcile("second")
	assert.Contains(t, f.condition("second", dataCondition).Message, "Secret demo-sa belongs to KubeadmConfig first")
	assert.False(t, exists[corev1.Secret](f, "second"))

	f.delete(get[corev1.Secret](f, "demo-sa"))
	d.reconcile("second")
	assert.Contains(t, f.data("second"), "kubeadm init")
}

func TestUpstreamsLockIsKeptWhileItsHoldersDataExists(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(&corev1.ConfigMap{ObjectMeta: f.meta("demo-lock"), Data: map[string]string{"lock-information": `{"machineName":"gone"}`}})
	f.addSecret("gone", valueKey, "kubeadm init")
	f.addControlPlane("next")
	f.drive().reconcile("next")
	assert.Contains(t, f.condition("next", dataCondition).Message, "delete Secret gone")
}
