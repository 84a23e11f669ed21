// Package kubeconfig makes the kubeconfigs of clusters in the lab usable from the host.
package kubeconfig

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Localize points a kubeconfig at the address that forward gives for its server. The server's
// certificate is still verified, under the original name.
func Localize(data []byte, forward func(address string) (string, error)) ([]byte, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, fmt.Errorf("reading a kubeconfig: %w", err)
	}
	for _, cluster := range config.Clusters {
		server, err := url.Parse(cluster.Server)
		if err != nil {
			return nil, err
		}
		cluster.TLSServerName = server.Hostname()
		if server.Host, err = forward(net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))); err != nil {
			return nil, err
		}
		cluster.Server = server.String()
	}
	return clientcmd.Write(*config)
}

// Suffix ends the name of each workload cluster's file.
const Suffix = ".kubeconfig"

// Files picks the clusters' kubeconfigs from among Secrets and names a file for each. Of several
// clusters of one name, all but the oldest also carry their namespace.
func Files(secrets []corev1.Secret) map[string][]byte {
	secrets = slices.SortedFunc(slices.Values(secrets), func(a, b corev1.Secret) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace))
	})
	files := map[string][]byte{}
	for _, secret := range secrets {
		name := secret.Labels[clusterv1.ClusterNameLabel]
		if secret.Name != name+"-kubeconfig" {
			continue
		}
		if _, taken := files[name+Suffix]; taken {
			name += "_" + secret.Namespace
		}
		files[name+Suffix] = secret.Data["value"]
	}
	return files
}
