package cloud_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/test/backuptest"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/movetest"
)

// The cluster is paused, so that its own reconciler cannot be what closes the project.
func TestClientEndsWithItsSecret(t *testing.T) {
	t.Parallel()
	const budget = "werft_hcloud_requests_limit"
	w := newWorld(t, eventDriven)
	f := w.newFleet()
	f.up()
	edit(w, f.cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = new(true) })
	w.eventually(func(c *assert.CollectT) {
		assert.True(c, conditions.IsTrue(read(w, c, f.hetzner), clusterv1.PausedCondition))
	})
	require.Len(t, w.scrape(t).Values(budget), 1)

	edit(w, f.secret, func(s *corev1.Secret) { s.Finalizers = nil })
	require.NoError(t, env.Client.Delete(t.Context(), f.secret))
	w.eventually(func(c *assert.CollectT) { assert.Empty(c, w.scrape(c).Values(budget)) })
}

// Not parallel: it labels the CRDs, which another test replaces.
func TestSecretsThatOtherControllersOwnComeBackWithABackup(t *testing.T) {
	w := newWorld(t, eventDriven)
	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespaces[0], Name: name}}
	}
	for _, object := range w.generate("cluster-template-hybrid.yaml") {
		if slices.Contains([]string{"Cluster", "HetznerCluster", "HetznerBareMetalMachineTemplate"}, object.GetKind()) {
			w.create(&object)
		}
	}
	template := &infrav1.HetznerClusterTemplate{ObjectMeta: secret("class").ObjectMeta}
	template.Spec.Template.Spec.HetznerSecretRef = infrav1.HetznerSecretRef{Name: "of-class", Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}}
	template.Spec.Template.Spec.ControlPlaneRegions = []infrav1.Region{"fsn1"}
	key := secret("robot-ssh")
	key.OwnerReferences, key.StringData = []metav1.OwnerReference{movetest.ExternalSecret}, map[string]string{"key": "private"}
	w.create(template, secret("of-class"), key)
	edit(w, secret("hcloud"), func(s *corev1.Secret) {
		s.OwnerReferences, s.Labels = []metav1.OwnerReference{movetest.SealedSecret}, nil
	})
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, read(w, c, secret("of-class")).Labels, clusterctlv1.ClusterctlMoveLabel)
		for _, name := range []string{"hcloud", "robot-ssh"} {
			assert.Contains(c, read(w, c, secret(name+"."+provider.Name)).Annotations, move.CopyAnnotation)
		}
	})

	clusterctl := movetest.New(t, env, w.namespaces[0])
	backup := clusterctl.BackUp()
	w.process.Load().stop()
	backuptest.Take(t, env.Client, w.namespaces[0], &corev1.SecretList{}).Clear(t)
	w.start()
	clusterctl.Restore(backup)
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, hetznersim.DefaultToken, string(read(w, c, secret("hcloud")).Data["hcloud"]))
		assert.Equal(c, "private", string(read(w, c, key).Data["key"]))
		read(w, c, secret("of-class"))
	})
}
