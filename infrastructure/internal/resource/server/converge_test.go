package server

import (
	"context"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestCheckDrift(t *testing.T) {
	machine := &infrav1.HCloudMachine{
		ObjectMeta: metav1.ObjectMeta{Name: "worker"},
		Spec:       infrav1.HCloudMachineSpec{Type: " CPX22", FallbackTypes: []string{"cpx32"}, PlacementGroupName: "spread"},
	}
	hetzner := &infrav1.HetznerCluster{}
	hetzner.Status.Network.ID = 1
	for name, test := range map[string]struct {
		change func(*hcloud.Server)
		want   string
	}{
		"a type in another case is none": {func(*hcloud.Server) {}, ""},
		"a fallback type is none":        {func(s *hcloud.Server) { s.Type = "cpx32" }, ""},
		"another network":                {func(s *hcloud.Server) { s.Private[0].NetworkID = 2 }, "is not in the cluster's network"},
		"no IPv4 address":                {func(s *hcloud.Server) { s.IPv4 = netip.Addr{} }, "enableIPv4"},
		"no IPv6 address":                {func(s *hcloud.Server) { s.IPv6 = netip.Addr{} }, "enableIPv6"},
		"no placement group":             {func(s *hcloud.Server) { s.PlacementGroupID = 0 }, "is in no placement group"},
		"all differences are named":      {func(s *hcloud.Server) { s.Type, s.Name = "cx23", "web" }, "has the type cx23, and is named web"},
	} {
		t.Run(name, func(t *testing.T) {
			server := &hcloud.Server{
				Meta: hcloud.Meta{Name: "worker"}, Type: "cpx22", PlacementGroupID: 1,
				IPv4: netip.MustParseAddr("192.0.2.1"), IPv6: netip.MustParseAddr("2001:db8::1"),
				Private: hcloud.Attachments{{NetworkID: 1, IP: netip.MustParseAddr("10.0.0.2")}},
			}
			test.change(server)
			if err := CheckDrift(machine, hetzner, server); test.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, test.want)
			}
		})
	}
}

func TestLabelKeyStaysOnRecordUntilTheLabelIsSeenGone(t *testing.T) {
	f := newFixture(t)
	f.HCloudMachine.Annotations = map[string]string{infrav1.HCloudLabelsAnnotation: "team=a"}
	require.NoError(t, f.client.Update(t.Context(), f.HCloudMachine))
	server := f.boot()
	assert.Equal(t, "a", server.Labels["team"])

	delete(f.HCloudMachine.Annotations, infrav1.HCloudLabelsAnnotation)
	require.NoError(t, f.client.Update(t.Context(), f.HCloudMachine))
	result, err := EnsureLabels(t.Context(), f.Scope, server)
	require.NoError(t, err)
	assert.False(t, result.Done())
	assert.Equal(t, []string{"team"}, f.Record.LabelKeys)

	f.await(clusterv1.ReadyReason, func(ctx context.Context, s *Scope) (reconcile.Result, error) {
		return EnsureLabels(ctx, s, FindByLabels(s))
	})
	assert.NotContains(t, f.servers()[0].Labels, "team")
	assert.Empty(t, f.Record.LabelKeys)
}
