package cloudinit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"path/filepath"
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
	version, err := exec.CommandContext(ctx, systemPython, "-VV").Output()
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("cloud-init/%.4x", sha256.Sum256(version))
	dir, err := toolchain.Cached(ctx, name, "unpacking cloud-init", func(dir string) error { return toolchain.UnpackDebian(ctx, dir, packages) })
	return filepath.Join(dir, "usr/lib/python3/dist-packages"), err
}

// packages names cloud-init's package and those with the Python modules that it needs.
func packages(aptCache toolchain.AptCache) (names []string, err error) {
	closure, err := aptCache("depends", "--recurse", "--important", "cloud-init")
	for line := range strings.Lines(closure) {
		// Packages start a line. Their dependencies are indented.
		if strings.HasPrefix(line, "python3-") || strings.HasPrefix(line, "cloud-init") {
			names = append(names, strings.TrimSpace(line))
		}
	}
	return names, err
}
