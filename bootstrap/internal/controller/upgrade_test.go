package controller

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/werft-capi/werft/test/released"
)

func TestUpgradeKeepsWhatAReleaseStored(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, recording *released.Recording) {
		objects := recording.Management.For(bootstrapv1.GroupVersion.Group)
		objects.Store(t, env)
		configs := objects.OfKind(configKind)
		configs.MarkUnobserved(t, env.Client)
		for _, cluster := range objects.OfKind("Cluster") {
			released.Connect(t, env, cluster, env)
		}
		fixtures := map[string]*fixture{}
		for _, namespace := range objects.OfKind("Namespace") {
			f := &fixture{T: t, api: env.Client, namespace: namespace.GetName()}
			f.run("", withoutMigration())
			fixtures[f.namespace] = f
		}
		configs.AwaitReady(t, env.Client)

		t.Log("a new worker joins by the release's template and certificates")
		require.NotEmpty(t, configs.Workers())
		for _, old := range configs.Workers() {
			f := fixtures[old.GetNamespace()]
			_, config := objects.AddSibling(t, env.Client, old)
			f.awaitReady(config.GetName())
			authority := get[corev1.Secret](f, old.GetLabels()[clusterv1.ClusterNameLabel]+"-ca")
			certificates, err := cert.ParseCertsPEM(authority.Data[corev1.TLSCertKey])
			require.NoError(t, err)
			assert.Contains(t, f.data(config.GetName()), fmt.Sprintf("sha256:%x", sha256.Sum256(certificates[0].RawSubjectPublicKeyInfo)))
			assert.NotNil(t, f.tokenSecret(f.token(config.GetName())))
		}

		objects.AssertKept(t, env.Client)
		for _, config := range configs {
			assert.Empty(t, fixtures[config.GetNamespace()].tokensMadeFor(config.GetName()), "%s has joined and needs no token", config.GetName())
		}
		for _, obj := range objects.OfKind("Cluster") {
			cluster := get[clusterv1.Cluster](fixtures[obj.GetNamespace()], obj.GetName())
			assert.Equal(t, obj.GetAnnotations(), cluster.Annotations, "a cluster keeps the behaviour that it was made with")
		}
		configs.Delete(t, env.Client)
		configs.AwaitGone(t, env.Client)
	})
}
