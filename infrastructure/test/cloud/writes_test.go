package cloud_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/test/timing"
	"github.com/werft-capi/werft/test/hetznersim"
)

func TestWorkerTakesThreeWritesToItsHCloudMachine(t *testing.T) {
	t.Parallel()
	w := newIdleWorld(t, timing.Scale{Poll: eventDriven.Poll, HalfMinute: time.Hour, Resync: time.Hour})
	var mu sync.Mutex
	var writes []string
	w.beforeWrite = func(r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if _, path, found := strings.Cut(r.URL.Path, "/hcloudmachines/"); found {
			writes = append(writes, path)
		}
	}
	w.start()
	f := w.newFleet(bare)
	f.up()

	w.sim.SetTiming(hetznersim.Timing{CreateServer: time.Minute})
	f.add("worker", func(m *machine) { m.hcloud.Finalizers = []string{infrav1.CreationFinalizer} })
	w.atHetzner(func(c *assert.CollectT, p hetznersim.ProjectState) { assert.Len(c, p.Servers, 1) })
	w.sim.Advance(time.Hour)
	f.up()

	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, []string{"worker", "worker", "worker/status"}, writes, "its record, its providerID and its status")
}
