package vm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/werft-capi/werft/test/lab/internal/layout"
)

// diskSize is that of the root disk, a sparse file.
const diskSize = "20G"

// Image is what a new machine's root disk holds. The zero value is the stock image.
type Image struct {
	// Packages are installed in addition to the stock ones.
	Packages []string
}

// settings are the files in which the image differs from plain Debian. None is about the runtime, the kubelet or
// the network: these are the user data's to set up.
var settings = map[string]string{
	"etc/cloud/cloud.cfg.d/99-werft-lab.cfg": `datasource_list: [ Hetzner, None ]
datasource:
  Hetzner:
    metadata_url: http://` + layout.MetadataIPv4 + `/hetzner/v1/metadata
    userdata_url: http://` + layout.MetadataIPv4 + `/hetzner/v1/userdata
growpart: {mode: "off"}
ssh_genkeytypes: [ed25519]
manage_etc_hosts: true
disable_root: false
system_info:
  default_user: {name: root, lock_passwd: false, groups: [], sudo: null}
`,
	"etc/apt/sources.list": "deb [trusted=yes] http://" + layout.MirrorName + layout.PackagesPath + " ./\n",
	"etc/fstab":            "LABEL=root / ext4 defaults 0 0\n",
	"etc/hostname":         "localhost\n",
	"etc/hosts":            "127.0.0.1 localhost\n::1 localhost\n",
	"etc/locale.conf":      "LANG=C.UTF-8\n",
	"etc/machine-id":       "",
}

// datasource is cloud-init's code for Hetzner.
const datasource = "usr/lib/python3/dist-packages/cloudinit/sources/DataSourceHetzner.py"

// redirect puts the mock's address into the datasource's code. Its two URLs are settings, but the one with which
// it probes for connectivity is a constant. A version that has a link-local address besides is refused.
func redirect(code []byte) ([]byte, error) {
	code = bytes.Replace(code, []byte(`BASE_URL_V1 = "http://169.254.169.254/`), []byte(`BASE_URL_V1 = "http://`+layout.MetadataIPv4+"/"), 1)
	if bytes.Contains(code, []byte("169.254.")) || bytes.Contains(bytes.ToLower(code), []byte("fe80:")) {
		return nil, fmt.Errorf("/%s names a link-local address that the lab does not replace with its mock's", datasource)
	}
	return code, nil
}

// disk is the image's root disk. Its name changes with the settings.
func (i Image) disk() string {
	key := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintln(key, name, settings[name])
	}
	return filepath.Join(i.dir(), fmt.Sprintf("disk-%.6x.ext4", key.Sum(nil)))
}

// Built tells whether machines can boot from the image.
func (i Image) Built() bool { return exists(i.disk()) }

// Build builds the image unless it is cached. It needs root and Debian's package servers.
func (i Image) Build(ctx context.Context) error {
	if err := os.MkdirAll(layout.Cache(), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(i.dir() + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil || i.Built() {
		return err
	}
	if err := i.buildDebian(ctx); err != nil {
		return err
	}
	return i.buildDisk(ctx)
}

func (i Image) buildDisk(ctx context.Context) error {
	tree, partial := filepath.Join(i.dir(), "tree"), filepath.Join(i.dir(), "disk.partial")
	old, err := filepath.Glob(filepath.Join(i.dir(), "disk*"))
	for _, path := range append(old, tree) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	if err != nil {
		return err
	}
	if err := run(ctx, "cp", "--archive", "--link", i.root(), tree); err != nil {
		return err
	}
	if err := writeSettings(tree); err != nil {
		return err
	}
	if err := run(ctx, "/sbin/mkfs.ext4", "-q", "-L", "root", "-J", "size=32", "-d", tree, partial, diskSize); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(tree), os.Rename(partial, i.disk()))
}

// writeSettings replaces files and never writes to one, since the tree is made of hard links.
func writeSettings(tree string) error {
	code, err := os.ReadFile(filepath.Join(tree, datasource))
	if err != nil {
		return err
	}
	if code, err = redirect(code); err != nil {
		return err
	}
	files := maps.Clone(settings)
	files[datasource] = string(code)
	for name, content := range files {
		path := filepath.Join(tree, name)
		err = errors.Join(err, os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o644))
	}
	return err
}

// createDisk copies the root disk to path, unless a disk is there already.
func (i Image) createDisk(ctx context.Context, path string) error {
	if exists(path) {
		return nil
	}
	if err := run(ctx, "cp", "--sparse=always", "--reflink=auto", i.disk(), path+".partial"); err != nil {
		return err
	}
	return os.Rename(path+".partial", path)
}
