//go:build bench

package fleet

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
	"github.com/werft-capi/werft/test/bench/hollow"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestManyClusters(t *testing.T) {
	const machinesEach = 10
	count := max(1, frame.Size(t, 1000)/machinesEach)
	w := newWorld(t, hollow.Options{})
	w.separateNodes()
	phase := w.measure()
	clusters := make([]*cluster, count)
	for i := range clusters {
		clusters[i] = w.apply(plainTemplate, fmt.Sprintf("cluster-%03d", i), hetznersim.DefaultProject)
	}
	w.awaitClusters(count)
	token := w.issueToken()
	for _, c := range clusters {
		c.populate(machinesEach, token)
	}
	frame.Await(t, patience, "Machines with a Node", count*machinesEach, w.machines.counter(provisioned))
	w.poll("load balancers with a target", count, func() (targets int) {
		for _, lb := range w.project().LoadBalancers {
			targets += len(lb.Targets)
		}
		return targets
	})
	w.awaitQuiet()
	requests := phase.requests()
	t.Logf("CPU times: %v", phase.cpuUsed())
	frame.Report(t,
		figure.Number("Clusters of 10 machines and a load balancer", count),
		figure.Number("Cloud requests per cluster created", each(requests.Total(), count)),
		refusals("creating", requests),
	)
	w.measureRestart(figure.Bound{})
	w.measureIdle(figure.AtMost(360))
	w.measureDrift()
}

func (w *world) issueToken() string {
	w.t.Helper()
	id, secret := "shared", strings.ToLower(rand.Text()[:16])
	require.NoError(w.t, w.workload.Client.Create(w.t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true",
			"auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
		},
	}))
	return id + "." + secret
}

const joinData = `#cloud-config
write_files:
  - path: /run/kubeadm/kubeadm-join-config.yaml
    content: |
      discovery: {bootstrapToken: {token: %s}}
      nodeRegistration: {kubeletExtraArgs: [{name: cloud-provider, value: external}, {name: node-labels, value: cluster=%s}]}
`

// populate adds a control plane machine and workers that share ready-made bootstrap data. That asks the same of
// Hetzner as a MachineDeployment would, and far less of the API server.
func (c *cluster) populate(machines int, token string) {
	c.t.Helper()
	data := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: c.name + "-join"}, StringData: map[string]string{"value": fmt.Sprintf(joinData, token, c.name)}}
	c.create(data)
	for i := range machines {
		c.addMachine(c.machineMeta(fmt.Sprintf("%s-%d", c.name, i), i == 0), clusterv1.Bootstrap{DataSecretName: &data.Name})
	}
}

// separateNodes shows each cluster only its own Nodes, by a proxy that adds a selector to their lists and
// watches. Otherwise each manager would cache every Node once for each cluster.
func (w *world) separateNodes() {
	w.t.Helper()
	target, err := url.Parse(w.workload.Config.Host)
	require.NoError(w.t, err)
	transport, err := rest.TransportFor(w.workload.Config)
	require.NoError(w.t, err)
	password := rand.Text()
	clusterOf := func(r *http.Request) (string, bool) {
		return strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "+password)
	}
	proxy := &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Authorization")
		if cluster, _ := clusterOf(r.In); r.In.URL.Path == "/api/v1/nodes" {
			query := r.Out.URL.Query()
			query.Set("labelSelector", "cluster="+cluster)
			r.Out.URL.RawQuery = query.Encode()
		}
	}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if _, known := clusterOf(r); !known {
			http.Error(rw, "unknown token", http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(rw, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	w.t.Cleanup(func() {
		_ = server.Config.Close() // Close alone would wait for the managers' watches.
		server.Close()
	})

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	w.kubeconfig = func(cluster string) []byte {
		config, err := clientcmd.Write(api.Config{
			Clusters:       map[string]*api.Cluster{cluster: {Server: server.URL, CertificateAuthorityData: authority}},
			AuthInfos:      map[string]*api.AuthInfo{cluster: {Token: password + cluster}},
			Contexts:       map[string]*api.Context{cluster: {Cluster: cluster, AuthInfo: cluster}},
			CurrentContext: cluster,
		})
		require.NoError(w.t, err)
		return config
	}
}
