package firewall

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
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
