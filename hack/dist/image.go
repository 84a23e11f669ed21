package dist

import (
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/werft-capi/werft/hack/ociimage"
	"github.com/werft-capi/werft/hack/toolchain"
)

const (
	versionVariable = toolchain.Module + "/internal/version.version"

	// nonRootUser is numeric, so that the kubelet can check runAsNonRoot.
	nonRootUser = "65532:65532"
)

func (b builder) managerImage(ctx context.Context, s source, reference, arch string) (Image, error) {
	version := s.Config.NextVersion
	build := toolchain.Build{
		Dir:     filepath.Join(b.Root, s.Config.MainFolder),
		Package: ".",
		// The binary outlives the build, so that go need not link it again when nothing has changed.
		Output: filepath.Join(b.Dir, binDir, s.name+"-linux-"+arch),
		OS:     "linux",
		Arch:   arch,
		Stamps: []string{versionVariable + "=" + version},
	}
	if err := build.Run(ctx); err != nil {
		return Image{}, err
	}

	image, err := ociimage.Build(ociimage.Spec{
		Arch: arch,
		Files: []ociimage.File{
			ociimage.FromDisk("/manager", build.Output),
			ociimage.FromBytes("/etc/ssl/certs/ca-certificates.crt", renderCARoots(), 0o644),
			ociimage.Dir("/tmp", 0o1777),
		},
		Entrypoint: []string{"/manager"},
		User:       nonRootUser,
		Labels: map[string]string{
			"org.opencontainers.image.title":    s.name,
			"org.opencontainers.image.version":  version,
			"org.opencontainers.image.source":   "https://" + toolchain.Module,
			"org.opencontainers.image.licenses": "Apache-2.0",
		},
	})
	if err != nil {
		return Image{}, err
	}
	digest, err := image.Digest()
	if err != nil {
		return Image{}, err
	}

	archive := path.Join(imagesDir, fmt.Sprintf("%s-%s-%s.tar", s.name, version, arch))
	if err := os.MkdirAll(filepath.Join(b.staging, imagesDir), 0o755); err != nil {
		return Image{}, err
	}
	if err := ociimage.WriteArchive(filepath.Join(b.staging, archive), reference, image); err != nil {
		return Image{}, err
	}
	return Image{Reference: reference, Arch: arch, Archive: archive, Digest: digest.String()}, nil
}

// renderCARoots returns Mozilla's roots as go.mod pins them. The builder's own would make
// the image differ between machines, and might hold a company's private CA.
func renderCARoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// PEM cannot say "distrusted after a date", so such a root is left out.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
