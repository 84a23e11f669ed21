// Package metricstest holds the managers to the tables of docs/monitoring.md. The alerts and the dashboard
// are held to the same tables, so all that they name is known to be served.
package metricstest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/hack/toolchain"
)

// Section is a heading with a table of metrics.
type Section string

// The sections. For each, some test with a running manager calls AssertServes.
const (
	Process           Section = "Process"
	Objects           Section = "Objects"
	Cloud             Section = "Cloud"
	BareMetal         Section = "Bare metal"
	Mesh              Section = "Mesh"
	ControllerRuntime Section = "controller-runtime"
)

// Metric is a row of a table.
type Metric struct {
	Section Section
	Type    string
	Labels  []string
}

// Catalogue holds the documented metrics by name.
type Catalogue map[string]Metric

var (
	row   = regexp.MustCompile("^\\| `(\\w+)` \\| (counter|gauge|histogram) \\|([^|]*)\\|")
	label = regexp.MustCompile(`\w+`)
)

// Page returns the text of docs/monitoring.md.
func Page(tb testing.TB) string {
	tb.Helper()
	root, err := toolchain.Root()
	require.NoError(tb, err)
	page, err := os.ReadFile(filepath.Join(root, "docs", "monitoring.md"))
	require.NoError(tb, err)
	return string(page)
}

// Documented reads the tables.
func Documented(tb testing.TB) Catalogue {
	tb.Helper()
	catalogue := Catalogue{}
	var section Section
	for line := range strings.Lines(Page(tb)) {
		if heading, ok := strings.CutPrefix(line, "### "); ok {
			section = Section(strings.TrimSpace(heading))
		}
		if cells := row.FindStringSubmatch(line); cells != nil {
			require.Contains(tb, []Section{Process, Objects, Cloud, BareMetal, Mesh, ControllerRuntime}, section, "no test looks for %s", cells[1])
			catalogue[cells[1]] = Metric{Section: section, Type: cells[2], Labels: label.FindAllString(cells[3], -1)}
		}
	}
	return catalogue
}

// Scrape holds what a manager served at one time, by name.
type Scrape map[string]*dto.MetricFamily

// Gather scrapes a registry.
func Gather(t require.TestingT, registry prometheus.Gatherer) Scrape {
	families, err := registry.Gather()
	require.NoError(t, err)
	scrape := Scrape{}
	for _, family := range families {
		scrape[family.GetName()] = family
	}
	return scrape
}

// AssertServes checks that the scrape has each metric of the sections, with its type and labels, and none of
// Werft's own that is undocumented.
func (c Catalogue) AssertServes(t assert.TestingT, scrape Scrape, sections ...Section) {
	var found []Section
	for name, metric := range c {
		found = append(found, metric.Section)
		family := scrape[name]
		if !slices.Contains(sections, metric.Section) || !assert.NotNil(t, family, "%s is not served", name) {
			continue
		}
		assert.Equal(t, metric.Type, strings.ToLower(family.GetType().String()), name)
		var labels []string
		for _, pair := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, pair.GetName())
		}
		assert.ElementsMatch(t, metric.Labels, labels, "the labels of %s", name)
	}
	assert.Subset(t, found, sections)
	for name := range scrape {
		_, documented := c[name]
		assert.True(t, documented || !strings.HasPrefix(name, "werft_"), "%s is not in docs/monitoring.md", name)
	}
}

// Values returns those of the series that have all of the labels, each given as name=value. A histogram's
// value is its count.
func (s Scrape) Values(name string, labels ...string) []float64 {
	var values []float64
	for _, series := range s[name].GetMetric() {
		missing := slices.Clone(labels)
		for _, pair := range series.GetLabel() {
			missing = slices.DeleteFunc(missing, func(wanted string) bool { return wanted == pair.GetName()+"="+pair.GetValue() })
		}
		if len(missing) == 0 {
			values = append(values, series.GetGauge().GetValue()+series.GetCounter().GetValue()+float64(series.GetHistogram().GetSampleCount()))
		}
	}
	return values
}

// Sum adds up Values.
func (s Scrape) Sum(name string, labels ...string) float64 {
	var sum float64
	for _, value := range s.Values(name, labels...) {
		sum += value
	}
	return sum
}

// String returns all names, labels and values.
func (s Scrape) String() string {
	var text strings.Builder
	for _, family := range s {
		text.WriteString(family.String() + "\n")
	}
	return text.String()
}
