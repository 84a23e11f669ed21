package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

func (w *world) newUser(name string) *meshv1.HeadscaleUser {
	return &meshv1.HeadscaleUser{ObjectMeta: w.meta(name), Spec: meshv1.HeadscaleUserSpec{HeadscaleRef: hs, Username: name, DisplayName: "Some One"}}
}

func TestUserIsKeptAndDeletedOnlyIfItIsOurs(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	theirs, err := a.CreateUser(t.Context(), headscale.NewUser{Name: "bob"})
	require.NoError(t, err)
	alice, bob := w.newUser("alice"), w.newUser("bob")
	w.wire.loseReplies("POST /api/v1/user", "DELETE /api/v1/user/3")
	w.Create(h, alice, bob)
	w.awaitReady(alice, bob)
	assert.Equal(t, a.user("alice").ID, alice.Status.UserID)
	assert.Equal(t, theirs.ID, bob.Status.UserID)

	t.Log("a user who is deleted on the server returns")
	first := alice.Status.UserID
	require.NoError(t, a.DeleteUser(t.Context(), first))
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, w.Reread(alice))
		assert.NotContains(c, []string{"", first}, alice.Status.UserID)
	})

	t.Log("a node blocks the deletion")
	laptop := a.register("alice", "laptop", "")
	w.Delete(alice)
	w.Delete(bob)
	assert.Contains(t, w.awaitUnready(alice, meshv1.DeletionBlockedReason), "laptop (ID 1)")
	require.NoError(t, a.DeleteNode(t.Context(), laptop))
	w.AwaitGone(alice)
	w.AwaitGone(bob)
	assert.Nil(t, a.user("alice"))
	assert.NotNil(t, a.user("bob"))
}
