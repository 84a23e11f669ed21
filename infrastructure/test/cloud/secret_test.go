package cloud_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
)

// The cluster is paused, so that its own reconciler cannot be what closes the project.
func TestClientEndsWithItsSecret(t *testing.T) {
	t.Parallel()
	const budget = "werft_hcloud_requests_limit"
	w := newWorld(t, eventDriven)
	f := w.newFleet()
	f.up()
	edit(w, f.cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = new(true) })
	w.eventually(func(c *assert.CollectT) {
		assert.True(c, conditions.IsTrue(read(w, c, f.hetzner), clusterv1.PausedCondition))
	})
	require.Len(t, w.scrape(t).Values(budget), 1)

	edit(w, f.secret, func(s *corev1.Secret) { s.Finalizers = nil })
	require.NoError(t, env.Client.Delete(t.Context(), f.secret))
	w.eventually(func(c *assert.CollectT) { assert.Empty(c, w.scrape(c).Values(budget)) })
}
