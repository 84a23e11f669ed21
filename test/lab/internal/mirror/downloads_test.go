package mirror

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCNIPluginsComeAsAReleaseWithItsChecksum(t *testing.T) {
	m, dir := New(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ptp"), []byte("program"), 0o755))
	m.ServeCNIPlugins(dir)
	download := func(path string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		m.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		return response
	}

	name := "cni-plugins-linux-" + runtime.GOARCH + "-v1.8.0.tgz"
	packed := download("/cni/v1.8.0/" + name).Body.Bytes()
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256(packed), name), download("/cni/v1.8.0/"+name+".sha256").Body.String())
	assert.Equal(t, http.StatusNotFound, download("/cni/v1.7.0/"+name).Code)

	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	archive := tar.NewReader(unpacked)
	for _, want := range []string{"./", "./ptp"} {
		header, err := archive.Next()
		require.NoError(t, err)
		assert.Equal(t, want, header.Name)
		assert.EqualValues(t, 0o755, header.Mode)
	}
}
