package monitoring

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/VictoriaMetrics/metricsql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/test/metricstest"
)

// query is PromQL, with the texts that show the labels of its result.
type query struct{ where, expr, shown string }

func read(t *testing.T, file string) []byte {
	t.Helper()
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	return content
}

func alerts(t *testing.T) []query {
	t.Helper()
	var file struct {
		Spec struct {
			Groups []struct {
				Rules []struct {
					Alert, Expr string
					Annotations struct{ Summary, Description string }
				}
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(read(t, "alerts.yaml"), &file))
	var queries []query
	for _, group := range file.Spec.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Alert, rule.Expr, rule.Annotations.Summary + rule.Annotations.Description})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

var labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)

func dashboard(t *testing.T) []query {
	t.Helper()
	var file struct {
		Templating struct {
			List []struct{ Type, Name, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal(read(t, "dashboard.json"), &file))
	var queries []query
	variables := []string{"$__rate_interval", "5m"}
	for _, variable := range file.Templating.List {
		if variable.Type == "query" {
			parts := labelValues.FindStringSubmatch(variable.Query)
			require.NotNil(t, parts, variable.Query)
			queries = append(queries, query{where: "variable " + variable.Name, expr: "count by (" + parts[2] + ") (" + parts[1] + ")"})
			variables = append(variables, "$"+variable.Name, ".*")
		}
	}
	for _, panel := range file.Panels {
		require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			queries = append(queries, query{panel.Title, target.Expr, target.LegendFormat})
		}
	}
	require.NotEmpty(t, file.Panels)
	for i := range queries {
		queries[i].expr = strings.NewReplacer(variables...).Replace(queries[i].expr)
		require.NotContains(t, queries[i].expr, "$", "%s uses a variable that the dashboard lacks", queries[i].where)
	}
	return queries
}

// checker follows labels from the selectors of a query up to its result.
type checker struct {
	t         *testing.T
	catalogue metricstest.Catalogue
	// source is the providers' code.
	source string
}

func (c checker) labelsOf(expr metricsql.Expr) []string {
	switch e := expr.(type) {
	case *metricsql.MetricExpr:
		return c.selector(e.LabelFilterss[0])
	case *metricsql.RollupExpr:
		return c.labelsOf(e.Expr)
	case *metricsql.FuncExpr:
		return c.labelsOfAll(e.Args...)
	case *metricsql.AggrFuncExpr:
		labels := c.labelsOfAll(e.Args...)
		assert.Subset(c.t, labels, e.Modifier.Args, "%s by a label that is not there", e.Name)
		if e.Name == "topk" {
			return labels
		}
		return e.Modifier.Args
	case *metricsql.BinaryOpExpr:
		left, right := c.labelsOf(e.Left), c.labelsOf(e.Right)
		if len(left) == 0 {
			return right
		}
		assert.Subset(c.t, left, e.GroupModifier.Args)
		assert.Subset(c.t, right, slices.Concat(e.GroupModifier.Args, e.JoinModifier.Args))
		return slices.Concat(left, e.JoinModifier.Args)
	default:
		return []string{}
	}
}

func (c checker) labelsOfAll(exprs ...metricsql.Expr) []string {
	labels := []string{}
	for _, expr := range exprs {
		labels = append(labels, c.labelsOf(expr)...)
	}
	return labels
}

func (c checker) selector(filters []metricsql.LabelFilter) []string {
	name, isBucket := strings.CutSuffix(filters[0].Value, "_bucket")
	metric, known := c.catalogue[name]
	assert.True(c.t, known && isBucket == (metric.Type == "histogram"), "no manager serves %s", filters[0].Value)
	labels := append([]string{"job", "instance"}, metric.Labels...)
	if isBucket {
		labels = append(labels, "le")
	}
	for _, filter := range filters[1:] {
		assert.Contains(c.t, labels, filter.Label, name)
		if !slices.Contains([]string{"kind", "condition", "reason", "state"}, filter.Label) {
			continue
		}
		for value := range strings.SplitSeq(filter.Value, "|") {
			declared := strings.Contains(c.source, `= "`+value+`"`) || strings.Contains(c.source, "type "+value+" struct")
			assert.True(c.t, declared, "no provider has the %s %s", filter.Label, value)
		}
	}
	return labels
}

func providersSource(t *testing.T) string {
	t.Helper()
	var source strings.Builder
	for _, folder := range []string{"../bootstrap/internal/controller", "../infrastructure/api", "../exp/api"} {
		require.NoError(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				source.Write(read(t, path))
			}
			return err
		}))
	}
	return source.String()
}

// shownLabel matches both Grafana's {{name}} and Prometheus's $labels.name.
var shownLabel = regexp.MustCompile(`(?:\{\{|\$labels\.)(\w+)`)

func TestQueriesParseAndNameOnlyWhatIsServed(t *testing.T) {
	catalogue, source := metricstest.Documented(t), providersSource(t)
	for _, q := range slices.Concat(alerts(t), dashboard(t)) {
		t.Run(q.where, func(t *testing.T) {
			expr, err := metricsql.Parse(q.expr)
			require.NoError(t, err)
			labels := checker{t, catalogue, source}.labelsOf(expr)
			for _, shown := range shownLabel.FindAllStringSubmatch(q.shown, -1) {
				assert.Contains(t, labels, shown[1], "the result lacks a label that is shown")
			}
		})
	}
}

func TestTheManualListsTheAlerts(t *testing.T) {
	var names []string
	for _, alert := range alerts(t) {
		names = append(names, "`"+alert.where+"`")
	}
	assert.ElementsMatch(t, names, regexp.MustCompile("`Werft\\w+`").FindAllString(metricstest.Page(t), -1))
}
