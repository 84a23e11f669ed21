package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/cluster-api/cmd/clusterctl/client/yamlprocessor"

	"github.com/werft-capi/werft/test/lab/internal/control"
)

// offerMeshImages puts the images that the mesh flavor adds on the mirror, under the names that it has by default.
func offerMeshImages(ctx context.Context, root string) error {
	flavor, err := os.ReadFile(filepath.Join(root, "templates/cluster-template-mesh.yaml"))
	if err != nil {
		return err
	}
	defaults, err := yamlprocessor.NewSimpleProcessor().GetVariableMap(flavor)
	if err != nil {
		return err
	}
	tag, reference := defaults["COREDNS_IMAGE_TAG"], defaults["POLICY_ENFORCER_IMAGE"]
	if tag == nil || reference == nil {
		return errors.New("the mesh flavor has no default for COREDNS_IMAGE_TAG or POLICY_ENFORCER_IMAGE")
	}
	coreDNS, err := imageBuilder().CoreDNS(ctx, *tag)
	if err != nil {
		return err
	}
	enforcer, err := imageBuilder().KubeRouter(ctx, *reference)
	if err != nil {
		return err
	}
	for _, image := range []control.Image{coreDNS, enforcer} {
		if _, err := control.AddImage.Do(ctx, image); err != nil {
			return fmt.Errorf("offering %s: %w", image.Reference, err)
		}
	}
	return nil
}
