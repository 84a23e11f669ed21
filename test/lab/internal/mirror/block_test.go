package mirror

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBlockedAddressGetsNoRelease(t *testing.T) {
	m := New()
	status := func(address, path string) int {
		request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
		request.RemoteAddr = address + ":1234"
		m.ServeHTTP(response, request)
		return response.Code
	}
	const release = "/release/v1.0.0/bin/linux/amd64/kubeadm"
	m.BlockNext(1)
	assert.Equal(t, http.StatusOK, status("192.0.2.8", "/whoami"))
	assert.Equal(t, http.StatusForbidden, status("192.0.2.7", release))
	assert.Equal(t, http.StatusNotFound, status("192.0.2.8", release))
	assert.Equal(t, http.StatusForbidden, status("192.0.2.7", release))
	m.BlockNext(0)
	assert.Equal(t, http.StatusNotFound, status("192.0.2.7", release))
}
