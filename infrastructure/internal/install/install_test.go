package install_test

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/internal/reconcile"
)

func TestCommandIsReadOnlyFromItsFolder(t *testing.T) {
	outer := t.TempDir()
	options := install.Options{CommandDir: filepath.Join(outer, "shared")}.WithDefaults()
	require.NoError(t, os.Mkdir(options.CommandDir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(outer, "outside"), nil, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(options.CommandDir, "inside"), nil, 0o600))
	read := func(command string) error {
		_, err := install.NewInstaller(options, "spec", infrav1.InstallImage{ImageURLCommand: command})
		return err
	}

	assert.NoError(t, read("inside"))
	assert.ErrorContains(t, read("missing"), "spec.imageURLCommand: mount the program")
	for _, command := range []string{"../outside", filepath.Join(outer, "outside"), "a/b", ".", "..", "a b"} {
		assert.ErrorContains(t, read(command), "must be a file name", command)
		assert.True(t, reconcile.HasReason(read(command), infrav1.InvalidConfigurationReason))
	}
}

func TestRedactKnowsAllSecretsOfAnInstall(t *testing.T) {
	options := install.Options{Registry: installimage.Registry{Token: "registry-login"}}
	log := rescue.Log{"a registry-login", "b hunter2", "c a-line-of-the-bootstrap-data"}
	assert.Equal(t, "a [redacted]\nb [redacted]\nc [redacted]",
		options.Redact(log, "https://me:hunter2@images.invalid/a.tar", []byte("#cloud-config\na-line-of-the-bootstrap-data\n")))
}

func TestStableTextDropsWhatChangesWithEachTry(t *testing.T) {
	for text, want := range map[string]string{
		"umount: /tmp/tmp.Xy3kQ9aB1c: target is busy":                                              "umount: : target is busy",
		"Get: read tcp 192.0.2.1:50123->192.0.2.2:443: read: connection reset by peer":             "Get: read: connection reset by peer",
		"dial tcp: lookup a.invalid: read udp [2001:db8::1]:40000->[2001:db8::2]:53: i/o timeout":  "dial tcp: lookup a.invalid: i/o timeout",
		"certificate has expired: current time 2027-01-01T00:00:01Z is after 2026-01-01T00:00:00Z": "certificate has expired: is after 2026-01-01T00:00:00Z",
	} {
		assert.Equal(t, want, install.StableText(errors.New(text)))
	}
}

func TestFailingRegistryGivesTheSameMessageInEachTry(t *testing.T) {
	for name, serve := range map[string]http.HandlerFunc{
		"connection reset": func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				assert.NoError(t, errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close()))
			}
		},
		"error page": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Connection", "close")
			http.Error(w, "denied for "+r.RemoteAddr, http.StatusForbidden)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry := httptest.NewServer(serve)
			defer registry.Close()
			installer, err := install.NewInstaller(install.Options{}.WithDefaults(), "spec", infrav1.InstallImage{
				Image:      infrav1.Image{URL: "oci://" + strings.TrimPrefix(registry.URL, "http://") + "/images/node:v1", Name: "node"},
				Partitions: []infrav1.Partition{{Mount: "/", FileSystem: "ext4", Size: "all"}},
			})
			require.NoError(t, err)

			_, first := installer.Job(t.Context(), rescue.Permit{}, rescue.System{})
			_, second := installer.Job(t.Context(), rescue.Permit{}, rescue.System{})
			require.True(t, reconcile.HasReason(first, infrav1.ImageUnavailableReason), "%v", first)
			assert.EqualError(t, second, first.Error())
		})
	}
}
