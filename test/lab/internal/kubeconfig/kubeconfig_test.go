package kubeconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

func TestLocalizeKeepsTheServersName(t *testing.T) {
	for server, want := range map[string][2]string{
		"https://198.18.0.2:6443": {"198.18.0.2:6443", "198.18.0.2"},
		"https://[2001:db8::1]":   {"[2001:db8::1]:443", "2001:db8::1"},
	} {
		local, err := Localize([]byte(`clusters: [{name: c, cluster: {server: "`+server+`"}}]`), func(address string) (string, error) {
			assert.Equal(t, want[0], address)
			return "127.0.0.1:4000", nil
		})
		require.NoError(t, err)
		config, err := clientcmd.Load(local)
		require.NoError(t, err)
		assert.Equal(t, "https://127.0.0.1:4000", config.Clusters["c"].Server)
		assert.Equal(t, want[1], config.Clusters["c"].TLSServerName)
	}
}

func TestTheOldestClusterOfANameGetsTheShortFile(t *testing.T) {
	secret := func(namespace, name string, created int64) corev1.Secret {
		return corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: name, CreationTimestamp: metav1.Unix(created, 0), Labels: map[string]string{clusterv1.ClusterNameLabel: "demo"},
			},
			Data: map[string][]byte{"value": []byte(namespace)},
		}
	}
	assert.Equal(t,
		map[string][]byte{"demo.kubeconfig": []byte("old"), "demo_new.kubeconfig": []byte("new")},
		Files([]corev1.Secret{secret("new", "demo-kubeconfig", 3), secret("old", "demo-ca", 1), secret("old", "demo-kubeconfig", 2)}))
}
