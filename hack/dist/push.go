package dist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/werft-capi/werft/hack/ociimage"
)

// Push uploads each image under the name that the components use, as one list of its architectures.
// Credentials are those that `docker login` or `podman login` saved.
func (r *Release) Push(ctx context.Context, progress io.Writer) error {
	byReference := map[string][]Image{}
	for _, provider := range r.Providers {
		for _, image := range provider.Images {
			byReference[image.Reference] = append(byReference[image.Reference], image)
		}
	}
	for _, reference := range slices.Sorted(maps.Keys(byReference)) {
		digest, err := r.push(ctx, reference, byReference[reference])
		if err != nil {
			return fmt.Errorf("pushing %s: %w", reference, err)
		}
		fmt.Fprintf(progress, "pushed %s@%s\n", reference, digest)
	}
	return nil
}

func (r *Release) push(ctx context.Context, reference string, images []Image) (v1.Hash, error) {
	tag, err := name.NewTag(reference, name.StrictValidation)
	if err != nil {
		return v1.Hash{}, err
	}
	if tag.RegistryStr() == DefaultRegistry {
		return v1.Hash{}, errors.New("that registry is a placeholder: build the release for one of your own")
	}

	list := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, image := range images {
		content, err := ociimage.ReadArchive(filepath.Join(r.Dir, image.Archive))
		if err != nil {
			return v1.Hash{}, err
		}
		list = mutate.AppendManifests(list, mutate.IndexAddendum{
			Add:        content,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: image.Arch}},
		})
	}

	err = remote.WriteIndex(tag, list, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if refusal, ok := errors.AsType[*transport.Error](err); ok && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden}, refusal.StatusCode) {
		return v1.Hash{}, fmt.Errorf("%w\nlog in with `docker login %s`, as a user who may push", err, tag.RegistryStr())
	}
	if err != nil {
		return v1.Hash{}, err
	}
	return list.Digest()
}
