package baremetal

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/baremetalmachine"
	"github.com/werft-capi/werft/infrastructure/internal/controller/host"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/internal/pool"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/infrastructure/internal/runner"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
)

const (
	waitTimeout = 4 * time.Minute
	tick        = 400 * time.Millisecond

	stockImage    = "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst"
	joinToken     = "abcdef.0123456789abcdef"
	secretLine    = "the-cluster-ca-key-in-plain-words"
	bootstrapData = "#cloud-config\n# it's \"quoted\" $(reboot) `reboot`\nwrite_files:\n- content: |\n    " + secretLine + "\n    token: " + joinToken + "\n"
)

var (
	keyRef = infrav1.SSHSecretRef{Name: "robot-ssh", Key: infrav1.SSHSecretKeyRef{Name: "name", PublicKey: "public", PrivateKey: "private"}}
	// serverNumbers keeps the tests' servers apart, as the provider looks for duplicates in all namespaces.
	serverNumbers atomic.Int64
)

// rig is a cluster in a namespace of its own. It runs the reconcilers by hand, one reconcile at a time, so that a
// test can act between any two.
type rig struct {
	t       *testing.T
	ns      string
	sim     *hetznersim.Simulator
	fleet   *sshhost.Fleet
	cluster *clusterv1.Cluster
	infra   *infrav1.HetznerCluster
	key     keyPair
	clock   skippingClock
	events  eventLog

	// These take effect at the next restart.
	options install.Options
	client  client.Client
	// leases keeps failed logins to Robot. If it is nil, a restart forgets them.
	leases client.Client

	hosts    *host.Reconciler
	machines ctrlreconcile.Reconciler
	// managed says that a manager runs, so that waiting needs no reconciles by hand.
	managed bool
}

func newRig(t *testing.T) *rig {
	t.Helper()
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	r := &rig{t: t, ns: env.Namespace(t), sim: sim, fleet: sshhost.NewFleet(t, sim), key: newKeyPair(t), client: managerAPI}
	r.options = install.Options{Dial: r.fleet.Dial, Poll: tick, CommandDir: t.TempDir()}.WithDefaults()
	r.restart()

	r.putSecret("hetzner", map[string]string{"token": hetznersim.DefaultToken, "user": hetznersim.DefaultRobotUser + "\r\n", "password": hetznersim.DefaultRobotPassword + "\n"})
	r.putKey(r.key)
	r.putSecret("bootstrap", map[string]string{"value": bootstrapData, "format": "cloud-config"})
	r.infra = &infrav1.HetznerCluster{ObjectMeta: r.meta("demo"), Spec: infrav1.HetznerClusterSpec{
		HetznerSecretRef:    infrav1.HetznerSecretRef{Name: "hetzner", Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token", HetznerRobotUser: "user", HetznerRobotPassword: "password"}},
		ControlPlaneRegions: []infrav1.Region{"fsn1"}, ControlPlaneEndpoint: &infrav1.Endpoint{Host: "demo.invalid", Port: 443},
		SSHKeys: infrav1.SSHKeys{RobotRescueSecretRef: keyRef},
	}}
	r.create(r.infra)
	r.cluster = &clusterv1.Cluster{ObjectMeta: r.meta("demo"), Spec: clusterv1.ClusterSpec{
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "HetznerCluster", Name: "demo"},
	}}
	r.create(r.cluster)
	patchStatus(t, r.cluster, `{"status":{"initialization":{"infrastructureProvisioned":true}}}`)
	return r
}

// restart forgets all that the reconcilers hold in memory.
func (r *rig) restart() {
	run := runner.Runner{Runner: reconcile.Runner{Client: r.client, APIReader: api, Recorder: &r.events, Clock: &r.clock}}
	r.machines = ctrlreconcile.AsReconciler(r.client, &baremetalmachine.Reconciler{Runner: run})
	leases := cmp.Or[client.Client](r.leases, fake.NewClientBuilder().WithScheme(env.Scheme).Build())
	r.hosts = &host.Reconciler{
		Runner: run, Secrets: credentials.NewStore(api, api),
		Robot: robot.NewAccounts(r.sim.RobotEndpoint(), &r.clock, robot.LoginLease{APIReader: leases, Writer: leases, Namespace: r.ns}), Options: r.options,
	}
	r.hosts.NodeSetup = nodesetup.Renderer{Client: api, Secrets: r.hosts.Secrets}
}

// reconcileAll reconciles each machine and host once. Errors are returned, since a manager would retry them.
func (r *rig) reconcileAll() []error { return append(r.reconcileMachines(), r.reconcileHosts()...) }

// reconcileHostsFirst leaves the machines until the hosts stand still, which spares most writes to their status.
func (r *rig) reconcileHostsFirst() []error {
	before := r.versions()
	if errs := r.reconcileHosts(); r.versions() != before {
		return errs
	}
	return r.reconcileMachines()
}

