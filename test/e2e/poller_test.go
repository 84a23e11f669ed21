//go:build e2e

package e2e

import (
	"context"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// availability is what a client saw of the API.
type availability struct {
	requests, failures int
	// longestGap is the longest time between two successful answers, and gapEnd is when it ended.
	longestGap time.Duration
	gapEnd     time.Time
}

// pollAPI reads from the cluster's etcd five times a second, through the load balancer, until stop is called.
// Like most clients it keeps its connection, and opens another after a request has failed.
func (c *cluster) pollAPI(t *testing.T) (stop func() availability) {
	t.Helper()
	config := rest.CopyConfig(c.workload(t).Config)
	config.Timeout = 2 * time.Second
	config.NextProtos = []string{"http/1.1"}
	httpClient, err := rest.HTTPClientFor(config)
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan availability, 1)
	go func() {
		var seen availability
		for last := time.Now(); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			ok := answers(httpClient, config.Host+"/api/v1/namespaces/default")
			now := time.Now()
			seen.requests++
			if gap := now.Sub(last); gap > seen.longestGap {
				seen.longestGap, seen.gapEnd = gap, now
			}
			if ok {
				last = now
			} else {
				seen.failures++
			}
		}
		result <- seen
	}()
	return sync.OnceValue(func() availability {
		cancel()
		return <-result
	})
}

func answers(httpClient *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}
