package controller

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/werft-capi/werft/bootstrap/internal/token"
)

func joining(t *testing.T) (*fixture, *driver) {
	t.Parallel()
	f := newFixture(t)
	f.initialise()
	return f, f.drive()
}

// timeLeft is negative for a token that has expired.
func (d *driver) timeLeft(t token.Token) time.Duration {
	d.Helper()
	stored := d.tokenSecret(t)
	require.NotNil(d, stored, "token %s does not exist", t)
	expiry, err := time.Parse(time.RFC3339, string(stored.Data["expiration"]))
	require.NoError(d, err)
	return expiry.Sub(d.clock.Now())
}

// giveToken puts a token into the workload cluster as somebody else would.
func (d *driver) giveToken(description string) (token.Token, option) {
	given, err := token.Generate()
	require.NoError(d, err)
	_, secretPart, _ := strings.Cut(given.Reveal(), ".")
	d.create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + given.ID},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": given.ID, "token-secret": secretPart, "description": description,
			"expiration": d.clock.Now().Add(time.Minute).UTC().Format(time.RFC3339),
		},
	})
	return given, func(c *bootstrapv1.KubeadmConfig) {
		c.Spec.JoinConfiguration.Discovery.BootstrapToken.Token = given.Reveal()
	}
}

func TestATokenLivesUntilItsNodeJoins(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	d.reconcile("node")
	made := f.token("node")
	stored := f.tokenSecret(made)
	assert.Equal(t, corev1.SecretTypeBootstrapToken, stored.Type)
	for key, want := range map[string]string{
		"usage-bootstrap-signing": "true", "usage-bootstrap-authentication": "true",
		"auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
	} {
		assert.Equal(t, want, string(stored.Data[key]))
	}
	assert.Equal(t, made.Reveal(), fmt.Sprintf("%s.%s", stored.Data["token-id"], stored.Data["token-secret"]))
	assert.Equal(t, ttl, d.timeLeft(made))
	assert.Empty(t, d.during(func() { d.reconcile("node") }), "an event between two checks costs no request")

	for range 6 {
		d.advance(d.reconcile("node"))
		assert.GreaterOrEqual(t, d.timeLeft(made), ttl/2, "one check may fail without harm")
	}

	f.delete(f.tokenSecret(made))
	d.reconcile("node")
	assert.Equal(t, stored.Data["token-secret"], f.tokenSecret(made).Data["token-secret"], "the data holds this token, so no other will do")
	assert.Contains(t, d.drainEvents(), eventTokenRecreated.Reason)

	f.join("node")
	assert.Zero(t, d.reconcile("node"))
	assert.Nil(t, f.tokenSecret(made))
	d.restart()
	assert.Empty(t, d.during(func() { d.reconcile("node") }), "a joined worker costs no request")
}

// tickingClock advances by a millisecond each time that it is read.
type tickingClock struct{ *clocktesting.FakePassiveClock }

func (c tickingClock) Now() time.Time {
	c.SetTime(c.FakePassiveClock.Now().Add(time.Millisecond))
	return c.FakePassiveClock.Now()
}

func TestACheckThatFallsDueDuringAReconcileIsNotLost(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	d.Clock = tickingClock{d.clock}
	d.reconcile("node")
	for early := time.Duration(0); early < 4*time.Millisecond; early += time.Millisecond {
		d.clock.SetTime(d.stateOf(f.config("node")).tokenCheck.next.Add(-early))
		assert.Positive(t, d.reconcile("node"), "without a requeue the token would expire")
	}
}

func TestTheTokenOfADeletedMachineIsRevoked(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	d.reconcile("node")
	edit(f, "node", func(m *clusterv1.Machine) { m.Finalizers = []string{clusterv1.MachineFinalizer} })
	f.delete(get[clusterv1.Machine](f, "node"))
	d.reconcile("node")
	assert.Empty(t, f.tokensMadeFor("node"))
}

func TestAUsersTokenIsNeverTouched(t *testing.T) {
	f, d := joining(t)
	given, withToken := d.giveToken("made by hand")
	before := f.tokenSecret(given)
	f.addWorker("node", withToken)
	f.addPool("pool", withToken)
	f.fill("pool")
	for range 4 {
		d.reconcile("pool")
		d.advance(d.reconcile("node"))
	}
	f.join("node")
	d.reconcile("node")
	assert.Equal(t, before, f.tokenSecret(given))
	assert.Contains(t, f.data("node"), given.Reveal())
	assert.Contains(t, f.data("pool"), given.Reveal())

	f.delete(before)
	d.advance(ttl)
	d.reconcile("pool")
	assert.Nil(t, f.tokenSecret(given))
	missing := f.condition("pool", tokenCondition)
	assert.Equal(t, reasonTokenNotFound, missing.Reason)
	assert.NotContains(t, missing.Message, given.Reveal())
	d.requireSettled("pool")

	edit(f, "pool", func(c *bootstrapv1.KubeadmConfig) { c.Spec.JoinConfiguration.Discovery.BootstrapToken.Token = "" })
	d.reconcile("pool")
	assert.Contains(t, f.data("pool"), f.token("pool").Reveal())
	assert.Zero(t, f.condition("pool", tokenCondition))
}

