package cloud_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

// The tests in this file use the one API server as their workload cluster too, so they do not run side by side.

func (f *fleet) connect() {
	env.WriteKubeconfig(f.t, f.cluster, env)
	editStatus(f.world, f.cluster, func(c *clusterv1.Cluster) { c.Status.Initialization.InfrastructureProvisioned = new(true) })
}

// addNamed adds a machine whose name no other test's Node has.
func (f *fleet) addNamed(role string) *machine { return f.add(f.cluster.Namespace + "-" + role) }

var cloudTaint = corev1.Taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: corev1.TaintEffectNoSchedule}

func (f *fleet) register(name, podCIDR string, adjust ...func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: podCIDR, Taints: []corev1.Taint{cloudTaint}}}
	for _, change := range adjust {
		change(node)
	}
	f.create(node)
	// A later test would take it for a Node of its own server with the same ID.
	f.t.Cleanup(func() {
		assert.NoError(f.t, client.IgnoreNotFound(env.Client.Delete(context.Background(), node.DeepCopy())))
	})
	return node
}

func TestNodesAreInitialisedAndTheirPodsRouted(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes, s.HCloudNetwork.PodRoutes = true, true }))
	good, greedy, foreign := f.addNamed("good"), f.addNamed("greedy"), f.addNamed("foreign")
	node := f.register(good.hcloud.Name, "10.0.128.0/24")
	f.register(greedy.hcloud.Name, "10.0.64.0/18")
	untouched := []*corev1.Node{
		f.register(foreign.hcloud.Name, "10.0.129.0/24", func(n *corev1.Node) { n.Spec.ProviderID = "other://1" }),
		f.register(f.cluster.Namespace+"-stranger", "10.0.130.0/24"),
	}
	f.connect()
	f.up()

	server := w.serverOf(t, good)
	w.eventually(func(c *assert.CollectT) {
		node := read(w, c, node)
		assert.Equal(c, infrav1.CloudProviderID(server.ID), node.Spec.ProviderID)
		assert.NotContains(c, node.Spec.Taints, cloudTaint)
		assert.Equal(c, map[string]string{
			corev1.LabelInstanceTypeStable: "cpx22", corev1.LabelTopologyRegion: "fsn1", corev1.LabelTopologyZone: "fsn1",
			corev1.LabelInstanceType: "cpx22", corev1.LabelFailureDomainBetaRegion: "fsn1", corev1.LabelFailureDomainBetaZone: "fsn1",
			"instance.hetzner.cloud/provided-by": "cloud",
		}, node.Labels)
		assert.Equal(c, []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: server.PrivateNets[0].IP.String()},
			{Type: corev1.NodeExternalIP, Address: server.IPv4.String()},
			{Type: corev1.NodeExternalIP, Address: server.IPv6.Addr().Next().String()},
			{Type: corev1.NodeHostName, Address: node.Name},
		}, node.Status.Addresses)
	})
	routes := func(want ...hetznersim.Route) {
		t.Helper()
		w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) {
			assert.ElementsMatch(c, want, p.Networks[0].Routes)
		})
	}
	pods := hetznersim.Route{Destination: netip.MustParsePrefix("10.0.128.0/24"), Gateway: server.PrivateNets[0].IP}
	routes(pods)

	// A route that someone else added stays, and ours outlive a manager that cannot see the Nodes.
	theirs := hetznersim.Route{Destination: netip.MustParsePrefix("192.168.0.0/24"), Gateway: netip.MustParseAddr("10.0.0.99")}
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		route := hcloud.NetworkRoute{Destination: ipNet("192.168.0.0/24"), Gateway: theirs.Gateway.AsSlice()}
		return w.console.Network.AddRoute(t.Context(), &hcloud.Network{ID: w.project().Networks[0].ID}, hcloud.NetworkAddRouteOpts{Route: route})
	})
	editStatus(w, f.cluster, func(c *clusterv1.Cluster) { c.Status.Initialization.InfrastructureProvisioned = new(false) })
	w.restart()
	f.settle()
	routes(pods, theirs)
	for _, node := range untouched {
		assert.Equal(t, node.ResourceVersion, read(w, t, node).ResourceVersion, node.Name)
	}

	w.delete(good.hcloud)
	routes(theirs)
}

