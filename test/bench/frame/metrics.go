package frame

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/bench/link"
)

// APIRequests counts the manager's requests to all Kubernetes API servers. A watch counts once.
func (m *Manager) APIRequests(tb testing.TB) int {
	tb.Helper()
	return int(m.Metric(tb, "rest_client_requests_total"))
}

// APIWrites counts those of the requests that ask for a change.
func (m *Manager) APIWrites(tb testing.TB) int {
	tb.Helper()
	return int(m.sum(tb, "rest_client_requests_total", map[string]string{"method": http.MethodGet}))
}

// Metric sums the series of a counter or gauge.
func (m *Manager) Metric(tb testing.TB, name string) float64 {
	tb.Helper()
	return m.sum(tb, name, nil)
}

// sum leaves out the series that have one of the excluded labels.
func (m *Manager) sum(tb testing.TB, name string, excluded map[string]string) float64 {
	tb.Helper()
	page, err := fetch(tb.Context(), m.diagnostics, "/metrics")
	require.NoError(tb, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	require.NoError(tb, err)
	require.NotNil(tb, families[name], "%s has no metric %s", m.Name, name)
	var sum float64
	for _, series := range families[name].GetMetric() {
		value := series.GetCounter().GetValue() + series.GetGauge().GetValue()
		for _, label := range series.GetLabel() {
			if unwanted, ok := excluded[label.GetName()]; ok && label.GetValue() == unwanted {
				value = 0
			}
		}
		sum += value
	}
	return sum
}

// scrape plays Prometheus until the manager has ended.
func (m *Manager) scrape(ctx context.Context, ended <-chan struct{}) {
	for tick := time.Tick(30 * time.Second); ; {
		select {
		case <-tick:
			_, _ = fetch(ctx, m.diagnostics, "/metrics") // Only its cost matters.
		case <-ended:
			return
		}
	}
}

// Profile records the manager's CPU profile if WERFT_BENCH_PROFILE is set. The returned function
// ends it and adds the heap profile and the metrics. The files lie beside the log.
func (m *Manager) Profile(tb testing.TB, phase string) (stop func()) {
	tb.Helper()
	if os.Getenv(link.EnvProfile) == "" {
		return func() {}
	}
	base := filepath.Join(logFolder(tb), m.Name+"."+phase)
	save := func(suffix, address, path string) error {
		content, err := fetch(tb.Context(), address, path)
		if err != nil {
			return err
		}
		return os.WriteFile(base+suffix, content, 0o644)
	}
	// A profile's length is fixed when it starts, so the phase is recorded in parts, which pprof merges.
	running, cancel := context.WithCancel(tb.Context())
	result := make(chan error, 1)
	go func() {
		var err error
		for part := 0; err == nil && running.Err() == nil; part++ {
			err = save(fmt.Sprintf(".cpu%d.pprof", part), m.profiler, "/debug/pprof/profile?seconds=15")
		}
		result <- err
	}()
	return func() {
		cancel()
		assert.NoError(tb, <-result)
		assert.NoError(tb, save(".heap.pprof", m.profiler, "/debug/pprof/heap?gc=1"))
		assert.NoError(tb, save(".metrics", m.diagnostics, "/metrics"))
	}
}

func fetch(ctx context.Context, address, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", request.URL, response.Status)
	}
	return io.ReadAll(response.Body)
}