func TestUpstreamsTokenIsTakenOver(t *testing.T) {
	f, d := joining(t)
	inherited, withToken := d.giveToken("token generated by cluster-api-bootstrap-provider-kubeadm")
	f.addWorker("node", withToken)
	d.reconcile("node")
	assert.Equal(t, ttl, d.timeLeft(inherited))
	f.join("node")
	d.reconcile("node")
	assert.Nil(t, f.tokenSecret(inherited))
}

func TestATokenIDThatIsTakenIsGivenUp(t *testing.T) {
	f, d := joining(t)
	foreign, _ := d.giveToken("made by hand")
	before := f.tokenSecret(foreign)
	f.addWorker("node", func(c *bootstrapv1.KubeadmConfig) {
		c.Annotations = map[string]string{TokenIDAnnotation: foreign.ID}
		c.Spec.JoinConfiguration.Discovery.BootstrapToken.Token = foreign.ID + ".0000000000000000"
	})
	d.reconcile("node")
	assert.Equal(t, []string{f.token("node").ID}, f.tokensMadeFor("node"))
	assert.Contains(t, f.data("node"), f.token("node").Reveal())
	assert.Equal(t, before, f.tokenSecret(foreign))
}

// crashAt lets n requests pass. The next one either fails or succeeds unheard,
// and the process is dead from then on.
func (d *driver) crashAt(n int, arrives bool) (crashed *bool) {
	crashed = new(false)
	d.hook = func(_ call, do func() error) error {
		if n--; n >= 0 {
			return do()
		}
		if !*crashed && arrives {
			_ = do()
		}
		*crashed = true
		return errInjected
	}
	return crashed
}

// forEachCrash calls prepare for a new config, crashes its reconcile at one request
// after another, and calls check both after the crash and after the recovery.
func (d *driver) forEachCrash(prepare func(name string), check func(name string, recovered bool)) {
	for n := 0; ; n++ {
		for _, arrives := range []bool{false, true} {
			name := fmt.Sprintf("crash-%d-%t", n, arrives)
			prepare(name)
			d.restart()
			crashed := d.crashAt(n, arrives)
			_, _ = d.try(name)
			if d.hook = nil; !*crashed {
				require.Greater(d, n, 1)
				return
			}
			check(name, false)
			d.restart()
			d.reconcile(name)
			check(name, true)
		}
	}
}

func TestOneTokenWhereverTheManagerDies(t *testing.T) {
	f, d := joining(t)
	d.forEachCrash(func(name string) { f.addWorker(name) }, func(name string, recovered bool) {
		ids := f.tokensMadeFor(name)
		if len(ids) > 0 || recovered {
			require.Equal(t, []string{f.token(name).ID}, ids, "%s: a token is saved before it is made", name)
		}
		if recovered || exists[corev1.Secret](f, name) {
			require.Len(t, ids, 1, "%s: a token is made before it is published", name)
			require.Contains(t, f.data(name), f.token(name).Reveal())
		}
		if recovered {
			require.True(t, conditions.IsTrue(f.config(name), "Ready"), name)
		}
	})
}

func TestATokenIsRevokedWhereverTheManagerDies(t *testing.T) {
	f, d := joining(t)
	d.forEachCrash(func(name string) { f.addWorker(name); d.reconcile(name); f.join(name) }, func(name string, recovered bool) {
		if recovered {
			require.Empty(t, f.tokensMadeFor(name), name)
			d.requireSettled(name)
		}
	})
}

func TestAStaleCacheMakesNoSecondToken(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	stale := f.config("node")
	d.cache = interceptor.NewClient(f.api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
			switch typed := o.(type) {
			case *bootstrapv1.KubeadmConfig:
				stale.DeepCopyInto(typed)
				return nil
			case *metav1.PartialObjectMetadata:
				key.Name = "not-seen-yet"
			}
			return c.Get(ctx, key, o, opts...)
		},
	})
	d.restart()
	d.reconcile("node")
	data := f.data("node")
	assert.Empty(t, d.during(func() { d.reconcile("node") }), "it knows that its cache is behind")

	d.restart()
	d.reconcile("node")
	assert.Equal(t, []string{f.token("node").ID}, f.tokensMadeFor("node"))
	assert.Equal(t, data, f.data("node"))
	assert.True(t, conditions.IsTrue(f.config("node"), "Ready"))
}

func TestAnUnreachableWorkloadClusterIsNamed(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	d.ClusterCache = clustercache.NewFakeEmptyClusterCache()
	d.reconcile("node")
	assert.Equal(t, reasonWaitingForWorkloadCluster, f.condition("node", dataCondition).Reason)

	d.restart()
	d.reconcile("node")
	d.restart()
	d.ClusterCache = clustercache.NewFakeEmptyClusterCache()
	assert.Empty(t, d.during(func() { d.reconcile("node") }), "not having connected yet is nothing to report")
}

