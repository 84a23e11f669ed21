package cloud_test

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/test/hetznersim"
)

const bootstrapData = "#cloud-config\nruncmd: [kubeadm]\n"

// fleet is one cluster's objects.
type fleet struct {
	*world
	secret   *corev1.Secret
	cluster  *clusterv1.Cluster
	hetzner  *infrav1.HetznerCluster
	machines []*machine
}

type machine struct {
	owner  *clusterv1.Machine
	hcloud *infrav1.HCloudMachine
}

func hetznerClusterSpec() infrav1.HetznerClusterSpec {
	return infrav1.HetznerClusterSpec{
		HetznerSecretRef:         infrav1.HetznerSecretRef{Name: "hetzner", Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}},
		ControlPlaneRegions:      []infrav1.Region{"fsn1"},
		ControlPlaneEndpoint:     &infrav1.Endpoint{Port: 443},
		ControlPlaneLoadBalancer: infrav1.LoadBalancerSpec{Enabled: true, Region: "fsn1"},
		HCloudNetwork:            infrav1.NetworkSpec{Enabled: true},
		SSHKeys:                  infrav1.SSHKeys{HCloud: []infrav1.SSHKey{{Name: "admin"}}},

		SkipCreatingHetznerSecretInWorkloadCluster: new(true),
	}
}

// draft returns the objects of a cluster with a network and a load balancer, not yet created.
func (w *world) draft(namespace, name string) *fleet {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: name}}
	return &fleet{
		world:   w,
		secret:  &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "hetzner"}, Data: map[string][]byte{"token": []byte(hetznersim.DefaultToken)}},
		hetzner: &infrav1.HetznerCluster{ObjectMeta: *meta.DeepCopy(), Spec: hetznerClusterSpec()},
		cluster: &clusterv1.Cluster{ObjectMeta: meta, Spec: clusterv1.ClusterSpec{
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "HetznerCluster", Name: name},
			ClusterNetwork:    clusterv1.ClusterNetwork{Pods: clusterv1.NetworkRanges{CIDRBlocks: []string{"10.0.128.0/17"}}},
		}},
	}
}

// newFleet creates the cluster "demo".
func (w *world) newFleet(adjust ...func(*fleet)) *fleet {
	w.t.Helper()
	return w.draft(w.namespaces[0], "demo").apply(adjust...)
}

func (f *fleet) apply(adjust ...func(*fleet)) *fleet {
	f.t.Helper()
	for _, change := range adjust {
		change(f)
	}
	if f.secret != nil {
		require.NoError(f.t, client.IgnoreAlreadyExists(env.Client.Create(f.t.Context(), f.secret)))
	}
	data := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "bootstrap"}, Data: map[string][]byte{"value": []byte(bootstrapData)}}
	require.NoError(f.t, client.IgnoreAlreadyExists(env.Client.Create(f.t.Context(), data)))
	f.create(f.cluster, f.hetzner)
	return f
}

func spec(change func(*infrav1.HetznerClusterSpec)) func(*fleet) {
	return func(f *fleet) { change(&f.hetzner.Spec) }
}

// bare leaves out the network and the load balancer.
func bare(f *fleet) {
	s := &f.hetzner.Spec
	s.HCloudNetwork, s.ControlPlaneLoadBalancer = infrav1.NetworkSpec{}, infrav1.LoadBalancerSpec{}
	s.ControlPlaneEndpoint = &infrav1.Endpoint{Host: "api.example.com", Port: 6443}
}

func (f *fleet) editSpec(change func(*infrav1.HetznerClusterSpec)) {
	f.t.Helper()
	edit(f.world, f.hetzner, func(c *infrav1.HetznerCluster) { change(&c.Spec) })
}

func (f *fleet) setToken(token string) {
	f.t.Helper()
	edit(f.world, f.secret, func(s *corev1.Secret) { s.Data = map[string][]byte{"token": []byte(token)} })
}

func (f *fleet) ownerID() string {
	return read(f.world, f.t, f.hetzner).Annotations[infrav1.OwnerIDAnnotation]
}

// add creates a Machine and its HCloudMachine.
func (f *fleet) add(name string, adjust ...func(*machine)) *machine {
	f.t.Helper()
	meta := metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: name, Labels: maps.Clone(f.cluster.Labels)}
	m := &machine{
		hcloud: &infrav1.HCloudMachine{ObjectMeta: *meta.DeepCopy(), Spec: infrav1.HCloudMachineSpec{Type: "cpx22", ImageName: "ubuntu-24.04"}},
		owner: &clusterv1.Machine{ObjectMeta: meta, Spec: clusterv1.MachineSpec{
			ClusterName:       f.cluster.Name,
			Bootstrap:         clusterv1.Bootstrap{DataSecretName: new("bootstrap")},
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "HCloudMachine", Name: name},
		}},
	}
	for _, change := range adjust {
		change(m)
	}
	f.create(m.owner)
	m.hcloud.OwnerReferences = ownedBy(m.owner)
	f.create(m.hcloud)
	f.machines = append(f.machines, m)
	return m
}

