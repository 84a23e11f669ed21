package toolchain

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func published(versions ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, version := range versions {
		for name, file := range publishedRelease() {
			files[strings.Replace(name, "v1.2.3", version, 1)] = file
		}
	}
	return files
}

func TestTheNewestIsWhatTheServerHas(t *testing.T) {
	isolate(t)
	assert.Equal(t, KubernetesVersion, NewestKubernetes(t.Context()))
	serveReleases(t, published(kubernetesVersions[1:]...))
	assert.Equal(t, kubernetesVersions[1], NewestKubernetes(t.Context()))
	serveReleases(t, published(kubernetesVersions...))
	assert.Equal(t, DefaultKubernetesVersion, NewestKubernetes(t.Context()))
	serveReleases(t, nil).Close()
	assert.Equal(t, KubernetesVersion, NewestKubernetes(t.Context()))
}

func TestTheDefaultIsDownloadedDespiteMicromambaAndThenNeedsNoServer(t *testing.T) {
	isolate(t)
	micromamba := filepath.Join(t.TempDir(), "micromamba")
	write(t, micromamba, "#!/bin/sh\nexit 1\n")
	t.Setenv(envMicromamba, micromamba)
	server := serveReleases(t, published(DefaultKubernetesVersion))

	_, err := Kubernetes(t.Context(), NewestKubernetes(t.Context()))
	require.NoError(t, err)
	server.Close()
	assert.Equal(t, DefaultKubernetesVersion, NewestKubernetes(t.Context()))
}

func TestASilentServerCostsOneTimeout(t *testing.T) {
	isolate(t)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		<-r.Context().Done()
	}))
	defer server.Close()
	t.Setenv(envKubernetesURL, server.URL)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	assert.Equal(t, KubernetesVersion, NewestKubernetes(ctx))
	assert.NoError(t, ctx.Err(), "only the caller's deadline ended the wait")
	assert.LessOrEqual(t, requests.Load(), int32(1))
}

func TestDownloadsCanBeTurnedOff(t *testing.T) {
	isolate(t)
	t.Setenv(envKubernetesURL, "off")
	assert.Equal(t, KubernetesVersion, NewestKubernetes(t.Context()))
	_, err := Kubernetes(t.Context(), DefaultKubernetesVersion)
	assert.ErrorContains(t, err, "WERFT_KUBERNETES_URL is off")
}

func TestTheUsersFolderOutranksTheServer(t *testing.T) {
	isolate(t)
	serveReleases(t, published(DefaultKubernetesVersion))
	folder := t.TempDir()
	t.Setenv(envKubernetesDir, folder)
	for _, version := range []string{KubernetesVersion, kubernetesVersions[1]} {
		for _, program := range kubernetesPrograms {
			write(t, filepath.Join(folder, version, program), "#!/bin/sh\necho Kubernetes "+version+"\n")
		}
		assert.Equal(t, version, NewestKubernetes(t.Context()))
	}
}

func TestASourceBuildIsStampedAndIsUsedByNothingElse(t *testing.T) {
	isolate(t)
	root := enterCheckout(t, "")
	major, minor := majorMinor(DefaultKubernetesVersion)
	write(t, filepath.Join(root, "hack/tools/kubernetes-"+major+"."+minor, "go.mod"), "module tool\n\ngo 1.26\n\n"+
		"require k8s.io/kubernetes "+DefaultKubernetesVersion+"\n\nreplace k8s.io/kubernetes => ../../../kubernetes\n\n"+
		"require k8s.io/component-base v0.0.0\n\nreplace k8s.io/component-base => ../../../base\n")
	write(t, filepath.Join(root, "base/go.mod"), "module k8s.io/component-base\n")
	write(t, filepath.Join(root, "base/version/version.go"),
		"package version\n\nvar gitVersion, gitMinor string\n\nfunc Print() { println(gitVersion, gitMinor) }\n")
	write(t, filepath.Join(root, "kubernetes/go.mod"), "module k8s.io/kubernetes\n")
	for _, program := range kubernetesPrograms {
		write(t, filepath.Join(root, "kubernetes/cmd", program, "main.go"),
			"package main\n\nimport \"k8s.io/component-base/version\"\n\nfunc main() { version.Print() }\n")
	}

	dir, err := KubernetesFromSource(t.Context(), DefaultKubernetesVersion)
	require.NoError(t, err)
	for _, program := range kubernetesPrograms {
		out, err := exec.CommandContext(t.Context(), filepath.Join(dir, program)).CombinedOutput()
		require.NoError(t, err)
		assert.Equal(t, DefaultKubernetesVersion+" "+minor+"\n", string(out))
	}

	assert.Equal(t, KubernetesVersion, NewestKubernetes(t.Context()))
	_, err = Kubernetes(t.Context(), DefaultKubernetesVersion)
	assert.ErrorContains(t, err, "404 Not Found")
}

func TestTheDefaultAndItsPredecessorHaveSources(t *testing.T) {
	previous, err := PreviousKubernetes(DefaultKubernetesVersion)
	require.NoError(t, err)
	for _, version := range []string{DefaultKubernetesVersion, previous} {
		_, err := pinKubernetes(version)
		assert.NoError(t, err)
	}
	_, err = pinKubernetes(previous + "9")
	assert.ErrorContains(t, err, "pins Kubernetes "+previous+", not")
	_, err = PreviousKubernetes("v1.2.3")
	assert.ErrorContains(t, err, "no release before Kubernetes v1.2.3")
}
