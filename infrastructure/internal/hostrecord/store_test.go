package hostrecord_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/internal/reconcile"
)

// open returns the store of a host that a machine has just claimed.
func open(t *testing.T) (*hostrecord.Store, *infrav1.HetznerBareMetalHost, client.Client) {
	scheme := runtime.NewScheme()
	require.NoError(t, infrav1.AddToScheme(scheme))
	host := &infrav1.HetznerBareMetalHost{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "host", Annotations: map[string]string{"request": "1"}}}
	host.Spec.ConsumerRef = hostrecord.ConsumerRef(host, "worker")
	api := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(host).Build()
	require.NoError(t, api.Create(t.Context(), host))
	store := hostrecord.NewStore(reconcile.Runner{Client: api, APIReader: api}, host)
	store.BeginClaim(hostrecord.Consumer{})
	store.Enter(infrav1.HostPreparing)
	return store, host, api
}

func latest(t *testing.T, api client.Client) *infrav1.HetznerBareMetalHost {
	host, err := reconcile.Get(t.Context(), api, "a", "host", &infrav1.HetznerBareMetalHost{})
	require.NoError(t, err)
	return host
}

func TestSaveLeavesTheHostAtItsNewVersionAndWritesOnlyChanges(t *testing.T) {
	store, host, api := open(t)
	require.NoError(t, store.Save(t.Context()))
	saved := latest(t, api)
	assert.Equal(t, saved.ResourceVersion, host.ResourceVersion)
	assert.Equal(t, store.HostRecord, host.Status.Record)
	assert.Contains(t, saved.Finalizers, infrav1.HetznerBareMetalHostFinalizer)

	require.NoError(t, store.Save(t.Context()))
	assert.Equal(t, saved.ResourceVersion, latest(t, api).ResourceVersion)
}

func TestSaveOutlastsAnEditAndDoesNotShowItToTheCaller(t *testing.T) {
	store, host, api := open(t)
	version := host.ResourceVersion
	store.ConsumeAnnotation("request", "1")
	require.NoError(t, reconcile.Patch(t.Context(), api, latest(t, api), func(h *infrav1.HetznerBareMetalHost) { h.Annotations["request"] = "2" }))

	require.NoError(t, store.Save(t.Context()))
	assert.Contains(t, latest(t, api).Annotations, infrav1.RecordAnnotation)
	assert.Equal(t, "2", latest(t, api).Annotations["request"], "a renewed request stays")
	assert.Equal(t, version, host.ResourceVersion)
}

func TestSaveNeverOverwritesANewerRecord(t *testing.T) {
	store, _, api := open(t)
	other := hostrecord.NewStore(reconcile.Runner{Client: api, APIReader: api}, latest(t, api))
	other.State = infrav1.HostAvailable
	require.NoError(t, other.Save(t.Context()))
	assert.True(t, reconcile.IsStale(store.Save(t.Context())))
}
