package installimage_test

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

type install = infrav1.InstallImage

func everything() install {
	return install{
		Image: infrav1.Image{Path: "/images/Ubuntu-2404-noble-amd64-base.tar.zst"}, Swraid: 1, SwraidLevel: 0,
		Partitions: []infrav1.Partition{
			{Mount: "/boot", FileSystem: "ext4", Size: "1024MiB"}, {Mount: "btrfs.1", FileSystem: "btrfs", Size: "2t"}, {Mount: "lvm", FileSystem: "vg0", Size: "all"},
		},
		LogicalVolumes: []infrav1.LogicalVolume{{VG: "vg0", Name: "root", Mount: "/", FileSystem: "xfs", Size: "50G"}},
		Subvolumes:     []infrav1.Subvolume{{Volume: "btrfs.1", Subvolume: "@data", Mount: "/data"}},
	}
}

func TestRender(t *testing.T) {
	host := installimage.Host{Hostname: "bm-a", UEFI: true, Disks: []infrav1.Disk{{Name: "sdb"}, {Name: "sda"}}}
	config, err := installimage.Render(everything(), host, "/image.tar.gz")
	require.NoError(t, err)
	assert.Equal(t, `DRIVE1 /dev/sdb
DRIVE2 /dev/sda
SWRAID 1
SWRAIDLEVEL 0
HOSTNAME bm-a
PART /boot/efi esp 256M
PART /boot ext4 1024M
PART btrfs.1 btrfs 2T
PART lvm vg0 all
LV vg0 root / xfs 50G
SUBVOL btrfs.1 @data /data
IMAGE /image.tar.gz
`, config)
}

func TestShellTextIsRefusedInEveryField(t *testing.T) {
	for field, at := range map[string]func(*install) *string{
		"path":        func(i *install) *string { return &i.Image.Path },
		"checksum":    func(i *install) *string { return &i.Image.Checksum },
		"mount":       func(i *install) *string { return (*string)(&i.Partitions[0].Mount) },
		"fileSystem":  func(i *install) *string { return (*string)(&i.Partitions[0].FileSystem) },
		"size":        func(i *install) *string { return (*string)(&i.Partitions[0].Size) },
		"vg":          func(i *install) *string { return (*string)(&i.LogicalVolumes[0].VG) },
		"volume name": func(i *install) *string { return (*string)(&i.LogicalVolumes[0].Name) },
		"volume fs":   func(i *install) *string { return (*string)(&i.LogicalVolumes[0].FileSystem) },
		"volume size": func(i *install) *string { return (*string)(&i.LogicalVolumes[0].Size) },
		"subvolume":   func(i *install) *string { return (*string)(&i.Subvolumes[0].Subvolume) },
		"its mount":   func(i *install) *string { return (*string)(&i.Subvolumes[0].Mount) },
		"name for URL": func(i *install) *string {
			i.Image.URL, i.Image.Name = "https://a.invalid/b.tgz", "c"
			return &i.Image.Name
		},
	} {
		for _, text := range []string{"'", `"`, " x", "$(id)", "`id`", ";id", "\nx", "\nDRIVE2 /dev/sdb", "PASSWD"} {
			spec := everything()
			value := at(&spec)
			require.NoError(t, installimage.Check(spec))
			*value += text
			assert.Error(t, installimage.Check(spec), "%s with %q", field, text)
		}
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	for want, spoil := range map[string]func(*install){
		"only the last partition":     func(i *install) { i.Partitions[0].Size = "all" },
		"needs a partition for /boot": func(i *install) { i.Partitions = i.Partitions[1:] },
		"nothing is mounted at /":     func(i *install) { i.LogicalVolumes = nil },
		"image.url: must end in":      func(i *install) { i.Image = infrav1.Image{Name: "a", URL: "https://a.invalid/b.tar.qcow2?x=1"} },
		"image.url: must start with":  func(i *install) { i.Image = infrav1.Image{Name: "a", URL: "file:///b.tar"} },
	} {
		spec := everything()
		spoil(&spec)
		assert.ErrorContains(t, installimage.Check(spec), want)
	}
}

func TestResolveArtifact(t *testing.T) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "open-sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	push := func(tag string, layers int64) infrav1.Image {
		artifact, err := random.Image(64, layers)
		require.NoError(t, err)
		reference, err := name.ParseReference(strings.TrimPrefix(server.URL, "http://") + "/images/node:" + tag)
		require.NoError(t, err)
		require.NoError(t, remote.Write(reference, artifact, remote.WithAuth(&authn.Basic{Username: "me", Password: "open-sesame"})))
		return infrav1.Image{URL: "oci://" + reference.String(), Name: "Ubuntu-2404-noble-amd64-custom"}
	}
	spec := push("v1", 1)

	for _, token := range []string{"me:open-sesame\n", "bWU6b3Blbi1zZXNhbWU="} {
		image, err := installimage.Resolve(t.Context(), spec, installimage.Registry{Host: server.URL, Token: token})
		require.NoError(t, err)
		assert.True(t, strings.HasSuffix(image.Path, "/Ubuntu-2404-noble-amd64-custom.tar.gz"), image.Path)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, image.URL, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", image.Authorization)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		digest, _, err := v1.SHA256(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		assert.Equal(t, []string{digest.String()}, image.Checksums)
	}

	_, err := installimage.Resolve(t.Context(), spec, installimage.Registry{Host: server.URL, Token: "me:wrong-guess"})
	require.ErrorContains(t, err, "401")
	assert.NotContains(t, err.Error(), "wrong-guess")
	_, err = installimage.Resolve(t.Context(), push("layered", 2), installimage.Registry{Host: server.URL, Token: "me:open-sesame"})
	assert.ErrorContains(t, err, "must have one")
}

