package cloud_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/metricstest"
)

const unmet = "werft_condition_unmet_timestamp_seconds"

func (w *world) scrape(t require.TestingT) metricstest.Scrape {
	return metricstest.Gather(t, w.process.Load().metrics)
}

func TestMetricsFollowAClusterAndEndWithIt(t *testing.T) {
	t.Parallel()
	catalogue := metricstest.Documented(t)
	project := fmt.Sprintf("project=%.6x", sha256.Sum256([]byte(hetznersim.DefaultToken)))
	w := newWorld(t, eventDriven)
	f := w.newFleet()
	f.add("first")
	f.add("second")
	f.up()
	stuck := f.add("stuck", machineSpec(func(s *infrav1.HCloudMachineSpec) { s.ImageName = "no-such-image" }))
	w.blocked(stuck.hcloud, infrav1.ImageNotFoundReason)

	w.eventually(func(c *assert.CollectT) {
		s := w.scrape(c)
		catalogue.AssertServes(c, s, metricstest.Objects, metricstest.Cloud)
		assert.Equal(c, []float64{2}, s.Values("werft_objects", "kind=HCloudMachine", "cluster=demo", "ready=True"))
		assert.Equal(c, []float64{1}, s.Values("werft_objects", "kind=HCloudMachine", "cluster=demo", "ready=False"))
		assert.Len(c, s.Values(unmet, "kind=HCloudMachine"), 1)
		assert.Len(c, s.Values(unmet, "name=stuck", "reason="+infrav1.ImageNotFoundReason), 1)
		assert.Equal(c, []float64{2}, s.Values("werft_machine_provisioning_duration_seconds", "kind=HCloudMachine"))
		assert.Equal(c, []float64{2}, s.Values("werft_hcloud_requests_total", project, "route=POST /v1/servers", "status=201"))
		assert.InDelta(c, w.sim.Counts(hetznersim.Filter{}).Total(), s.Sum("werft_hcloud_requests_total"), 0)
		assert.Less(c, s.Sum("werft_hcloud_requests_remaining", project), s.Sum("werft_hcloud_requests_limit", project))
		assert.Len(c, s.Values("werft_hetznercluster_project_info", "cluster=demo", project), 1)
		assert.NotContains(c, s.String(), hetznersim.DefaultToken)
		assert.NotRegexp(c, `/\d`, s.String(), "a route holds an ID")
	})

	t.Log("a paused object's conditions are left out, and a restart times no machine again")
	annotate(w, stuck.hcloud, clusterv1.PausedAnnotation, "")
	w.restart()
	w.eventually(func(c *assert.CollectT) {
		s := w.scrape(c)
		assert.InDelta(c, 3, s.Sum("werft_objects", "kind=HCloudMachine"), 0)
		assert.Empty(c, s.Values(unmet, "name=stuck"))
		assert.Equal(c, []float64{0}, s.Values("werft_machine_provisioning_duration_seconds", "kind=HCloudMachine"))
	})

	edit(w, stuck.hcloud, func(m *infrav1.HCloudMachine) { delete(m.Annotations, clusterv1.PausedAnnotation) })
	f.down()
	w.eventually(func(c *assert.CollectT) {
		s := w.scrape(c)
		delete(s, "werft_machine_provisioning_duration_seconds")
		assert.Empty(c, s.String())
	})
}
