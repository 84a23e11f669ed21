package headscale

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// The controllers' tests run this client against the real server. These cover what version 0.29 never sends.

func TestRepliesOfLaterVersionsAndOfProxies(t *testing.T) {
	for _, c := range []struct {
		status      int
		body, want  string
		unreachable bool
	}{
		{http.StatusConflict, `{"detail": "creating user", "errors": [{"message": "exists"}]}`, "creating user: exists", false},
		{http.StatusBadGateway, `{"message": "no upstream"}`, "status 502", true},
		{http.StatusNotFound, `<html>`, "status 404", true},
		{http.StatusFound, ``, "status 302", true},
		{http.StatusOK, `<html>`, "not Headscale's", true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		_, err := New(server.URL, "key", server.Client().Transport).Nodes(t.Context())
		server.Close()
		assert.Contains(t, fmt.Sprint(err, errors.Unwrap(err)), c.want)
		assert.Equal(t, c.unreachable, reconcile.HasReason(err, meshv1.UnreachableReason))
		if !c.unreachable {
			assert.ErrorAs(t, err, new(*RefusedError))
		}
	}
}

func TestEachFormOfAnOutageHasTheSameMessage(t *testing.T) {
	hangUp := func(linger int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				assert.NoError(t, errors.Join(conn.(*net.TCPConn).SetLinger(linger), conn.Close()))
			}
		}
	}
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for name, handler := range map[string]http.HandlerFunc{
		"reset": hangUp(0), "closed": hangUp(-1), "502": status(http.StatusBadGateway), "503": status(http.StatusServiceUnavailable),
		"cut short": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") },
	} {
		server := httptest.NewServer(handler)
		_, err := New(server.URL, "key", server.Client().Transport).Nodes(t.Context())
		server.Close()
		assert.EqualError(t, err, "cannot reach Headscale: "+noAnswer, name)
		assert.Error(t, errors.Unwrap(err), "the cause is kept for the log")
	}
}

func TestDescribeLeavesOutWhatChanges(t *testing.T) {
	reset := &net.OpError{Op: "write", Net: "tcp", Source: &net.TCPAddr{Port: 40000}, Err: syscall.ECONNRESET}
	expired := x509.CertificateInvalidError{Reason: x509.Expired, Detail: "current time 2030-01-01T00:00:00Z is after 2029-01-01T00:00:00Z"}
	for cause, want := range map[error]string{
		&net.OpError{Op: "readfrom", Net: "tcp", Err: reset}:                         noAnswer,
		context.DeadlineExceeded:                                                     noAnswer,
		&net.OpError{Err: &net.DNSError{Name: "hs.invalid", Err: "read udp :40000"}}: "cannot resolve hs.invalid",
		&tls.CertificateVerificationError{Err: expired}:                              "its certificate has expired or is not yet valid",
		&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}:         "tls: failed to verify certificate: x509: certificate signed by unknown authority",
		http.ErrSchemeMismatch:                                                       http.ErrSchemeMismatch.Error(),
	} {
		assert.Equal(t, want, describe(&url.Error{Op: "Get", Err: cause}))
	}
}

func TestARefusalLosesThePortOfHeadscalesOwnConnection(t *testing.T) {
	err := classify("GET /api/v1/node", http.StatusInternalServerError, []byte(`{"message": "read tcp 10.0.0.1:40000->10.0.0.2:5432: reset"}`))
	assert.EqualError(t, err, "Headscale refused GET /api/v1/node: read tcp 10.0.0.2:5432: reset")
	assert.True(t, reconcile.HasReason(err, meshv1.RequestFailedReason))
}
