package robot

import "github.com/prometheus/client_golang/prometheus"

// A user name is half of the credentials, and too short to hide behind a digest. So an account goes by the
// Secret that first named it.
var (
	requestsLimit = prometheus.NewDesc("werft_robot_requests_limit",
		"Requests that Robot allows an account in an hour at an endpoint.", []string{"account", "endpoint"}, nil)
	requestsRemaining = prometheus.NewDesc("werft_robot_requests_remaining",
		"Requests that this manager may still send to an endpoint.", []string{"account", "endpoint"}, nil)
)

var requestsTotal = prometheus.CounterOpts{Name: "werft_robot_requests_total", Help: "Requests to the Robot webservice, by route and HTTP status. Status 0 means no reply."}

// Describe implements prometheus.Collector.
func (a *Accounts) Describe(descriptions chan<- *prometheus.Desc) {
	a.requests.Describe(descriptions)
	descriptions <- requestsLimit
	descriptions <- requestsRemaining
}

// Collect implements prometheus.Collector.
func (a *Accounts) Collect(metrics chan<- prometheus.Metric) {
	a.requests.Collect(metrics)
	now := a.clock.Now()
	for name, b := range a.budgetsByName(now) {
		for _, e := range endpoints {
			metrics <- prometheus.MustNewConstMetric(requestsLimit, prometheus.GaugeValue, float64(e.perHour), name, e.name)
			metrics <- prometheus.MustNewConstMetric(requestsRemaining, prometheus.GaugeValue, float64(b.remaining(e, now)), name, e.name)
		}
	}
}
