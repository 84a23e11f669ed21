package toolchain

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// findMicromamba returns the micromamba to use, or "" if there is none or the user turned it off.
func findMicromamba() (string, error) {
	switch named := os.Getenv(envMicromamba); named {
	case "off":
		return "", nil
	case "":
		path, _ := exec.LookPath("micromamba") // Having none is fine.
		return path, nil
	default:
		path, err := exec.LookPath(named)
		if err != nil {
			return "", fmt.Errorf("%s must be off or name micromamba: %w", envMicromamba, err)
		}
		return path, nil
	}
}

// condaInstall installs one version of some conda-forge packages, and returns their programs' folder.
func condaInstall(ctx context.Context, micromamba, name, version string, packages ...string) (string, error) {
	entry := fmt.Sprintf("conda/%s-%s-%s-%s", name, version, runtime.GOOS, runtime.GOARCH)
	dir, err := Cached(ctx, entry, fmt.Sprintf("installing %s %s from conda-forge", name, version), func(dir string) error {
		// The prefix is renamed afterwards. That is safe for Go programs, which do not embed it.
		args := []string{"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"), "--override-channels", "--channel", "conda-forge"}
		for _, pkg := range packages {
			args = append(args, pkg+"=="+strings.TrimPrefix(version, "v"))
		}
		if _, err := output(exec.CommandContext(ctx, micromamba, args...)); err != nil {
			return fmt.Errorf("%w\nset %s=off to do without micromamba", err, envMicromamba)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "env", "bin"), nil
}
