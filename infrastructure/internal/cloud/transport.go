package cloud

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	requestsTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "werft_hcloud_requests_total",
		Help: "Requests to the Hetzner Cloud API, by route and HTTP status. Status 0 means no reply.",
	}, []string{"route", "status"})
	requestsLeft = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "werft_hcloud_requests_remaining",
		Help: "Requests that a project had left at its last reply. The project is named by its token's digest.",
	}, []string{"project"})
)

func init() { metrics.Registry.MustRegister(requestsTotal, requestsLeft) }

var idInPath = regexp.MustCompile(`/\d+`)

// transport sends a project's requests within its budget, and counts them.
type transport struct {
	next    http.RoundTripper
	project string
	budget  budget
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.admit(request.Context()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must, and it is in memory.
		}
		return nil, err
	}
	// The timeout starts here, so that waiting for the budget does not count.
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	var status int
	var header http.Header
	if err == nil {
		status, header = response.StatusCode, response.Header
		response.Body = cancelOnClose{ReadCloser: response.Body, cancel: cancel}
	} else {
		cancel()
	}
	if left, known := t.budget.settle(header, time.Now()); known {
		requestsLeft.WithLabelValues(t.project).Set(left)
	}
	requestsTotal.WithLabelValues(request.Method+" "+idInPath.ReplaceAllString(request.URL.Path, "/{id}"), strconv.Itoa(status)).Inc()
	log.FromContext(ctx).V(4).Info("Hetzner Cloud request", "method", request.Method, "path", request.URL.Path, "status", status)
	return response, err
}

func (t *transport) admit(ctx context.Context) error {
	level := priorityOf(ctx)
	for {
		wait := t.budget.take(level, time.Now())
		if wait == 0 {
			return nil
		}
		if level != background {
			return outOfBudget(wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
