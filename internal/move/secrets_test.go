package move_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/internal/move"
	"github.com/werft-capi/werft/internal/secretcache"
	"github.com/werft-capi/werft/test/testenv"
)

var env *testenv.Env

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(m, &env, testenv.Options{SkipClusterAPICRDs: true}))
}

var (
	sealed = metav1.OwnerReference{APIVersion: "bitnami.com/v1alpha1", Kind: "SealedSecret", Name: "key", UID: "1", Controller: new(true)}
	set    = metav1.OwnerReference{APIVersion: "addons.cluster.x-k8s.io/v1beta2", Kind: "ClusterResourceSet", Name: "set", UID: "2"}
)

// site is a namespace that stands for one management cluster.
type site struct {
	*testing.T
	testenv.User
	secrets move.Secrets
	clock   *clocktesting.FakePassiveClock
	events  chan string
	key     client.ObjectKey
}

func newSite(t *testing.T, name string) *site {
	clock := clocktesting.NewFakePassiveClock(time.Now())
	recorder := events.NewFakeRecorder(10)
	return &site{
		T: t, User: env.User(t), clock: clock, events: recorder.Events, key: client.ObjectKey{Namespace: env.Namespace(t), Name: name},
		secrets: move.Secrets{Client: env.Client, APIReader: env.Client, Recorder: recorder, Provider: "provider", Clock: clock},
	}
}

func (s *site) add(owners ...metav1.OwnerReference) *corev1.Secret {
	secret := &corev1.Secret{Type: clusterv1.ClusterSecretType, Data: map[string][]byte{"key": []byte("first")}, ObjectMeta: metav1.ObjectMeta{
		Namespace: s.key.Namespace, Name: s.key.Name, OwnerReferences: owners,
		Labels:      map[string]string{clusterv1.ClusterNameLabel: "demo", "app.kubernetes.io/instance": "fleet"},
		Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "fleet"},
	}}
	s.Create(secret)
	return secret
}

func (s *site) try(use move.Use) (time.Duration, error) {
	secret := secretcache.Metadata()
	if err := env.Client.Get(s.Context(), s.key, secret); err != nil {
		require.NoError(s, client.IgnoreNotFound(err))
		secret = nil
	}
	result, err := s.secrets.Reconcile(s.Context(), s.key, secret, use)
	return result.RequeueAfter, err
}

func (s *site) reconcile(use move.Use) time.Duration {
	s.Helper()
	after, err := s.try(use)
	require.NoError(s, err)
	return after
}

func (s *site) list(options ...client.ListOption) []corev1.Secret {
	var list corev1.SecretList
	require.NoError(s, env.Client.List(s.Context(), &list, append(options, client.InNamespace(s.key.Namespace))...))
	return list.Items
}

func (s *site) copies() []corev1.Secret { return s.list(client.HasLabels{move.CopyLabel}) }

// sendCopy creates the only copy in another site.
func (s *site) sendCopy(to *site) {
	copies := s.copies()
	require.Len(s, copies, 1)
	copies[0].Namespace, copies[0].ResourceVersion = to.key.Namespace, ""
	to.Create(&copies[0])
}

func TestOnlyASecretWithAnOwnerThatStaysIsCopied(t *testing.T) {
	for name, c := range map[string]struct {
		owners           []metav1.OwnerReference
		use              move.Use
		labelled, copied bool
	}{
		"no owner":                 {use: move.InUse, labelled: true},
		"no owner, unused":         {use: move.Unused},
		"no owner, paused":         {use: move.Paused},
		"an owner that moves":      {owners: []metav1.OwnerReference{set}, use: move.InUse},
		"an owner that stays":      {owners: []metav1.OwnerReference{sealed}, use: move.InUse, copied: true},
		"both":                     {owners: []metav1.OwnerReference{set, sealed}, use: move.InUse, copied: true},
		"one that stays, unused":   {owners: []metav1.OwnerReference{sealed}, use: move.Unused},
		"one that stays, paused":   {owners: []metav1.OwnerReference{sealed}, use: move.Paused},
		"one of Kubernetes' kinds": {owners: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "a", UID: "3"}}, use: move.InUse, copied: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "key")
			secret := s.add(c.owners...)
			version := secret.ResourceVersion
			s.reconcile(c.use)
			require.NoError(t, s.Reread(secret))
			assert.Equal(t, c.labelled, metav1.HasLabel(secret.ObjectMeta, clusterctlv1.ClusterctlMoveLabel))
			assert.Equal(t, c.labelled, secret.ResourceVersion != version)
			assert.Equal(t, c.owners, secret.OwnerReferences)
			assert.Equal(t, c.copied, len(s.copies()) == 1)

			settled := s.list()
			s.reconcile(c.use)
			assert.Equal(t, settled, s.list())
		})
	}
}

