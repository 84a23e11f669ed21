package images

import (
	"context"
	"path/filepath"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/lab/internal/control"
)

// CoreDNS builds the image that kubeadm asks for when it is given this dns.imageTag.
func (b Builder) CoreDNS(ctx context.Context, tag string) (control.Image, error) {
	r, err := b.recipeFor(ctx, "coredns", "")
	if err != nil {
		return control.Image{}, err
	}
	return b.build(ctx, "registry.k8s.io/coredns/coredns:"+tag, r)
}

// KubeRouter builds the image of the NetworkPolicy enforcer, with the entry point of the published one.
func (b Builder) KubeRouter(ctx context.Context, reference string) (control.Image, error) {
	program, err := toolchain.Path(ctx, toolchain.KubeRouter)
	if err != nil {
		return control.Image{}, err
	}
	const inImage = "/usr/local/bin/kube-router"
	return b.build(ctx, reference, b.withIPTables(recipe{
		Programs:   map[string]string{inImage: program, "/usr/sbin/ipset": filepath.Join(b.Debian, "usr/sbin/ipset")},
		Entrypoint: []string{inImage},
	}))
}
