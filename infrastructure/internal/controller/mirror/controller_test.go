package mirror

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/test/fakeapi"
)

func TestWhatTheWorkloadClusterHolds(t *testing.T) {
	const withLogin, withoutLogin = "api password robot-password robot-user token user", "api token"
	mirror := func(finalizers ...string) client.Object {
		meta := metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: conventionalName, Labels: map[string]string{mirrorLabel: "true"}, Finalizers: finalizers}
		return &corev1.Secret{ObjectMeta: meta, Data: entries{"robot-user": []byte("me")}}
	}
	usersOwn := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: conventionalName}, Data: entries{"own": nil}}
	host := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "host"}, Spec: corev1.NodeSpec{ProviderID: "hrobot://1"}}
	for name, test := range map[string]struct {
		skip            *bool
		hasHosts        bool
		workload        []client.Object
		keys            string
		reportsMirrored bool
	}{
		"nothing by default":                     {},
		"the token if asked":                     {skip: new(false), keys: withoutLogin, reportsMirrored: true},
		"the login too if there are hosts":       {skip: new(false), hasHosts: true, keys: withLogin, reportsMirrored: true},
		"an old mirror, without the login":       {workload: []client.Object{mirror()}, keys: withoutLogin, reportsMirrored: true},
		"the login while a host's Node exists":   {workload: []client.Object{mirror(), host}, keys: "api robot-user token", reportsMirrored: true},
		"a user's Secret as it was":              {workload: []client.Object{usersOwn}, keys: "own"},
		"no mirror once it is switched off":      {skip: new(true), workload: []client.Object{mirror()}},
		"a mirror that the cluster itself needs": {skip: new(true), workload: []client.Object{mirror(infrav1.SecretFinalizer)}, keys: "robot-user"},
	} {
		hetzner := &infrav1.HetznerCluster{ObjectMeta: fakeapi.Meta(fakeapi.ClusterName), Spec: infrav1.HetznerClusterSpec{
			InitializeNodes: true, SkipCreatingHetznerSecretInWorkloadCluster: test.skip,
			HetznerSecretRef: infrav1.HetznerSecretRef{Name: conventionalName, Key: infrav1.HetznerSecretKeyRef{HCloudToken: "api", HetznerRobotUser: "user", HetznerRobotPassword: "password"}},
		}}
		hetzner.Status.Initialization.Provisioned = new(true)
		source := &corev1.Secret{ObjectMeta: fakeapi.Meta(conventionalName), Data: entries{"api": []byte(strings.Repeat("a", 64)), "user": []byte("me"), "password": []byte("secret")}}
		api, workload := fakeapi.New(fakeapi.Cluster(), hetzner, source), fakeapi.New(test.workload...)
		if test.hasHosts {
			require.NoError(t, api.Create(t.Context(), &infrav1.HetznerBareMetalMachine{ObjectMeta: fakeapi.Meta("metal")}))
		}
		r := Reconciler{
			Runner: fakeapi.Runner(api, nil), Workloads: clustercache.NewFakeClusterCache(workload, client.ObjectKeyFromObject(hetzner)),
			Projects: access.Projects{Client: api, Secrets: credentials.NewStore(api, api), Pool: hcloud.NewPool(hcloud.Options{})},
		}
		result, err := r.Reconcile(t.Context(), hetzner)
		require.NoError(t, err, name)
		assert.Equal(t, test.reportsMirrored, conditions.IsTrue(hetzner, infrav1.WorkloadSecretsReadyCondition), name)
		assert.Equal(t, test.reportsMirrored, result.RequeueAfter > 0, name)

		var secret corev1.Secret
		require.NoError(t, client.IgnoreNotFound(workload.Get(t.Context(), client.ObjectKeyFromObject(usersOwn), &secret)))
		assert.Equal(t, test.keys, strings.Join(slices.Sorted(maps.Keys(secret.Data)), " "), name)
	}
}
