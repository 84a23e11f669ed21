package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// UnpackDebian extracts packages from the machine's apt sources into dir. It needs no root, installs
// nothing and runs none of their scripts. choose names the packages, and may ask apt-cache for them.
func UnpackDebian(ctx context.Context, dir string, choose func(aptCache AptCache) ([]string, error)) error {
	work, err := os.MkdirTemp("", "werft-apt-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	var options []string
	apt := func(program string, args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program, slices.Concat(options, args)...)
		cmd.Dir = work
		out, err := output(cmd)
		return string(out), err
	}
	download := func() error {
		packages, err := choose(func(args ...string) (string, error) { return apt("apt-cache", args...) })
		if err == nil {
			_, err = apt("apt-get", append([]string{"download"}, packages...)...)
		}
		return err
	}
	if download() != nil {
		// The machine's package lists are missing or old, and only root can update those.
		if err := os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755); err != nil {
			return err
		}
		options = []string{"-o", "Dir::State::lists=" + filepath.Join(work, "lists"), "-o", "Dir::Cache=" + work}
		if _, err := apt("apt-get", "update"); err != nil {
			return err
		}
		if err := download(); err != nil {
			return err
		}
	}
	archives, err := filepath.Glob(filepath.Join(work, "*.deb"))
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if _, err := output(exec.CommandContext(ctx, "dpkg-deb", "--extract", archive, dir)); err != nil {
			return err
		}
	}
	return nil
}

// AptCache runs apt-cache and returns its output.
type AptCache func(args ...string) (string, error)

// Promtool returns the path of Prometheus's promtool: $PROMTOOL, else the one on the PATH, else Debian's.
// That is unpacked, since installing it may start a Prometheus server.
func Promtool(ctx context.Context) (string, error) {
	named := os.Getenv(envPromtool)
	if path, err := exec.LookPath(cmp.Or(named, "promtool")); err == nil {
		return path, nil
	} else if named != "" {
		return "", fmt.Errorf("%s must name promtool: %w", envPromtool, err)
	}
	dir, err := Cached(ctx, "debian/promtool-"+runtime.GOARCH, "unpacking promtool from Debian's package", func(dir string) error {
		return UnpackDebian(ctx, dir, func(aptCache AptCache) ([]string, error) {
			// Up to Debian 12, it is part of the server's package.
			found, err := aptCache("search", "--names-only", "^promtool$")
			if strings.HasPrefix(found, "promtool ") {
				return []string{"promtool"}, err
			}
			return []string{"prometheus"}, err
		})
	})
	return filepath.Join(dir, "usr/bin/promtool"), err
}
