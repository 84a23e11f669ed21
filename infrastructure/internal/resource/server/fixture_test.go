package server

import (
	"context"
	"errors"
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

const owner = "owner"

// fixture is the machine "worker" of the cluster "demo", with an opened project in the simulator.
type fixture struct {
	*Scope
	Creator
	t       *testing.T
	sim     *hetznersim.Simulator
	console *hcloudgo.Client
	client  client.Client
}

func newFixture(t *testing.T) *fixture {
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	pool := hcloud.NewPool(hcloud.Options{Endpoint: sim.CloudEndpoint(), Timing: hcloud.Timing{PollInterval: time.Millisecond, InFlightTimeout: time.Millisecond}})
	go func() { _ = pool.Start(t.Context()) }()

	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }
	s := &Scope{
		HCloudMachine: &infrav1.HCloudMachine{ObjectMeta: named("worker"), Spec: infrav1.HCloudMachineSpec{Type: "cpx22", ImageName: "ubuntu-24.04"}},
		Machine:       &clusterv1.Machine{ObjectMeta: named("worker"), Spec: clusterv1.MachineSpec{Bootstrap: clusterv1.Bootstrap{DataSecretName: new("secret")}}},
		Hetzner: &infrav1.HetznerCluster{ObjectMeta: named("demo"), Spec: infrav1.HetznerClusterSpec{
			HetznerSecretRef:    infrav1.HetznerSecretRef{Name: "secret", Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}},
			ControlPlaneRegions: []infrav1.Region{"fsn1"},
		}},
	}
	s.Hetzner.Status.Record.OwnerID, s.Hetzner.Status.Initialization.Provisioned = owner, new(true)
	secret := &corev1.Secret{ObjectMeta: named("secret"), Data: map[string][]byte{"token": []byte(hetznersim.DefaultToken), "value": []byte("#cloud-config\n")}}
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme)))
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(secret, s.HCloudMachine, s.Machine).
		WithIndex(&infrav1.HetznerCluster{}, access.OwnerIndex, func(client.Object) []string { return nil }).Build()
	s.Record = record.NewStore(c, s.HCloudMachine, infrav1.HCloudMachineFinalizer)

	f := &fixture{
		Scope: s, t: t, sim: sim, client: c,
		Creator: Creator{Client: c, Recorder: &events.FakeRecorder{}, Projects: access.Projects{Client: c, Secrets: credentials.NewStore(c, c), Pool: pool}},
		console: hcloudgo.NewClient(hcloudgo.WithEndpoint(sim.CloudEndpoint()), hcloudgo.WithToken(sim.ConsoleToken(hetznersim.DefaultProject))),
	}
	f.eventually(func(c *assert.CollectT) {
		require.NoError(c, Open(t.Context(), s, f.Projects))
		require.NoError(c, s.Project.Require(s.Project.Kinds()...))
	})
	return f
}

func (f *fixture) eventually(check func(*assert.CollectT)) {
	f.t.Helper()
	require.EventuallyWithT(f.t, check, time.Minute, 2*time.Millisecond)
}

// await repeats a step until it shows a reason, which is Ready once it is done.
func (f *fixture) await(reason string, step func(context.Context, *Scope) (reconcile.Result, error)) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) { assert.Equal(c, reason, reasonOf(step(f.t.Context(), f.Scope))) })
}

// boot creates the machine's server, and returns it once it runs.
func (f *fixture) boot() *hcloud.Server {
	f.t.Helper()
	require.NoError(f.t, f.Create(f.t.Context(), f.Scope))
	f.await(clusterv1.ReadyReason, start)
	return FindByLabels(f.Scope)
}

func start(ctx context.Context, s *Scope) (reconcile.Result, error) {
	return Start(ctx, s, FindByLabels(s), nil)
}

// addServer creates a server by hand, and has the inventory read it.
func (f *fixture) addServer(name string, labels map[string]string) int64 {
	created, _, err := f.console.Server.Create(f.t.Context(), hcloudgo.ServerCreateOpts{
		Name: name, Labels: labels, ServerType: &hcloudgo.ServerType{Name: "cpx22"}, Image: &hcloudgo.Image{Name: "ubuntu-24.04"},
	})
	require.NoError(f.t, err)
	require.NoError(f.t, f.Project.Servers().Search(f.t.Context(), hcloud.Query{Name: name}))
	return created.Server.ID
}

func (f *fixture) servers() []hetznersim.Server {
	return f.sim.State().Project(hetznersim.DefaultProject).Servers
}

func reasonOf(result reconcile.Result, err error) string {
	if _, failure := reconcile.Split(err); failure != nil {
		return failure.Error()
	}
	condition, _ := reconcile.ConditionFor(result, err)
	return condition.Reason
}
