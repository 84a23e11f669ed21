package machinetemplate

import (
	"context"
	"fmt"
	"strings"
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
	"github.com/werft-capi/werft/infrastructure/internal/nodesetup"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
	"github.com/werft-capi/werft/test/hetznersim"
)

func describe(capacity corev1.ResourceList, info infrav1.NodeInfo) string {
	return fmt.Sprintf("%s %s %s %s %s/%s", capacity.Cpu(), capacity.Memory(), capacity.StorageEphemeral(), capacity.Pods(), info.OperatingSystem, info.Architecture)
}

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
	r := CloudReconciler{Runner: fakeapi.Runner(api, nil), Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, api), Pool: pool}}
	// await reconciles a new template until it gives a reason, and is tried again or not.
	await := func(reason string, retried bool, types ...string) *infrav1.HCloudMachineTemplate {
		template := &infrav1.HCloudMachineTemplate{ObjectMeta: fakeapi.Meta(strings.Join(types, "-"))}
		template.Spec.Template.Spec.Type, template.Spec.Template.Spec.FallbackTypes = types[0], types[1:]
		require.NoError(t, api.Create(ctx, template))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			result, err := r.Reconcile(ctx, template)
			require.NoError(c, err)
			assert.Equal(c, reason, conditions.GetReason(template, infrav1.CapacityKnownCondition))
			assert.Equal(c, retried, result.RequeueAfter > 0)
		}, time.Minute, 10*time.Millisecond)
		return template
	}

	assert.Empty(t, await(infrav1.SecretNotFoundReason, true, "cpx22").Status.Capacity)
	require.NoError(t, api.Create(ctx, &corev1.Secret{ObjectMeta: fakeapi.Meta("hetzner"), Data: map[string][]byte{"token": []byte(hetznersim.DefaultToken)}}))
	status := await(clusterv1.ReadyReason, false, "cax11").Status
	assert.Equal(t, "2 4Gi 32615Mi 110 linux/arm64", describe(status.Capacity, status.NodeInfo))
	await(infrav1.ServerTypeNotFoundReason, false, "none")
	assert.Empty(t, await(infrav1.InvalidConfigurationReason, false, "cpx22", "cax11").Status.Capacity)

	// cpx32 has 4 CPUs, 8 GiB and 160 GB, ccx13 has 2, 8 and 80, and cx23 has 2, 4 and 40.
	status = await(clusterv1.ReadyReason, false, "none", "cpx32", "ccx13").Status
	assert.Equal(t, "2 8Gi 65231Mi 110 linux/amd64", describe(status.Capacity, status.NodeInfo))
	template := await(clusterv1.ReadyReason, false, "cpx32", "cx23")

	// From here on Hetzner is not asked.
	r.Projects = access.Projects{}
	hetzner.Spec.NodeSetup.Enabled = true
	require.NoError(t, api.Update(ctx, hetzner))
	_, err = r.Reconcile(ctx, template)
	require.NoError(t, err)
	reserved := nodesetup.Reserved(2, 3814*mebibyte) // What users report of such a server.
	assert.Equal(t, 2000-reserved.Cpu().MilliValue(), template.Status.Capacity.Cpu().MilliValue())
	allocatable := 3814*mebibyte - reserved.Memory().Value() - evictionMemory
	assert.LessOrEqual(t, template.Status.Capacity.Memory().Value(), allocatable)
	assert.InEpsilon(t, allocatable, template.Status.Capacity.Memory().Value(), 0.02)

	template.Spec.Template.ObjectMeta.Annotations = map[string]string{infrav1.SkipNodeSetupAnnotation: "true"}
	_, err = r.Reconcile(ctx, template)
	require.NoError(t, err)
	assert.Equal(t, "2 4Gi 32615Mi 110 linux/amd64", describe(template.Status.Capacity, template.Status.NodeInfo))
}
