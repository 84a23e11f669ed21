package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/test/testenv"
)

func (w *world) newPullSecret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: w.meta(name), Type: corev1.SecretTypeDockerConfigJson, StringData: map[string]string{
		corev1.DockerConfigJsonKey: `{"auths": {"werft.invalid": {"password": "first"}}}`,
	}}
}

func TestPullSecretsReachTheMembers(t *testing.T) {
	w := newWorld(t)
	workload := testenv.New(t, testenv.Options{SkipClusterAPICRDs: true})
	inMember := workload.User(t)
	h, _ := w.runExternal()
	mesh, east := w.newMesh("mesh"), w.member("east")
	mesh.Spec.Agent.ImagePullSecrets = []meshv1.LocalReference{{Name: "registry"}}
	w.Create(h, mesh)
	cluster := w.createCluster("east", "10.1.0.0/16", "mesh")
	env.WriteKubeconfig(t, cluster, workload)
	w.markInitialized(cluster)

	t.Log("a missing Secret is reported, and blocks nothing else")
	assert.Contains(t, w.awaitUnready(east, meshv1.InvalidSecretReason), "spec.agent.imagePullSecrets")
	agents := &appsv1.DaemonSet{ObjectMeta: agentMeta}
	require.NoError(t, inMember.Reread(agents))
	require.Len(t, agents.Spec.Template.Spec.ImagePullSecrets, 1)
	guards := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: agentconfig.GuardName}}
	require.NoError(t, inMember.Reread(guards))
	assert.Equal(t, agents.Spec.Template.Spec.ImagePullSecrets, guards.Spec.Template.Spec.ImagePullSecrets)
	copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: agentconfig.Namespace, Name: agents.Spec.Template.Spec.ImagePullSecrets[0].Name}}
	awaitCopy := func(password string) {
		w.eventually(func(c *assert.CollectT) {
			require.NoError(c, inMember.Reread(copied))
			assert.Equal(c, corev1.SecretTypeDockerConfigJson, copied.Type)
			assert.Contains(c, string(copied.Data[corev1.DockerConfigJsonKey]), password)
			assert.Len(c, copied.Data, 1)
		})
	}

	t.Log("it is copied, and follows its source without restarting a pod")
	secret := w.newPullSecret("registry")
	secret.StringData["other"] = "stays here"
	w.Create(secret)
	awaitCopy("first")
	w.Edit(secret, func() {
		secret.Data[corev1.DockerConfigJsonKey] = []byte(`{"auths": {"werft.invalid": {"password": "second"}}}`)
	})
	awaitCopy("second")
	generation := agents.Generation
	require.NoError(t, inMember.Reread(agents))
	assert.Equal(t, generation, agents.Generation)

	t.Log("the copy outlasts its source, and goes with the reference; a Secret of another type is not copied")
	w.Delete(secret)
	w.awaitUnready(east, meshv1.InvalidSecretReason)
	awaitCopy("second")
	w.Edit(mesh, func() { mesh.Spec.Agent.ImagePullSecrets = []meshv1.LocalReference{{Name: "theirs"}} })
	inMember.AwaitGone(copied)
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.awaitUnready(east, meshv1.InvalidSecretReason), string(corev1.SecretTypeDockerConfigJson))
	})

	t.Log("a member that leaves keeps none")
	w.Create(w.newPullSecret("registry"))
	w.Edit(mesh, func() { mesh.Spec.Agent.ImagePullSecrets = []meshv1.LocalReference{{Name: "registry"}} })
	awaitCopy("first")
	w.Edit(cluster, func() { cluster.Labels = nil })
	inMember.AwaitGone(copied)
}
