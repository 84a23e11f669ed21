package controller_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/exp/internal/agentconfig"
	"github.com/werft-capi/werft/exp/internal/headscale"
	"github.com/werft-capi/werft/exp/internal/server"
	"github.com/werft-capi/werft/test/headscaletest"
	"github.com/werft-capi/werft/test/released"
	"github.com/werft-capi/werft/test/testenv"
)

func TestUpgradeKeepsWhatAReleaseStored(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, recording *released.Recording) {
		h := released.As[meshv1.Headscale](t, recording.Management.OfKind("Headscale")[0])
		w := &world{T: t, User: env.User(t), namespace: h.Namespace}
		objects := slices.DeleteFunc(recording.Management.For(meshv1.GroupVersion.Group), func(obj *unstructured.Unstructured) bool {
			return obj.GetNamespace() != w.namespace && obj.GetName() != w.namespace
		})
		objects.Store(t, env)
		workloads := map[string]*testenv.Env{}
		for _, cluster := range objects.OfKind("Cluster") {
			workloads[cluster.GetName()] = recording.StartWorkload(t, env, cluster)
		}
		direct := w.renewCertificate(h)
		p := w.restorePod(h, recording.HeadscaleSQL)
		api := headscale.New("https://"+w.wire.backend, w.secretValue(t, h.APIKeySecretName(), meshv1.APIKeyField), direct)
		nodes, err := api.Nodes(t.Context())
		require.NoError(t, err)
		require.Len(t, nodes, len(workloads))

		dependents := objects.OfKind("ClusterMeshNetworkPolicy", "HeadscaleAutoApprover", "HeadscaleUser", "ClusterMesh", "ClusterMeshMember", "HeadscalePreAuthKey")
		reconciled := slices.Concat(dependents, objects.OfKind("Headscale"))
		reconciled.MarkUnobserved(t, env.Client)
		w.startManager()
		w.eventually(func(c *assert.CollectT) {
			require.NoError(c, w.Reread(p.set))
			assert.Equal(c, agentImage, p.set.Spec.Template.Spec.Containers[1].Image)
		})
		p.restart()
		for name, workload := range workloads {
			w.checkGuardsComeFirst(name, workload)
		}
		reconciled.AwaitReady(t, env.Client)
		w.awaitQuiet()

		t.Log("only what holds the agent's image or the certificate has changed")
		assert.Zero(t, w.wire.writes.Load(), "writes to Headscale")
		slices.DeleteFunc(slices.Clone(objects), func(obj *unstructured.Unstructured) bool {
			return obj.GetKind() == "StatefulSet" || obj.GetName() == h.Spec.Server.TLSSecretRef.Name
		}).AssertKept(t, env.Client)
		for name, workload := range workloads {
			w.assertMemberKept(recording.Workloads[name], workload)
		}

		t.Log("deletion leaves nothing in Headscale or in the members")
		dependents.Delete(t, env.Client)
		// A member leaves once its guards have cleaned up, and once CoreDNS has rolled out without the mesh's settings.
		// Nothing would say so here.
		w.eventually(func(c *assert.CollectT) {
			for _, workload := range workloads {
				coreDNS := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "coredns"}}
				require.NoError(c, testenv.Reread(t.Context(), workload.Client, coreDNS))
				coreDNS.Status.ObservedGeneration = coreDNS.Generation
				require.NoError(c, workload.Client.Status().Update(t.Context(), coreDNS))
				playGuards(t.Context(), c, workload)
			}
			assert.Empty(c, w.list(meshv1.GroupVersion.WithKind("ClusterMeshMember")))
		})
		dependents.AwaitGone(t, env.Client)
		nodes, err = api.Nodes(t.Context())
		require.NoError(t, err)
		assert.Empty(t, nodes)
		assert.Empty(t, valid(t, w, headscale.PreAuthKeys{Client: api}))
		for _, obj := range objects.OfKind("HeadscaleUser") {
			user, err := api.FindUser(t.Context(), released.As[meshv1.HeadscaleUser](t, obj).Spec.Username)
			require.NoError(t, err)
			assert.Nil(t, user)
		}
		for name, workload := range workloads {
			recording.Workloads[name].OfKind("DaemonSet", "Secret", "ClusterRole", "ClusterRoleBinding", "NetworkPolicy").AwaitGone(t, workload.Client)
			assertGuardsRemoved(t, workload)
		}
		w.Delete(h)
		w.AwaitGone(h)
	})
}

func (w *world) assertMemberKept(stored released.Objects, workload *testenv.Env) {
	w.Helper()
	slices.DeleteFunc(slices.Clone(stored), func(obj *unstructured.Unstructured) bool {
		return obj.GetKind() == "DaemonSet" || obj.GetKind() == "Secret"
	}).AssertKept(w.T, workload.Client)
	was, err := agentconfig.FromSecret(released.As[corev1.Secret](w.T, stored.OfKind("Secret")[0]))
	require.NoError(w, err)
	is := w.awaitAgentConfig(workload, func(*assert.CollectT, agentconfig.Config) {})
	was.CA = is.CA
	assert.Equal(w, was, is)
}

// renewCertificate replaces a Headscale's certificate, as the recorded one runs out, and gives the world a wire
// that speaks TLS with it. It returns a transport that reaches the server itself.
func (w *world) renewCertificate(h *meshv1.Headscale) *http.Transport {
	host, _ := server.Address(h)
	secret := &corev1.Secret{ObjectMeta: w.meta(h.Spec.Server.TLSSecretRef.Name)}
	w.Edit(secret, func() { secret.Data = selfSigned(w.T, host) })
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(w, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(secret.Data[corev1.TLSCertKey])
	direct := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: host}}

	w.wire = &wire{backend: headscaletest.NewAddress()}
	w.wire.connected.Store(true)
	w.wire.proxy = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "https", w.wire.backend },
		Transport:      direct,
		ModifyResponse: w.wire.observe,
		ErrorLog:       log.New(io.Discard, "", 0),
	})
	w.wire.proxy.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	w.wire.proxy.StartTLS()
	w.Cleanup(w.wire.proxy.Close)
	return direct
}

// restorePod runs a Headscale's pod on a database that is made from a dump.
func (w *world) restorePod(h *meshv1.Headscale, dump string) *pod {
	p := &pod{w: w, set: &appsv1.StatefulSet{ObjectMeta: w.meta(h.Name)}, dir: w.shortTempDir(), kill: func() {}}
	w.Cleanup(func() { p.kill() })
	data := filepath.Join(p.dir, "data")
	require.NoError(w, os.Mkdir(data, 0o700))
	const program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())"
	python := exec.CommandContext(w.Context(), "/usr/bin/python3", "-c", program, filepath.Join(data, "db.sqlite"))
	python.Stdin = strings.NewReader(dump)
	out, err := python.CombinedOutput()
	require.NoError(w, err, "%s", out)
	p.restart()
	return p
}
