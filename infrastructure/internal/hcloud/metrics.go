package hcloud

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var idInPath = regexp.MustCompile(`/\d+`)

// projectMetrics are one project's metrics. They belong to it, so that its series end when it does.
type projectMetrics struct {
	requests *prometheus.CounterVec
	duration prometheus.Histogram
	deferred prometheus.Counter
	// These two are vectors without labels of their own, which have no series until a reply has the headers.
	limit, remaining *prometheus.GaugeVec
}

func newProjectMetrics(digest string) *projectMetrics {
	project := prometheus.Labels{"project": digest}
	return &projectMetrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "werft_hcloud_requests_total", ConstLabels: project,
			Help: "Requests to the Hetzner Cloud API, by route and HTTP status. Status 0 means no reply.",
		}, []string{"route", "status"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "werft_hcloud_request_duration_seconds", ConstLabels: project,
			Help:    "Time from sending a request until its reply began or it failed.",
			Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, requestTimeout.Seconds()},
		}),
		deferred: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "werft_hcloud_requests_deferred_total", ConstLabels: project,
			Help: "Times that a request was put off because the project's budget was short.",
		}),
		limit: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "werft_hcloud_requests_limit", ConstLabels: project,
			Help: "Requests in a project's full budget, which refills in an hour.",
		}, nil),
		remaining: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "werft_hcloud_requests_remaining", ConstLabels: project,
			Help: "Requests that a project had left at its last reply.",
		}, nil),
	}
}

// observe counts a request. Without a reply, status is 0 and reported is nil.
func (m *projectMetrics) observe(request *http.Request, status int, reported *rateLimit, took time.Duration) {
	m.requests.WithLabelValues(request.Method+" "+idInPath.ReplaceAllString(request.URL.Path, "/{id}"), strconv.Itoa(status)).Inc()
	m.duration.Observe(took.Seconds())
	if reported != nil {
		m.limit.WithLabelValues().Set(reported.limit)
		m.remaining.WithLabelValues().Set(reported.left)
	}
}

// Describe implements prometheus.Collector. Projects come and go, so the pool promises no series.
func (*Pool) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (p *Pool) Collect(metrics chan<- prometheus.Metric) {
	p.mu.Lock()
	projects := slices.Collect(maps.Values(p.projects))
	p.mu.Unlock()
	for _, project := range projects {
		m := project.metrics
		for _, collector := range []prometheus.Collector{m.requests, m.duration, m.deferred, m.limit, m.remaining} {
			collector.Collect(metrics)
		}
	}
}
