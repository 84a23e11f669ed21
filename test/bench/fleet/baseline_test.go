//go:build bench

package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/bench/hollow"
	"github.com/werft-capi/werft/test/hetznersim"
)

var infrastructureProvisioned = client.RawPatch(types.MergePatchType, []byte(`{"status":{"initialization":{"provisioned":true}}}`))

// timeBaseline returns how long Cluster API takes for a plain fleet if its providers do the least that the contracts
// allow. Werft's managers and webhooks do not run.
func timeBaseline(t *testing.T, size int) time.Duration {
	t.Helper()
	w := startClusterAPI(t)
	providers := &standIns{world: w, configured: map[string]bool{}, ordered: map[string]bool{}}
	t.Cleanup(providers.running.Wait)
	w.machines = watchMachines(t, w.management, onChange(providers.see))

	c := w.apply(plainTemplate, "fleet", hetznersim.DefaultProject)
	hetzner := &infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: c.name}}
	require.NoError(t, w.management.Client.Patch(t.Context(), hetzner, mergePatch(`{"spec":{"controlPlaneEndpoint":{"host":%q}}}`, "127.0.0.1")))
	require.NoError(t, w.management.Client.Status().Patch(t.Context(), hetzner, infrastructureProvisioned))
	w.awaitClusters(1)

	cpu, writes := w.core.Usage(t).CPU, w.core.APIWrites(t)
	took := c.timeCreation(size)
	t.Logf("per machine, Cluster API took %s of CPU and %.1f writes", (w.core.Usage(t).CPU-cpu)/time.Duration(size), each(w.core.APIWrites(t)-writes, size))
	return took
}

// standIns play both providers. They act on the scenario's watch of Machines, so they read nothing, and each machine
// has goroutines of its own, so none waits for another.
type standIns struct {
	*world
	running sync.WaitGroup
	lastID  atomic.Int64
	// configured and ordered hold the names of the Machines that have come that far.
	configured, ordered map[string]bool
}

func (s *standIns) see(m *clusterv1.Machine) {
	once := func(done map[string]bool, step func(context.Context, *clusterv1.Machine) error) {
		if done[m.Name] {
			return
		}
		done[m.Name] = true
		s.running.Go(func() {
			if err := step(s.t.Context(), m); err != nil && s.t.Context().Err() == nil {
				s.t.Errorf("standing in for a provider of Machine %s: %v", m.Name, err)
			}
		})
	}
	once(s.configured, s.configure)
	if m.Spec.Bootstrap.DataSecretName != nil {
		once(s.ordered, s.provision)
	}
}

// configure names a data Secret. Nothing reads that, so it is not created.
func (s *standIns) configure(ctx context.Context, m *clusterv1.Machine) error {
	config := &bootstrapv1.KubeadmConfig{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: m.Spec.Bootstrap.ConfigRef.Name}}
	return s.management.Client.Status().Patch(ctx, config, mergePatch(`{"status":{"dataSecretName":%q,"initialization":{"dataSecretCreated":true}}}`, config.Name))
}

// provision waits as long as a simulated server needs, and then reports it and registers its Node.
func (s *standIns) provision(ctx context.Context, m *clusterv1.Machine) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(hetznerPace.CreateServer + hetznerPace.StartServer):
	}
	providerID := fmt.Sprint("hcloud://", s.lastID.Add(1))
	server := &infrav1.HCloudMachine{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: m.Spec.InfrastructureRef.Name}}
	return errors.Join(
		s.workload.Client.Create(ctx, &corev1.Node{ObjectMeta: named(m.Name), Spec: corev1.NodeSpec{ProviderID: providerID}, Status: hollow.Status(m.Spec.Version, corev1.ConditionTrue)}),
		s.management.Client.Patch(ctx, server, mergePatch(`{"spec":{"providerID":%q}}`, providerID)),
		s.management.Client.Status().Patch(ctx, server, infrastructureProvisioned),
	)
}
