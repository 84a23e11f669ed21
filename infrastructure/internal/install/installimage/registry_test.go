package installimage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
)

const token = "me:open-sesame"

// otherRegistry asks for a login in one of the two ways, and counts its requests and those that bring one.
type otherRegistry struct {
	*httptest.Server
	requests, logins atomic.Int32
}

func newOtherRegistry(t *testing.T, challenge string) *otherRegistry {
	other := &otherRegistry{}
	other.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		other.requests.Add(1)
		if r.Header.Get("Authorization") != "" {
			other.logins.Add(1)
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`%s realm="http://%s/token"`, challenge, r.Host))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(other.Close)
	return other
}

// hostOf uses a name, since the library follows no redirect to a private address.
func hostOf(server *httptest.Server) string {
	return strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
}

func imageAt(server *httptest.Server) infrav1.Image {
	return infrav1.Image{Name: "node", URL: "oci://" + hostOf(server) + "/images/node:v1"}
}

func TestTokenIsNotOfferedToAnotherRegistry(t *testing.T) {
	for _, host := range []string{"", "registry.invalid", "localhost"} {
		other := newOtherRegistry(t, "Basic")
		_, err := installimage.Resolve(t.Context(), imageAt(other.Server), installimage.Registry{Host: host, Token: token})
		assert.ErrorContains(t, err, "OCI_REGISTRY_HOST is not "+hostOf(other.Server))
		assert.NotZero(t, other.requests.Load())
		assert.Zero(t, other.logins.Load(), host)
	}
}

func TestTokenFollowsNoRedirect(t *testing.T) {
	for _, challenge := range []string{"Basic", "Bearer"} {
		for _, redirected := range []string{"/v2/", "/v2/images/node/manifests/v1", "/token"} {
			other := newOtherRegistry(t, challenge)
			own := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch r.URL.Path {
				case redirected:
					http.Redirect(w, r, "http://"+hostOf(other.Server)+r.URL.Path, http.StatusTemporaryRedirect)
				case "/token":
					fmt.Fprint(w, `{"token": "for-this-repository"}`)
				default:
					w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
					w.WriteHeader(http.StatusUnauthorized)
				}
			}))
			t.Cleanup(own.Close)
			_, err := installimage.Resolve(t.Context(), imageAt(own), installimage.Registry{Host: hostOf(own), Token: token})
			require.Error(t, err)
			assert.NotZero(t, other.requests.Load(), "%s from %s: %v", challenge, redirected, err)
			assert.Zero(t, other.logins.Load(), "%s from %s", challenge, redirected)
		}
	}
}

func TestCommandGetsTheTokenOnlyForItsRegistry(t *testing.T) {
	for _, host := range []string{"registry.invalid", "Registry.Invalid\r\n", "https://registry.invalid/", "oci://registry.invalid:443"} {
		registry := installimage.Registry{Host: host, Token: token + "\n"}
		require.NoError(t, registry.Check())
		for image, want := range map[string]string{
			"oci://registry.invalid/a:v1": token, "https://REGISTRY.invalid:443/v2/a": token,
			"http://registry.invalid/a": "", "oci://registry.invalid:5000/a": "", "oci://registry.invalid.other.invalid/a": "",
			"oci://sub.registry.invalid/a": "", "oci://registry.invalid@other.invalid/a": "", "oci://other.invalid/registry.invalid": "", "%": "",
		} {
			got, err := registry.TokenForCommand(image)
			require.NoError(t, err)
			assert.Equal(t, want, got, "%s for %q", image, host)
		}
	}
	_, err := installimage.Registry{Token: token}.TokenForCommand("oci://registry.invalid/a:v1")
	assert.ErrorContains(t, err, "OCI_REGISTRY_HOST")
	for _, host := range []string{"registry.invalid/team", "a.invalid,b.invalid", "a.invalid b.invalid", "https://"} {
		assert.ErrorContains(t, installimage.Registry{Host: host}.Check(), "one registry", host)
	}
}
