package hcloud

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/apimachinery/pkg/util/validation"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// Image returns the ID of the one image of an architecture that has a name, or has it as its name label. If no image
// does, the name may be a snapshot's ID.
func (p *Project) Image(ctx context.Context, name string, architecture hcloudgo.Architecture) (int64, error) {
	image, err := p.image(ctx, name, architecture)
	if err != nil {
		return 0, err
	}
	return image.ID, nil
}

// CheckImageFits returns a WaitError if an image needs a larger disk than a type has. Whatever else is wrong with the
// image, Image reports.
func (p *Project) CheckImageFits(ctx context.Context, name string, t *ServerType) error {
	if image, _ := p.image(ctx, name, t.Architecture); image != nil && image.DiskSize > float32(t.DiskGB) {
		return reconcile.Waitf(infrav1.ImageTooLargeReason,
			"image %q needs a disk of %g GB, and server type %s has %d GB: choose a larger type, or take the snapshot on a smaller one",
			name, image.DiskSize, t.Name, t.DiskGB).RetryAfter(p.timing.RecheckInterval)
	}
	return nil
}

func (p *Project) image(ctx context.Context, name string, architecture hcloudgo.Architecture) (*hcloudgo.Image, error) {
	name = strings.TrimSpace(name)
	stored, _ := p.catalog.images.LoadOrStore(name, &cached[[]*hcloudgo.Image]{})
	c, _ := stored.(*cached[[]*hcloudgo.Image])
	read := func(ctx context.Context) ([]*hcloudgo.Image, error) { return p.listImages(ctx, name) }
	return lookUp(ctx, p, c, "listing images", assetTTL, read, func(images []*hcloudgo.Image) (*hcloudgo.Image, *reconcile.WaitError) {
		return pickImage(images, name, architecture)
	})
}

// pickImage chooses among the images that answer to a name.
func pickImage(images []*hcloudgo.Image, name string, architecture hcloudgo.Architecture) (*hcloudgo.Image, *reconcile.WaitError) {
	fitting := slices.DeleteFunc(slices.Clone(images), func(image *hcloudgo.Image) bool { return image.Architecture != architecture })
	switch {
	case len(fitting) == 1:
		return fitting[0], nil
	case len(images) == 0:
		return nil, reconcile.Waitf(infrav1.ImageNotFoundReason, "no %s image is named %q or labelled %s=%s: correct imageName, or label a snapshot",
			architecture, name, infrav1.ImageNameLabel, name)
	case len(fitting) == 0:
		other := images[0].Architecture
		return nil, reconcile.Waitf(infrav1.ImageNotFoundReason,
			"image %q exists for %s (ID %d), but the server type is %s: choose an %s type, or take a snapshot of an %s server and name it in imageName by its label %s",
			name, other, images[0].ID, architecture, other, architecture, infrav1.ImageNameLabel)
	case slices.ContainsFunc(fitting, func(image *hcloudgo.Image) bool { return image.Name != "" }):
		return nil, reconcile.Waitf(infrav1.ImageAmbiguousReason,
			"%q names one of Hetzner's images, and is also a snapshot's label %s: give the label another value, and to use the snapshot, put that into imageName", name, infrav1.ImageNameLabel)
	default:
		return nil, reconcile.Waitf(infrav1.ImageAmbiguousReason, "the %s images %v all answer to %q: take the label %s off all but one",
			architecture, mapSlice(fitting, func(image *hcloudgo.Image) int64 { return image.ID }), name, infrav1.ImageNameLabel)
	}
}

// listImages returns the images of all architectures that answer to a name, ordered by ID.
func (p *Project) listImages(ctx context.Context, name string) (images []*hcloudgo.Image, _ error) {
	if name == "" {
		return nil, nil // An empty filter would match every image.
	}
	byName := hcloudgo.ImageListOpts{
		ListOpts: hcloudgo.ListOpts{PerPage: pageSize},
		Status:   []hcloudgo.ImageStatus{hcloudgo.ImageStatusAvailable},
		// A deprecated image can still be ordered, and a cluster has to be able to replace its machines.
		IncludeDeprecated: true,
	}
	byLabel := byName
	byName.Name = strings.ToLower(name)
	byLabel.LabelSelector = infrav1.ImageNameLabel + "=" + name
	searches := []hcloudgo.ImageListOpts{byName}
	if len(validation.IsValidLabelValue(name)) == 0 { // Any other text would be read as a selector.
		searches = append(searches, byLabel)
	}
	for _, search := range searches {
		found, err := p.api.Image.AllWithOpts(ctx, search)
		if err != nil {
			return nil, err
		}
		images = append(images, found...)
	}
	if id, err := strconv.ParseInt(name, 10, 64); err == nil && id > 0 && len(images) == 0 {
		return p.snapshotByID(ctx, id)
	}
	slices.SortFunc(images, func(a, b *hcloudgo.Image) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(images, func(a, b *hcloudgo.Image) bool { return a.ID == b.ID }), nil
}

// snapshotByID takes none of Hetzner's own images, whose low IDs may be meant as the label of a snapshot to come.
func (p *Project) snapshotByID(ctx context.Context, id int64) ([]*hcloudgo.Image, error) {
	image, _, err := p.api.Image.GetByID(ctx, id)
	if image == nil || image.Type != hcloudgo.ImageTypeSnapshot || image.Status != hcloudgo.ImageStatusAvailable {
		return nil, err
	}
	return []*hcloudgo.Image{image}, nil
}
