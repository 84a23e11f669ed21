package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/lab/internal/cgroup"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/rootfs"
)

// The parts of the lab command that need root. All else, builds included, runs as the user.
const (
	DebianCommand   = "build-debian"
	SpawnCommand    = "spawn"
	TeardownCommand = "teardown"
)

// minInotifyInstances is enough for a dozen nodes, which all count as root.
const minInotifyInstances = 512

// checkPrerequisites gives one line for each thing that the machine lacks.
func checkPrerequisites() error {
	if runtime.GOOS != "linux" {
		return errors.New("the lab is made of Linux namespaces: run it in a Linux virtual machine")
	}
	var missing []error
	need := func(program, pkg string) {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, fmt.Errorf("%s is missing: install the package %s, for example with `apt-get install %s`", program, pkg, pkg))
		}
	}
	need("nsenter", "util-linux")
	if os.Geteuid() != 0 {
		need("sudo", "sudo")
	}
	if !rootfs.HaveDebian() {
		need("mmdebstrap", "mmdebstrap")
		if _, err := os.Stat("/usr/share/keyrings/debian-archive-keyring.gpg"); err != nil {
			missing = append(missing, errors.New("the keys of Debian's archive are missing: install the package debian-archive-keyring"))
		}
	}
	group, err := cgroup.Current()
	if err == nil {
		err = group.Check()
	}
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances")
	if n, _ := strconv.Atoi(strings.TrimSpace(string(limit))); n < minInotifyInstances {
		missing = append(missing, fmt.Errorf("the limit of %d inotify instances is too low: run `sudo sysctl fs.inotify.max_user_instances=%d`", n, minInotifyInstances))
	}
	return errors.Join(append(missing, err)...)
}

// AsRoot prepares a program to run as root, through sudo if need be, on the caller's terminal.
func AsRoot(ctx context.Context, argv ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		argv = append([]string{"sudo", "env", layout.DirVariable + "=" + layout.Dir()}, argv...)
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func runAsRoot(ctx context.Context, args ...string) error {
	program, err := labCommand(ctx)
	if err != nil {
		return err
	}
	if err := AsRoot(ctx, append([]string{program}, args...)...).Run(); err != nil {
		return fmt.Errorf("running `lab %s` as root: %w", args[0], err)
	}
	return nil
}

// labCommand returns bin/lab, and builds it for a test, which is another program.
func labCommand(ctx context.Context) (string, error) {
	if !testing.Testing() {
		return os.Executable()
	}
	root, err := toolchain.Root()
	if err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "make", "-C", root, "bin/lab")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building bin/lab: %w\n%s", err, out)
	}
	return filepath.Join(root, "bin", "lab"), nil
}

// owner is the user whom the lab serves: under sudo, the one who ran it.
func owner() (uid, gid int) {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Geteuid() != 0 || uidErr != nil || gidErr != nil {
		return os.Getuid(), os.Getgid()
	}
	return uid, gid
}

// shareCache keeps the programs that .lab/env names out of root's home, which the owner cannot enter.
func shareCache() error {
	const variable = "WERFT_CACHE"
	if uid, _ := owner(); uid == os.Getuid() || os.Getenv(variable) != "" {
		return nil
	}
	return os.Setenv(variable, filepath.Join(layout.Cache(), "programs"))
}

// handOver gives the owner what `sudo make up` wrote as root.
func handOver(dir string) error {
	uid, gid := owner()
	if uid == os.Getuid() {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = os.Lchown(path, uid, gid)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
