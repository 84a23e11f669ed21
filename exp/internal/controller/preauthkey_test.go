package controller_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
)

func (w *world) newKey(name string) *meshv1.HeadscalePreAuthKey {
	return &meshv1.HeadscalePreAuthKey{ObjectMeta: w.meta(name), Spec: meshv1.HeadscalePreAuthKeySpec{HeadscaleRef: hs, Tags: []meshv1.Tag{"tag:router"}}}
}

// awaitOnlyKey waits until k's Secret holds a key other than old, which is the only one that the server accepts.
func (w *world) awaitOnlyKey(a admin, k *meshv1.HeadscalePreAuthKey, old string) string {
	w.Helper()
	return w.awaitKeys(a, k, 1, old)
}

func (w *world) awaitKeys(a admin, k *meshv1.HeadscalePreAuthKey, count int, old string) (current string) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		current = w.secretValue(c, k.SecretName(), meshv1.PreAuthKeyField)
		require.NotEqual(c, old, current)
		keys := valid(c, w, headscale.PreAuthKeys{Client: a.Client})
		require.Len(c, keys, count)
		require.True(c, keys[count-1].Matches(current))
		require.NoError(c, w.Reread(k))
		assert.Equal(c, keys[count-1].ID, k.Status.KeyID)
	})
	return current
}

func TestNoValidKeyIsEverUnaccountedFor(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	k := w.newKey("key")
	k.Spec.SecretRef.Name = "elsewhere"
	w.wire.loseReplies("POST /api/v1/preauthkey", "POST /api/v1/preauthkey", "POST /api/v1/preauthkey/expire")
	w.Create(h, k)
	key := w.awaitOnlyKey(a, k, "")

	t.Log("the Secret is lost while the manager is down")
	secret := &corev1.Secret{ObjectMeta: w.meta("elsewhere")}
	w.stopManager()
	w.Delete(secret)
	w.startManager()
	key = w.awaitOnlyKey(a, k, key)

	t.Log("the key's end is edited, which the server's list cannot show")
	w.Edit(secret, func() { secret.Data[meshv1.PreAuthKeyField] = []byte(key + "x") })
	key = w.awaitOnlyKey(a, k, key+"x")

	t.Log("a re-apply strips the annotations and changes the tags")
	w.Edit(k, func() { k.Annotations, k.Spec.Tags = nil, []meshv1.Tag{"tag:other"} })
	w.awaitOnlyKey(a, k, key)

	t.Log("deletion expires it and no other, even without the Secret")
	foreign := headscale.PreAuthKeys{Client: a.Client, Grant: headscale.Grant{Tags: []meshv1.Tag{"tag:other"}}}
	theirs, err := foreign.Create(t.Context(), time.Now().Add(time.Hour))
	require.NoError(t, err)
	w.stopManager()
	w.Delete(secret)
	w.Delete(k)
	apiKey := read(w, &corev1.Secret{ObjectMeta: w.meta("theirs")})
	w.Delete(apiKey)
	w.Delete(h)
	w.startManager()
	assert.Contains(t, w.awaitUnready(k, meshv1.NoAPIKeyReason), "restore it", "the server lives on")
	w.Create(&corev1.Secret{ObjectMeta: w.meta("theirs"), Data: apiKey.Data})
	w.AwaitGone(k)
	left := valid(t, w, foreign)
	require.Len(t, left, 1)
	assert.True(t, left[0].Matches(theirs))
}

func TestKeyIsReadyOnlyWhileItIsUsable(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	keys := headscale.PreAuthKeys{Client: a.Client}
	k, secret := w.newKey("key"), &corev1.Secret{ObjectMeta: w.meta("key"), StringData: map[string]string{"key": "mine"}}
	k.Spec.UserRef = &meshv1.LocalReference{Name: "alice"}
	w.Create(h, secret, k)
	w.awaitUnready(k, meshv1.UserNotFoundReason)
	w.Create(w.newUser("alice"))
	w.awaitUnready(k, meshv1.NameTakenReason)
	assert.Equal(t, "mine", w.secretValue(t, "key", "key"))
	w.Delete(secret)
	key := w.awaitOnlyKey(a, k, "")
	w.awaitReady(k)

	t.Log("a key that is expired by hand stays so")
	require.NoError(t, keys.Expire(t.Context(), k.Status.KeyID))
	w.awaitUnready(k, meshv1.KeyExpiredReason)
	assert.Empty(t, valid(t, w, keys))

	t.Log("with renewBefore it is replaced, and later again ahead of its end")
	w.Edit(k, func() { k.Spec.RenewBefore = &metav1.Duration{Duration: 20 * time.Minute} })
	key = w.awaitOnlyKey(a, k, key)
	w.Advance(45 * time.Minute)
	w.awaitKeys(a, k, 2, key)
	w.awaitReady(k)

	t.Log("without, it runs out")
	w.Edit(k, func() { k.Spec.RenewBefore = nil })
	w.awaitReady(k)
	w.Advance(time.Hour)
	w.awaitUnready(k, meshv1.KeyExpiredReason)
}

func TestASingleUseKeyIsUsedUp(t *testing.T) {
	w := newWorld(t)
	h, a := w.runExternal()
	once, often := w.newKey("once"), w.newKey("often")
	often.Spec.Reusable = true
	w.Create(h, once, often)
	w.awaitReady(once, often)
	key, shared := w.secretValue(t, once.Name, meshv1.PreAuthKeyField), w.secretValue(t, often.Name, meshv1.PreAuthKeyField)
	a.join(shared, "one")
	a.join(key, "two")
	assert.Contains(t, w.awaitUnready(once, meshv1.KeyUsedReason), "delete Secret once")
	assert.Contains(t, a.offer(key, "three"), "already used")

	awaitNext := func() {
		old := key
		w.eventually(func(c *assert.CollectT) {
			key = w.secretValue(c, once.Name, meshv1.PreAuthKeyField)
			assert.NotContains(c, []string{"", old}, key)
		})
		w.awaitReady(once)
	}
	t.Log("the fix that the message names works")
	w.Delete(&corev1.Secret{ObjectMeta: w.meta(once.Name)})
	awaitNext()

	t.Log("with renewBefore each use brings a new key")
	w.Edit(once, func() { once.Spec.RenewBefore = &metav1.Duration{Duration: time.Minute} })
	a.join(key, "three")
	awaitNext()
	a.join(key, "four")

	w.awaitReady(often)
	a.join(shared, "five")
}
