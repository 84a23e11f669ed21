package machinetemplate

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestCapacityIsFilledInOnceTheCredentialsAreThere(t *testing.T) {
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	defer sim.Close()
	pool := hcloud.NewPool(hcloud.Options{Endpoint: sim.CloudEndpoint(), Timing: hcloud.Timing{PollInterval: time.Millisecond}})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, pool.Start(ctx)) })
	defer running.Wait()
	defer stop()

	hetzner := &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta(fakeapi.ClusterName)}
	hetzner.Spec.HetznerSecretRef = infrav1.HetznerSecretRef{Name: "hetzner", Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}}
	api := fakeapi.Builder(fakeapi.Cluster(), hetzner).WithIndex(hetzner, access.OwnerIndex, func(client.Object) []string { return nil }).Build()
	r := Reconciler{Runner: fakeapi.Runner(api, nil), Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, api), Pool: pool}}
	// await reconciles a new template until it gives a reason, and is tried again or not.
	await := func(serverType, reason string, retried bool) infrav1.HCloudMachineTemplateStatus {
		template := &infrav1.HCloudMachineTemplate{ObjectMeta: fakeapi.Meta(serverType)}
		template.Spec.Template.Spec.Type = serverType
		require.NoError(t, api.Create(ctx, template))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			result, err := r.Reconcile(ctx, template)
			require.NoError(c, err)
			assert.Equal(c, reason, conditions.GetReason(template, infrav1.CapacityKnownCondition))
			assert.Equal(c, retried, result.RequeueAfter > 0)
		}, time.Minute, 10*time.Millisecond)
		return template.Status
	}

	assert.Empty(t, await("cpx22", infrav1.SecretNotFoundReason, true).Capacity)
	require.NoError(t, api.Create(ctx, &corev1.Secret{ObjectMeta: fakeapi.Meta("hetzner"), Data: map[string][]byte{"token": []byte(hetznersim.DefaultToken)}}))
	status := await("cax11", clusterv1.ReadyReason, false)
	assert.Equal(t, []string{"2", "4Gi", "arm64"}, []string{status.Capacity.Cpu().String(), status.Capacity.Memory().String(), status.NodeInfo.Architecture})
	await("none", infrav1.ServerTypeNotFoundReason, false)
}
