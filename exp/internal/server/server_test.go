package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

func defaulted(config string) *meshv1.Headscale {
	return &meshv1.Headscale{Spec: meshv1.HeadscaleSpec{URL: "https://192.0.2.1:30443/", Server: &meshv1.Server{
		Service: meshv1.Service{Type: corev1.ServiceTypeNodePort, ExposeSTUN: new(true)},
		DERP:    meshv1.DERP{Embedded: new(true), STUNPort: 30478},
		Config:  &runtime.RawExtension{Raw: []byte(config)},
	}}}
}

func TestConfigKeepsTheUsersSettingsBesideOurs(t *testing.T) {
	config, err := renderConfig(defaulted(`{"DNS": {"magic_dns": true}, "derp": {"server": {"ipv4": "192.0.2.1"}}}`))
	require.NoError(t, err)
	assert.Contains(t, config, "DNS:\n  magic_dns: true\n  override_local_dns: false\n")
	assert.Contains(t, config, "    enabled: true\n    ipv4: 192.0.2.1\n")
	assert.Contains(t, config, "  urls: []\n")
	assert.Contains(t, config, "server_url: https://192.0.2.1:30443\n")
}

func TestConfigRefusesOurSettingsHoweverTheyAreSpelled(t *testing.T) {
	for _, config := range []string{`{"policy": {"mode": "file"}}`, `{"Policy": {"MODE": "file"}}`, `{"policy.mode": "file"}`, `{"policy": 1}`} {
		_, err := renderConfig(defaulted(config))
		assert.ErrorContains(t, err, "sets policy.mode", config)
	}
}

func TestServiceUsesThePortsThatNodesAreTold(t *testing.T) {
	h := defaulted("{}")
	spec := service(h).Spec
	require.Len(t, spec.Ports, 2)
	assert.Equal(t, []int32{30443, 30478}, []int32{spec.Ports[0].NodePort, spec.Ports[1].NodePort})
	assert.Equal(t, corev1.ServiceExternalTrafficPolicyLocal, spec.ExternalTrafficPolicy)

	h.Spec.URL, h.Spec.Server.Service = "https://hs.invalid", meshv1.Service{Type: corev1.ServiceTypeLoadBalancer, ExposeSTUN: new(false)}
	spec = service(h).Spec
	require.Len(t, spec.Ports, 1)
	assert.Equal(t, []int32{443, 0}, []int32{spec.Ports[0].Port, spec.Ports[0].NodePort})
}

func TestCanFollow(t *testing.T) {
	for next, want := range map[string]bool{"v0.30.0": true, "0.30.9": true, "v0.31.0-beta.1": true, "v0.32.0": false, "v0.29.9": false} {
		assert.Equal(t, want, CanFollow("v0.30.2", next), next)
	}
	assert.True(t, CanFollow("", "v0.31.0"))
}
