package daemon

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Owner is the user on whose behalf the daemon runs.
type Owner struct {
	UID, GID int
}

// output is the folder in which the daemon leaves files for its owner. Until one is set, they are dropped.
type output struct {
	owner Owner

	mu   sync.Mutex
	root *os.Root
}

func (o *output) set(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.root != nil {
		err = o.root.Close()
	}
	o.root = root
	return err
}

// write replaces a file in one step, as kubectl may be reading it.
func (o *output) write(name string, content []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.root == nil {
		return nil
	}
	if old, err := o.root.ReadFile(name); err == nil && bytes.Equal(old, content) {
		return nil
	}
	dir, partial := filepath.Dir(name), name+".partial"
	return errors.Join(
		o.root.MkdirAll(dir, 0o755), o.root.Chown(dir, o.owner.UID, o.owner.GID),
		o.root.WriteFile(partial, content, 0o600), o.root.Chown(partial, o.owner.UID, o.owner.GID),
		o.root.Rename(partial, name),
	)
}

// prune removes the files that match a pattern and are not to be kept.
func (o *output) prune(pattern string, keep map[string][]byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.root == nil {
		return nil
	}
	names, err := fs.Glob(o.root.FS(), pattern)
	for _, name := range names {
		if _, kept := keep[name]; !kept {
			err = errors.Join(err, o.root.Remove(name))
		}
	}
	return err
}
