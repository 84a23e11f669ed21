package baremetal_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/caph/baremetal"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestStateThatCAPHLeftDecidesTheRecord(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, infrav1.AddToScheme(scheme))
	for left, want := range map[string]infrav1.HostState{
		"": infrav1.HostAvailable, "provisioned": infrav1.HostProvisioned, "registering": infrav1.HostNeedsReview, "image-installing": infrav1.HostNeedsReview,
	} {
		t.Run(cmp.Or(left, "idle"), func(t *testing.T) {
			host := &infrav1.HetznerBareMetalHost{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "host"}}
			host.Spec.ConsumerRef = hostrecord.ConsumerRef(host, "worker")
			host.Spec.CAPHStatus = &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"provisioningState":%q}`, left)}
			api := fake.NewClientBuilder().WithScheme(scheme).Build()
			require.NoError(t, api.Create(t.Context(), host))
			record := hostrecord.NewStore(reconcile.Runner{Client: api, APIReader: api}, host)

			require.True(t, baremetal.AdoptingHost(host, record))
			require.NoError(t, baremetal.AdoptHost(t.Context(), events.NewFakeRecorder(1), host, record, hostrecord.Consumer{}))
			assert.False(t, baremetal.AdoptingHost(host, record))
			assert.Equal(t, want, record.State)
			assert.Equal(t, want == infrav1.HostNeedsReview, baremetal.Unfinished(record))
			if want != infrav1.HostAvailable {
				assert.NotNil(t, record.Claim.System, "nothing is installed before a release")
			}
		})
	}
}
