// Package upgrade_test runs werft-hetzner on the objects, Hetzner resources and hosts that each release left.
package upgrade_test

import (
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2/textlogger"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	cloud "github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	"github.com/werft-capi/werft/infrastructure/test/timing"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
	"github.com/werft-capi/werft/test/released"
	"github.com/werft-capi/werft/test/testenv"
)

const (
	patience = 5 * time.Minute
	tick     = 250 * time.Millisecond
)

// upgrade is a recording that is loaded into API servers, the simulator and simulated hosts.
type upgrade struct {
	recording *released.Recording
	objects   released.Objects
	env       *testenv.Env
	workloads map[string]*testenv.Env
	sim       *hetznersim.Simulator
	fleet     *sshhost.Fleet
	hosts     map[int64]*sshhost.Host
	// before is the simulator's state before the manager starts.
	before hetznersim.State
}

func TestUpgradeKeepsWhatAReleaseStored(t *testing.T) {
	ctrl.SetLogger(textlogger.NewLogger(textlogger.NewConfig()))
	released.ForEach(t, func(t *testing.T, recording *released.Recording) {
		u := load(t, recording)
		reconciled := u.objects.OfKind("HetznerCluster", "HCloudMachine", "HetznerBareMetalMachine", "HetznerBareMetalHost")
		reconciled.MarkUnobserved(t, u.env.Client)
		u.startManager(t)
		reconciled.AwaitReady(t, u.env.Client)
		u.awaitFullReads(t, 3)
		u.assertUndisturbed(t)

		added := u.scaleUp(t)
		// By now every controller has long been connected to the workload clusters.
		for name, workload := range u.workloads {
			recording.Workloads[name].AssertKept(t, workload.Client)
		}
		u.deleteAll(t, added)
	})
}

func load(t *testing.T, recording *released.Recording) *upgrade {
	u := &upgrade{
		recording: recording, objects: recording.Management.For(infrav1.GroupVersion.Group),
		workloads: map[string]*testenv.Env{}, hosts: map[int64]*sshhost.Host{},
	}
	u.env = testenv.New(t, testenv.Options{
		Scheme:   provider.Scheme(),
		CRDPaths: []string{"infrastructure/config/crd"},
		Webhooks: envtest.WebhookInstallOptions{Paths: []string{"infrastructure/config/webhook/manifests.yaml"}},
	})
	require.NoError(t, u.env.ServeWebhooks(t.Context(), provider.SetupWebhooks))
	u.objects.Store(t, u.env)
	for _, cluster := range u.objects.OfKind("Cluster") {
		u.workloads[cluster.GetName()] = recording.StartWorkload(t, u.env, cluster)
	}

	var err error
	u.sim, err = hetznersim.Start(hetznersim.Options{RateLimit: hetznersim.RateLimit{Limit: 1_000_000}})
	require.NoError(t, err)
	t.Cleanup(u.sim.Close)
	require.NoError(t, u.sim.Load(recording.Hetzner))
	require.Empty(t, recording.Hetzner.Project(hetznersim.DefaultProject).Diff(u.project()))

	u.fleet = sshhost.NewFleet(t, u.sim)
	for _, server := range recording.Hetzner.RobotServers {
		h := u.fleet.Add(server, sshhost.Hardware{Disks: []sshhost.Disk{{System: true}, {}}})
		for path, content := range recording.HostFiles[server.Number] {
			require.NoError(t, h.WriteFile(path, string(content)))
		}
		// A host reads its keys when it boots.
		require.NoError(t, u.sim.GuestReboot(h.Ref))
		u.hosts[server.Number] = h
	}
	u.before = u.sim.State()
	return u
}

func (u *upgrade) project() hetznersim.ProjectState {
	return u.sim.State().Project(hetznersim.DefaultProject)
}

func (u *upgrade) startManager(t *testing.T) {
	config, err := u.env.AsManager(t.Context(), "infrastructure")
	require.NoError(t, err)
	options := u.env.ManagerOptions()
	settings := provider.Options{
		Cloud:              cloud.Options{Endpoint: u.sim.CloudEndpoint()},
		ClusterConcurrency: 2, MachineConcurrency: 4,
		BareMetal: provider.BareMetalOptions{
			Install:       install.Options{Dial: u.fleet.Dial, Poll: tick}.WithDefaults(),
			RobotEndpoint: u.sim.RobotEndpoint(), HostConcurrency: 2, MachineConcurrency: 2,
		},
	}
	timing.Scale{Poll: 20 * time.Millisecond, HalfMinute: 100 * time.Millisecond, Resync: time.Second}.Apply(&settings)
	settings.Configure(&options)
	mgr, err := ctrl.NewManager(config, options)
	require.NoError(t, err)
	shared := manager.Options{Metrics: prometheus.NewRegistry(), ClusterCache: manager.ClusterCacheOptions{Concurrency: 4, QPS: 100, Burst: 100}}
	require.NoError(t, settings.Setup(t.Context(), mgr, shared))
	testenv.RunManager(t, mgr)
}

