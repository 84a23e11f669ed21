package toolchain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

const officialReleases = "https://dl.k8s.io/release"

var kubernetesPrograms = []string{
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubeadm", "kubelet", "kubectl",
}

var releaseVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[a-z]+\.\d+)?$`)

// Kubernetes returns a folder that holds kube-apiserver, kube-controller-manager, kube-scheduler,
// kube-proxy, kubeadm, kubelet and kubectl of a version, given with or without its v.
//
// They come from $WERFT_KUBERNETES_DIR, else from conda-forge if micromamba is installed and the version
// is old enough, else from the official release.
func Kubernetes(ctx context.Context, version string) (string, error) {
	release, err := parseRelease(version)
	if err != nil {
		return "", err
	}
	if dir := os.Getenv(envKubernetesDir); dir != "" {
		return kubernetesInFolder(ctx, dir, release)
	}
	mamba, err := findMicromamba()
	if err != nil {
		return "", err
	}
	if mamba != "" && inConda(release) {
		return condaInstall(ctx, mamba, "kubernetes", release, "kubernetes-server", "kubernetes-node", "kubernetes-client")
	}
	return downloadKubernetes(ctx, release)
}

// parseRelease returns a version with its v.
func parseRelease(version string) (string, error) {
	release := "v" + strings.TrimPrefix(version, "v")
	if !releaseVersion.MatchString(release) {
		return "", fmt.Errorf("%q is not a Kubernetes version: give one like %s", version, KubernetesVersion)
	}
	return release, nil
}

func inConda(release string) bool {
	_, minor := majorMinor(release)
	number, err := strconv.Atoi(minor)
	return err == nil && number <= newestCondaMinor
}

// kubernetesInFolder accepts the programs in dir itself or, for several versions, in dir/<version>.
func kubernetesInFolder(ctx context.Context, dir, version string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", fmt.Errorf("%s is %q: give an absolute path", envKubernetesDir, dir)
	}
	versioned := filepath.Join(dir, version)
	if exists(versioned) {
		dir = versioned
	}
	for _, program := range kubernetesPrograms {
		if !exists(filepath.Join(dir, program)) {
			return "", fmt.Errorf("%s: %s has no %s: add it, or unset the variable", envKubernetesDir, dir, program)
		}
	}
	out, err := output(exec.CommandContext(ctx, filepath.Join(dir, "kube-apiserver"), "--version"))
	if err != nil {
		return "", fmt.Errorf("%s: asking for the version: %w", envKubernetesDir, err)
	}
	found := strings.TrimPrefix(strings.TrimSpace(string(out)), "Kubernetes ")
	// Distributors append to the version, as in v1.34.3-dirty or v1.34.3+build.
	if found != version && !strings.HasPrefix(found, version+"-") && !strings.HasPrefix(found, version+"+") {
		return "", fmt.Errorf("%s: %s holds Kubernetes %s: put %s in %s", envKubernetesDir, dir, found, version, versioned)
	}
	return dir, nil
}

// releaseURL returns the download server's folder of a version's programs, with a final slash.
func releaseURL(version string) (string, error) {
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("the official Kubernetes servers run on Linux only: name a build for %s in %s", runtime.GOOS, envKubernetesDir)
	}
	base := strings.TrimRight(cmp.Or(os.Getenv(envKubernetesURL), officialReleases), "/")
	if base == "off" {
		return "", fmt.Errorf("%s is off: unset it, or name a folder with this version in %s", envKubernetesURL, envKubernetesDir)
	}
	return fmt.Sprintf("%s/%s/bin/linux/%s/", base, version, runtime.GOARCH), nil
}

func downloadEntry(version string) string {
	return fmt.Sprintf("kubernetes/%s-linux-%s", version, runtime.GOARCH)
}

func downloadKubernetes(ctx context.Context, version string) (string, error) {
	return Cached(ctx, downloadEntry(version), "downloading Kubernetes "+version, func(dir string) error {
		url, err := releaseURL(version)
		if err != nil {
			return err
		}
		remedy := fmt.Sprintf("set %s or %s", envKubernetesURL, envKubernetesDir)
		if inConda(version) {
			remedy = "install micromamba, or " + remedy
		}
		for _, program := range kubernetesPrograms {
			if err := downloadProgram(ctx, url+program, filepath.Join(dir, program)); err != nil {
				return fmt.Errorf("%w\nif that server is out of reach, %s", err, remedy)
			}
		}
		return nil
	})
}

// downloadProgram saves url as path and checks it against url.sha256.
func downloadProgram(ctx context.Context, url, path string) error {
	var checksum strings.Builder
	if err := get(ctx, url+".sha256", &checksum); err != nil {
		return err
	}
	// A mirror's file may be sha256sum's output, with a name after the sum.
	want, _, _ := strings.Cut(strings.TrimSpace(checksum.String()), " ")

	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(get(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("%s has SHA-256 %s, but its published checksum is %.64q", filepath.Base(path), got, want)
	}
	return nil
}

func get(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("fetching %s: %s", request.URL.Redacted(), response.Status)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("fetching %s: %w", request.URL.Redacted(), err)
	}
	return nil
}
