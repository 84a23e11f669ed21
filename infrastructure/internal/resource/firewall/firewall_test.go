package firewall

import (
	"net/netip"
	"testing"
	"time"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/access"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/record"
	"github.com/werft-capi/werft/infrastructure/internal/resource"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestNeedsChange(t *testing.T) {
	public := func(firewalls ...int64) *hcloud.Server {
		return &hcloud.Server{Meta: hcloud.Meta{ID: 7}, IPv4: netip.MustParseAddr("192.0.2.1"), FirewallIDs: firewalls}
	}
	for name, test := range map[string]struct {
		firewall        hcloud.Firewall
		server          *hcloud.Server
		covered, change bool
	}{
		"it is applied where it is missing":    {server: public(), covered: true, change: true},
		"it stays where it belongs":            {server: public(1), covered: true},
		"it is taken off another role":         {server: public(1), change: true},
		"a private server needs none":          {server: &hcloud.Server{}, covered: true},
		"someone's selector is left alone":     {firewall: hcloud.Firewall{Selectors: []string{"a=b"}}, server: public(1)},
		"a direct one goes despite a selector": {firewall: hcloud.Firewall{Selectors: []string{"a=b"}, DirectIDs: []int64{7}}, server: public(1), change: true},
	} {
		test.firewall.ID = 1
		assert.Equal(t, test.change, needsChange(&test.firewall, test.server, test.covered), name)
	}
}

func TestRuleWithAnUnreadableRangeIsRefused(t *testing.T) {
	_, err := rulesOf(infrav1.FirewallSpec{Name: "ssh", Rules: []infrav1.FirewallRule{{SourceIPs: []infrav1.CIDR{"::/0", "everyone"}}}})
	assert.True(t, reconcile.HasReason(err, infrav1.InvalidConfigurationReason), err)
}

func TestUsersFirewallIsNotUsedUntilItIsOnRecord(t *testing.T) {
	sim, err := hetznersim.Start(hetznersim.Options{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	console := hcloudgo.NewClient(hcloudgo.WithEndpoint(sim.CloudEndpoint()), hcloudgo.WithToken(sim.ConsoleToken(hetznersim.DefaultProject)))
	created, _, err := console.Firewall.Create(t.Context(), hcloudgo.FirewallCreateOpts{Name: "corporate"})
	require.NoError(t, err)
	pool := hcloud.NewPool(hcloud.Options{Endpoint: sim.CloudEndpoint()})
	t.Cleanup(func() { assert.NoError(t, pool.Start(t.Context())) }) // The context has ended, so this stops the project.
	project := pool.Acquire("test", hetznersim.DefaultToken)
	require.Eventually(t, func() bool { return project.Ready(hcloud.KindFirewall) == nil }, time.Minute, time.Millisecond)

	scheme := runtime.NewScheme()
	require.NoError(t, infrav1.AddToScheme(scheme))
	latest := &infrav1.HetznerCluster{ObjectMeta: metav1.ObjectMeta{Name: "demo", ResourceVersion: "2"}}
	latest.Spec.HCloudFirewalls = []infrav1.FirewallSpec{{Name: "corporate", Existing: true}}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(latest).Build()
	ensure := func(hetzner *infrav1.HetznerCluster) error {
		s := &resource.Scope{Hetzner: hetzner, Project: &access.Project{Project: project}, Record: record.NewStore(c, hetzner, infrav1.HetznerClusterFinalizer)}
		_, err := Kind.New(s).Ensure(t.Context())
		return err
	}

	stale := latest.DeepCopy()
	stale.ResourceVersion = "1"
	assert.True(t, reconcile.IsStale(ensure(stale)))
	assert.Empty(t, stale.Status.HCloudFirewalls, "new servers get the firewalls in status")

	require.NoError(t, ensure(latest))
	assert.Equal(t, []int64{created.Firewall.ID}, record.Of(latest).Firewalls)
	assert.Len(t, latest.Status.HCloudFirewalls, 1)
}
