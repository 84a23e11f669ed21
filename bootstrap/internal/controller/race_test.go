package controller

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

// Five control plane machines race for the init data. Two managers run at once,
// as they can for a moment during a failover. A seeded scheduler interleaves
// their reconciles request by request with crashes, deletions and the start of the
// cluster, and their caches lag. The API server is controller-runtime's fake,
// so that a seed repeats exactly and 200 rounds take seconds.
func TestOneMachineGetsInitDataWhateverTheRace(t *testing.T) {
	t.Parallel()
	var rounds, takeovers, initialised int
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := newRace(t, seed)
			for range 70 {
				r.step()
			}
			r.settle()
			rounds++
			takeovers += r.takeovers
			if r.initialised {
				initialised++
			}
		})
	}
	t.Logf("%d takeovers of the lock; %d clusters were initialised during the race", takeovers, initialised)
	if rounds == 200 { // and not a single seed
		require.Greater(t, takeovers, 100, "the schedule no longer reaches the hard cases")
		require.Greater(t, initialised, 20)
	}
}

type race struct {
	*fixture
	store    clienttesting.ObjectTracker
	random   *rand.Rand
	managers [2]*racer
	names    []string
	created  int
	// initial holds the machines that have had init data.
	initial     map[types.UID]bool
	initialised bool
	takeovers   int
}

// racer is a manager process.
type racer struct {
	*Reconciler
	cache      *laggingCache
	reconciles []*pausedReconcile
	// current is the reconcile that is running.
	current *pausedReconcile
	dead    bool
}

// pausedReconcile is a reconciliation that stops before each of its requests.
type pausedReconcile struct {
	name   string
	resume func() (struct{}, bool)
	pause  func(struct{}) bool
}

var (
	raceScheme  = NewScheme()
	raceDecoder = serializer.NewCodecFactory(raceScheme).UniversalDecoder()
)

func resourceOf(o client.Object) schema.GroupVersionResource {
	kind, _ := apiutil.GVKForObject(o, raceScheme) // an unknown kind fails in the store
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return resource
}

func newRace(t *testing.T, seed uint64) *race {
	r := &race{random: rand.New(rand.NewPCG(seed, 0)), initial: map[types.UID]bool{}}
	store := clienttesting.NewObjectTracker(raceScheme, raceDecoder)
	api := fake.NewClientBuilder().WithScheme(raceScheme).WithObjectTracker(store).
		WithStatusSubresource(&clusterv1.Cluster{}, &clusterv1.Machine{}).
		WithInterceptorFuncs(interceptor.Funcs{
			Create: func(_ context.Context, _ client.WithWatch, o client.Object, _ ...client.CreateOption) error {
				r.created++
				o.SetUID(types.UID(fmt.Sprint("uid-", r.created)))
				// The fake would start each object at version 1, and so take it for an earlier one of its name.
				o.SetResourceVersion(fmt.Sprint(r.created * 1000))
				return store.Create(resourceOf(o), o, o.GetNamespace())
			},
			// The fake would copy through JSON, which is most of a round's time.
			Get: func(_ context.Context, _ client.WithWatch, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
				found, err := store.Get(resourceOf(o), key.Namespace, key.Name)
				if metadata, ok := o.(*metav1.PartialObjectMetadata); ok && err == nil {
					metadata.ObjectMeta = found.(*corev1.Secret).ObjectMeta
				} else if err == nil {
					reflect.ValueOf(o).Elem().Set(reflect.ValueOf(found).Elem())
				}
				return err
			},
			SubResourcePatch: patchConfigStatus,
		}).Build()
	r.store = store
	r.fixture = &fixture{T: t, api: api, namespace: "race"}
	r.addCluster()
	r.addCertificates()
	for i := range 5 {
		r.names = append(r.names, fmt.Sprint("machine-", i))
		r.addControlPlane(r.names[i])
	}
	for i := range r.managers {
		r.start(i)
	}
	return r
}

// patchConfigStatus stands in for a request that the fake cannot serve: a patch
// that asks for metadata only.
func patchConfigStatus(ctx context.Context, c client.Client, sub string, o client.Object, p client.Patch, opts ...client.SubResourcePatchOption) error {
	if _, metadataOnly := o.(*metav1.PartialObjectMetadata); !metadataOnly {
		return c.SubResource(sub).Patch(ctx, o, p, opts...)
	}
	config := &bootstrapv1.KubeadmConfig{ObjectMeta: metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName()}}
	err := c.Patch(ctx, config, p)
	o.SetResourceVersion(config.ResourceVersion)
	return err
}

func (r *race) start(i int) {
	m := &racer{cache: &laggingCache{api: r.api, random: r.random, lag: true, seen: map[string]cacheEntry{}}}
	api := intercept(r.api, func(c call, do func() error) error {
		// Reconciles share a read of a certificate, so pausing one would block the others.
		sharedRead := c.verb == "get" && strings.Contains(c.object, "Secret demo-")
		if m.current != nil && !m.dead && !sharedRead {
			m.current.pause(struct{}{})
			if m.dead && r.random.IntN(2) == 0 {
				_ = do() // it was on the wire
				r.check()
			}
		}
		if m.dead {
			return errInjected
		}
		err := do()
		if err == nil && strings.Contains(c.object, "ConfigMap") && c.verb == "update" {
			r.takeovers++
		}
		if c.isWrite() && strings.Contains(c.object, "Secret") {
			r.check()
		}
		return err
	})
	m.Reconciler = newReconciler(api, m.cache, r.key(clusterName), clocktesting.NewFakePassiveClock(time.Now()))
	r.managers[i] = m
	_ = m.cache.Get(r.Context(), r.key(clusterName), &clusterv1.Cluster{})
}