func (r *rig) reconcileMachines() (errs []error) {
	machines := r.pool().Machines
	slices.SortFunc(machines, func(a, b machineObject) int { return strings.Compare(a.Name, b.Name) })
	for _, m := range machines {
		if _, err := r.machines.Reconcile(r.t.Context(), requestFor(r.ns, m.Name)); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

func (r *rig) reconcileHosts() (errs []error) {
	for _, h := range r.pool().Hosts {
		if _, err := r.hosts.Reconcile(r.t.Context(), requestFor(r.ns, h.Name)); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

func (r *rig) pool() pool.Pool {
	found, err := pool.Read(r.t.Context(), api, client.InNamespace(r.ns))
	require.NoError(r.t, err)
	return found
}

func (r *rig) reconcileTimes(n int) {
	r.t.Helper()
	for range n {
		require.Empty(r.t, r.reconcileAll())
	}
}

// until reconciles until done.
func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	r.drive(r.reconcileAll, what, done)
}

func (r *rig) drive(step func() []error, what string, done func() bool) {
	r.t.Helper()
	var errs []error
	for deadline := time.Now().Add(waitTimeout); !done(); {
		if time.Now().After(deadline) {
			require.FailNow(r.t, "timed out: "+what, "errors: %v\nevents:\n%s", errs, &r.events)
		}
		before := r.versions()
		if !r.managed {
			errs = step()
		}
		if r.versions() == before {
			time.Sleep(tick)
		} else {
			// As in a manager, a write brings the next reconcile at once. Only a standstill times out.
			deadline = time.Now().Add(waitTimeout)
		}
	}
}

// versions changes with any of the rig's hosts and machines.
func (r *rig) versions() string {
	found := r.pool()
	var versions []string
	for _, h := range found.Hosts {
		versions = append(versions, h.ResourceVersion)
	}
	for _, m := range found.Machines {
		versions = append(versions, m.ResourceVersion)
	}
	return strings.Join(slices.Sorted(slices.Values(versions)), " ")
}

func (r *rig) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.ns, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: "demo"}}
}

func (r *rig) create(obj client.Object) {
	r.t.Helper()
	require.NoError(r.t, api.Create(r.t.Context(), obj))
}

func (r *rig) delete(obj client.Object) {
	r.t.Helper()
	require.NoError(r.t, api.Delete(r.t.Context(), obj))
}

func (r *rig) putSecret(name string, data map[string]string) {
	r.t.Helper()
	secret := &corev1.Secret{ObjectMeta: r.meta(name), StringData: data}
	if api.Update(r.t.Context(), secret) != nil {
		r.create(secret)
	}
}

func (r *rig) putKey(key keyPair) {
	r.putSecret(keyRef.Name, map[string]string{"name": "demo", "public": key.public + " someone\n", "private": key.private})
}

func (r *rig) setPaused(paused bool) {
	edit(r.t, r.cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = &paused })
}

// fresh returns the latest version of an object, or nil if it is gone.
func fresh[T any, P interface {
	*T
	client.Object
}](t *testing.T, obj P) P {
	t.Helper()
	found, err := reconcile.Get(t.Context(), api, obj.GetNamespace(), obj.GetName(), P(new(T)))
	require.NoError(t, err)
	return found
}

func edit[T any, P interface {
	*T
	client.Object
}](t *testing.T, obj P, change func(P)) {
	t.Helper()
	require.NoError(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		latest := P(new(T))
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), latest))
		change(latest)
		return api.Update(t.Context(), latest)
	}))
}

func patchStatus(t *testing.T, obj client.Object, patch string) {
	t.Helper()
	require.NoError(t, api.Status().Patch(t.Context(), obj, client.RawPatch("application/merge-patch+json", []byte(patch))))
}

// runConcurrently runs subtests at once, however few cores there are: they mostly wait for reboots.
func runConcurrently[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, c) }) })
	}
	running.Wait()
}

type keyPair struct{ private, public string }

func newKeyPair(t *testing.T) keyPair {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	sshPublic, err := ssh.NewPublicKey(public)
	require.NoError(t, err)
	return keyPair{private: string(pem.EncodeToMemory(block)), public: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(sshPublic)))}
}

// skippingClock runs with real time, and can be sent ahead.
type skippingClock struct{ ahead atomic.Int64 }

func (c *skippingClock) skip(d time.Duration)            { c.ahead.Add(int64(d)) }
func (c *skippingClock) Now() time.Time                  { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *skippingClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

type eventLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *eventLog) Eventf(_, _ runtime.Object, _, reason, _, note string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(&l.text, "%s: %s\n", reason, fmt.Sprintf(note, args...))
}

func (l *eventLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func requestFor(namespace, name string) ctrl.Request {
	return ctrl.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}
}
