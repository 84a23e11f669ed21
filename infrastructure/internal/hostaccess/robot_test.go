package hostaccess_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/inuse"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestRobotErrorsBecomeWaits(t *testing.T) {
	now := clocktesting.NewFakeClock(time.Now())
	access := hostaccess.Robot{Clock: now, Options: install.Options{}.WithDefaults(), Checker: inuse.Checker{
		Host: &infrav1.HetznerBareMetalHost{}, HostRecord: &infrav1.HostRecord{Claim: &infrav1.HostClaim{Credentials: &infrav1.HostCredentials{}}},
	}}
	for _, c := range []struct {
		err    error
		reason string
		retry  time.Duration
	}{
		{&robot.LoginError{Until: now.Now().Add(time.Hour)}, infrav1.RobotLoginRejectedReason, time.Hour},
		{&robot.BudgetError{Until: now.Now()}, infrav1.WaitingForBudgetReason, 5 * time.Second},
		{&robot.APIError{Status: http.StatusNotFound, Code: "SERVER_NOT_FOUND"}, infrav1.ServerNotFoundReason, 10 * time.Minute},
		{&robot.APIError{Status: http.StatusConflict}, infrav1.RequestRefusedReason, 10 * time.Minute},
		{&robot.APIError{Status: http.StatusServiceUnavailable}, infrav1.HetznerUnreachableReason, 3 * time.Minute},
		{robot.ErrUnreachable, infrav1.HetznerUnreachableReason, time.Minute},
	} {
		var wait *reconcile.WaitError
		require.ErrorAs(t, access.AsWait(fmt.Errorf("acting: %w", c.err)), &wait)
		assert.Equal(t, c.reason, wait.Reason)
		assert.Equal(t, c.retry, wait.RequeueAfter, c.reason)
	}

	fromAPIServer := &url.Error{Op: "Get", Err: io.EOF}
	assert.Same(t, fromAPIServer, access.AsWait(fromAPIServer), "Robot is not blamed for the API server")
}
