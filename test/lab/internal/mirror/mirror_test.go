package mirror

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/hack/ociimage"
)

func get(t *testing.T, m *Mirror, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	m.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	return response
}

func add(t *testing.T, m *Mirror, reference, content string) {
	image, err := ociimage.Build(ociimage.Spec{Files: []ociimage.File{ociimage.FromBytes("/file", []byte(content), 0o644)}})
	require.NoError(t, err)
	archive := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, ociimage.WriteArchive(archive, "other.invalid/name:1", image))
	require.NoError(t, m.AddImage(reference, archive))
	require.NoError(t, os.Remove(archive))
}

// pull fetches an image's layer as containerd does, and checks each digest.
func pull(t *testing.T, m *Mirror, registry, repository, tag string) string {
	byDigest := func(kind, digest string) *httptest.ResponseRecorder {
		response := get(t, m, "/v2/"+repository+"/"+kind+"/"+digest+"?ns="+registry)
		require.Equal(t, digest, fmt.Sprintf("sha256:%x", sha256.Sum256(response.Body.Bytes())))
		return response
	}
	byTag := get(t, m, "/v2/"+repository+"/manifests/"+tag+"?ns="+registry)
	require.Equal(t, http.StatusOK, byTag.Code)
	manifest, err := v1.ParseManifest(byDigest("manifests", byTag.Header().Get("Docker-Content-Digest")).Body)
	require.NoError(t, err)
	byDigest("blobs", manifest.Config.Digest.String())
	return byDigest("blobs", manifest.Layers[0].Digest.String()).Body.String()
}

func TestImagesArePulledByRegistryAndTag(t *testing.T) {
	m := New()
	add(t, m, "lab.invalid/team/app:1", "first build")
	add(t, m, "busybox:1", "short name")
	assert.Contains(t, pull(t, m, "lab.invalid", "team/app", "1"), "first build")
	assert.Contains(t, pull(t, m, "docker.io", "library/busybox", "1"), "short name")

	add(t, m, "lab.invalid/team/app:1", "second build")
	assert.Contains(t, pull(t, m, "lab.invalid", "team/app", "1"), "second build")

	for _, path := range []string{"team/app/manifests/2?ns=lab.invalid", "team/app/manifests/1?ns=other.invalid", "team/app/blobs/sha256:0"} {
		assert.Equal(t, http.StatusNotFound, get(t, m, "/v2/"+path).Code, path)
	}
}

func TestAPushedImageIsPulled(t *testing.T) {
	m := New()
	server := httptest.NewServer(m)
	defer server.Close()
	host := server.Listener.Addr().String()
	tag, err := name.NewTag(host + "/" + PushPath + "/app:1")
	require.NoError(t, err)
	image, err := ociimage.Build(ociimage.Spec{Files: []ociimage.File{ociimage.FromBytes("/file", []byte("pushed"), 0o644)}})
	require.NoError(t, err)
	require.NoError(t, remote.Write(tag, image))
	assert.Contains(t, pull(t, m, host, PushPath+"/app", "1"), "pushed")
}

func TestAFileThatIsNoArchiveIsRefused(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty.tar")
	require.NoError(t, os.WriteFile(empty, nil, 0o644))
	assert.ErrorContains(t, New().AddImage("lab.invalid/app:1", empty), "not an OCI archive")
}

func TestReleasesAreServedWithChecksums(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "bin")
	require.NoError(t, os.Mkdir(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubeadm"), []byte("program"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "..", "outside"), nil, 0o644))
	m := New()
	m.AddRelease("v1.34.3", dir)
	url := func(version, file string) string {
		return "/release/" + version + "/bin/linux/" + runtime.GOARCH + "/" + file
	}

	assert.Equal(t, "program", get(t, m, url("v1.34.3", "kubeadm")).Body.String())
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte("program"))), get(t, m, url("v1.34.3", "kubeadm.sha256")).Body.String())
	for _, path := range []string{url("v1.33.4", "kubeadm"), url("v1.34.3", "kubelet.sha256"), url("v1.34.3", "..%2Foutside")} {
		assert.Equal(t, http.StatusNotFound, get(t, m, path).Code, path)
	}
}
