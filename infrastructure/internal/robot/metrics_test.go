package robot_test

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/metricstest"
)

func TestMetricsCountRequestsAndForgetAnIdleAccount(t *testing.T) {
	const remaining, requests = "werft_robot_requests_remaining", "werft_robot_requests_total"
	r := newRig(t, hetznersim.RobotServer{Number: 1})
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(r.Accounts))
	// The Secret held another user before.
	r.Client(robot.Credentials{User: "#ws+earlier", Source: "team/hetzner"})
	r.skip(time.Second)
	client := r.Client(robot.Credentials{User: valid.User, Password: valid.Password, Source: "team/hetzner"})

	_, err := client.Server(t.Context(), 1)
	require.NoError(t, err)
	_, err = client.Server(t.Context(), 2)
	require.Error(t, err)
	require.NoError(t, r.sim.SpendRobotLimit(valid.User, "POST /robot/reset/{id}", 50))
	_, err = client.Reset(t.Context(), 1, true, nil)
	require.Error(t, err)

	s := metricstest.Gather(t, registry)
	assert.Equal(t, []float64{1}, s.Values(requests, "route=GET /robot/server/{id}", "status=200"))
	assert.Equal(t, []float64{1}, s.Values(requests, "route=GET /robot/server/{id}", "status=404"))
	assert.Equal(t, []float64{1}, s.Values(requests, "route=POST /robot/reset/{id}", "status=403"))
	assert.Equal(t, []float64{198}, s.Values(remaining, "account=team/hetzner", "endpoint=/server"))
	assert.Equal(t, []float64{0}, s.Values(remaining, "endpoint=POST /reset"))
	assert.NotContains(t, s.String(), valid.User)
	assert.NotContains(t, s.String(), valid.Password)

	r.skip(61 * time.Minute)
	assert.Equal(t, []float64{200}, metricstest.Gather(t, registry).Values(remaining, "endpoint=/server"))
	r.skip(time.Hour)
	assert.Empty(t, metricstest.Gather(t, registry).Values(remaining))
}