func (m *racer) advance(i int) {
	m.current = m.reconciles[i]
	if _, more := m.current.resume(); !more {
		m.reconciles = slices.Delete(m.reconciles, i, i+1)
	}
	m.current = nil
}

func (m *racer) finish() {
	for len(m.reconciles) > 0 {
		m.advance(0)
	}
}

func (r *race) step() {
	i := r.random.IntN(len(r.managers))
	m := r.managers[i]
	switch dice := r.random.IntN(100); {
	case dice < 3:
		m.dead = true
		m.finish()
		r.start(i)
	case dice < 10:
		r.removeMachine()
	case dice < 16:
		r.useData()
	case dice < 28 || len(m.reconciles) == 0:
		r.begin(m, r.names[r.random.IntN(len(r.names))])
	default:
		next := r.random.IntN(len(m.reconciles))
		for running, n := len(m.reconciles), 1+r.random.IntN(4); n > 0 && len(m.reconciles) == running; n-- {
			m.advance(next)
		}
	}
}

func (r *race) begin(m *racer, name string) {
	if slices.ContainsFunc(m.reconciles, func(p *pausedReconcile) bool { return p.name == name }) {
		return // the work queue hands out a key once
	}
	p := &pausedReconcile{name: name}
	p.resume, _ = iter.Pull(func(pause func(struct{}) bool) {
		p.pause = pause
		_, _ = m.Reconcile(r.Context(), request(r.namespace, name))
	})
	m.reconciles = append(m.reconciles, p)
	m.advance(len(m.reconciles) - 1)
}

// removeMachine mostly picks the lock's holder, since that is where it hurts.
func (r *race) removeMachine() {
	i := r.random.IntN(len(r.names))
	if exists[corev1.ConfigMap](r.fixture, "demo-lock") && r.random.IntN(4) > 0 {
		lock := get[corev1.ConfigMap](r.fixture, "demo-lock").Data["lock-information"]
		if holder := slices.IndexFunc(r.names, func(name string) bool { return strings.Contains(lock, `"`+name+`"`) }); holder >= 0 {
			i = holder
		}
	}
	name := r.names[i]
	r.delete(get[clusterv1.Machine](r.fixture, name))
	r.delete(r.config(name))
	if r.random.IntN(2) == 0 {
		r.collectGarbage()
	}
	if r.random.IntN(3) > 0 {
		r.names[i] = fmt.Sprint("machine-", r.created)
	}
	r.addControlPlane(r.names[i])
}

func (r *race) dataSecrets() []corev1.Secret {
	all, err := r.store.List(resourceOf(&corev1.Secret{}), corev1.SchemeGroupVersion.WithKind("Secret"), r.namespace)
	require.NoError(r, err)
	secrets := all.(*corev1.SecretList).Items
	slices.SortFunc(secrets, func(a, b corev1.Secret) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(secrets, func(s corev1.Secret) bool { return len(s.Data[valueKey]) == 0 })
}

func (r *race) isOrphan(s *corev1.Secret) bool {
	return !slices.Contains(r.names, s.Name) || !exists[bootstrapv1.KubeadmConfig](r.fixture, s.Name) || !metav1.IsControlledBy(s, r.config(s.Name))
}

func (r *race) collectGarbage() {
	for _, s := range r.dataSecrets() {
		if r.isOrphan(&s) {
			r.delete(&s)
		}
	}
}

// holders returns the living machines that hold init data.
func (r *race) holders() []string {
	var names []string
	for _, s := range r.dataSecrets() {
		if strings.Contains(string(s.Data[valueKey]), "kubeadm init") && !r.isOrphan(&s) {
			names = append(names, s.Name)
		}
	}
	return names
}

// useData hands the init data to its machine, which may then start the cluster.
func (r *race) useData() {
	for _, name := range r.holders() {
		if r.random.IntN(2) == 0 {
			r.handOver(name)
		} else if !r.initialised {
			r.handOver(name)
			r.initialise()
			r.initialised = true
		}
	}
}

func (r *race) check() {
	holders := r.holders()
	if len(holders) > 1 {
		r.Errorf("%v all hold init data", holders)
	}
	for _, name := range holders {
		uid := get[clusterv1.Machine](r.fixture, name).UID
		if r.initialised && !r.initial[uid] {
			r.Errorf("%s got init data for a cluster that is running", name)
		}
		r.initial[uid] = true
	}
}

// settle ends the faults. One machine must then get init data, unless the cluster has started.
func (r *race) settle() {
	for _, m := range r.managers {
		m.finish()
		m.cache.lag = false
	}
	if r.initialised {
		return
	}
	r.collectGarbage()
	for _, name := range slices.Concat(r.names, r.names) {
		if len(r.holders()) > 0 {
			break
		}
		_, err := r.managers[0].Reconcile(r.Context(), request(r.namespace, name))
		require.NoError(r, err)
	}
	require.Len(r, r.holders(), 1)
}

// laggingCache often answers with what it saw before, absence included.
type laggingCache struct {
	api    client.Reader
	random *rand.Rand
	lag    bool
	seen   map[string]cacheEntry
}

type cacheEntry struct {
	object client.Object
	err    error
}

func (c *laggingCache) Get(ctx context.Context, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
	id := fmt.Sprintf("%T %s", o, key)
	entry, known := c.seen[id]
	if !known || !c.lag || c.random.IntN(3) == 0 {
		entry.object = o.DeepCopyObject().(client.Object)
		entry.err = c.api.Get(ctx, key, entry.object)
		c.seen[id] = entry
	}
	reflect.ValueOf(o).Elem().Set(reflect.ValueOf(entry.object.DeepCopyObject()).Elem())
	return entry.err
}

func (c *laggingCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.api.List(ctx, list, opts...)
}
