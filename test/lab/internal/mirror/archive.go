package mirror

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// archive is an OCI layout in a tar file, read in place. The file stays open while a blob is
// referred to, so a new build under the same name does not disturb a pull.
type archive struct {
	manifest v1.Descriptor
	blobs    map[string]*io.SectionReader
}

func openArchive(path string) (archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return archive{}, err
	}
	a, err := indexArchive(file)
	if err != nil {
		return archive{}, errors.Join(err, file.Close())
	}
	return a, nil
}

func indexArchive(file *os.File) (archive, error) {
	a := archive{blobs: map[string]*io.SectionReader{}}
	entries := tar.NewReader(file)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return a, err
		}
		if hex, ok := strings.CutPrefix(header.Name, "blobs/sha256/"); ok {
			offset, err := file.Seek(0, io.SeekCurrent)
			if err != nil {
				return a, err
			}
			a.blobs["sha256:"+hex] = io.NewSectionReader(file, offset, header.Size)
		}
		if header.Name == "index.json" {
			index, err := v1.ParseIndexManifest(entries)
			if err != nil {
				return a, err
			}
			if len(index.Manifests) == 1 {
				a.manifest = index.Manifests[0]
			}
		}
	}
	if a.blobs[a.manifest.Digest.String()] == nil {
		return a, errors.New("it is not an OCI archive of one image")
	}
	return a, nil
}
