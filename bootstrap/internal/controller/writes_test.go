package controller

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

// writesDuring returns the writes to both clusters that act causes.
func (d *driver) writesDuring(act func()) []call {
	return slices.DeleteFunc(d.during(act), func(c call) bool { return !c.isWrite() })
}

func TestAWorkersJoinCostsSixWrites(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	writes := d.writesDuring(func() {
		d.reconcile("node")
		f.handOver("node")
		d.reconcile("node")
		edit(f, "node", func(m *clusterv1.Machine) { m.Spec.ProviderID = "any://1" })
		d.reconcile("node")
		f.join("node")
		d.reconcile("node")
	})
	tokenSecret := "*v1.Secret bootstrap-token-" + f.token("node").ID
	assert.Equal(t, []call{
		{"patch", "*v1beta2.KubeadmConfig node"}, // see TestUpstreamExtendsOurTokenAfterASwitchBack
		{"create", tokenSecret},
		{"create", "*v1.Secret node"},
		{"patch status", "*v1.PartialObjectMetadata node"},
		{"delete", tokenSecret},
		{"patch", "*v1beta2.KubeadmConfig node"}, // see TestAMoveTellsARevokedTokenFromAnExpiredOne
	}, writes)
	assert.Empty(t, d.drainEvents())
	d.requireSettled("node")
}

func TestUpstreamExtendsOurTokenAfterASwitchBack(t *testing.T) {
	f, d := joining(t)
	f.addWorker("node")
	d.advance(-ttl / 2) // upstream reads the real clock
	d.reconcile("node")
	f.handOver("node")
	d.advance(ttl / 2)

	f.reconcileUpstream("node")
	assert.GreaterOrEqual(t, d.timeLeft(f.token("node")), ttl)
}

// Both Machines arrive with a server, no Node and no token. Only the annotation tells them apart.
func TestAMoveTellsARevokedTokenFromAnExpiredOne(t *testing.T) {
	f, d := joining(t)
	names := []string{"joined", "booting"}
	for _, name := range names {
		f.addWorker(name)
		d.reconcile(name)
		f.handOver(name)
		edit(f, name, func(m *clusterv1.Machine) { m.Spec.ProviderID = "any://" + name })
	}
	f.join("joined")
	d.reconcile("joined")
	f.delete(f.tokenSecret(f.token("booting")))

	target := newFixture(t)
	f.restoreInto(target, names...)
	moved := target.drive()
	for _, name := range names {
		moved.reconcile(name)
	}
	assert.Nil(t, f.tokenSecret(f.token("joined")))
	assert.NotNil(t, f.tokenSecret(f.token("booting")))
}

func TestAConflictCostsOneWriteHoweverLongTheCacheLags(t *testing.T) {
	f, d := joining(t)
	var stale *bootstrapv1.KubeadmConfig
	d.cache = interceptor.NewClient(f.api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
			if config, ok := o.(*bootstrapv1.KubeadmConfig); ok && stale != nil {
				stale.DeepCopyInto(config)
				return nil
			}
			return c.Get(ctx, key, o, opts...)
		},
	})
	d.restart()
	reconcileBehindALabel := func(value string) {
		stale = f.config("node")
		edit(f, "node", func(c *bootstrapv1.KubeadmConfig) { c.Labels = map[string]string{"step": value} })
		for range 3 {
			require.Positive(t, d.reconcile("node"))
			d.advance(time.Second)
		}
		stale = nil
		d.reconcile("node")
	}

	f.addWorker("node")
	assert.Len(t, d.writesDuring(func() { reconcileBehindALabel("created") }), 4+1)
	assert.Equal(t, []string{f.token("node").ID}, f.tokensMadeFor("node"))
	f.join("node")
	assert.Len(t, d.writesDuring(func() { reconcileBehindALabel("joined") }), 2+1)
	assert.Empty(t, f.tokensMadeFor("node"))
	assert.NotContains(t, f.config("node").Annotations, TokenIDAnnotation)
}

func TestABurstRepeatsNoRequestToTheManagementCluster(t *testing.T) {
	t.Parallel()
	const workers = 10
	f := newFixture(t)
	f.initialise()
	f.connect()
	r := f.run("", withoutMigration())
	f.addWorker("warm-up")
	f.awaitReady("warm-up")
	f.await("the reply to the status", func() bool { return len(r.requests.with("warm-up/status")) > 0 })
	before := len(r.requests.with(f.namespace))

	for i := range workers {
		f.addWorker(fmt.Sprint("node-", i))
	}
	for i := range workers {
		f.awaitReady(fmt.Sprint("node-", i))
		f.join(fmt.Sprint("node-", i))
	}
	for i := range workers {
		f.await("the revocation", func() bool { return len(r.requests.with(fmt.Sprint("kubeadmconfigs/node-", i, " 200"))) >= 2 })
	}

	names := regexp.MustCompile(`/\S*/` + f.namespace + `/|/node-\d+`)
	writes := map[string]int{}
	for _, line := range r.requests.with(f.namespace)[before:] {
		require.NotContains(t, line, "secrets/demo-ca", "the CA is read once")
		if !strings.HasPrefix(line, http.MethodGet) {
			writes[names.ReplaceAllString(line, "")]++
		}
	}
	assert.Equal(t, map[string]int{
		"PATCH kubeadmconfigs 200 OK":        2 * workers,
		"POST secrets 201 Created":           workers,
		"PATCH kubeadmconfigs/status 200 OK": workers,
	}, writes)
}
