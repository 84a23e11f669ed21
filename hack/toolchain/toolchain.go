// Package toolchain provides the pinned programs that Werft's builds and tests run.
//
// A program is built or fetched on first use and cached by version outside the checkout.
// Any number of goroutines and processes may ask for the same one at once.
// The package uses the standard library only, so that asking for a path costs no long build.
package toolchain

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Module is the path of Werft's Go module.
const Module = "github.com/werft-capi/werft"

// Environment variables that steer the toolchain. docs/development.md describes them.
const (
	envCache         = "WERFT_CACHE"
	envKubernetesDir = "WERFT_KUBERNETES_DIR"
	envKubernetesURL = "WERFT_KUBERNETES_URL"
	envMicromamba    = "WERFT_MICROMAMBA"
	envPromtool      = "PROMTOOL"
)

// Root returns the checkout that holds the working directory.
func Root() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("finding the checkout: %w", err)
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		// The tools have go.mod files of their own, so the nearest one may not be ours.
		if goMod, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil && directive(goMod, "module") == Module {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("%s is not inside a checkout of %s: change to one first", start, Module)
		}
	}
}

// CacheDir returns the absolute path of the cache, which it creates:
// $WERFT_CACHE, or else werft in the user's cache directory.
func CacheDir() (string, error) {
	dir := os.Getenv(envCache)
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("choosing a cache folder (set %s to name one): %w", envCache, err)
		}
		dir = filepath.Join(base, "werft")
	}
	// Every test package runs in its own folder, so a relative path would mean many caches.
	if !filepath.IsAbs(dir) {
		return "", fmt.Errorf("%s is %q: give an absolute path", envCache, dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", fmt.Errorf("creating the cache (set %s to move it): %w", envCache, err)
	}
	return dir, nil
}

// ModuleDir returns the read-only source of a Go module, which it downloads if need be.
// A plain path means the version in Werft's go.mod; path@version means any other module.
func ModuleDir(ctx context.Context, module string) (string, error) {
	// Outside the checkout, go cannot add a foreign module to our go.sum.
	workDir := os.TempDir()
	if !strings.Contains(module, "@") {
		var err error
		if workDir, err = Root(); err != nil {
			return "", err
		}
	}
	out, runErr := output(goCommand(ctx, workDir, "mod", "download", "-json", module))
	var result struct{ Dir, Error string }
	err := json.Unmarshal(out, &result)
	switch {
	case result.Error != "":
		err = errors.New(result.Error)
	case runErr != nil:
		err = runErr
	}
	if err != nil {
		return "", fmt.Errorf("downloading module %s: %w", module, err)
	}
	return result.Dir, nil
}

// Build says how to compile one main package.
type Build struct {
	// Dir is a folder of the module to build in.
	Dir string
	// Package is an import path, or a path relative to Dir.
	Package string
	// Output is the absolute path of the file to write.
	Output string
	// OS and Arch are GOOS and GOARCH.
	OS, Arch string
	// Stamps sets string variables, each given as importpath.name=value.
	Stamps []string
	// Tags are build tags.
	Tags []string
	// GCFlags are values of -gcflags. A build with any shares no compiled package with other builds.
	GCFlags []string
}

// Run compiles a static, stripped binary whose bytes depend on the source and the Go version alone.
func (b Build) Run(ctx context.Context) error {
	ldflags := "-s -w"
	for _, stamp := range b.Stamps {
		ldflags += " -X " + stamp
	}
	args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags", ldflags, "-tags", strings.Join(b.Tags, ","), "-o", b.Output}
	for _, flags := range b.GCFlags {
		args = append(args, "-gcflags", flags)
	}
	cmd := goCommand(ctx, b.Dir, append(args, b.Package)...)
	// A setting of the caller's, such as -race or a newer instruction set, must not reach a cached or released binary.
	cmd.Env = append(cmd.Env, "CGO_ENABLED=0", "GOOS="+b.OS, "GOARCH="+b.Arch, "GOFLAGS=-mod=readonly",
		"GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=", "GOFIPS140=off")
	if _, err := output(cmd); err != nil {
		return fmt.Errorf("compiling %s: %w", filepath.Base(b.Output), err)
	}
	return nil
}

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	return cmd
}

// output runs cmd and returns its standard output. Standard error becomes part of the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

// directive returns the word that follows key on the first line of a go.mod that starts with it:
// the module's path for "module", or the required version for a module's path.
func directive(goMod []byte, key string) string {
	for line := range strings.Lines(string(goMod)) {
		words := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word == "require" })
		if len(words) >= 2 && words[0] == key {
			return words[1]
		}
	}
	return ""
}
