package access

import (
	"errors"
	"sync"
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

const ownerID = "owner"

// fixture is a management cluster and a Hetzner project. Its clock stands still, so only the first round of reads runs.
type fixture struct {
	Projects
	t       *testing.T
	sim     *hetznersim.Simulator
	console *hcloudgo.Client
}

func newCluster(name string, stored infrav1.Record) *infrav1.HetznerCluster {
	cluster := &infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	cluster.Spec.HetznerSecretRef = infrav1.HetznerSecretRef{Name: "hetzner", Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}}
	cluster.Status.Record = stored
	return cluster
}

func firewallIDs(cluster *infrav1.HetznerCluster, _ infrav1.Record) (ids []int64) {
	for _, firewall := range cluster.Status.HCloudFirewalls {
		ids = append(ids, firewall.ID)
	}
	return ids
}

func newFixture(t *testing.T, token string, objects ...client.Object) *fixture {
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), infrav1.AddToScheme(scheme)))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "hetzner"}, Data: map[string][]byte{"token": []byte(token)}}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(append(objects, secret)...).
		WithIndex(&infrav1.HetznerCluster{}, OwnerIndex, func(obj client.Object) []string {
			cluster, _ := obj.(*infrav1.HetznerCluster)
			return []string{record.Of(cluster).OwnerID}
		}).Build()
	pool := hcloud.NewPool(hcloud.Options{Endpoint: sim.CloudEndpoint(), Clock: clocktesting.NewFakeClock(time.Now())})
	t.Cleanup(func() { assert.NoError(t, pool.Start(t.Context())) }) // The context has ended, so this stops the projects.
	return &fixture{
		Projects: Projects{Client: c, Secrets: credentials.NewStore(c, c), Pool: pool, KnownIDs: map[hcloud.Kind]KnownIDs{hcloud.KindFirewall: firewallIDs}}, t: t, sim: sim,
		console: hcloudgo.NewClient(hcloudgo.WithEndpoint(sim.CloudEndpoint()), hcloudgo.WithToken(sim.ConsoleToken(hetznersim.DefaultProject))),
	}
}

// read has the project of a token read once, and waits for that.
func (f *fixture) read(token string) {
	changed := make(chan struct{})
	done := sync.OnceFunc(func() { close(changed) })
	f.Pool.Subscribe(func(hcloud.Change) { done() })
	f.Pool.Acquire("test", token)
	<-changed
}

func (f *fixture) fault(route string, effect hetznersim.Effect) {
	_, err := f.sim.Inject(hetznersim.Fault{Filter: hetznersim.Filter{Route: route}, Times: hetznersim.Always, Effect: effect})
	require.NoError(f.t, err)
}

func (f *fixture) addFirewall() int64 {
	result, _, err := f.console.Firewall.Create(f.t.Context(), hcloudgo.FirewallCreateOpts{Name: "ssh", Labels: map[string]string{infrav1.OwnerLabel: ownerID}})
	require.NoError(f.t, err)
	return result.Firewall.ID
}

func reasonOf(err error) string {
	condition, _ := reconcile.ConditionFor(reconcile.Result{}, err)
	return condition.Reason
}

var (
	unavailable = hetznersim.Effect{Error: "unavailable"}
	emptyList   = hetznersim.Effect{EmptyList: true}
)

func TestOnlyTheKindsThatAreAskedForHaveToWork(t *testing.T) {
	f := newFixture(t, hetznersim.DefaultToken)
	f.fault("GET /placement_groups", unavailable)
	f.read(hetznersim.DefaultToken)
	cluster := newCluster("demo", infrav1.Record{OwnerID: ownerID})

	_, err := f.Open(t.Context(), cluster, hcloud.KindServer, hcloud.KindPlacementGroup)
	assert.Error(t, err)
	project, err := f.Open(t.Context(), cluster, hcloud.KindServer)
	require.NoError(t, err)
	assert.NoError(t, project.Require(hcloud.KindNetwork))
	assert.Error(t, project.Require(project.Kinds()...))
	assert.Error(t, project.RequireListed())
	_, err = project.HasResources(ownerID)
	assert.Error(t, err)
}

