package controller_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/server"
)

var hs = meshv1.LocalReference{Name: "hs"}

func (w *world) secretValue(t require.TestingT, name, field string) string {
	secret := &corev1.Secret{ObjectMeta: w.meta(name)}
	require.NoError(t, w.Reread(secret))
	return string(secret.Data[field])
}

// awaitAPIKeys waits until the Secret holds a long-lived key other than old, and count keys are valid besides a's own.
func (w *world) awaitAPIKeys(a admin, count int, old string) (current string) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		current = w.secretValue(c, "hs-api-key", meshv1.APIKeyField)
		require.NotEqual(c, old, current)
		keys := valid(c, w, headscale.APIKeys{Client: a.Client})
		require.Len(c, keys, count+1)
		assert.True(c, slices.ContainsFunc(keys, func(key headscale.Key) bool {
			return key.Matches(current) && time.Until(key.Expiration) > 24*time.Hour
		}))
	})
	return current
}

func TestAPIKeyIsMadeRotatedAndMadeAgain(t *testing.T) {
	w := newWorld(t)
	h := w.newHeadscale()
	w.wire.loseReplies("POST /api/v1/apikey")
	p := w.runHeadscale(h)
	a := p.admin()
	assert.Equal(t, "v0.29.2", h.Status.Version)
	key := w.awaitAPIKeys(a, 1, "")

	t.Log("the Secret is lost")
	secret := &corev1.Secret{ObjectMeta: w.meta("hs-api-key")}
	w.Delete(secret)
	key = w.awaitAPIKeys(a, 1, key)

	t.Log("the Secret is overwritten")
	w.Edit(secret, func() { secret.Data[meshv1.APIKeyField] = []byte("not a key") })
	key = w.awaitAPIKeys(a, 1, key)

	t.Log("the key comes due while the manager is down, and its predecessor is left to run out")
	w.stopManager()
	w.Advance(1500 * time.Hour)
	w.startManager()
	key = w.awaitAPIKeys(a, 2, key)

	t.Log("the server crashes")
	p.kill()
	w.awaitReason(h, meshv1.ConnectedCondition, meshv1.UnreachableReason)
	p.restart()
	w.awaitReady(h)
	assert.Equal(t, key, w.secretValue(t, "hs-api-key", meshv1.APIKeyField))
}

func TestEverythingReturnsAfterTheDatabaseIsLost(t *testing.T) {
	w := newWorld(t)
	h := w.newHeadscale()
	h.Spec.Policy.TagOwners = []meshv1.TagOwner{{Tag: "tag:router", Owners: []string{"alice@"}}}
	u, k, approver := w.newUser("alice"), w.newKey("key"), w.newApprover("routers", "10.9.0.0/16", "tag:router")
	k.Spec.Tags, k.Spec.UserRef = nil, &meshv1.LocalReference{Name: u.Name}

	t.Log("the objects come before their Headscale")
	w.Create(k, approver, u)
	for _, obj := range []meshv1.Object{k, approver, u} {
		w.awaitUnready(obj, meshv1.HeadscaleNotFoundReason)
	}
	p := w.runHeadscale(h)
	w.awaitReady(u, k, approver)
	old := w.secretValue(t, k.Name, meshv1.PreAuthKeyField)

	p.loseData()
	a := p.admin()
	w.awaitOnlyKey(a, k, old)
	w.awaitReady(h, u, k, approver)
	w.eventually(func(c *assert.CollectT) { assert.Contains(c, a.policy(c), "10.9.0.0/16") })
	w.awaitQuiet()

	t.Log("a restore drops status, and nothing is made anew")
	w.stopManager()
	h.Status, u.Status, k.Status = meshv1.HeadscaleStatus{}, meshv1.HeadscaleUserStatus{}, meshv1.HeadscalePreAuthKeyStatus{}
	for _, obj := range []meshv1.Object{h, u, k} {
		obj.SetResourceVersion(read(w, obj.DeepCopyObject().(meshv1.Object)).GetResourceVersion())
		require.NoError(t, env.Client.Status().Update(t.Context(), obj))
	}
	writes := w.wire.writes.Load()
	w.Advance(time.Minute)
	w.startManager()
	w.awaitReady(h, u, k)
	assert.Equal(t, writes, w.wire.writes.Load())

	t.Log("the Headscale waits for what has to clean up in it")
	w.Delete(h)
	assert.Contains(t, w.awaitUnready(h, meshv1.DeletionBlockedReason), "HeadscalePreAuthKey key, HeadscaleUser alice")
	w.Delete(k)
	w.Delete(u)
	w.AwaitGone(h)
	assert.Empty(t, valid(t, w, headscale.PreAuthKeys{Client: a.Client}))
	assert.False(t, slices.ContainsFunc(valid(t, w, headscale.APIKeys{Client: a.Client}), func(key headscale.Key) bool {
		return time.Until(key.Expiration) > 24*time.Hour
	}), "our API key is expired")
	assert.Zero(t, read(w, &corev1.PersistentVolumeClaim{ObjectMeta: w.meta("hs-data")}).DeletionTimestamp, "the data is kept")
}

func selfSigned(t *testing.T, host string) map[string][]byte {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(t, err)
	return map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}
}

