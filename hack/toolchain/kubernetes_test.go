package toolchain

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const releaseFolder = "v1.2.3/bin/linux/" + runtime.GOARCH + "/"

func serveReleases(t *testing.T, files fstest.MapFS) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(http.FileServerFS(files))
	t.Cleanup(server.Close)
	t.Setenv(envKubernetesURL, server.URL+"/")
	return server
}

func publishedRelease() fstest.MapFS {
	files := fstest.MapFS{}
	for _, program := range kubernetesPrograms {
		files[releaseFolder+program] = &fstest.MapFile{Data: []byte(program)}
		files[releaseFolder+program+".sha256"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%x", sha256.Sum256([]byte(program)))}
	}
	return files
}

func TestDownloadsAReleaseOnce(t *testing.T) {
	isolate(t)
	files := publishedRelease()
	files[releaseFolder+"kubelet.sha256"].Data = fmt.Appendf(nil, "%X  kubelet\r\n", sha256.Sum256([]byte("kubelet")))
	server := serveReleases(t, files)

	dir, err := Kubernetes(t.Context(), "1.2.3")
	require.NoError(t, err)
	for _, program := range kubernetesPrograms {
		content, err := os.ReadFile(filepath.Join(dir, program))
		require.NoError(t, err)
		assert.Equal(t, program, string(content))
		_, err = exec.LookPath(filepath.Join(dir, program))
		assert.NoError(t, err, "it must be executable")
	}

	server.Close()
	again, err := Kubernetes(t.Context(), "v1.2.3")
	require.NoError(t, err)
	assert.Equal(t, dir, again)
}

func TestKeepsNothingOfABadDownload(t *testing.T) {
	for want, damage := range map[string]func(fstest.MapFS){
		"kubectl has SHA-256":           func(files fstest.MapFS) { files[releaseFolder+"kubectl"].Data = []byte("damaged") },
		"kubeadm.sha256: 404 Not Found": func(files fstest.MapFS) { delete(files, releaseFolder+"kubeadm.sha256") },
	} {
		cache := isolate(t)
		files := publishedRelease()
		damage(files)
		serveReleases(t, files)

		_, err := Kubernetes(t.Context(), "v1.2.3")
		assert.ErrorContains(t, err, want)
		kept, err := filepath.Glob(filepath.Join(cache, "kubernetes", "*", "*"))
		require.NoError(t, err)
		assert.Empty(t, kept)
	}
}

func TestUsesTheFolderThatTheUserNames(t *testing.T) {
	isolate(t)
	folder := t.TempDir()
	t.Setenv(envKubernetesDir, folder)
	for _, program := range kubernetesPrograms {
		write(t, filepath.Join(folder, program), "#!/bin/sh\necho Kubernetes v1.2.30+vendor\n")
		write(t, filepath.Join(folder, "v1.1.0", program), "#!/bin/sh\necho Kubernetes v1.1.0\n")
	}

	for version, want := range map[string]string{"v1.2.30": folder, "1.1.0": filepath.Join(folder, "v1.1.0")} {
		dir, err := Kubernetes(t.Context(), version)
		require.NoError(t, err)
		assert.Equal(t, want, dir)
	}

	_, err := Kubernetes(t.Context(), "v1.2.3")
	assert.ErrorContains(t, err, "holds Kubernetes v1.2.30+vendor: put v1.2.3 in "+filepath.Join(folder, "v1.2.3"))

	require.NoError(t, os.Remove(filepath.Join(folder, "kubelet")))
	_, err = Kubernetes(t.Context(), "v1.2.30")
	assert.ErrorContains(t, err, "has no kubelet")
}

func TestAFailingMicromambaSaysHowToDoWithout(t *testing.T) {
	isolate(t)
	micromamba := filepath.Join(t.TempDir(), "micromamba")
	write(t, micromamba, "#!/bin/sh\necho \"cannot $*\" >&2; exit 1\n")
	t.Setenv(envMicromamba, micromamba)

	_, err := Kubernetes(t.Context(), "v1.2.3")
	assert.ErrorContains(t, err, "--override-channels --channel conda-forge kubernetes-server==1.2.3")
	assert.ErrorContains(t, err, "WERFT_MICROMAMBA=off")
}

func TestRefusesWhatIsNoVersion(t *testing.T) {
	isolate(t)
	for _, version := range []string{"", "1.34", "latest", "../v1.2.3"} {
		_, err := Kubernetes(t.Context(), version)
		assert.ErrorContains(t, err, "is not a Kubernetes version")
	}
}
