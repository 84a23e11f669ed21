// Package mirror is what the lab's nodes have in place of the internet: a read-only mirror of every
// image registry, a registry to push to, and a download server with the paths of dl.k8s.io.
package mirror

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// PushPath is the first part of the names that images can be pushed under. Nodes get those whichever
// host they ask for, so a name can hold the address by which the host reaches the mirror.
const PushPath = "werft"

// Mirror is an http.Handler.
type Mirror struct {
	*http.ServeMux
	blocks blocklist

	mu sync.Mutex
	// manifests are keyed by full reference and by digest, blobs by digest.
	manifests map[string]v1.Descriptor
	blobs     map[string]*io.SectionReader
	releases  map[string]string
}

// New returns a mirror with nothing on it.
func New() *Mirror {
	m := &Mirror{
		ServeMux:  http.NewServeMux(),
		manifests: map[string]v1.Descriptor{},
		blobs:     map[string]*io.SectionReader{},
		releases:  map[string]string{},
	}
	pushed := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	m.Handle("/v2/{$}", pushed)
	m.Handle("/v2/"+PushPath+"/", pushed)
	m.HandleFunc("/v2/{path...}", m.serveRegistry)
	m.HandleFunc("GET /release/{version}/bin/linux/"+runtime.GOARCH+"/{file}", m.serveRelease)
	m.HandleFunc("GET /whoami", func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintln(w, host)
	})
	return m
}

// AddImage serves the image of an OCI archive under a reference, in place of any earlier one.
func (m *Mirror) AddImage(reference, path string) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return fmt.Errorf("image reference: %w", err)
	}
	image, err := openArchive(path)
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.manifests[tag.Name()], m.manifests[image.manifest.Digest.String()] = image.manifest, image.manifest
	for digest, blob := range image.blobs {
		m.blobs[digest] = blob
	}
	return nil
}

// Digest is that of the image served under a reference, or empty.
func (m *Mirror) Digest(reference string) string {
	tag, err := name.NewTag(reference)
	if err != nil {
		return ""
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.manifests[tag.Name()].Digest.Hex
}

// AddRelease serves the programs in dir as a Kubernetes release.
func (m *Mirror) AddRelease(version, dir string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.releases[version] = dir
}

// Release is the folder of a Kubernetes release, or empty.
func (m *Mirror) Release(version string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.releases[version]
}

func (m *Mirror) serveRegistry(w http.ResponseWriter, r *http.Request) {
	// containerd tells a mirror in "ns" which registry it stands for.
	blob, manifest := m.find(r.URL.Query().Get("ns"), r.PathValue("path"))
	if blob == nil {
		slog.Warn("The mirror lacks an image", "url", r.URL.String())
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if manifest != nil {
		w.Header().Set("Content-Type", string(manifest.MediaType))
		w.Header().Set("Docker-Content-Digest", manifest.Digest.String())
	}
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(blob, 0, blob.Size()))
}

func (m *Mirror) find(host, path string) (*io.SectionReader, *v1.Descriptor) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, digest, ok := strings.Cut(path, "/blobs/"); ok {
		return m.blobs[digest], nil
	}
	repository, key, _ := strings.Cut(path, "/manifests/")
	if !strings.Contains(key, ":") {
		tag, err := name.NewTag(host + "/" + repository + ":" + key)
		if err != nil {
			return nil, nil
		}
		key = tag.Name()
	}
	manifest := m.manifests[key]
	return m.blobs[manifest.Digest.String()], &manifest
}

func (m *Mirror) serveRelease(w http.ResponseWriter, r *http.Request) {
	program, checksum := strings.CutSuffix(r.PathValue("file"), ".sha256")
	dir := m.Release(r.PathValue("version"))
	if dir == "" || program != filepath.Base(program) {
		http.NotFound(w, r)
		return
	}
	file, err := os.Open(filepath.Join(dir, program))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	if !checksum {
		http.ServeContent(w, r, "", time.Time{}, file)
		return
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprintf(w, "%x", hash.Sum(nil))
}
