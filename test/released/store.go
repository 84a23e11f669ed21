package released

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/werft-capi/werft/test/testenv"
)

// For returns the objects that a provider of an API group meets: its own, Kubernetes' and Cluster API's.
func (o Objects) For(group string) Objects {
	return slices.DeleteFunc(slices.Clone(o), func(obj *unstructured.Unstructured) bool {
		its := obj.GroupVersionKind().Group
		return strings.HasSuffix(its, "."+clusterv1.GroupVersion.Group) && its != group && !strings.HasPrefix(its, "controlplane.")
	})
}

// Store writes the objects straight into the API server's etcd. That is where an upgrade finds them, with their
// UID, generation and status. It checks that today's schemas and Go types keep each whole and add nothing, and
// that admission would take it again, as in a restore.
func (o Objects) Store(tb testing.TB, env *testenv.Env) {
	tb.Helper()
	for _, obj := range o {
		put(tb, env, obj)
	}
	for _, obj := range o {
		now := current(tb, env.Client, obj)
		now.SetResourceVersion("")
		assert.Equal(tb, obj.Object, now.Object, "%s as the API server reads it", describe(obj))
		if !isCustom(obj) {
			continue
		}
		if typed, err := env.Scheme.New(obj.GroupVersionKind()); err == nil {
			assert.NoError(tb, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(obj.Object, typed, true), describe(obj))
		}
		err := env.Client.Create(tb.Context(), now, client.DryRunAll)
		assert.True(tb, apierrors.IsAlreadyExists(err), "%s is refused: %v", describe(obj), err)
	}
}

func isCustom(obj *unstructured.Unstructured) bool {
	return strings.HasSuffix(obj.GroupVersionKind().Group, ".x-k8s.io")
}

// put uses etcd's HTTP gateway. The API server reads JSON for every kind.
func put(tb testing.TB, env *testenv.Env, obj *unstructured.Unstructured) {
	tb.Helper()
	kind := obj.GroupVersionKind()
	mapping, err := env.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	require.NoError(tb, err, describe(obj))
	prefix := mapping.Resource.Resource
	switch {
	case isCustom(obj):
		prefix = path.Join(kind.Group, prefix)
	case prefix == "nodes":
		prefix = "minions"
	case prefix == "services":
		prefix = "services/specs"
	}
	value, err := obj.MarshalJSON()
	require.NoError(tb, err)
	body, err := json.Marshal(struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}{[]byte(path.Join("/registry", prefix, obj.GetNamespace(), obj.GetName())), value})
	require.NoError(tb, err)

	request, err := http.NewRequestWithContext(tb.Context(), http.MethodPost, env.ControlPlane.Etcd.URL.JoinPath("v3/kv/put").String(), bytes.NewReader(body))
	require.NoError(tb, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(tb, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(tb, err)
	require.Equal(tb, http.StatusOK, response.StatusCode, "%s", reply)
}

// Connect makes workload the API server of a stored Cluster.
func Connect(tb testing.TB, management *testenv.Env, cluster *unstructured.Unstructured, workload *testenv.Env) {
	tb.Helper()
	secret := &corev1.Secret{}
	secret.Namespace, secret.Name = cluster.GetNamespace(), cluster.GetName()+"-kubeconfig"
	require.NoError(tb, client.IgnoreNotFound(management.Client.Delete(tb.Context(), secret)))
	management.WriteKubeconfig(tb, As[clusterv1.Cluster](tb, cluster), workload)
}

// StartWorkload starts an API server with what a stored Cluster held, and connects the Cluster to it.
func (r *Recording) StartWorkload(tb testing.TB, management *testenv.Env, cluster *unstructured.Unstructured) *testenv.Env {
	tb.Helper()
	workload := testenv.New(tb, testenv.Options{SkipClusterAPICRDs: true})
	require.NotEmpty(tb, r.Workloads[cluster.GetName()])
	r.Workloads[cluster.GetName()].Store(tb, workload)
	Connect(tb, management, cluster, workload)
	return workload
}

// As converts an object to its Go type.
func As[T any](tb testing.TB, obj *unstructured.Unstructured) *T {
	tb.Helper()
	typed := new(T)
	require.NoError(tb, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed))
	return typed
}