func TestPlainHTTPNeedsAChecksum(t *testing.T) {
	spec := everything()
	for _, spec.Image = range []infrav1.Image{
		{Name: "a", URL: "http://a.invalid/b.tgz"}, {Name: "a", URL: "HTTP://a.invalid/b.tgz"}, {Name: "a", URL: "ftp://a.invalid/b.tgz"},
		{Name: "a", URL: "a.invalid/b.tgz"}, {Path: "http://a.invalid/b.tgz"},
	} {
		assert.ErrorIs(t, installimage.Check(spec), installimage.ErrNoChecksum)
		spec.Image.Checksum = strings.Repeat("0", 64)
		assert.NoError(t, installimage.Check(spec))
	}
}

func TestBracketsAndBracesInAURLAreEscaped(t *testing.T) {
	for written, want := range map[string]string{
		"https://a.invalid/node[1].tgz":                "https://a.invalid/node%5B1%5D.tgz",
		"https://a.invalid/x%2Fy/{a,b}.tgz?v[0]={c}":   "https://a.invalid/x%2Fy/%7Ba,b%7D.tgz?v%5B0%5D=%7Bc%7D",
		"https://[2001:db8::1]:8443/node%5B1%5D.tgz?a": "https://[2001:db8::1]:8443/node%5B1%5D.tgz?a",
	} {
		image, err := installimage.Resolve(t.Context(), infrav1.Image{Name: "a", URL: written}, installimage.Registry{})
		require.NoError(t, err)
		assert.Equal(t, want, image.URL)
	}
}

func TestImagesAreFoundWhereCAPHFindsThem(t *testing.T) {
	for _, c := range []struct {
		spec      infrav1.Image
		url, path string
	}{
		{infrav1.Image{Path: "/images/a.tgz", Name: "Ubuntu 24.04"}, "", "/images/a.tgz"},
		{infrav1.Image{Path: "/images/a.tgz", URL: "oci://a.invalid/b:v1"}, "", "/images/a.tgz"},
		{infrav1.Image{Path: " /images/a.tgz\n"}, "", "/images/a.tgz"},
		{infrav1.Image{Path: "images/a.tgz"}, "", "/root/images/a.tgz"},
		{infrav1.Image{Path: "https://a.invalid/x/b.tar.xz"}, "https://a.invalid/x/b.tar.xz", rescue.DownloadPath("b.tar.xz")},
		{infrav1.Image{Path: "unused", Name: "_k8s:1.34", URL: "https://a.invalid/get?file=b.tgz"}, "https://a.invalid/get?file=b.tgz", rescue.DownloadPath("_k8s:1.34.tgz")},
		{infrav1.Image{Name: "a", URL: "a.invalid/b.tgz"}, "http://a.invalid/b.tgz", rescue.DownloadPath("a.tgz")},
	} {
		image, err := installimage.Resolve(t.Context(), c.spec, installimage.Registry{})
		if assert.NoError(t, err, "%+v", c.spec) {
			assert.Equal(t, []string{c.url, c.path}, []string{image.URL, image.Path})
		}
	}
}

func TestWhiteSpaceAroundAValueIsDropped(t *testing.T) {
	padded := everything()
	padded.Partitions[0].Mount, padded.Partitions[2].Size, padded.LogicalVolumes[0].VG, padded.Subvolumes[0].Mount = " /boot", "all\n", "vg0 ", "/data\r\n"
	want, err := installimage.Render(everything(), installimage.Host{Hostname: "bm-a"}, "/image.tgz")
	require.NoError(t, err)
	got, err := installimage.Render(padded, installimage.Host{Hostname: "bm-a"}, "/image.tgz")
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
