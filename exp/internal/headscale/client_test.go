package headscale

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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
