package providerconflict_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/werft-capi/werft/internal/providerconflict"
)

func TestProviderIsKnownByItsDeploymentUnderAnyName(t *testing.T) {
	caph := providerconflict.Provider{Type: "infrastructure", Name: "hetzner", DeploymentName: "caph-controller-manager", Title: "CAPH", Ours: "werft-hetzner"}
	for name, c := range map[string]struct{ deployment, label, advice string }{
		"it":                        {"caph-controller-manager", "infrastructure-hetzner", "--infrastructure hetzner"},
		"it under another name":     {"caph-controller-manager", "infrastructure-syself", "--infrastructure syself"},
		"it under our name":         {"caph-controller-manager", "infrastructure-werft-hetzner", "--infrastructure werft-hetzner"},
		"it, renamed by a chart":    {"release-manager", "infrastructure-hetzner", "--infrastructure hetzner"},
		"ours":                      {"werft-hetzner-system-controller-manager", "infrastructure-werft-hetzner", ""},
		"ours under its name":       {"werft-hetzner-system-controller-manager", "infrastructure-hetzner", ""},
		"a provider of other kinds": {"capa-controller-manager", "infrastructure-aws", ""},
	} {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: c.deployment, Labels: map[string]string{clusterv1.ProviderNameLabel: c.label}}}
		conflict, err := caph.FindConflict(t.Context(), fake.NewClientBuilder().WithObjects(deployment).Build())
		require.NoError(t, err)
		assert.Equal(t, c.advice != "", conflict != "", name)
		assert.Contains(t, conflict, c.advice, name)
	}
}