func ownedBy(owner *clusterv1.Machine) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, clusterv1.GroupVersion.WithKind("Machine"))}
}

func controlPlane(m *machine) {
	m.owner.Labels[clusterv1.MachineControlPlaneLabel], m.hcloud.Labels[clusterv1.MachineControlPlaneLabel] = "", ""
}

func machineSpec(change func(*infrav1.HCloudMachineSpec)) func(*machine) {
	return func(m *machine) { change(&m.hcloud.Spec) }
}

func (f *fleet) hcloudMachines() []client.Object {
	objects := make([]client.Object, len(f.machines))
	for i, m := range f.machines {
		objects[i] = m.hcloud
	}
	return objects
}

// up waits until the cluster and all its machines are ready.
func (f *fleet) up() {
	f.t.Helper()
	f.ready(append(f.hcloudMachines(), f.hetzner)...)
}

// down deletes the machines and then the cluster, as Cluster API does, and waits until they are gone.
func (f *fleet) down() {
	f.t.Helper()
	f.delete(f.hcloudMachines()...)
	f.gone(f.hcloudMachines()...)
	f.delete(f.hetzner)
	f.gone(f.hetzner)
}

// serverOf returns the one server with a machine's name.
func (w *world) serverOf(t require.TestingT, m *machine) hetznersim.Server {
	servers := slices.DeleteFunc(w.project().Servers, func(s hetznersim.Server) bool { return s.Name != m.hcloud.Name })
	require.Len(t, servers, 1)
	return servers[0]
}

func one[T any](t require.TestingT, items []T) T {
	require.Len(t, items, 1)
	return items[0]
}

func sshFirewall(name string, role infrav1.Role) infrav1.FirewallSpec {
	return infrav1.FirewallSpec{Name: name, Role: role, Rules: []infrav1.FirewallRule{{Protocol: "tcp", Port: "22", SourceIPs: []infrav1.CIDR{"0.0.0.0/0", "::/0"}}}}
}

// everything gives a cluster one of each resource that it can own.
func everything(f *fleet) {
	s := &f.hetzner.Spec
	s.HCloudFirewalls = []infrav1.FirewallSpec{sshFirewall("ssh", infrav1.RoleAll)}
	s.HCloudPlacementGroups = []infrav1.PlacementGroupSpec{{Name: "spread"}}
	withGateway(f)
}

// withGateway lets servers without a public address reach the endpoint.
func withGateway(f *fleet) {
	f.hetzner.Spec.HCloudNetwork.Routes = []infrav1.Route{{Destination: "0.0.0.0/0", Gateway: "10.0.0.200"}}
}

func spread(m *machine) { m.hcloud.Spec.PlacementGroupName = "spread" }

// settle waits until the manager has done, and written down, everything that creating the cluster asks of it.
func (f *fleet) settle() {
	f.t.Helper()
	f.up()
	f.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
		hetzner := read(f.world, c, f.hetzner)
		status := hetzner.Status
		require.NotNil(c, status.MonthlyCost)
		assert.NotEmpty(c, status.Record.TokenDigest)
		assert.Equal(c, record.Of(hetzner), status.Record)
		assert.Contains(c, read(f.world, c, f.secret).Finalizers, infrav1.SecretFinalizer)
		assert.True(c, status.Initialization.Done() && hetzner.Spec.ControlPlaneEndpoint.Complete())

		var controlPlanes, grouped int
		for _, m := range f.machines {
			hcloud := read(f.world, c, m.hcloud)
			assert.True(c, conditions.IsTrue(hcloud, infrav1.ServerInSyncCondition))
			assert.True(c, hcloud.Spec.ProviderID != "" && hcloud.Status.MonthlyCost != nil && len(hcloud.Finalizers) > 0)
			if _, is := hcloud.Labels[clusterv1.MachineControlPlaneLabel]; is {
				controlPlanes++
			}
			if hcloud.Spec.PlacementGroupName != "" {
				grouped++
			}
		}
		if controlPlanes > 0 {
			require.NotNil(c, status.ControlPlaneLoadBalancer)
			assert.NotEmpty(c, status.ControlPlaneLoadBalancer.Targets)
		}
		if grouped > 0 {
			assert.Len(c, one(c, status.HCloudPlacementGroups).Servers, grouped)
		}
		assert.Len(c, slices.DeleteFunc(p.Servers, func(s hetznersim.Server) bool { return s.Labels[infrav1.OwnerLabel] != status.Record.OwnerID }), len(f.machines))
	})
	f.fullReads(2)
}

func keyless(f *fleet) { f.hetzner.Spec.SSHKeys.HCloud = nil }
