package mirror

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func status(t *testing.T, client *http.Client, url string, auth *authn.Basic) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	if auth != nil {
		request.SetBasicAuth(auth.Username, auth.Password)
	}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

var (
	right = &authn.Basic{Username: Username, Password: Password}
	wrong = &authn.Basic{Username: Username, Password: "wrong"}
)

func TestThePrivateRegistryWantsATokenForTheRepository(t *testing.T) {
	m := New()
	add(t, m, "lab.invalid/app:1", "content")
	server := httptest.NewTLSServer(NewPrivate(m))
	defer server.Close()
	manifest := "/manifests/sha256:" + m.Digest("lab.invalid/app:1")
	image, err := name.NewDigest(server.Listener.Addr().String() + "/app@sha256:" + m.Digest("lab.invalid/app:1"))
	require.NoError(t, err)

	for auth, works := range map[authn.Authenticator]bool{right: true, wrong: false, authn.Anonymous: false} {
		_, err := remote.Get(image, remote.WithAuth(auth), remote.WithTransport(server.Client().Transport))
		assert.Equal(t, works, err == nil, "%v: %v", auth, err)
	}
	assert.Equal(t, http.StatusUnauthorized, status(t, server.Client(), server.URL+"/v2/app"+manifest, right), "a password is no token")

	challenge, err := transport.Ping(t.Context(), image.Registry, server.Client().Transport)
	require.NoError(t, err)
	token, err := transport.Exchange(t.Context(), image.Registry, right, server.Client().Transport, []string{"repository:other:pull"}, challenge)
	require.NoError(t, err)
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v2/app"+manifest, nil)
	request.Header.Set("Authorization", "Bearer "+token.Token)
	response := httptest.NewRecorder()
	server.Config.Handler.ServeHTTP(response, request)
	assert.Equal(t, http.StatusUnauthorized, response.Code, "the token is for another repository")
}

func TestPrivateDownloadsWantThePassword(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubeadm"), nil, 0o755))
	m := New()
	m.AddRelease("v1.2.3", dir)
	private := NewPrivate(m)
	server := httptest.NewTLSServer(private)
	defer server.Close()
	const folder = "/release/v1.2.3/bin/linux/" + runtime.GOARCH

	assert.Equal(t, http.StatusUnauthorized, status(t, server.Client(), server.URL+folder+"/kubeadm", nil))
	assert.Equal(t, http.StatusUnauthorized, status(t, server.Client(), server.URL+folder+"/kubeadm", wrong))
	assert.Equal(t, http.StatusOK, status(t, server.Client(), server.URL+folder+"/kubeadm", right))
	assert.Equal(t, http.StatusNotFound, status(t, server.Client(), server.URL+folder+"/kubelet", right))
	server.Close()
	assert.Equal(t, map[string][]string{"127.0.0.1": {folder + "/kubeadm"}}, private.Served())
}
