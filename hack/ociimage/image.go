// Package ociimage assembles container images from files, with no daemon and no base image.
// The same files always give the same bytes.
package ociimage

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// epoch stands in for every timestamp.
var epoch = time.Unix(0, 0).UTC()

// Spec describes a Linux image.
type Spec struct {
	// Arch is a GOARCH. It defaults to this machine's.
	Arch string
	// Files may come in any order. Their parent folders are added.
	Files []File

	Entrypoint []string
	Cmd        []string
	Env        []string
	User       string
	Labels     map[string]string
}

// Build returns an image of one layer, which it holds in memory. The layer is not compressed,
// which would cost seconds for each image and gain nothing on one machine.
func Build(spec Spec) (v1.Image, error) {
	var layer bytes.Buffer
	if err := WriteTar(&layer, spec.Files); err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: cmp.Or(spec.Arch, runtime.GOARCH),
		Created:      v1.Time{Time: epoch},
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: spec.Entrypoint,
			Cmd:        spec.Cmd,
			Env:        spec.Env,
			User:       spec.User,
			Labels:     spec.Labels,
			WorkingDir: "/",
		},
	})
	if err != nil {
		return nil, fmt.Errorf("configuring the image: %w", err)
	}
	image, err := mutate.Append(base, mutate.Addendum{
		Layer:   static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer),
		History: v1.History{Created: v1.Time{Time: epoch}},
	})
	if err != nil {
		return nil, fmt.Errorf("adding the layer: %w", err)
	}
	return image, nil
}
