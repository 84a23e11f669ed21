package ociimage_test

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/hack/ociimage"
)

const reference = "registry.invalid/app:v1"

func archive(t *testing.T, spec ociimage.Spec) string {
	t.Helper()
	image, err := ociimage.Build(spec)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, ociimage.WriteArchive(path, reference, image))
	return path
}

// listing describes each entry of an image's only layer as name, mode, and content or target.
func listing(t *testing.T, image v1.Image) []string {
	t.Helper()
	layers, err := image.Layers()
	require.NoError(t, err)
	require.Len(t, layers, 1)
	layer, err := layers[0].Uncompressed()
	require.NoError(t, err)
	defer layer.Close()

	var lines []string
	for entries := tar.NewReader(layer); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		require.NoError(t, err)
		content, err := io.ReadAll(entries)
		require.NoError(t, err)
		lines = append(lines, fmt.Sprintf("%s %o %s%s", header.Name, header.Mode, content, header.Linkname))
	}
}

func TestImageSurvivesItsArchive(t *testing.T) {
	source := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(source, "tool"), []byte("program"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(source, "data"), []byte("text"), 0o600))
	require.NoError(t, os.Symlink("tool", filepath.Join(source, "alias")))
	files, err := ociimage.Tree("/opt/app", source)
	require.NoError(t, err)

	image, err := ociimage.ReadArchive(archive(t, ociimage.Spec{
		Arch: "arm64", User: "65532", Entrypoint: []string{"/copy"},
		Files: append(files,
			ociimage.Dir("/tmp", 0o1777),
			ociimage.FromDisk("/copy", filepath.Join(source, "alias")),
			ociimage.FromBytes("etc/motd", []byte("hello"), 0o640),
			ociimage.FromBytes("/etc/motd", []byte("hello"), 0o640),
		),
	}))
	require.NoError(t, err)

	require.NoError(t, validate.Image(image))
	assert.Equal(t, []string{
		"copy 755 program",
		"etc/ 755 ", "etc/motd 640 hello",
		"opt/ 755 ", "opt/app/ 755 ", "opt/app/alias 777 tool", "opt/app/data 644 text", "opt/app/tool 755 program",
		"tmp/ 1777 ",
	}, listing(t, image))
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "linux/arm64", config.Platform().String())
	assert.Equal(t, v1.Config{User: "65532", Entrypoint: []string{"/copy"}, WorkingDir: "/"}, config.Config)
}

func TestArchiveIsAnOCILayoutThatNamesItsImage(t *testing.T) {
	path := archive(t, ociimage.Spec{Files: []ociimage.File{ociimage.FromBytes("/a", []byte("x"), 0o644)}})
	unpacked := t.TempDir()
	require.NoError(t, exec.CommandContext(t.Context(), "tar", "-xf", path, "-C", unpacked).Run())

	index, err := layout.ImageIndexFromPath(unpacked)
	require.NoError(t, err)
	manifest, err := index.IndexManifest()
	require.NoError(t, err)
	require.Len(t, manifest.Manifests, 1)
	assert.Equal(t, reference, manifest.Manifests[0].Annotations["io.containerd.image.name"])
	image, err := index.Image(manifest.Manifests[0].Digest)
	require.NoError(t, err)
	assert.Equal(t, []string{"a 644 x"}, listing(t, image))
}

func TestOrderTimesAndUmaskDoNotShow(t *testing.T) {
	source := filepath.Join(t.TempDir(), "tool")
	require.NoError(t, os.WriteFile(source, []byte("program"), 0o700))
	files := []ociimage.File{ociimage.FromDisk("/bin/tool", source), ociimage.Symlink("/sbin", "bin")}
	first, err := os.ReadFile(archive(t, ociimage.Spec{Files: files}))
	require.NoError(t, err)

	slices.Reverse(files)
	require.NoError(t, os.Chmod(source, 0o775))
	require.NoError(t, os.Chtimes(source, time.Time{}, time.Unix(1e9, 0)))
	second, err := os.ReadFile(archive(t, ociimage.Spec{Files: files}))
	require.NoError(t, err)

	assert.Equal(t, first, second)
}

func TestRefusesFilesThatCannotAllExist(t *testing.T) {
	dir := t.TempDir()
	for want, files := range map[string][]ociimage.File{
		"/a is given twice":                        {ociimage.Symlink("/a", "b"), ociimage.Symlink("a", "c")},
		"/lib/x lies under /lib":                   {ociimage.Symlink("/lib", "usr/lib"), ociimage.FromBytes("/lib/x", nil, 0o644)},
		"no such file":                             {ociimage.FromDisk("/a", filepath.Join(dir, "missing"))},
		"is not a regular file":                    {ociimage.FromDisk("/a", dir)},
		"the image's root, which must be a folder": {ociimage.FromBytes("", nil, 0o644)},
	} {
		_, err := ociimage.Build(ociimage.Spec{Files: files})
		assert.ErrorContains(t, err, want)
	}
}

func TestRefusesAReferenceThatImpliesDockerHub(t *testing.T) {
	image, err := ociimage.Build(ociimage.Spec{})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "image.tar")
	assert.ErrorContains(t, ociimage.WriteArchive(path, "app:v1", image), "must be registry/name:tag")
	assert.NoFileExists(t, path)
}