// The list of servers goes by their owner label, which one lacks before its adoption, or after a change by hand.
func TestServerThatTheListMissesKeepsItsTargetAndRoute(t *testing.T) {
	w := newWorld(t, watchful)
	f := w.newFleet(spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes, s.HCloudNetwork.PodRoutes = true, true }))
	cp := f.add(f.cluster.Namespace+"-cp", controlPlane)
	f.register(cp.hcloud.Name, "10.0.128.0/24")
	f.connect()
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Len(c, one(c, p.Networks).Routes, 1) })
	f.settle()

	// The machine's own reconcile would read the server, and might be first.
	annotate(w, cp.hcloud, clusterv1.PausedAnnotation, "")
	w.process.Load().stop()
	w.byHand(func() (*hcloud.Action, *hcloud.Response, error) {
		return noAction(w.console.Server.Update(t.Context(), &hcloud.Server{ID: w.serverOf(t, cp).ID}, hcloud.ServerUpdateOpts{Labels: map[string]string{}}))
	})
	w.sim.ResetRequests()
	w.start()
	// Prices are the last thing that a reconcile reads.
	w.eventually(func(c *assert.CollectT) {
		assert.Positive(c, w.sim.Counts(hetznersim.Filter{Route: "GET /pricing"}).Total())
	})
	assert.Empty(t, w.sim.Counts(hetznersim.Filter{Writes: true}))
}

func (w *world) requestCertificate(nodeName string, ip netip.Addr) *certificatesv1.CertificateSigningRequest {
	w.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(w.t, err)
	user := "system:node:" + nodeName
	pem, err := cert.MakeCSR(key, &pkix.Name{CommonName: user, Organization: []string{"system:nodes"}}, []string{nodeName}, []net.IP{ip.AsSlice()})
	require.NoError(w.t, err)
	config := rest.CopyConfig(env.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:nodes", "system:masters"}}
	kubelet, err := client.New(config, client.Options{Mapper: env.Client.RESTMapper()})
	require.NoError(w.t, err)
	request := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: pem, SignerName: certificatesv1.KubeletServingSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}
	require.NoError(w.t, kubelet.Create(w.t.Context(), request))
	return request
}

func TestServingCertificatesAreApprovedForAMachinesOwnAddresses(t *testing.T) {
	w := newWorld(t, watchful, func(w *world) { w.disableCSRApproval = true })
	f := w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes = true }))
	m, other := f.addNamed("node"), f.addNamed("other")
	f.connect()
	f.up()
	own := w.requestCertificate(m.hcloud.Name, w.serverOf(t, m).IPv4)
	stolen := w.requestCertificate(m.hcloud.Name, w.serverOf(t, other).IPv4)
	stranger := w.requestCertificate("stranger", w.serverOf(t, m).IPv4)
	node := f.register(m.hcloud.Name, "")
	w.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, read(w, c, node).Spec.ProviderID) })
	assert.Empty(t, read(w, t, own).Status.Conditions, "--disable-csr-approval")

	w.disableCSRApproval = false
	w.restart()
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, certificatesv1.CertificateApproved, one(c, read(w, c, own).Status.Conditions).Type)
		assert.Equal(c, certificatesv1.CertificateDenied, one(c, read(w, c, stolen).Status.Conditions).Type)
	})
	assert.Empty(t, read(w, t, stranger).Status.Conditions, "a node without a machine is not ours to judge")
}

// Namespaces are not watched for this, and nothing else changes.
func TestNodeIsInitialisedByAResyncOnceItsNamespaceIsNoLongerSkipped(t *testing.T) {
	w := newWorld(t, eventDriven, func(w *world) { w.syncPeriod = new(time.Second) })
	f := w.newFleet(bare, spec(func(s *infrav1.HetznerClusterSpec) { s.InitializeNodes = true }))
	m, first := f.addNamed("node"), f.addNamed("first")
	f.connect()
	f.up()
	initialised := func(node *corev1.Node) {
		w.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, read(w, c, node).Spec.ProviderID) })
	}
	initialised(f.register(first.hcloud.Name, ""))

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.cluster.Namespace}}
	annotate(w, namespace, infrav1.SkipNamespaceAnnotation, "true")
	w.eventually(func(c *assert.CollectT) {
		cached := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
		require.NoError(c, w.process.Load().GetClient().Get(t.Context(), client.ObjectKeyFromObject(namespace), cached))
		assert.Contains(c, cached.Annotations, infrav1.SkipNamespaceAnnotation)
	})
	node := f.register(m.hcloud.Name, "")
	assert.Never(t, func() bool { return read(w, t, node).Spec.ProviderID != "" }, 300*time.Millisecond, 100*time.Millisecond)
	annotate(w, namespace, infrav1.SkipNamespaceAnnotation, "false")
	initialised(node)
}