func (f *fixture) fill(pool string) {
	editStatus(f, pool, func(p *clusterv1.MachinePool) { p.Status.NodeRefs = []corev1.ObjectReference{{Name: "node"}} })
}

func TestAPoolsTokenIsExtendedWhileItGrowsAndRotatedWhenItIsFull(t *testing.T) {
	f, d := joining(t)
	f.addPool("pool")
	d.reconcile("pool")
	first := f.token("pool")
	for range 4 {
		d.advance(d.reconcile("pool"))
	}
	d.reconcile("pool")
	assert.Equal(t, first, f.token("pool"))
	assert.Equal(t, ttl, d.timeLeft(first))

	f.fill("pool")
	for range 2 {
		d.advance(d.reconcile("pool"))
	}
	d.reconcile("pool")
	second := f.token("pool")
	assert.NotEqual(t, first, second)
	assert.Contains(t, f.data("pool"), second.Reveal())
	assert.Positive(t, d.timeLeft(first), "a machine may be booting with the old token")
	d.requireSettled("pool")

	d.advance(ttl / 4)
	edit(f, "pool", func(p *clusterv1.MachinePool) { p.Spec.Replicas = new(int32(2)) })
	d.reconcile("pool")
	assert.Equal(t, ttl, d.timeLeft(second), "a new machine gets the whole TTL")

	f.delete(f.tokenSecret(second))
	d.advance(ttl / 3)
	d.reconcile("pool")
	assert.Contains(t, f.data("pool"), f.token("pool").Reveal())
	assert.Equal(t, ttl, d.timeLeft(f.token("pool")))
}

func TestAPoolsDataIsUsableWhereverARotationDies(t *testing.T) {
	f, d := joining(t)
	d.forEachCrash(func(name string) {
		f.addPool(name)
		f.fill(name)
		d.reconcile(name)
		d.advance(ttl * 2 / 3)
	}, func(name string, recovered bool) {
		_, rest, _ := strings.Cut(f.data(name), " token: ")
		inData, ok := token.Parse(strings.Fields(rest)[0])
		require.True(t, ok)
		require.Positive(t, d.timeLeft(inData), name)
		if recovered {
			require.Equal(t, f.token(name), inData, name)
			require.Len(t, f.tokensMadeFor(name), 2, name)
		}
	})
}

func TestAPoolsDataFollowsItsSpec(t *testing.T) {
	f, d := joining(t)
	f.addPool("pool")
	f.fill("pool")
	d.reconcile("pool")
	first := f.token("pool")

	edit(f, "pool", func(c *bootstrapv1.KubeadmConfig) { c.Spec.PostKubeadmCommands = []string{"celebrate"} })
	d.reconcile("pool")
	assert.Contains(t, f.data("pool"), "celebrate")
	edit(f, "pool", func(p *clusterv1.MachinePool) { p.Spec.Template.Spec.Version = "v1.30.0" })
	d.reconcile("pool")
	assert.Contains(t, f.data("pool"), "kubeadm.k8s.io/v1beta3")
	assert.Equal(t, first, f.token("pool"))

	// An edit that cannot be rendered leaves the old data in working order.
	edit(f, "pool", withFileFrom("extra", "conf"))
	for range 6 {
		d.advance(d.reconcile("pool"))
		assert.Positive(t, d.timeLeft(first))
	}
	assert.Contains(t, f.data("pool"), first.Reveal())
	assert.Equal(t, reasonSecretNotFound, f.condition("pool", dataCondition).Reason)

	f.addSecret("extra", "conf", "at last")
	d.reconcile("pool")
	assert.Contains(t, f.data("pool"), "at last")
	assert.True(t, conditions.IsTrue(f.config("pool"), "Ready"))
}

func TestAPoolThatChangesItsConfigGetsNewData(t *testing.T) {
	f, d := joining(t)
	f.addPool("pool")
	d.reconcile("pool")
	edit(f, "pool", func(p *clusterv1.MachinePool) {
		bootstrap := &p.Spec.Template.Spec.Bootstrap
		bootstrap.DataSecretName, bootstrap.ConfigRef.Name = new("pool"), "next"
	})
	next := &bootstrapv1.KubeadmConfig{ObjectMeta: f.meta("next")}
	next.OwnerReferences = f.config("pool").OwnerReferences
	f.create(next)
	d.reconcile("next")
	assert.Equal(t, "next", f.config("next").Status.DataSecretName)
	assert.Contains(t, f.data("next"), f.token("next").Reveal())
}

func TestATokenThatWasNeverPublishedIsRevokedWithItsMachine(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	d.crashAt(3, false) // after reading the CA, saving the token and creating it
	_, _ = d.try("node")
	require.Len(t, f.tokensMadeFor("node"), 1)
	require.False(t, exists[corev1.Secret](f, "node"))

	d.hook = nil
	edit(f, "node", func(m *clusterv1.Machine) { m.Finalizers = []string{clusterv1.MachineFinalizer} })
	f.delete(get[clusterv1.Machine](f, "node"))
	d.reconcile("node")
	assert.Empty(t, f.tokensMadeFor("node"))
}
