package cloud_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
)

// TestBootstrapSecretsDoNotOutliveTheirMachines needs no adoption to be under way: the host is one that an
// earlier release has adopted, and released since.
func TestBootstrapSecretsDoNotOutliveTheirMachines(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, eventDriven)
	f, namespace := w.newFleet(bare, paused), w.namespaces[0]
	host := &infrav1.HetznerBareMetalHost{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "host"}, Spec: infrav1.HetznerBareMetalHostSpec{ServerID: 1}}
	w.create(host)
	caph := caphtest.Store{TB: t, Client: env.Client, Namespace: namespace}
	config := metav1.OwnerReference{APIVersion: "bootstrap.cluster.x-k8s.io/v1beta2", Kind: "KubeadmConfig", Name: "worker", UID: "1", Controller: new(true)}
	store := func(name, writer string, adjust ...func(*corev1.Secret)) *corev1.Secret {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: maps.Clone(f.cluster.Labels), OwnerReferences: []metav1.OwnerReference{config}},
			Type:       clusterv1.ClusterSecretType, Data: map[string][]byte{"value": []byte(bootstrapData)},
		}
		for _, change := range adjust {
			change(secret)
		}
		require.NoError(t, env.Client.Create(t.Context(), secret, client.FieldOwner(writer)))
		caph.BootstrapSecret(name, host)
		return secret
	}
	// orphan does what the garbage collector does to a Secret that has another owner left.
	orphan := func(secret *corev1.Secret) *corev1.Secret {
		require.NoError(t, tryEdit(w, secret, func(s *corev1.Secret) { s.OwnerReferences = s.OwnerReferences[1:] }, client.FieldOwner("kube-controller-manager")))
		return secret
	}
	ownerless := func(s *corev1.Secret) { s.OwnerReferences = nil }

	live := store("live", "manager")
	leaked := []client.Object{orphan(store("leaked", "manager")), orphan(store("leaked-too", "werft-kubeadm"))}
	kept := []*corev1.Secret{
		store("by-hand", "kubectl-create", ownerless),
		store("by-a-tool", "terraform", ownerless),
		store("by-an-operator", "manager", ownerless, func(s *corev1.Secret) { s.Type = corev1.SecretTypeOpaque }),
		orphan(store("annotated", "manager", func(s *corev1.Secret) { s.Annotations = map[string]string{"example.com/note": "mine"} })),
		orphan(store("labelled", "manager", func(s *corev1.Secret) { s.Labels["example.com/team"] = "a" })),
		orphan(store("of-a-machine", "manager")),
		orphan(store("of-a-machine-set", "manager")),
	}
	owner := f.add("worker", func(m *machine) { m.owner.Spec.Bootstrap.DataSecretName = new("of-a-machine") }).owner
	set := &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "empty"}, Spec: clusterv1.MachineSetSpec{
		ClusterName: "demo", Replicas: new(int32(0)), Selector: metav1.LabelSelector{MatchLabels: f.cluster.Labels},
		Template: clusterv1.MachineTemplateSpec{Spec: *owner.Spec.DeepCopy()},
	}}
	set.Spec.Template.Spec.Bootstrap.DataSecretName = new("of-a-machine-set")
	w.create(set)
	lastUsed := orphan(store("of-a-terminating-machine", "manager"))
	terminating := f.add("terminating", func(m *machine) {
		m.owner.Spec.Bootstrap.DataSecretName, m.owner.Finalizers = &lastUsed.Name, []string{clusterv1.MachineFinalizer}
	}).owner
	w.delete(terminating)

	w.start()
	w.condition(f.hetzner, clusterv1.PausedCondition, clusterv1.PausedReason)
	assert.Len(t, read(w, t, live).OwnerReferences, 2, "while paused")
	f.unpause()
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, []metav1.OwnerReference{config}, read(w, c, live).OwnerReferences)
		for _, secret := range kept {
			assert.Empty(c, read(w, c, secret).OwnerReferences, secret.Name)
			assert.Contains(c, read(w, c, secret).Labels, "clusterctl.cluster.x-k8s.io/move", "%s used to move with the host", secret.Name)
		}
	})
	w.gone(leaked...)

	assert.Len(t, read(w, t, lastUsed).OwnerReferences, 1, "while its Machine is there")
	edit(w, terminating, func(m *clusterv1.Machine) { m.Finalizers = nil })
	w.gone(lastUsed)
}
