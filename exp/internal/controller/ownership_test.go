package controller_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

// The objects are applied twice from one manifest, as by two management clusters. The first ones vanish without a word.
func TestAHeadscaleOfTheSameNameTouchesNothingUntilItTakesOver(t *testing.T) {
	w := newWorld(t)
	manifest, a := w.runExternal()
	manifest.Spec.Policy.Overwrite = true
	applyManifest := func() (*meshv1.Headscale, *meshv1.ClusterMesh, *meshv1.HeadscaleUser, *meshv1.HeadscalePreAuthKey) {
		h, mesh, u, k := manifest.DeepCopy(), w.newMesh("mesh"), w.newUser("alice"), w.newKey("key")
		w.Create(h, mesh, u, k)
		w.awaitReady(u, k)
		return h, mesh, u, k
	}
	east := w.member("east")
	cluster := w.createCluster("east", "10.1.0.0/16", "mesh")
	h, _, _, _ := applyManifest()
	w.awaitReady(h, w.newKey("east-mesh-key"))
	w.awaitUnready(east, meshv1.ClusterUnreachableReason)
	a.join(w.secretValue(t, "east-mesh-key", meshv1.PreAuthKeyField), "node", "10.1.1.0/24")
	firstID, firstTag := read(w, h).Annotations[meshv1.OwnerIDAnnotation], east.Status.Tag
	firstKey, policy, nodes := w.secretValue(t, "key", meshv1.PreAuthKeyField), a.policy(t), a.nodeIDs(t)
	require.Contains(t, policy, firstID)

	t.Log("an ID that is in use survives a re-apply, and an edit")
	for _, annotations := range []map[string]string{nil, {meshv1.OwnerIDAnnotation: "somethingelse"}} {
		w.Edit(h, func() { h.Annotations = annotations })
		w.eventually(func(c *assert.CollectT) {
			require.NoError(c, w.Reread(h))
			assert.Equal(c, firstID, h.Annotations[meshv1.OwnerIDAnnotation])
		})
	}

	t.Log("the Headscale of the same name comes and goes")
	w.stopManager()
	w.vanish(w.movable())
	w.startManager()
	h, mesh, u, k := applyManifest()
	assert.Contains(t, w.awaitUnready(h, meshv1.ForeignPolicyReason), meshv1.OwnerIDAnnotation+"="+firstID)
	w.awaitUnready(east, meshv1.ForeignPolicyReason)
	assert.NotEqual(t, firstTag, east.Status.Tag)
	for _, obj := range []client.Object{mesh, k, u} {
		w.Delete(obj)
		w.AwaitGone(obj)
	}
	assert.Equal(t, policy, a.policy(t))
	assert.Equal(t, nodes, a.nodeIDs(t))
	assert.NotNil(t, a.user("alice"))
	left := valid(t, w, headscale.PreAuthKeys{Client: a.Client})
	require.Len(t, left, 2)
	assert.True(t, left[0].Matches(firstKey) || left[1].Matches(firstKey))

	t.Log("with the ID it takes over, and finds its nodes")
	w.Create(w.newMesh("mesh"))
	w.awaitUnready(east, meshv1.ForeignPolicyReason)
	w.Edit(h, func() { h.Annotations[meshv1.OwnerIDAnnotation] = "not an ID" })
	assert.Contains(t, w.awaitUnready(h, meshv1.InvalidConfigReason), meshv1.OwnerIDAnnotation)
	w.Edit(h, func() {
		h.Annotations[meshv1.OwnerIDAnnotation], h.Spec.Policy.Overwrite = strings.ToUpper(firstID)+"\n", false
	})
	w.awaitReady(h)
	w.awaitUnready(east, meshv1.ClusterUnreachableReason)
	assert.Equal(t, firstTag, east.Status.Tag)
	assert.EqualValues(t, 1, east.Status.RoutesApproved)
	assert.Equal(t, policy, a.policy(t))

	t.Log("under someone else's policy, even its own nodes stay")
	require.NoError(t, a.SetPolicy(t.Context(), officePolicy))
	w.Delete(cluster)
	w.awaitReason(east, meshv1.AccessRevokedCondition, meshv1.ForeignPolicyReason)
	assert.Equal(t, nodes, a.nodeIDs(t))
	w.Edit(h, func() { h.Spec.Policy.Overwrite = true })
	w.AwaitGone(east)
	assert.Empty(t, a.nodeIDs(t))
}

func TestACopyOrASuccessorIsNotTheOriginal(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	h.Spec.Policy.Inline = officePolicy
	alice, bob, k := w.newUser("alice"), w.newUser("bob"), w.newKey("key")
	w.Create(h, alice, bob, k)
	w.awaitReady(h, alice, bob, k)
	policy := a.policy(t)

	t.Log("copies under another name, annotations and all")
	hCopy := &meshv1.Headscale{ObjectMeta: w.meta("copy"), Spec: h.Spec}
	userCopy := &meshv1.HeadscaleUser{ObjectMeta: w.meta("copy"), Spec: alice.Spec}
	keyCopy := &meshv1.HeadscalePreAuthKey{ObjectMeta: w.meta("copy"), Spec: k.Spec}
	hCopy.Annotations, userCopy.Annotations, keyCopy.Annotations = h.Annotations, alice.Annotations, k.Annotations
	w.Create(hCopy, userCopy, keyCopy)
	w.awaitUnready(hCopy, meshv1.ForeignPolicyReason)
	w.awaitReady(userCopy, keyCopy)
	for _, obj := range []client.Object{hCopy, userCopy, keyCopy} {
		w.Delete(obj)
		w.AwaitGone(obj)
	}
	assert.Equal(t, policy, a.policy(t))
	assert.NotNil(t, a.user("alice"))
	a.join(w.secretValue(t, k.Name, meshv1.PreAuthKeyField), "router")

	t.Log("a user whom someone else has made anew stays; one whose mark was stripped goes")
	w.stopManager()
	require.NoError(t, a.DeleteUser(t.Context(), alice.Status.UserID))
	_, err := a.CreateUser(t.Context(), headscale.NewUser{Name: "alice"})
	require.NoError(t, err)
	w.Edit(bob, func() { bob.Annotations = nil })
	w.Delete(alice)
	w.Delete(bob)
	w.startManager()
	w.AwaitGone(alice)
	w.AwaitGone(bob)
	assert.NotNil(t, a.user("alice"))
	assert.Nil(t, a.user("bob"))
}
