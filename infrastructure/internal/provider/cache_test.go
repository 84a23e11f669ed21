package provider

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/werft-capi/werft/infrastructure/internal/caph"
	"github.com/werft-capi/werft/internal/move"
)

func TestCacheKeepsWhatControllersReadOfAMachine(t *testing.T) {
	for _, kind := range []string{"HCloudMachine", "HetznerBareMetalMachine"} {
		want := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{clusterv1.ClusterNameLabel: "demo", clusterv1.MachineDeploymentNameLabel: "md", clusterv1.WatchLabel: "shard"},
			Annotations: map[string]string{clusterv1.MachineSkipRemediationAnnotation: ""},
		}}
		want.Spec.InfrastructureRef.Kind, want.Status.NodeRef.Name = kind, "node"
		want.Status.Conditions = []metav1.Condition{{Type: clusterv1.MachineNodeReadyCondition}, {Type: clusterv1.MachineOwnerRemediatedCondition}}

		machine := want.DeepCopy()
		machine.Labels["other"], machine.ManagedFields, machine.Status.Phase = "", []metav1.ManagedFieldsEntry{{}}, "Running"
		machine.Status.Conditions = append(machine.Status.Conditions, metav1.Condition{Type: clusterv1.MachineReadyCondition})
		machine.Status.NodeInfo, want.Status.NodeInfo = &corev1.NodeSystemInfo{BootID: "1", OSImage: "Debian"}, &corev1.NodeSystemInfo{BootID: "1"}
		machine.Status.CertificatesExpiryDate = metav1.Now()
		if kind == "HetznerBareMetalMachine" {
			want.Status.CertificatesExpiryDate = machine.Status.CertificatesExpiryDate
		}
		got, err := trim(machine)
		require.NoError(t, err)
		assert.Equal(t, want, got, kind)
	}
}

func TestCacheKeepsNoContentOfASecret(t *testing.T) {
	want := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Labels: map[string]string{caph.SecretLabel: "owned"}, Annotations: map[string]string{move.CopyAnnotation: "1"},
		Finalizers: []string{"other"}, OwnerReferences: []metav1.OwnerReference{{Name: "owner"}},
	}}
	secret := want.DeepCopy()
	secret.Annotations[corev1.LastAppliedConfigAnnotation], secret.ManagedFields = `{"stringData":{"token":"s3cret"}}`, []metav1.ManagedFieldsEntry{{}}
	got, err := trimSecret(secret)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
