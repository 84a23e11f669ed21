package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/werft-capi/werft/hack/toolchain"
	"github.com/werft-capi/werft/test/lab/internal/layout"
)

// The parts of the lab command that need root. All else, builds included, runs as the user.
const (
	DebianCommand   = "build-debian"
	VMImageCommand  = "build-vm-image"
	SpawnCommand    = "spawn"
	TeardownCommand = "teardown"
)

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
