package cloud_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/caphtest"
)

// TestClusterStoredWithValuesThatAreNowRefusedCanBeDeleted swaps the CRDs' schemas to store them, so it does not run
// beside other tests.
func TestClusterStoredWithValuesThatAreNowRefusedCanBeDeleted(t *testing.T) {
	w := newWorld(t, eventDriven)
	empty := w.project()
	f := w.newFleet(everything)
	f.add("cp", controlPlane)
	f.up()
	w.process.Load().stop()
	t.Setenv(caphtest.SchemaVariable, "") // The stand-in schemas then take any value.
	caphtest.Beforehand(t, env.Client, func() {
		f.editSpec(func(s *infrav1.HetznerClusterSpec) {
			s.ControlPlaneEndpoint.Host = "https://api.example.com\n"
			s.HCloudLabels = map[string]string{}
			for i := range 10_000 {
				s.HCloudLabels[fmt.Sprint(strings.Repeat("k", 30), i)] = "v"
			}
		})
	})

	w.start()
	w.blocked(f.hetzner, infrav1.InvalidConfigurationReason, "10000 hcloudLabels")
	f.down()
	assert.Empty(t, empty.Diff(w.project()))
}
