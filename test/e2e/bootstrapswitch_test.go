//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	upstreamBootstrap = "kubeadm"
	werftBootstrap    = "werft-kubeadm"
)

// TestBootstrapSwitch follows "Switch from upstream's provider" in docs/bootstrap.md.
func TestBootstrapSwitch(t *testing.T) {
	require.NoError(t, env.OfferUpstreamBootstrap(t.Context()))
	t.Cleanup(func() { useBootstrapProvider(t, werftBootstrap) })
	useBootstrapProvider(t, upstreamBootstrap)

	c := generateCluster(t, clusterSpec{name: "switch", controlPlanes: 1})
	var first clusterv1.Machine
	var firstData string
	stage(t, "create with upstream's provider", func(t *testing.T) {
		c.apply(t)
		first = c.awaitMachines(t, 1, 0).controlPlanes[0]
		firstData = bootstrapData(t, first)
		require.NotContains(t, firstData, "bootstrap-failure", "upstream's provider should have made this")
	})

	stage(t, "switch", func(t *testing.T) {
		c.setPaused(t, true)
		useBootstrapProvider(t, werftBootstrap)
		c.setPaused(t, false)
	})

	stage(t, "scale up", func(t *testing.T) {
		edit(t, c, func(md *clusterv1.MachineDeployment) { md.Spec.Replicas = new(int32(1)) })
		c.apply(t)
		f := c.awaitMachines(t, 1, 1, func(m clusterv1.Machine) error {
			if !conditions.IsTrue(&m, clusterv1.MachineUpToDateCondition) {
				return fmt.Errorf("not up to date: %s", conditions.GetMessage(&m, clusterv1.MachineUpToDateCondition))
			}
			return nil
		})
		assert.Equal(t, first.UID, f.controlPlanes[0].UID, "no machine is replaced")
		assert.Equal(t, firstData, bootstrapData(t, first))

		worker := f.workers[0]
		assert.Contains(t, bootstrapData(t, worker), "bootstrap-failure", "our provider should have made this")
		markers := onNode(t, worker, "ls", "/run/cluster-api")
		assert.Contains(t, markers, "bootstrap-success.complete")
		assert.NotContains(t, markers, "bootstrap-failure")
		c.awaitTokenGone(t, worker)
		c.awaitGreen(t)
	})
}

// useBootstrapProvider makes name the only bootstrap provider, from whatever state a failure has left.
func useBootstrapProvider(t *testing.T, name string) {
	t.Helper()
	ctx := context.Background() // also runs as a cleanup
	var providers clusterctlv1.ProviderList
	require.NoError(t, env.Client.List(ctx, &providers))
	installed := false
	for _, provider := range providers.FilterByType(clusterctlv1.BootstrapProviderType) {
		if provider.ProviderName == name {
			installed = true
			continue
		}
		_, err := env.Clusterctl(ctx, nil, "delete", "--bootstrap", provider.ProviderName)
		require.NoError(t, err)
	}
	if !installed {
		_, err := env.Clusterctl(ctx, nil, "init", "--bootstrap", name, "--wait-providers")
		require.NoError(t, err)
	}
	await(t, "the webhooks of "+name, soon, func(ctx context.Context) error {
		if _, err := env.Kubectl(ctx, nil, "get", "kubeadmconfigs.v1beta1.bootstrap.cluster.x-k8s.io", "--all-namespaces"); err != nil {
			return err
		}
		probe := &bootstrapv1.KubeadmConfig{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"}}
		return env.Client.Create(ctx, probe, client.DryRunAll)
	})
}

func (c *cluster) setPaused(t *testing.T, paused bool) {
	t.Helper()
	_, err := env.Kubectl(t.Context(), nil, "patch", "cluster", c.Name, "--namespace", c.Namespace,
		"--type=merge", fmt.Sprintf(`--patch={"spec":{"paused":%t}}`, paused))
	require.NoError(t, err)
}

func bootstrapData(t *testing.T, m clusterv1.Machine) string {
	t.Helper()
	var data corev1.Secret
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: m.Namespace, Name: *m.Spec.Bootstrap.DataSecretName}, &data))
	return string(data.Data["value"])
}

// awaitTokenGone allows far less time than the token has to live, so expiry cannot pass for revocation.
func (c *cluster) awaitTokenGone(t *testing.T, m clusterv1.Machine) {
	t.Helper()
	var config bootstrapv1.KubeadmConfig
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: m.Namespace, Name: m.Spec.Bootstrap.ConfigRef.Name}, &config))
	id, _, found := strings.Cut(config.Spec.JoinConfiguration.Discovery.BootstrapToken.Token, ".")
	require.True(t, found, "the worker should have joined with a token")
	workload := c.workload(t).Client
	await(t, "the used token gone", soon, func(ctx context.Context) error {
		err := workload.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id}, &corev1.Secret{})
		if err == nil {
			return errors.New("it still exists")
		}
		return client.IgnoreNotFound(err)
	})
}