func TestNewToken(t *testing.T) {
	for name, tc := range map[string]struct {
		exists, inStatus bool
		faults           map[string]hetznersim.Effect
		want             string
	}{
		"is accepted if it shows a resource": {exists: true, want: "Ready"},
		"is accepted on a resource while another kind fails": {
			exists: true, faults: map[string]hetznersim.Effect{"GET /networks": unavailable}, want: "Ready",
		},
		"is accepted on a resource that only a direct read finds": {
			exists: true, inStatus: true, faults: map[string]hetznersim.Effect{"GET /firewalls": emptyList}, want: "Ready",
		},
		"is another project's if it shows nothing": {want: infrav1.WrongProjectReason},
		"is not judged while a kind has never been listed": {
			exists: true, faults: map[string]hetznersim.Effect{"GET /firewalls": unavailable}, want: infrav1.WaitingForHetznerReason,
		},
		"is not judged while an ID in status cannot be read": {
			exists: true, inStatus: true, faults: map[string]hetznersim.Effect{"GET /firewalls": emptyList, "GET /firewalls/{id}": unavailable},
			want: infrav1.HetznerUnreachableReason,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, hetznersim.DefaultToken)
			cluster := newCluster("demo", infrav1.Record{OwnerID: ownerID, TokenDigest: "earlier"})
			if tc.exists {
				if id := f.addFirewall(); tc.inStatus {
					cluster.Status.HCloudFirewalls = []infrav1.FirewallStatus{{ID: id}}
				}
			}
			for route, effect := range tc.faults {
				f.fault(route, effect)
			}
			f.read(hetznersim.DefaultToken)
			_, err := f.Open(t.Context(), cluster, hcloud.KindServer)
			assert.Equal(t, tc.want, reasonOf(err))
		})
	}
}

func TestRejectedTokenNamesItsSecretWhateverTheKinds(t *testing.T) {
	f := newFixture(t, "revoked")
	f.read("revoked")
	_, err := f.Open(t.Context(), newCluster("demo", infrav1.Record{}))
	assert.Equal(t, infrav1.TokenRejectedReason, reasonOf(err))
	assert.ErrorContains(t, err, `Secret "hetzner"`)
}

func TestCopyOfAClusterYieldsToTheOriginal(t *testing.T) {
	original, duplicate := newCluster("original", infrav1.Record{OwnerID: ownerID}), newCluster("copy", infrav1.Record{})
	duplicate.Annotations = map[string]string{infrav1.RecordAnnotation: `{"ownerID":"owner"}`}
	f := newFixture(t, hetznersim.DefaultToken, original, duplicate)
	f.read(hetznersim.DefaultToken)

	_, err := f.Open(t.Context(), original)
	assert.NoError(t, err)
	_, err = f.Open(t.Context(), duplicate)
	assert.Equal(t, infrav1.OwnershipConflictReason, reasonOf(err))
}

func TestAnnotationChoosesTheOwnerIDUntilThereAreResources(t *testing.T) {
	cluster := newCluster("demo", infrav1.Record{})
	cluster.Annotations = map[string]string{infrav1.OwnerIDAnnotation: "chosenbyauser"}
	assert.Equal(t, "chosenbyauser", OwnerID(cluster, infrav1.Record{OwnerID: ownerID}))
	assert.Equal(t, ownerID, OwnerID(cluster, infrav1.Record{OwnerID: ownerID, TokenDigest: "digest"}))
}

func TestAbandonIsOfferedOnlyForALastingWait(t *testing.T) {
	cluster := newCluster("demo", infrav1.Record{})
	assert.NoError(t, OfferAbandon(cluster, nil))
	assert.EqualError(t, OfferAbandon(cluster, &reconcile.WaitError{Message: "busy", Transient: true}), "busy")
	assert.ErrorContains(t, OfferAbandon(cluster, reconcile.Waitf(infrav1.ProtectedReason, "protected")), infrav1.AbandonAnnotation)
}
