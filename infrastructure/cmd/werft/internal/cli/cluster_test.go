package cli_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/provider"
	scale "github.com/werft-capi/werft/infrastructure/test/timing"
	"github.com/werft-capi/werft/internal/manager"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/testenv"
)

// env is the cluster in the user's kubeconfig. The command reads all its namespaces, so the tests that use it take turns.
var env *testenv.Env

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	os.Exit(testenv.Main(m, &env, testenv.Options{Scheme: provider.Scheme(), CRDPaths: []string{"infrastructure/config/crd", "bootstrap/config/crd/bases"}}))
}

func (u *user) useKubeconfig() {
	u.t.Helper()
	u.variables["KUBECONFIG"] = filepath.Join(u.home, "kubeconfig")
	require.NoError(u.t, os.WriteFile(u.variables["KUBECONFIG"], env.KubeConfig, 0o600))
}

// create creates objects until the test ends.
func (u *user) create(objects ...client.Object) {
	u.t.Helper()
	for _, obj := range objects {
		require.NoError(u.t, env.Client.Create(u.t.Context(), obj))
		u.t.Cleanup(func() { u.remove(obj) })
	}
}

func (u *user) remove(obj client.Object) {
	ctx := context.WithoutCancel(u.t.Context())
	assert.NoError(u.t, client.IgnoreNotFound(env.Client.Patch(ctx, obj, client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`)))))
	assert.NoError(u.t, client.IgnoreNotFound(env.Client.Delete(ctx, obj, client.GracePeriodSeconds(0))))
}

// cluster is one that the real provider has created.
type cluster struct {
	cluster  *clusterv1.Cluster
	hetzner  *infrav1.HetznerCluster
	owners   []*clusterv1.Machine
	machines []*infrav1.HCloudMachine
}

// provision has werft-hetzner create the cluster demo with two keyless servers, and stops it again.
func (u *user) provision(adjust func(*infrav1.HetznerCluster)) cluster {
	u.t.Helper()
	namespace := env.Namespace(u.t)
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: "demo"}}
	}
	ref := func(kind, name string) clusterv1.ContractVersionedObjectReference {
		return clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: kind, Name: name}
	}
	c := cluster{hetzner: &infrav1.HetznerCluster{ObjectMeta: meta("demo"), Spec: infrav1.HetznerClusterSpec{
		HetznerSecretRef:         infrav1.HetznerSecretRef{Name: "hetzner", Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}},
		ControlPlaneRegions:      []infrav1.Region{"fsn1"},
		ControlPlaneEndpoint:     &infrav1.Endpoint{Port: 443},
		ControlPlaneLoadBalancer: infrav1.LoadBalancerSpec{Enabled: true, Region: "fsn1"},
		HCloudNetwork:            infrav1.NetworkSpec{Enabled: true},
		HCloudFirewalls:          []infrav1.FirewallSpec{{Name: "ssh", Rules: []infrav1.FirewallRule{{Protocol: "tcp", Port: "22", SourceIPs: []infrav1.CIDR{"0.0.0.0/0"}}}}},
		HCloudPlacementGroups:    []infrav1.PlacementGroupSpec{{Name: "spread"}},

		SkipCreatingHetznerSecretInWorkloadCluster: new(true),
	}}}
	adjust(c.hetzner)
	c.cluster = &clusterv1.Cluster{ObjectMeta: meta("demo"), Spec: clusterv1.ClusterSpec{InfrastructureRef: ref("HetznerCluster", c.hetzner.Name)}}
	secret := &corev1.Secret{ObjectMeta: meta("hetzner"), StringData: map[string]string{"token": hetznersim.DefaultToken, "value": "#cloud-config\n"}}
	u.create(secret, c.cluster, c.hetzner)
	for _, name := range []string{"demo-control-plane", "demo-worker"} {
		owner := &clusterv1.Machine{ObjectMeta: meta(name), Spec: clusterv1.MachineSpec{
			ClusterName: "demo", Bootstrap: clusterv1.Bootstrap{DataSecretName: &secret.Name}, InfrastructureRef: ref("HCloudMachine", name),
		}}
		machine := &infrav1.HCloudMachine{ObjectMeta: meta(name), Spec: infrav1.HCloudMachineSpec{Type: "cpx22", ImageName: "ubuntu-24.04", PlacementGroupName: "spread"}}
		if name == "demo-control-plane" {
			owner.Labels[clusterv1.MachineControlPlaneLabel], machine.Labels[clusterv1.MachineControlPlaneLabel] = "", ""
		}
		u.create(owner)
		machine.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, clusterv1.GroupVersion.WithKind("Machine"))}
		u.create(machine)
		c.owners, c.machines = append(c.owners, owner), append(c.machines, machine)
	}

	stop := u.startProvider(namespace)
	require.EventuallyWithT(u.t, func(t *assert.CollectT) {
		for _, obj := range []interface {
			client.Object
			conditions.Getter
		}{c.hetzner, c.machines[0], c.machines[1]} {
			require.NoError(t, testenv.Reread(u.t.Context(), env.Client, obj))
			require.True(t, conditions.IsTrue(obj, clusterv1.ReadyCondition), "%s: %v", obj.GetName(), obj.GetConditions())
		}
		assert.NotEmpty(t, c.hetzner.Status.ControlPlaneLoadBalancer.Targets)
	}, patience, 25*time.Millisecond)
	stop()
	u.sim.Advance(time.Minute)
	u.sim.ResetRequests()
	return c
}

func (u *user) startProvider(namespace string) (stop func()) {
	u.t.Helper()
	options := env.ManagerOptions()
	options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	settings := provider.Options{Cloud: hcloud.Options{Endpoint: u.sim.CloudEndpoint(), Transport: u.transport}, ClusterConcurrency: 1, MachineConcurrency: 2}
	scale.Scale{Poll: 5 * time.Millisecond, HalfMinute: 100 * time.Millisecond}.Apply(&settings)
	settings.Configure(&options)
	mgr, err := ctrl.NewManager(env.Config, options)
	require.NoError(u.t, err)
	shared := manager.Options{Metrics: prometheus.NewRegistry(), ClusterCache: manager.ClusterCacheOptions{Concurrency: 1, QPS: 100, Burst: 100}}
	require.NoError(u.t, settings.Setup(u.t.Context(), mgr, shared))
	return testenv.RunManager(u.t, mgr)
}

// manageItself makes one of a cluster's servers a Node of the cluster in the kubeconfig.
func (u *user) manageItself(c cluster) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: c.machines[0].Name}, Spec: corev1.NodeSpec{ProviderID: c.machines[0].Spec.ProviderID}}
	u.create(node)
	return node
}

func (c cluster) ownerID() string { return c.hetzner.Status.Record.OwnerID }

func labelsOf(name, ownerID string, role infrav1.ResourceRole) map[string]string {
	return labelling.ForCluster(&infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}, ownerID, role)
}

func (u *user) addNetwork(name string, labels map[string]string) *hcloudgo.Network {
	u.t.Helper()
	network, _, err := u.console.Network.Create(u.t.Context(), hcloudgo.NetworkCreateOpts{
		Name: name, Labels: labels, IPRange: &net.IPNet{IP: net.IPv4(10, 0, 0, 0), Mask: net.CIDRMask(16, 32)},
		Subnets: []hcloudgo.NetworkSubnet{{Type: "cloud", NetworkZone: "eu-central", IPRange: &net.IPNet{IP: net.IPv4(10, 0, 9, 0), Mask: net.CIDRMask(24, 32)}}},
	})
	require.NoError(u.t, err)
	return network
}

func (u *user) addLoadBalancer(name string, labels map[string]string, network *hcloudgo.Network) *hcloudgo.LoadBalancer {
	u.t.Helper()
	created, response, err := u.console.LoadBalancer.Create(u.t.Context(), hcloudgo.LoadBalancerCreateOpts{
		Name: name, Labels: labels, Network: network, LoadBalancerType: &hcloudgo.LoadBalancerType{Name: "lb11"}, Location: &hcloudgo.Location{Name: "fsn1"},
		Services: []hcloudgo.LoadBalancerCreateOptsService{{Protocol: "tcp", ListenPort: new(25), DestinationPort: new(25)}},
	})
	u.byHand(created.Action, response, err)
	return created.LoadBalancer
}

// addVolume attaches the volume to a server, unless that is zero.
func (u *user) addVolume(name string, labels map[string]string, serverID int64) {
	u.t.Helper()
	created, response, err := u.console.Volume.Create(u.t.Context(), hcloudgo.VolumeCreateOpts{Name: name, Labels: labels, Size: 100, Location: &hcloudgo.Location{Name: "fsn1"}})
	u.byHand(created.Action, response, err)
	if serverID != 0 {
		u.byHand(u.console.Volume.Attach(u.t.Context(), created.Volume, &hcloudgo.Server{ID: serverID}))
	}
}

func (u *user) server(name string) hetznersim.Server {
	u.t.Helper()
	servers := u.project().Servers
	i := slices.IndexFunc(servers, func(s hetznersim.Server) bool { return s.Name == name })
	require.GreaterOrEqual(u.t, i, 0, name)
	return servers[i]
}

// userWith returns a user on another machine, whose project is a copy.
func userWith(t *testing.T, state hetznersim.State) *user {
	t.Helper()
	u := newUser(t)
	require.NoError(t, u.sim.Load(state))
	return u
}

func anyRequest(*http.Request) bool { return true }
