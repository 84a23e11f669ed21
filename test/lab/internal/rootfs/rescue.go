package rootfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/werft-capi/werft/test/hetznersim/installimage"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
	"github.com/werft-capi/werft/test/lab/internal/sshkey"
)

// MachineDir is where the simulator's disk tools look for a host's hardware.
const MachineDir = "/.machine"

// diskTools are all that stands in for real programs in rescue, as a node has no block devices.
var diskTools = []string{"blkdiscard", "blkid", "dmsetup", "lsblk", "mdadm", "mount", "pvs", "smartctl", "udevadm", "wipefs"}

// WriteRescue writes the files that turn the node image into one boot of a rescue system. It
// returns that boot's host key as an authorized_keys line.
func WriteRescue(dir string, disks []sshhost.Disk, authorizedKeys []string) (hostKey string, err error) {
	var devices []byte
	for _, disk := range disks {
		// A partition's link dangles until the partition is made.
		for _, name := range []string{disk.Name, disk.Name + "p1", disk.Name + "p2"} {
			devices = fmt.Appendf(devices, "L /dev/%s - - - - %s/dev/%[1]s\n", name, MachineDir)
		}
	}
	errs := []error{
		copyFiles(dir, embedded, "rescue"),
		copyFiles(filepath.Join(dir, installimage.Dir), installimage.Files, "."),
		copyFiles(filepath.Join(dir, "usr/local/lib"), sshhost.Guest, "lib"),
		writeFile(filepath.Join(dir, "etc/tmpfiles.d/disks.conf"), devices),
		writeFile(filepath.Join(dir, "root/.ssh/authorized_keys"), []byte(strings.Join(authorizedKeys, "\n")+"\n")),
		os.MkdirAll(filepath.Join(dir, "etc/systemd/system"), 0o755),
		os.Symlink("/dev/null", filepath.Join(dir, "etc/systemd/system/containerd.service")),
	}
	for _, tool := range diskTools {
		errs = append(errs, copyFiles(filepath.Join(dir, "usr/local/sbin", tool), sshhost.Guest, "sbin/"+tool))
	}
	hostKey, err = writeHostKey(filepath.Join(dir, "etc/ssh/ssh_host_ed25519_key"))
	return hostKey, errors.Join(append(errs, err)...)
}

func writeHostKey(path string) (string, error) {
	private, public, err := sshkey.New()
	if err != nil {
		return "", err
	}
	return string(public), errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, private, 0o600))
}

// Pack writes layers, given topmost first, as one .tar.zst that installimage can install.
func Pack(ctx context.Context, path string, layers []string) error {
	// The layers are merged first: given a path twice, tar may keep the lower layer's link. zstd is
	// Debian's, so that the host need not have it.
	const script = `set -eo pipefail
mkdir "$1.merged"
mount -t overlay -o "ro,lowerdir=$2" overlay "$1.merged"
tar --create --numeric-owner --exclude './dev/*' --directory "$1.merged" . | chroot "$1.merged" /usr/bin/zstd -1 -T0 >"$1"
umount "$1.merged"
rmdir "$1.merged"`
	pack := exec.CommandContext(ctx, "unshare", "--mount", "bash", "-c", script, "pack", path, strings.Join(layers, ":"))
	if out, err := pack.CombinedOutput(); err != nil {
		return fmt.Errorf("packing %s: %w: %s", path, err, out)
	}
	return nil
}