func TestCopyFollowsItsSecretAndItsUse(t *testing.T) {
	s := newSite(t, "key")
	secret := s.add(sealed)
	s.reconcile(move.InUse)
	s.Edit(secret, func() { secret.Data["key"] = []byte("second") })
	s.reconcile(move.InUse)
	s.reconcile(move.Paused)
	require.Len(t, s.copies(), 1)
	assert.Equal(t, secret.Data, s.copies()[0].Data)
	assert.NotContains(t, s.copies()[0].Labels, "app.kubernetes.io/instance", "Argo CD would prune the copy")

	s.reconcile(move.Unused)
	assert.Empty(t, s.copies())

	s.reconcile(move.InUse)
	s.Delete(secret)
	s.reconcile(move.InUse)
	assert.Empty(t, s.list(), "a Secret that was deleted must not come back")
}

func TestSecretIsCreatedFromACopyThatArrives(t *testing.T) {
	for _, name := range []string{"key", strings.Repeat("k", 253)} {
		source, target := newSite(t, name), newSite(t, name)
		want := source.add(sealed)
		source.reconcile(move.InUse)
		source.sendCopy(target)
		assert.Equal(t, target.key, target.secrets.RequestOriginal(t.Context(), &target.copies()[0])[0].NamespacedName)

		target.reconcile(move.Unused) // The objects that name it arrive later.
		var got corev1.Secret
		require.NoError(t, env.Client.Get(t.Context(), target.key, &got))
		assert.Equal(t, want.Data, got.Data)
		assert.Equal(t, want.Type, got.Type)
		assert.Empty(t, got.OwnerReferences)
		assert.Equal(t, map[string]string{clusterv1.ClusterNameLabel: "demo", clusterctlv1.ClusterctlMoveLabel: ""}, got.Labels)
		assert.Equal(t, map[string]string{"sealedsecrets.bitnami.com/managed": "true", move.RestoredAnnotation: got.Annotations[move.RestoredAnnotation]}, got.Annotations)

		wait := target.reconcile(move.InUse)
		assert.Len(t, target.copies(), 1, "clusterctl may still patch it")
		target.clock.SetTime(target.clock.Now().Add(wait))
		target.reconcile(move.InUse)
		assert.Empty(t, target.copies())
	}
}

func TestRestoredSecretFollowsOnlyANewCopy(t *testing.T) {
	source, target := newSite(t, "key"), newSite(t, "key")
	secret := source.add(sealed)
	source.reconcile(move.InUse)
	source.sendCopy(target)
	target.reconcile(move.Unused)
	restored := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: target.key.Namespace, Name: "key"}}
	target.Edit(restored, func() { restored.Data["key"] = []byte("edited") })
	target.reconcile(move.InUse)
	require.NoError(t, target.Reread(restored))
	assert.Equal(t, "edited", string(restored.Data["key"]))

	source.Edit(secret, func() { secret.Data["key"] = []byte("second") })
	source.reconcile(move.InUse)
	sent, arrived := source.copies()[0], &target.copies()[0]
	target.Edit(arrived, func() { arrived.Data, arrived.Annotations = sent.Data, sent.Annotations })
	target.clock.SetTime(target.clock.Now().Add(time.Hour))
	target.reconcile(move.Unused)
	require.Len(t, target.list(), 1)
	assert.Equal(t, "second", string(target.list()[0].Data["key"]))
	assert.Empty(t, target.events)
}

func TestSecretThatTheTargetHasIsKeptAndSoIsWhatArrives(t *testing.T) {
	for name, c := range map[string]struct {
		owners           []metav1.OwnerReference
		restored, copied bool
	}{
		"no owner":                {},
		"an owner that moves":     {owners: []metav1.OwnerReference{set}},
		"an owner that stays":     {owners: []metav1.OwnerReference{sealed}, copied: true},
		"restored and taken over": {owners: []metav1.OwnerReference{sealed}, restored: true, copied: true},
	} {
		t.Run(name, func(t *testing.T) {
			source, target := newSite(t, "key"), newSite(t, "key")
			source.add(sealed)
			source.reconcile(move.InUse)
			own := target.add(c.owners...)
			target.Edit(own, func() {
				own.Data["key"] = []byte("newer")
				if c.restored {
					own.Annotations[move.RestoredAnnotation] = "provider/earlier"
				}
			})
			source.sendCopy(target)
			target.clock.SetTime(target.clock.Now().Add(time.Hour))
			target.reconcile(move.InUse)
			target.reconcile(move.InUse)

			assert.Equal(t, c.copied, len(target.copies()) == 1)
			var kept []corev1.Secret
			for _, secret := range target.list() {
				if secret.Name == "key" || secret.Name == "key.provider" {
					assert.Equal(t, "newer", string(secret.Data["key"]), secret.Name)
				} else {
					kept = append(kept, secret)
				}
			}
			require.Len(t, kept, 1)
			assert.Equal(t, "first", string(kept[0].Data["key"]))
			require.Len(t, target.events, 1)
			assert.Regexp(t, "^Warning MovedSecretDiffers .*"+kept[0].Name, <-target.events)
		})
	}
}

func TestUsersSecretWithTheCopysNameIsLeftAlone(t *testing.T) {
	s := newSite(t, "key")
	s.add(sealed)
	s.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.key.Namespace, Name: "key.provider"}})
	before := s.list()
	_, err := s.try(move.InUse)
	assert.ErrorContains(t, err, "key.provider")
	s.reconcile(move.Unused)
	assert.Equal(t, before, s.list())
}
