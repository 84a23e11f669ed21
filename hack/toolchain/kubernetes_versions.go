package toolchain

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// The two ends of the range of Kubernetes versions that Werft supports.
const (
	// DefaultKubernetesVersion is the newest, and the templates' default.
	DefaultKubernetesVersion = "v1.37.2"
	// KubernetesVersion is the oldest. Tests run it, since every source has it ready-made.
	KubernetesVersion = "v1.34.3"
)

// kubernetesVersions has one release of each minor version, newest first. The last is only upgraded from.
var kubernetesVersions = []string{DefaultKubernetesVersion, "v1.36.3", "v1.35.12", KubernetesVersion, "v1.33.4"}

// newestCondaMinor is the last minor version that is taken from conda-forge.
const newestCondaMinor = 34

// probeTimeout bounds all of NewestKubernetes' requests together.
const probeTimeout = 5 * time.Second

// PreviousKubernetes returns a release of the minor version before a supported one.
func PreviousKubernetes(version string) (string, error) {
	i := slices.Index(kubernetesVersions, version)
	if i < 0 || i == len(kubernetesVersions)-1 {
		return "", fmt.Errorf("no release before Kubernetes %s is pinned: the pinned ones are %v", version, kubernetesVersions)
	}
	return kubernetesVersions[i+1], nil
}

// NewestKubernetes returns the newest supported version that Kubernetes can provide. It may ask the
// download server, so tests use KubernetesVersion instead. What was built from source does not count.
func NewestKubernetes(ctx context.Context) string {
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, version := range kubernetesVersions[:slices.Index(kubernetesVersions, KubernetesVersion)] {
		if dir := os.Getenv(envKubernetesDir); dir != "" {
			if _, err := kubernetesInFolder(ctx, dir, version); err == nil {
				return version
			}
		} else if isCached(downloadEntry(version)) || isPublished(probe, version) {
			return version
		}
	}
	return KubernetesVersion
}

func isPublished(ctx context.Context, version string) bool {
	url, err := releaseURL(version)
	return err == nil && get(ctx, url+"kubeadm.sha256", io.Discard) == nil
}
