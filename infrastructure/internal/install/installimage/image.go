package installimage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

const (
	ociScheme       = "oci://"
	registryTimeout = time.Minute
)

var (
	endingPattern   = regexp.MustCompile(`\.(tar(\.(gz|bz|bz2|xz|zst))?|tgz|tbz|txz)$`)
	fileNamePattern = regexp.MustCompile(`^[\pL\pN@%:=,~._+-]+$`)
	checksumPattern = regexp.MustCompile(`^(?:sha256:)?([0-9a-f]{64})$|^(?:sha512:)?([0-9a-f]{128})$`)
)

// ErrNoChecksum refuses an image that anyone on the way could replace.
var ErrNoChecksum = errors.New("image.checksum: is required for an http:// or ftp:// image: add the archive's SHA-256, or use https://")

// Check reports what is wrong with an install, as far as that shows without a host or a network.
func Check(install infrav1.InstallImage) error {
	if install.ImageURLCommand != "" {
		if image := install.Image; image.URL == "" || image.Path != "" || image.Checksum != "" {
			return errors.New("imageURLCommand: needs image.url, and neither image.path nor image.checksum")
		}
		return nil // Image and layout are the command's business.
	}
	image, err := locate(normalizeImage(install.Image))
	if err != nil {
		return err
	}
	if _, err := Render(install, Host{Hostname: "any"}, image.Path); err != nil {
		return err
	}
	if image.URL != "" && !strings.HasPrefix(image.URL, "https:") && len(image.Checksums) == 0 {
		return ErrNoChecksum
	}
	return nil
}

// Resolve says where the rescue system gets an image that has passed Check. For oci:// it asks the image's
// registry, with the token if that is meant for it. The errors hold no credentials.
func Resolve(ctx context.Context, spec infrav1.Image, registry Registry) (rescue.Image, error) {
	spec = normalizeImage(spec)
	image, err := locate(spec)
	if err != nil || !strings.HasPrefix(spec.URL, ociScheme) {
		return image, err
	}
	if err := resolveArtifact(ctx, &image, spec, registry); err != nil {
		return rescue.Image{}, fmt.Errorf("reading %s: %s", spec.URL, rescue.Log{err.Error()}.Redact(registry.Token))
	}
	return image, nil
}

// locate takes an image that has been normalized.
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
			return image, errors.New("image: needs the path of a file in the rescue system, or url and name")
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
	if err != nil || !slices.Contains([]string{"https", "http", "ftp"}, address.Scheme) || address.Host == "" {
		return image, errors.New("image.url: must start with https://, http://, ftp:// or oci://")
	}
	ending := cmp.Or(endingPattern.FindString(address.Path), endingPattern.FindString(spec.URL))
	if ending == "" {
		return image, errors.New("image.url: must end in .tar, .tar.gz, .tar.bz, .tar.bz2, .tar.xz, .tar.zst, .tgz, .tbz or .txz")
	}
	// A URL may not hold these unescaped, and strict servers refuse one that does.
	escape := strings.NewReplacer("[", "%5B", "]", "%5D", "{", "%7B", "}", "%7D")
	address.RawPath, address.RawQuery = escape.Replace(cmp.Or(address.RawPath, address.EscapedPath())), escape.Replace(address.RawQuery)
	image.URL, image.Path = address.String(), rescue.DownloadPath(strings.TrimSuffix(spec.Name, ending)+ending)
	return image, nil
}

// resolveArtifact points image at the artifact's one layer. The host downloads that itself, with the
// authorization that the registry gave for this repository, and checks it against the manifest's digest.
func resolveArtifact(ctx context.Context, image *rescue.Image, spec infrav1.Image, registry Registry) error {
	reference, err := name.ParseReference(strings.TrimPrefix(spec.URL, ociScheme))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	host := reference.Context().RegistryStr()
	token := registry.tokenFor(host)
	seen := registryTransport{authenticated: token != ""}
	artifact, err := remote.Image(reference, remote.WithContext(ctx), remote.WithTransport(&seen), remote.WithAuth(authenticator(token)))
	if refusal, refused := errors.AsType[*transport.Error](err); refused && len(refusal.Errors) == 0 {
		// Its text would quote a proxy's error page, which may differ in each reply.
		err = fmt.Errorf("unexpected status code %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
	if err != nil {
		return registry.explain(err, host)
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
	image.URL = fmt.Sprintf("%s://%s/v2/%s/blobs/%s", seen.scheme, host, reference.Context().RepositoryStr(), layer.Digest)
	image.Authorization = seen.authorization
	image.Checksums = append(image.Checksums, layer.Digest.String())
	return nil
}

// remotePath matches a path that installimage would download.
var remotePath = regexp.MustCompile(`^(?i:https?|ftp)://`)

// Normalize returns an install without what has no effect on it, so that two that mean the same are equal. It
// reads the values as CAPH and installimage do between them.
func Normalize(install infrav1.InstallImage) infrav1.InstallImage {
	install = *install.DeepCopy()
	if install.ImageURLCommand != "" {
		return install
	}
	install.Image = normalizeImage(install.Image)
	for i := range install.Partitions {
		p := &install.Partitions[i]
		trim(&p.Mount, &p.FileSystem)
		trim(&p.Size)
	}
	for i := range install.LogicalVolumes {
		v := &install.LogicalVolumes[i]
		trim(&v.VG, &v.Name, &v.Mount, &v.FileSystem)
		trim(&v.Size)
	}
	for i := range install.Subvolumes {
		v := &install.Subvolumes[i]
		trim(&v.Volume, &v.Subvolume, &v.Mount)
	}
	return install
}

func trim[S ~string](values ...*S) {
	for _, value := range values {
		*value = S(strings.TrimSpace(string(*value)))
	}
}

// normalizeImage leaves either a url with its scheme and a name, or a path.
func normalizeImage(image infrav1.Image) infrav1.Image {
	normal, file := infrav1.Image{Checksum: image.Checksum}, strings.TrimSpace(image.Path)
	switch {
	case image.URL != "" && image.Name != "":
		normal.URL, normal.Name = image.URL, image.Name
		if !strings.Contains(image.URL, "://") {
			normal.URL = "http://" + image.URL // As curl takes it.
		}
	case remotePath.MatchString(file):
		withoutQuery, _, _ := strings.Cut(file, "?")
		normal.URL, normal.Name = file, path.Base(withoutQuery)
	case file == "" || path.IsAbs(file) || strings.Contains(file, ":/"):
		normal.Path = file
	default:
		normal.Path = "/root/" + file // CAPH runs installimage there.
	}
	return normal
}
