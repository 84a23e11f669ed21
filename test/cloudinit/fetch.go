package cloudinit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/werft-capi/werft/hack/toolchain"
)

// systemPython is the interpreter that the distribution's packages are built for.
const systemPython = "/usr/bin/python3"

// findModules returns a folder with cloud-init's Python modules, or "" if the host has them.
func findModules(ctx context.Context) (string, error) {
	if _, err := exec.LookPath("cloud-init"); err == nil {
		return "", nil
	}
	version, err := output(ctx, "", systemPython, "-VV")
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("cloud-init/%.4x", sha256.Sum256([]byte(version)))
	dir, err := toolchain.Cached(ctx, name, "unpacking cloud-init", func(dir string) error { return unpack(ctx, dir) })
	return filepath.Join(dir, "usr/lib/python3/dist-packages"), err
}

// unpack extracts the packages into dir. It installs nothing and runs none of their scripts.
func unpack(ctx context.Context, dir string) error {
	work, err := os.MkdirTemp("", "cloud-init-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	if download(ctx, work, nil) != nil {
		// The host's package lists are missing or old, and only root can update those.
		if err := os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755); err != nil {
			return err
		}
		private := []string{"-o", "Dir::State::lists=" + filepath.Join(work, "lists"), "-o", "Dir::Cache=" + work}
		if _, err := output(ctx, work, "apt-get", append(private, "update")...); err != nil {
			return err
		}
		if err := download(ctx, work, private); err != nil {
			return err
		}
	}
	archives, err := filepath.Glob(filepath.Join(work, "*.deb"))
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if _, err := output(ctx, work, "dpkg-deb", "-x", archive, dir); err != nil {
			return err
		}
	}
	return nil
}

func download(ctx context.Context, dir string, options []string) error {
	closure, err := output(ctx, dir, "apt-cache", slices.Concat(options, []string{
		"depends", "--recurse", "--important", "cloud-init",
	})...)
	if err != nil {
		return err
	}
	var packages []string
	for line := range strings.Lines(closure) {
		// Packages start a line. Their dependencies are indented.
		if strings.HasPrefix(line, "python3-") || strings.HasPrefix(line, "cloud-init") {
			packages = append(packages, strings.TrimSpace(line))
		}
	}
	_, err = output(ctx, dir, "apt-get", slices.Concat(options, []string{"download"}, packages)...)
	return err
}

func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = dir, &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return string(out), nil
}
