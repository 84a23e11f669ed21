package frame

import (
	"bytes"
	"slices"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"
)

// Write is a kind of request for a change, as an API server's metrics tell them apart.
type Write struct {
	Resource, Subresource, Verb, Code string
}

// Writes counts all clients' requests for a change since the API server started.
func (s *APIServer) Writes(tb testing.TB) map[Write]int {
	tb.Helper()
	api, err := discovery.NewDiscoveryClientForConfig(s.Config)
	require.NoError(tb, err)
	page, err := api.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(tb.Context())
	require.NoError(tb, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	require.NoError(tb, err)
	writes := map[Write]int{}
	for _, series := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if !slices.Contains([]string{"GET", "LIST", "WATCH"}, labels["verb"]) {
			writes[Write{labels["resource"], labels["subresource"], labels["verb"], labels["code"]}] += int(series.GetCounter().GetValue())
		}
	}
	require.NotEmpty(tb, writes, "the metrics of the %s", s.Server.Name)
	return writes
}
