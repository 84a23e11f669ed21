package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Disk is a node's storage, which lasts from boot to boot.
type Disk struct {
	Dir string
	// Layers are the read-only folders that the root file system starts from, topmost first.
	// Without any, Root is all there is.
	Layers []string
	// Root holds all that the node writes to its root file system.
	Root string
}

// Layered returns a disk in dir that starts as a copy of the layers.
func Layered(dir string, layers ...string) Disk {
	return Disk{Dir: dir, Layers: layers, Root: filepath.Join(dir, "changes")}
}

// ImageStore is the node's /var/lib/containerd.
func (d Disk) ImageStore() string { return filepath.Join(d.Dir, "containerd") }

// Create makes the disk's folders. The node starts with the images of store, if one is named.
func (d Disk) Create(ctx context.Context, store string) error {
	if err := os.MkdirAll(d.Dir, 0o700); err != nil {
		return err
	}
	if err := os.MkdirAll(d.Root, 0o755); err != nil || store == "" {
		return err
	}
	// Hard links cost no time and let all nodes share one copy of each program in memory. Only the
	// databases are ever written to.
	if err := run(ctx, "cp", "--archive", "--link", store, d.ImageStore()); err != nil {
		return err
	}
	databases, err := filepath.Glob(filepath.Join(store, "*", "*.db"))
	if err != nil {
		return err
	}
	for _, database := range databases {
		if err := run(ctx, "cp", "--remove-destination", database, d.ImageStore()+database[len(store):]); err != nil {
			return err
		}
	}
	return nil
}

func run(ctx context.Context, name string, args ...string) error {
	if out, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("running %s: %w: %s", name, err, out)
	}
	return nil
}
