package ociimage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// WriteArchive saves an image under a reference such as example.com/app:v1. The file appears whole or not at all.
//
// It is an OCI layout, for `ctr images import`, that also holds the manifest.json of `docker load`.
func WriteArchive(path, reference string, image v1.Image) error {
	tag, err := name.NewTag(reference, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("image %q must be registry/name:tag: %w", reference, err)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".image-")
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	if err := errors.Join(writeArchive(file, tag, image), file.Chmod(0o644), file.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return os.Rename(file.Name(), path)
}

// ReadArchive opens an archive of one image in the form that registries serve, with gzipped layers.
// Its digest therefore differs from that of the image written; its ID, the digest of its config, does not.
func ReadArchive(path string) (v1.Image, error) {
	image, err := tarball.ImageFromPath(path, nil)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return image, nil
}

func writeArchive(to io.Writer, tag name.Tag, image v1.Image) error {
	descriptor, err := partial.Descriptor(image)
	if err != nil {
		return err
	}
	rawManifest, err := image.RawManifest()
	if err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	rawConfig, err := image.RawConfigFile()
	if err != nil {
		return err
	}
	docker := tarball.Descriptor{Config: blobPath(manifest.Config.Digest), RepoTags: []string{tag.String()}}
	files := []File{FromBytes(blobPath(descriptor.Digest), rawManifest, 0o644), FromBytes(docker.Config, rawConfig, 0o644)}

	for _, layer := range manifest.Layers {
		blob, err := readLayer(image, layer.Digest)
		if err != nil {
			return err
		}
		docker.Layers = append(docker.Layers, blobPath(layer.Digest))
		files = append(files, FromBytes(blobPath(layer.Digest), blob, 0o644))
	}

	dockerManifest, err := json.Marshal(tarball.Manifest{docker})
	if err != nil {
		return err
	}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{{
		MediaType: descriptor.MediaType,
		Digest:    descriptor.Digest,
		Size:      descriptor.Size,
		Annotations: map[string]string{
			"io.containerd.image.name":          tag.String(),
			"org.opencontainers.image.ref.name": tag.TagStr(),
		},
	}}})
	if err != nil {
		return err
	}
	return WriteTar(to, append(files,
		FromBytes("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`), 0o644),
		FromBytes("index.json", index, 0o644),
		FromBytes("manifest.json", dockerManifest, 0o644),
	))
}

// readLayer returns a layer's blob as the manifest describes it, compressed or not.
func readLayer(image v1.Image, digest v1.Hash) ([]byte, error) {
	layer, err := image.LayerByDigest(digest)
	if err != nil {
		return nil, err
	}
	blob, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}

func blobPath(digest v1.Hash) string {
	return path.Join("blobs", digest.Algorithm, digest.Hex)
}
