package lab

import (
	"context"
	"strings"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/lab/internal/control"
)

// chooseKubernetes returns the version of the running lab, or gets the programs for a new one.
func (l *Lab) chooseKubernetes(ctx context.Context, running control.Status, opts Options) (string, error) {
	version := running.KubernetesVersion
	if version == "" {
		version = toolchain.KubernetesVersion
		if opts.NewestKubernetes {
			version = toolchain.NewestKubernetes(ctx)
		}
	}
	if opts.NewestKubernetes && version != toolchain.DefaultKubernetesVersion {
		if l.started {
			l.step("Using Kubernetes %s, the newest with ready-made binaries here. The templates' default is %s", version, toolchain.DefaultKubernetesVersion)
		} else {
			l.step("The running lab keeps Kubernetes %s. The templates' default is %s", version, toolchain.DefaultKubernetesVersion)
		}
	}
	_, err := toolchain.Kubernetes(ctx, version)
	return version, err
}

// OfferKubernetes puts a version's programs on the download server and its images on the mirror.
func (l *Lab) OfferKubernetes(ctx context.Context, version string) error {
	_, err := offerKubernetes(ctx, version, toolchain.Kubernetes)
	return err
}

// OfferKubernetesFromSource is OfferKubernetes for a version that toolchain.KubernetesFromSource builds, unless
// the lab already runs it.
func (l *Lab) OfferKubernetesFromSource(ctx context.Context, version string) error {
	if version == l.KubernetesVersion {
		return nil
	}
	_, err := offerKubernetes(ctx, version, toolchain.KubernetesFromSource)
	return err
}

func offerKubernetes(ctx context.Context, version string, obtain func(context.Context, string) (string, error)) (references []string, err error) {
	version = "v" + strings.TrimPrefix(version, "v")
	programs, err := obtain(ctx, version)
	if err != nil {
		return nil, err
	}
	built, err := imageBuilder().Kubernetes(ctx, version, programs)
	if err != nil {
		return nil, err
	}
	for _, image := range built {
		if _, err := control.AddImage.Do(ctx, image); err != nil {
			return nil, err
		}
		references = append(references, image.Reference)
	}
	_, err = control.AddRelease.Do(ctx, control.Release{Version: version, Dir: programs})
	return references, err
}

// OfferContainerd2 builds containerd 2, after which servers can boot Containerd2Image.
func (l *Lab) OfferContainerd2(ctx context.Context) error {
	var programs []string
	for _, tool := range []toolchain.Tool{toolchain.Containerd, toolchain.ContainerdShim, toolchain.Ctr} {
		program, err := toolchain.Path(ctx, tool)
		if err != nil {
			return err
		}
		programs = append(programs, program)
	}
	_, err := control.AddContainerd.Do(ctx, programs)
	return err
}
