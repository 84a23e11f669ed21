package installimage

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/werft-capi/werft/internal/usertext"
)

// Registry is the manager's login to one OCI registry.
type Registry struct {
	// Host is the registry's name, with its port if it has one. Token is sent to no other.
	Host string
	// Token is user:password, the same in base64, or a bearer token.
	Token string
}

// Check reports a Host that names no registry.
func (r Registry) Check() error {
	if host := usertext.Value(r.Host); host != "" && canonicalHost(host) == "" {
		return errors.New("OCI_REGISTRY_HOST must name one registry, such as ghcr.io, without a repository")
	}
	return nil
}

// canonicalHost returns the one spelling of a registry's name, or nothing if text is no such name.
func canonicalHost(text string) string {
	host := strings.ToLower(usertext.Value(text))
	if _, rest, found := strings.Cut(host, "://"); found {
		host = rest
	}
	host = strings.TrimSuffix(strings.TrimSuffix(host, "/"), ":443")
	registry, err := name.NewRegistry(host, name.StrictValidation)
	if err != nil || strings.ContainsAny(host, ",;") {
		return ""
	}
	return registry.RegistryStr()
}

// tokenFor returns the token if it is meant for the registry at host.
func (r Registry) tokenFor(host string) string {
	if own := canonicalHost(r.Host); own == "" || own != canonicalHost(host) {
		return ""
	}
	return usertext.Value(r.Token)
}

// TokenForCommand returns the token that an imageURLCommand gets for an image, which is none unless the image
// is on the token's registry. It fails for an oci:// image while the token's registry is not named: the command
// would erase the disks before it found that it cannot log in.
func (r Registry) TokenForCommand(imageURL string) (string, error) {
	address, err := url.Parse(imageURL)
	if err != nil || (address.Scheme != "oci" && address.Scheme != "https") {
		return "", nil
	}
	if address.Scheme == "oci" && usertext.Value(r.Token) != "" && usertext.Value(r.Host) == "" {
		return "", errors.New("the manager has OCI_REGISTRY_AUTH_TOKEN without OCI_REGISTRY_HOST: set that to the token's registry, such as ghcr.io")
	}
	return r.tokenFor(address.Host), nil
}

// explain adds to a registry's refusal that the token was not offered to it.
func (r Registry) explain(err error, host string) error {
	if usertext.Value(r.Token) == "" || r.tokenFor(host) != "" {
		return err
	}
	return fmt.Errorf("without a login, since the manager's OCI_REGISTRY_HOST is not %s: %w", host, err)
}

func authenticator(token string) authn.Authenticator {
	if token == "" {
		return authn.Anonymous
	}
	pair := token
	if decoded, err := base64.StdEncoding.DecodeString(token); err == nil {
		pair = string(decoded)
	}
	if user, password, found := strings.Cut(pair, ":"); found && wordPattern.MatchString(strings.ReplaceAll(user, "$", "")) {
		return &authn.Basic{Username: user, Password: strings.TrimSpace(password)}
	}
	return &authn.Bearer{Token: token}
}

// registryTransport notes how the manifest was asked for, and keeps credentials from following a redirect.
type registryTransport struct {
	authenticated         bool
	scheme, authorization string
}

func (t *registryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Response == nil && strings.Contains(request.URL.Path, "/manifests/") {
		t.scheme, t.authorization = request.URL.Scheme, request.Header.Get("Authorization")
	}
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	if !t.authenticated || (request.URL.Scheme == first.URL.Scheme && request.URL.Host == first.URL.Host) {
		return remote.DefaultTransport.RoundTrip(request)
	}
	// net/http keeps the header for a subdomain, another port and plain http. And the library would send the
	// token to any realm that the redirect's target names in a challenge.
	request = request.Clone(request.Context())
	request.Header.Del("Authorization")
	response, err := remote.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Header.Del("WWW-Authenticate")
	}
	return response, err
}
