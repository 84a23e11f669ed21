package lab

import (
	"context"
	"fmt"

	"github.com/werft-capi/werft/test/lab/internal/control"
)

// OfferConformanceImages puts the images of the Multi-Cluster Services suite on the mirror.
func (l *Lab) OfferConformanceImages(ctx context.Context) error {
	images, err := imageBuilder().Conformance(ctx)
	if err != nil {
		return err
	}
	for _, image := range images {
		if _, err := control.AddImage.Do(ctx, image); err != nil {
			return fmt.Errorf("offering %s: %w", image.Reference, err)
		}
	}
	return nil
}
