package cloud_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/cloudinit"
)

func TestNodeSetupReachesNewMachinesOnly(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eventDriven)
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.HCloudNetwork.PodRoutes = true }))
	versioned := func(m *machine) { m.owner.Spec.Version = "v1.37.2" }
	old := f.add("old", versioned)
	f.up()
	before := w.serverOf(t, old)

	f.editSpec(func(s *infrav1.HetznerClusterSpec) {
		s.NodeSetup = infrav1.NodeSetupSpec{Enabled: true, PodNetwork: infrav1.PodNetworkRoutes, RegistryMirrors: []infrav1.RegistryMirror{
			{Registry: "docker.io", URL: "https://mirror.example.com", SecretName: "mirror"},
		}}
	})
	w.ready(f.hetzner)
	m := f.add("new", versioned)
	w.blocked(m.hcloud, infrav1.SecretNotFoundReason, "registryMirrors[0].secretName")
	login := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "mirror"}, StringData: map[string]string{"username": "me", "password": "s3cret\n"}}
	w.create(login)
	f.up()

	parts := cloudinit.Split(t, w.serverOf(t, m).UserData)[0]
	require.Len(t, parts, 3)
	assert.Equal(t, bootstrapData, parts[1].Content)
	for _, fact := range []string{"ip saddr 10.0.128.0/17 ip daddr != 10.0.0.0/16 masquerade", `"kubeletVersion":"v1.37.2"`, `"nodeName":"new"`, `"password":"s3cret"`} {
		assert.Contains(t, parts[0].Content, fact)
	}
	assert.Equal(t, before.ID, w.serverOf(t, old).ID)
	assert.Equal(t, bootstrapData, w.serverOf(t, old).UserData)
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, read(w, c, login).Labels, clusterctlv1.ClusterctlMoveLabel)
	})
}

func TestNodeSetupAdmission(t *testing.T) {
	t.Parallel()
	cluster := &infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "demo"}, Spec: hetznerClusterSpec()}
	require.NoError(t, env.Client.Create(t.Context(), cluster))
	with := func(fields string) string { return `spec: {nodeSetup: {enabled: true, ` + fields + `}}` }
	judge(t, cluster,
		accepted(with(`resolvers: [9.9.9.9, 10.0.0.9, "2001:db8::53"], packages: [g++, "runc=1.3.*"], sandboxImage: "example.com:5000/pause@sha256:00"`)),
		accepted(with(`downloads: {kubernetes: {url: "HTTPS://me:pw@example.com/a/"}, cniPlugins: {version: v1.9.0}}, registryMirrors: [{registry: "*", url: "http://10.0.0.9:5000"}]`)),
		refused(with(`podNetwork: Routes`), "nodeSetup.podNetwork", "podRoutes"),
		refused(with(`resolvers: ["9.9.9.9 1.1.1.1"]`), "resolvers[0]", "one IP address"),
		refused(with(`resolvers: [127.0.0.53]`), "resolvers[0]", "pods can reach"),
		refused(with(`packages: [--purge]`), "packages[0]", "one package's name"),
		refused(with(`packages: [systemd-]`), "packages[0]", "one package's name"),
		refused(with(`sandboxImage: pause`), "sandboxImage", "registry and tag"),
		refused(with(`downloads: {kubernetes: {url: example.com}}`), "kubernetes.url", "https://"),
		refused(with(`downloads: {kubernetes: {url: "https://example.com/?a=b"}}`), "kubernetes.url", "query"),
		refused(with(`downloads: {cniPlugins: {secretName: a}}`), "cniPlugins", "needs url"),
		refused(with(`downloads: {cniPlugins: {version: 1.8.0}}`), "cniPlugins.version", "leading v"),
		refused(with(`registryMirrors: [{registry: "https://docker.io", url: "https://example.com"}]`), "registryMirrors[0].registry", "host alone"),
		refused(with(`registryMirrors: [{registry: docker.io, url: "https://me:pw@example.com"}]`), "registryMirrors[0].url", "secretName"),
	)
}
