package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/test/metricstest"
)

func TestMetricsAreThoseOfTheManualAndEndWithTheirObjects(t *testing.T) {
	w := newWorld(t)
	catalogue := metricstest.Documented(t)
	h, mesh := w.newHeadscale(), w.newMesh("mesh")
	w.runHeadscale(h)
	w.Create(mesh)
	w.createCluster("kept-out", "100.64.0.0/16", "mesh")
	w.awaitRows(mesh, map[string]string{"kept-out": meshv1.ReservedRangeReason})

	w.eventually(func(c *assert.CollectT) {
		scrape := metricstest.Gather(c, w.metrics)
		catalogue.AssertServes(c, scrape, metricstest.Objects, metricstest.Mesh)
		assert.Equal(c, []float64{0}, scrape.Values("werft_mesh_member_ready", "mesh=mesh", "cluster=kept-out"))
		assert.Greater(c, scrape.Sum("werft_headscale_api_key_expiry_timestamp_seconds", "name=hs"), float64(w.Now().Unix()))
	})

	w.Delete(mesh)
	w.eventually(func(c *assert.CollectT) {
		scrape := metricstest.Gather(c, w.metrics)
		assert.Empty(c, scrape.Values("werft_mesh_member_ready"))
		assert.Empty(c, scrape.Values("werft_objects", "kind=ClusterMesh"))
	})
}

func TestEachKindIsCountedOnce(t *testing.T) {
	w := newWorld(t)
	declared := &meshv1.ClusterMeshNetworkPolicy{ObjectMeta: w.meta("db"), Spec: meshv1.ClusterMeshNetworkPolicySpec{
		MeshRef: meshv1.LocalReference{Name: "mesh"}, TargetNamespace: "shop",
	}}
	w.Create(declared)
	w.awaitUnready(declared, meshv1.MeshNotFoundReason)
	w.eventually(func(c *assert.CollectT) {
		assert.Equal(c, []float64{1}, metricstest.Gather(c, w.metrics).Values("werft_objects", "kind=ClusterMeshNetworkPolicy"))
	})
}
