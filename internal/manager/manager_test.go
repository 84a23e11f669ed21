package manager

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

func optionsFor(t *testing.T, args ...string) ctrl.Options {
	t.Helper()
	var o Options
	fs := pflag.NewFlagSet("test", pflag.ContinueOnError)
	o.addFlags(fs)
	require.NoError(t, fs.Parse(args))
	options, err := o.managerOptions(Provider{Name: "werft-test"})
	require.NoError(t, err)
	return options
}

func TestNamespaceLimitsTheCache(t *testing.T) {
	assert.Empty(t, optionsFor(t).Cache.DefaultNamespaces)
	assert.Equal(t, map[string]cache.Config{"team-a": {}}, optionsFor(t, "--namespace=team-a").Cache.DefaultNamespaces)
}

func TestEachShardHasItsOwnLease(t *testing.T) {
	leases := map[string]bool{}
	for _, args := range [][]string{nil, {"--namespace=a"}, {"--watch-filter=a"}, {"--watch-filter=Shard_B"}} {
		name := optionsFor(t, args...).LeaderElectionID
		assert.Empty(t, validation.IsDNS1123Subdomain(name))
		leases[name] = true
	}
	assert.Len(t, leases, 4)
	assert.Contains(t, leases, "werft-test")
}

func TestMetricsAreAuthenticatedByDefault(t *testing.T) {
	metrics := optionsFor(t).Metrics
	assert.True(t, metrics.SecureServing)
	assert.NotNil(t, metrics.FilterProvider)
}
