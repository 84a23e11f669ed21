package testenv_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/werft-capi/werft/test/testenv"
)

var env *testenv.Env

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(m, &env, testenv.Options{CRDPaths: []string{"test/testenv/testdata"}}))
}

func TestInstallsTheCallersCRDs(t *testing.T) {
	_, err := env.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: "example.com", Kind: "Widget"})
	assert.NoError(t, err)
}

func TestControlPlaneCRDNamesItsContract(t *testing.T) {
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Name: "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io"}, &crd))
	assert.Equal(t, "v1beta2", crd.Labels["cluster.x-k8s.io/v1beta2"])
}

func TestClusterCacheReachesTheWorkloadCluster(t *testing.T) {
	ctx := t.Context()
	workload := testenv.New(t, testenv.Options{SkipClusterAPICRDs: true})
	onlyInWorkload := workload.Namespace(t)

	cluster := &clusterv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace(t), Name: "demo"},
		Spec:       clusterv1.ClusterSpec{Paused: new(false)},
	}
	require.NoError(t, env.Client.Create(ctx, cluster))
	env.WriteKubeconfig(t, cluster, workload)
	cluster.Status.Initialization.InfrastructureProvisioned = new(true)
	require.NoError(t, env.Client.Status().Update(ctx, cluster))

	mgr, err := manager.New(env.Config, env.ManagerOptions())
	require.NoError(t, err)
	clusters, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: env.Client,
		Client:       clustercache.ClientOptions{UserAgent: "test"},
	}, controller.Options{})
	require.NoError(t, err)
	testenv.RunManager(t, mgr)

	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		remote, err := clusters.GetUncachedClient(ctx, client.ObjectKeyFromObject(cluster))
		require.NoError(c, err)
		assert.NoError(c, remote.Get(ctx, client.ObjectKey{Name: onlyInWorkload}, &corev1.Namespace{}))
	}, 3*time.Minute, 50*time.Millisecond)
}
