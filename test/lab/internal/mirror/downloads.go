package mirror

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/werft-capi/werft/test/lab/internal/layout"
)

// ServePackages serves a folder as the virtual machines' Debian repository. It may be filled later.
func (m *Mirror) ServePackages(dir string) {
	m.Handle("GET "+layout.PackagesPath, http.StripPrefix(layout.PackagesPath, http.FileServer(http.Dir(dir))))
}

// ServeCNIPlugins serves the programs in dir as every release of the reference CNI plugins, with the paths of
// their release page.
func (m *Mirror) ServeCNIPlugins(dir string) {
	pack := sync.OnceValues(func() ([]byte, error) { return packFolder(dir) })
	m.HandleFunc("GET "+layout.CNIPluginsPath+"/{version}/{file}", func(w http.ResponseWriter, r *http.Request) {
		name := fmt.Sprintf("cni-plugins-linux-%s-%s.tgz", runtime.GOARCH, r.PathValue("version"))
		archive, err := pack()
		switch file := r.PathValue("file"); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case file == name:
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(archive))
		case file == name+".sha256":
			fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(archive), name)
		default:
			http.NotFound(w, r)
		}
	})
}

// packFolder names its entries as the real archive does, with a leading "./".
func packFolder(dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	// Under emulation, unpacking would take longer than the download.
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	archive := tar.NewWriter(zipper)
	errs := []error{archive.WriteHeader(&tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o755})}
	for _, entry := range entries {
		program, readErr := os.ReadFile(dir + "/" + entry.Name())
		headerErr := archive.WriteHeader(&tar.Header{Name: "./" + entry.Name(), Mode: 0o755, Size: int64(len(program))})
		_, writeErr := archive.Write(program)
		errs = append(errs, readErr, headerErr, writeErr)
	}
	err = errors.Join(append(errs, archive.Close(), zipper.Close())...)
	return packed.Bytes(), err
}
