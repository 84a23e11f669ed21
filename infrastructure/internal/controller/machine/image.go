package machine

import (
	"context"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/cloud"
	"github.com/werft-capi/werft/infrastructure/internal/hold"
)

func (v *visit) fillImage(ctx context.Context, order *cloud.ServerOrder, serverType *cloud.ServerType) (err error) {
	if v.hcloud.Spec.ImageURL != "" {
		return hold.New(infrav1.InvalidConfigurationReason, "this release does not install from imageURL: take a snapshot of the image, and set imageName")
	}
	order.ImageID, err = v.project.Image(ctx, v.hcloud.Spec.ImageName, serverType.Architecture)
	return err
}
