package initlock

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/werft-capi/werft/internal/reconcile"
)

// The contents of a lock.
const (
	mine   = `{"machineName":"me","machineUID":"uid-me","dataSecretName":"me-config"}`
	others = `{"machineName":"other","machineUID":"uid-other","dataSecretName":"other-config"}`
	free   = ""
)

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID("uid-" + name)}
}

func cluster(initialized metav1.ConditionStatus) *clusterv1.Cluster {
	c := &clusterv1.Cluster{ObjectMeta: meta("demo")}
	c.Status.Conditions = []metav1.Condition{{Type: clusterv1.ClusterControlPlaneInitializedCondition, Status: initialized}}
	return c
}

func machine(name string) *clusterv1.Machine {
	m := &clusterv1.Machine{ObjectMeta: meta(name)}
	m.Labels = map[string]string{clusterv1.ClusterNameLabel: "demo", clusterv1.MachineControlPlaneLabel: ""}
	m.Spec.Bootstrap.ConfigRef.Name = name + "-config"
	return m
}

func secret(name string) *corev1.Secret { return &corev1.Secret{ObjectMeta: meta(name)} }

func newAPI(t *testing.T, lock string, objects ...client.Object) client.WithWatch {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	require.NoError(t, clusterv1.AddToScheme(scheme))
	if lock != free {
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: meta("demo-lock"), Data: map[string]string{holderKey: lock}})
	}
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).Build()
}

func content(t *testing.T, api client.Reader) string {
	var lock corev1.ConfigMap
	require.NoError(t, client.IgnoreNotFound(api.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "demo-lock"}, &lock)))
	return lock.Data[holderKey]
}

func assertDenied(t *testing.T, err error, message string) {
	t.Helper()
	assert.True(t, reconcile.HasReason(err, WaitingReason), "%v", err)
	assert.ErrorContains(t, err, message)
}

func TestLock(t *testing.T) {
	running := machine("other")
	running.Spec.Bootstrap.DataSecretName = new("other-config")
	for name, c := range map[string]struct {
		lock    string
		objects []client.Object
		denial  string
	}{
		"a free lock is taken":                  {lock: free},
		"the holder keeps it":                   {lock: mine, objects: []client.Object{secret("me-config")}},
		"the holder keeps it after a move":      {lock: `{"machineName":"me","machineUID":"earlier","dataSecretName":"me-config"}`},
		"the holder keeps upstream's":           {lock: `{"machineName":"me"}`},
		"it passes on from one that is gone":    {lock: others},
		"not while the holder exists":           {others, []client.Object{machine("other")}, "Waiting for Machine other"},
		"not while its data exists":             {others, []client.Object{secret("other-config")}, "delete Secret other-config"},
		"not while upstream's data exists":      {`{"machineName":"other"}`, []client.Object{secret("other")}, "delete Secret other"},
		"not while data for my old config does": {`{"machineName":"me","dataSecretName":"old"}`, []client.Object{secret("old")}, "delete Secret old"},
		"not in a restored cluster that runs":   {free, []client.Object{running}, "Waiting for Machine other"},
		"not if it is damaged":                  {"{", nil, "names no holder"},
	} {
		t.Run(name, func(t *testing.T) {
			api := newAPI(t, c.lock, append(c.objects, cluster("False"), machine("me"))...)
			err := (&Locker{Reader: api, Writer: api}).Lock(t.Context(), cluster("False"), machine("me"))
			if c.denial == "" {
				assert.NoError(t, err)
				assert.JSONEq(t, mine, content(t, api))
			} else {
				assertDenied(t, err, c.denial)
				assert.Equal(t, c.lock, content(t, api))
			}
		})
	}
}

func TestLockChecksItsArgumentsAgainstTheAPIServer(t *testing.T) {
	api := newAPI(t, free, cluster("True"), machine("me"))
	assertDenied(t, (&Locker{Reader: api, Writer: api}).Lock(t.Context(), cluster("False"), machine("me")), "has just been initialized")
	assert.Equal(t, free, content(t, api))

	api = newAPI(t, free, cluster("False"))
	assertDenied(t, (&Locker{Reader: api, Writer: api}).Lock(t.Context(), cluster("False"), machine("me")), "Machine me is being deleted")
}

func TestTheSlowerOfTwoMachinesIsDenied(t *testing.T) {
	for _, lock := range []string{free, `{"machineName":"gone"}`} {
		api := newAPI(t, lock, cluster("False"), machine("me"), machine("other"))
		// The list of peers is the last read before the write.
		overtaken := interceptor.NewClient(api, interceptor.Funcs{
			List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
				require.NoError(t, (&Locker{Reader: api, Writer: api}).Lock(ctx, cluster("False"), machine("other")))
				return api.List(ctx, list, opts...)
			},
		})
		assertDenied(t, (&Locker{Reader: overtaken, Writer: api}).Lock(t.Context(), cluster("False"), machine("me")), "another Machine")
		assert.JSONEq(t, others, content(t, api))
	}
}

func TestUnlock(t *testing.T) {
	for name, c := range map[string]struct {
		initialized   metav1.ConditionStatus
		before, after string
		objects       []client.Object
	}{
		"the holder frees it":            {"True", mine, free, nil},
		"anyone does if the holder left": {"True", others, free, nil},
		"a free lock stays free":         {"True", free, free, nil},
		"not before initialisation":      {"False", mine, mine, nil},
		"not while another holds it":     {"True", others, others, []client.Object{machine("other")}},
		"not if it is damaged":           {"True", "{", "{", nil},
	} {
		t.Run(name, func(t *testing.T) {
			api := newAPI(t, c.before, c.objects...)
			assert.NoError(t, (&Locker{Reader: api, Writer: api}).Unlock(t.Context(), cluster(c.initialized), machine("me")))
			assert.Equal(t, c.after, content(t, api))
		})
	}
}