func TestServerFollowsItsSpec(t *testing.T) {
	w := newWorld(t)
	w.wire.bypass.Store(true)
	h := w.newHeadscale()
	h.Spec.Server.TLSSecretRef = &meshv1.LocalReference{Name: "tls"}
	h.Spec.Server.Storage.DeletionPolicy = meshv1.DeleteData
	h.Spec.Server.NodeSelector = map[string]string{"disk": "ssd"}
	w.Create(h)
	assert.Contains(t, w.awaitUnready(h, meshv1.InvalidSecretReason), "does not exist")
	secret := &corev1.Secret{ObjectMeta: w.meta("tls"), Data: selfSigned(t, "other.invalid")}
	w.Create(secret)
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.awaitUnready(h, meshv1.InvalidSecretReason), "is not for headscale.invalid")
	})
	w.Edit(secret, func() { secret.Data = selfSigned(t, "headscale.invalid") })
	p := w.runPod(h)
	w.awaitReady(h)

	t.Log("a new certificate restarts the pod")
	w.Edit(secret, func() { secret.Data = selfSigned(t, "headscale.invalid") })
	w.awaitUnready(h, meshv1.PodNotReadyReason)
	p.restart()
	w.awaitReady(h)

	t.Log("a removed field goes, and a deleted or edited object returns")
	service := &corev1.Service{ObjectMeta: w.meta("hs")}
	w.Delete(service)
	w.Edit(p.set, func() { p.set.Spec.Replicas = new(int32(2)) })
	w.Edit(h, func() { h.Spec.Server.NodeSelector = nil })
	w.eventually(func(c *assert.CollectT) {
		require.NoError(c, w.Reread(service))
		require.NoError(c, w.Reread(p.set))
		assert.Empty(c, p.set.Spec.Template.Spec.NodeSelector)
		assert.EqualValues(c, 1, *p.set.Spec.Replicas)
	})

	t.Log("a setting that is ours is refused")
	w.Edit(h, func() { h.Spec.Server.Config = &runtime.RawExtension{Raw: []byte(`{"policy": {"mode": "file"}}`)} })
	assert.Contains(t, w.awaitUnready(h, meshv1.InvalidConfigReason), "policy.mode")

	t.Log("two quick upgrades would skip a minor version")
	w.Edit(h, func() { h.Spec.Server.Config, h.Spec.Server.Version = nil, "v0.30.0" })
	w.awaitUnready(h, meshv1.PodNotReadyReason)
	w.Edit(h, func() { h.Spec.Server.Version = "v0.31.0" })
	assert.Contains(t, w.awaitUnready(h, meshv1.UpgradeRefusedReason), "from Headscale v0.29.2")
	assert.Equal(t, "docker.io/headscale/headscale:v0.30.0", read(w, p.set).Spec.Template.Spec.Containers[0].Image)

	t.Log("once a version has run, there is no way back")
	w.Edit(h, func() { h.Spec.Server.Version = "v0.30.0" })
	p.reportRolledOut()
	w.awaitReady(h)
	w.Edit(h, func() { h.Spec.Server.Version = "v0.29.2" })
	w.awaitUnready(h, meshv1.UpgradeRefusedReason)

	w.Delete(h)
	w.AwaitGone(h)
	assert.NotZero(t, read(w, &corev1.PersistentVolumeClaim{ObjectMeta: w.meta("hs-data")}).DeletionTimestamp)
}

func TestWhatTheUserBroughtIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	h := w.newHeadscale()
	h.Annotations = map[string]string{clusterv1.PausedAnnotation: ""}
	h.Spec.Server.Storage.ClaimRef = &meshv1.LocalReference{Name: "mine"}
	secret := &corev1.Secret{ObjectMeta: w.meta("hs-api-key"), StringData: map[string]string{meshv1.APIKeyField: "mine"}}
	w.Create(secret, h)
	w.awaitReason(h, clusterv1.PausedCondition, clusterv1.PausedReason)
	assert.Len(t, h.Status.Conditions, 1)

	w.Edit(h, func() { h.Annotations = nil })
	w.awaitUnready(h, meshv1.NameTakenReason)
	assert.Equal(t, "mine", w.secretValue(t, secret.Name, meshv1.APIKeyField))
	w.Delete(secret)
	w.awaitUnready(h, meshv1.ClaimNotFoundReason)

	claim := server.Claim(h)
	claim.Labels = nil
	w.Create(claim)
	w.awaitUnready(h, meshv1.PodNotReadyReason)
	volumes := read(w, &appsv1.StatefulSet{ObjectMeta: w.meta("hs")}).Spec.Template.Spec.Volumes
	assert.Equal(t, "mine", volumes[1].PersistentVolumeClaim.ClaimName)

	t.Log("a server that never came up blocks no deletion")
	k := w.newKey("key")
	k.Annotations = map[string]string{meshv1.IssuedKeysAnnotation: `[{"expires": "2999-01-01T00:00:00Z", "by": "` + w.namespace + `/key"}]`}
	w.Create(k)
	w.awaitUnready(k, meshv1.NoAPIKeyReason)
	w.Delete(h)
	w.Delete(k)
	w.AwaitGone(h)
	assert.Zero(t, read(w, claim).DeletionTimestamp)
	assert.Nil(t, metav1.GetControllerOf(claim))
}
