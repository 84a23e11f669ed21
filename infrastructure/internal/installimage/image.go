package installimage

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/rescue"
)

const (
	ociScheme       = "oci://"
	registryTimeout = time.Minute
)

var (
	endingPattern   = regexp.MustCompile(`\.(tar(\.(gz|bz|bz2|xz|zst))?|tgz|tbz|txz)$`)
	fileNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+-]*$`)
	checksumPattern = regexp.MustCompile(`^(?:sha256:)?([0-9a-f]{64})$|^(?:sha512:)?([0-9a-f]{128})$`)
)

// Check reports what is wrong with an install, as far as that shows without a host or a network.
func Check(install infrav1.InstallImage) error {
	if install.ImageURLCommand != "" {
		return nil // Image and layout are the command's business.
	}
	image, err := locate(install.Image)
	if err != nil {
		return err
	}
	_, err = Render(install, Host{Hostname: "any"}, image.Path)
	return err
}

// Resolve says where the rescue system gets the image. For oci:// it asks the registry, with registryToken
// if that is set. The errors hold no credentials.
func Resolve(ctx context.Context, spec infrav1.Image, registryToken string) (rescue.Image, error) {
	image, err := locate(spec)
	if err != nil || !strings.HasPrefix(spec.URL, ociScheme) {
		return image, err
	}
	if err := resolveArtifact(ctx, &image, spec, registryToken); err != nil {
		return rescue.Image{}, fmt.Errorf("reading %s: %s", spec.URL, rescue.Log{err.Error()}.Redact(registryToken))
	}
	return image, nil
}

func locate(spec infrav1.Image) (rescue.Image, error) {
	image := rescue.Image{Path: spec.Path}
	if spec.Checksum != "" {
		switch match := checksumPattern.FindStringSubmatch(strings.ToLower(spec.Checksum)); {
		case match == nil:
			return image, errors.New("image.checksum: must be a SHA-256 or SHA-512 in hex")
		case match[1] != "":
			image.Checksums = []string{"sha256:" + match[1]}
		default:
			image.Checksums = []string{"sha512:" + match[2]}
		}
	}
	if spec.URL == "" {
		if !strings.HasPrefix(spec.Path, "/") {
			return image, errors.New("image: needs a path that starts with /, or url and name")
		}
		return image, nil
	}
	if !fileNamePattern.MatchString(spec.Name) {
		return image, errors.New("image.name: must be a file name such as Ubuntu-2404-noble-amd64-custom")
	}
	if reference, isOCI := strings.CutPrefix(spec.URL, ociScheme); isOCI {
		if _, err := name.ParseReference(reference); err != nil {
			return image, errors.New("image.url: must be oci://<registry>/<repository>:<tag>")
		}
		image.Path = rescue.DownloadPath(spec.Name + ".tar.gz")
		return image, nil
	}
	address, err := url.Parse(spec.URL)
	if err != nil || (address.Scheme != "https" && address.Scheme != "http") || address.Host == "" {
		return image, errors.New("image.url: must start with https://, http:// or oci://")
	}
	ending := endingPattern.FindString(address.Path)
	if ending == "" {
		return image, errors.New("image.url: must end in .tar, .tar.gz, .tar.bz, .tar.bz2, .tar.xz, .tar.zst, .tgz, .tbz or .txz")
	}
	// curl would read brackets and braces as a pattern for several downloads.
	address.RawQuery = strings.NewReplacer("[", "%5B", "]", "%5D", "{", "%7B", "}", "%7D").Replace(address.RawQuery)
	image.URL, image.Path = address.String(), rescue.DownloadPath(strings.TrimSuffix(spec.Name, ending)+ending)
	return image, nil
}

// resolveArtifact points image at the artifact's one layer. The host downloads that itself, with the
// authorization that the registry gave for this repository, and checks it against the manifest's digest.
func resolveArtifact(ctx context.Context, image *rescue.Image, spec infrav1.Image, token string) error {
	reference, err := name.ParseReference(strings.TrimPrefix(spec.URL, ociScheme))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	var seen manifestRequest
	artifact, err := remote.Image(reference, remote.WithContext(ctx), remote.WithTransport(&seen), remote.WithAuth(authenticator(token)))
	if err != nil {
		return err
	}
	manifest, err := artifact.Manifest()
	if err != nil {
		return err
	}
	if len(manifest.Layers) != 1 {
		return fmt.Errorf("it has %d layers, and must have one", len(manifest.Layers))
	}
	layer := manifest.Layers[0]
	if ending := endingPattern.FindString(layer.Annotations["org.opencontainers.image.title"]); ending != "" {
		image.Path = rescue.DownloadPath(spec.Name + ending)
	}
	image.URL = fmt.Sprintf("%s://%s/v2/%s/blobs/%s", seen.scheme, reference.Context().RegistryStr(), reference.Context().RepositoryStr(), layer.Digest)
	image.Authorization = seen.authorization
	image.Checksums = append(image.Checksums, layer.Digest.String())
	return nil
}

// authenticator takes user:password, the same in base64, or a bearer token.
func authenticator(token string) authn.Authenticator {
	token = strings.TrimSpace(token)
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

// manifestRequest is a transport that notes how the manifest was asked for.
type manifestRequest struct{ scheme, authorization string }

func (m *manifestRequest) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Response == nil && strings.Contains(request.URL.Path, "/manifests/") {
		m.scheme, m.authorization = request.URL.Scheme, request.Header.Get("Authorization")
	}
	return remote.DefaultTransport.RoundTrip(request)
}