// awaitFullReads returns once the manager has read the whole project n more times.
func (u *upgrade) awaitFullReads(t *testing.T, n int) {
	reads := func() int { return u.sim.Counts(hetznersim.Filter{Route: "GET /placement_groups"}).Total() }
	want := reads() + n
	require.Eventually(t, func() bool { return reads() >= want }, patience, tick)
}

// assertUndisturbed checks that the manager has changed nothing at Hetzner, not even a label.
func (u *upgrade) assertUndisturbed(t *testing.T) {
	u.objects.AssertKept(t, u.env.Client)
	for _, obj := range u.objects.OfKind("HetznerCluster") {
		cluster := released.As[infrav1.HetznerCluster](t, obj)
		require.NoError(t, testenv.Reread(t.Context(), u.env.Client, cluster))
		assert.False(t, conditions.Has(cluster, infrav1.AdoptedCondition), "%s was taken for CAPH's", cluster.Name)
	}
	for _, obj := range u.objects.OfKind("Machine") {
		machine := released.As[clusterv1.Machine](t, obj)
		require.NoError(t, testenv.Reread(t.Context(), u.env.Client, machine))
		assert.NotContains(t, machine.Annotations, clusterv1.RemediateMachineAnnotation, machine.Name)
	}

	assert.Empty(t, u.sim.Requests(hetznersim.Filter{Writes: true}))
	assert.Empty(t, u.before.Project(hetznersim.DefaultProject).Diff(u.project()))

	assert.Equal(t, u.before.RobotServers, u.sim.State().RobotServers)
	for number, h := range u.hosts {
		assert.Zero(t, h.Installs())
		for path, want := range u.recording.HostFiles[number] {
			content, err := h.ReadFile(path)
			assert.NoError(t, err)
			assert.Equal(t, string(want), content, "%s on server %d", path, number)
		}
	}
}

// scaleUp adds a cloud server, and a machine on the host that the release installed and gave back.
func (u *upgrade) scaleUp(t *testing.T) (added released.Objects) {
	for _, kind := range []string{"HCloudMachine", "HetznerBareMetalMachine"} {
		machine, sibling := u.objects.AddSibling(t, u.env.Client, u.objects.OfKind(kind).Workers()[0])
		added = append(added, machine, sibling)
	}
	added.OfKind("HCloudMachine", "HetznerBareMetalMachine").AwaitReady(t, u.env.Client)
	assert.Len(t, u.project().Servers, len(u.before.Project(hetznersim.DefaultProject).Servers)+1)
	for _, obj := range u.objects.OfKind("HetznerBareMetalHost") {
		stored, installs := released.As[infrav1.HetznerBareMetalHost](t, obj), 0
		if stored.Spec.ConsumerRef == nil {
			installs = 1
		}
		assert.Equal(t, installs, u.hosts[int64(stored.Spec.ServerID)].Installs(), stored.Name)
	}
	return added
}

// deleteAll deletes the clusters in Cluster API's order, and then their hosts and Secrets.
func (u *upgrade) deleteAll(t *testing.T, added released.Objects) {
	all, c := slices.Concat(u.objects, added), u.env.Client
	machines := all.OfKind("HCloudMachine", "HetznerBareMetalMachine")
	all.OfKind("Cluster", "Machine").Delete(t, c)
	machines.Delete(t, c)
	machines.AwaitGone(t, c)
	all.OfKind("Machine").Finalize(t, c)
	all.OfKind("HetznerCluster").Delete(t, c)
	all.OfKind("HetznerCluster").AwaitGone(t, c)
	all.OfKind("Cluster").Finalize(t, c)
	empty := hetznersim.ProjectState{SSHKeys: u.before.Project(hetznersim.DefaultProject).SSHKeys}
	assert.Empty(t, empty.Diff(u.project()))

	for _, obj := range all.OfKind("HetznerBareMetalHost") {
		h := released.As[infrav1.HetznerBareMetalHost](t, obj)
		require.NoError(t, testenv.Reread(t.Context(), c, h))
		assert.Nil(t, h.Spec.ConsumerRef, h.Name)
		assert.Equal(t, infrav1.CredentialsRemovedReason, conditions.GetReason(h, infrav1.CleanedCondition), conditions.GetMessage(h, infrav1.CleanedCondition))
	}
	rest := all.OfKind("HetznerBareMetalHost", "Secret")
	rest.Delete(t, c)
	rest.AwaitGone(t, c)
}
