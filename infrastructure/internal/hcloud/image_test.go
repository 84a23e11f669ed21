package hcloud

import (
	"fmt"
	"strconv"
	"testing"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
)

func (f *fixture) addSnapshot(label string, architecture hcloudgo.Architecture) int64 {
	image, err := f.sim.AddImage(hetznersim.DefaultProject, hetznersim.Image{
		Meta: hetznersim.Meta{Labels: map[string]string{infrav1.ImageNameLabel: label}}, Architecture: string(architecture),
	})
	require.NoError(f.t, err)
	return image.ID
}

func TestImageOfTheOtherArchitectureIsNamed(t *testing.T) {
	f := newFixture(t)
	for has, lacks := range map[hcloudgo.Architecture]hcloudgo.Architecture{"x86": "arm", "arm": "x86"} {
		label := "only-" + string(has)
		id := f.addSnapshot(label, has)
		for _, name := range []string{label, strconv.FormatInt(id, 10)} {
			found, err := f.Image(t.Context(), name, has)
			require.NoError(t, err)
			assert.Equal(t, id, found)
			assert.Zero(t, f.requests(func() { _, err = f.Image(t.Context(), name, lacks) }))
			assert.ErrorContains(t, err, fmt.Sprintf("exists for %s (ID %d), but the server type is %s", has, id, lacks))
		}
	}
}

func TestOnlyASnapshotAnswersToItsID(t *testing.T) {
	f := newFixture(t)
	system, err := f.Image(t.Context(), "debian-13", "x86")
	require.NoError(t, err)
	for _, name := range []string{strconv.FormatInt(system, 10), "2024"} {
		_, err = f.Image(t.Context(), name, "x86")
		assert.ErrorContains(t, err, "no x86 image is named")
	}
}

func TestAmbiguousImageGetsAdviceThatFits(t *testing.T) {
	f := newFixture(t)
	for _, label := range []string{"debian-13", "twice", "twice"} {
		f.addSnapshot(label, "x86")
	}
	_, err := f.Image(t.Context(), "debian-13", "x86")
	assert.ErrorContains(t, err, "give the label another value")
	_, err = f.Image(t.Context(), "twice", "x86")
	assert.ErrorContains(t, err, "off all but one")
}
