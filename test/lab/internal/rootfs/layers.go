package rootfs

import (
	"bytes"
	"embed"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/werft-capi/werft/test/lab/internal/layout"
)

//go:embed all:settings all:rescue
var embedded embed.FS

// masked units would act on the host, wait for hardware or want the internet.
var masked = []string{
	"systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount",
	"systemd-modules-load.service", "systemd-pstore.service", "console-getty.service", "getty-static.service",
	"getty@tty1.service", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "sys-kernel-config.mount",
	"dev-hugepages.mount", "sys-fs-fuse-connections.mount", "apt-daily.timer", "apt-daily-upgrade.timer",
	"dpkg-db-backup.timer", "fstrim.timer", "e2scrub_all.timer", "e2scrub_reap.service", "nftables.service",
	"systemd-networkd.service", "systemd-networkd.socket", "systemd-networkd-wait-online.service",
}

// WriteSettings writes the layer that turns Debian into a node. It holds all that only the lab
// needs, as drop-ins that user data has no reason to overwrite.
func WriteSettings(dir string) error {
	if err := copyFiles(dir, embedded, "settings"); err != nil {
		return err
	}
	errs := []error{os.MkdirAll(dir+"/opt/cni", 0o755), os.Symlink("/usr/lib/cni", dir+"/opt/cni/bin")}
	for _, unit := range masked {
		errs = append(errs, os.Symlink("/dev/null", filepath.Join(dir, "etc/systemd/system", unit)))
	}
	return errors.Join(errs...)
}

// copyFiles copies a file or a folder of source to target.
func copyFiles(target string, source fs.FS, from string) error {
	return fs.WalkDir(source, from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		content = bytes.ReplaceAll(content, []byte("@SERVICE_ADDRESS@"), []byte(layout.ServiceAddress))
		if from != "." {
			name = strings.TrimPrefix(name, from)
		}
		return writeFile(filepath.Join(target, name), content)
	})
}

// writeFile makes the file's folders, and makes a script executable.
func writeFile(path string, content []byte) error {
	mode := fs.FileMode(0o644)
	if bytes.HasPrefix(content, []byte("#!")) {
		mode = 0o755
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, mode))
}

// WriteKubernetes writes the layer that holds a node's Kubernetes programs, from a folder of them.
func WriteKubernetes(dir, binaries string) error {
	return copyPrograms(filepath.Join(dir, "usr/local/bin"),
		filepath.Join(binaries, "kubeadm"), filepath.Join(binaries, "kubelet"), filepath.Join(binaries, "kubectl"))
}

// WriteContainerd writes the layer that puts other programs in place of Debian's containerd. Like Ubuntu's
// package, it comes without a configuration.
func WriteContainerd(dir string, programs []string) error {
	etc := filepath.Join(dir, "etc/containerd")
	if err := errors.Join(copyPrograms(filepath.Join(dir, "usr/bin"), programs...), os.MkdirAll(etc, 0o755)); err != nil {
		return err
	}
	// In an overlay, the device 0:0 hides the file of a lower layer.
	return os.NewSyscallError("mknod", syscall.Mknod(filepath.Join(etc, "config.toml"), syscall.S_IFCHR, 0))
}

func copyPrograms(bin string, programs ...string) error {
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	for _, program := range programs {
		if err := copyProgram(program, filepath.Join(bin, filepath.Base(program))); err != nil {
			return err
		}
	}
	return nil
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
