package sshhost

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// tree maps relative paths to contents. A path that ends in a slash is a folder.
type tree map[string]string

func readTree(fsys fs.FS, under string) (tree, error) {
	files := tree{}
	return files, fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		files[path.Join(under, name)] = string(data)
		return err
	})
}

// write gives the files to the guest, and makes scripts executable. It goes
// through os.Root, so a link that a guest has made cannot lead it outside dir.
func (t tree) write(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	uid, gid := guestUser()
	owned := map[string]bool{".": true}
	for name, content := range t {
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		err := root.MkdirAll(path.Dir(name), 0o755)
		if err == nil && !strings.HasSuffix(name, "/") {
			err = root.WriteFile(name, []byte(content), mode)
		}
		for name = path.Clean(name); err == nil && !owned[name]; name = path.Dir(name) {
			owned[name], err = true, root.Lchown(name, uid, gid)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func handOver(name string) error {
	uid, gid := guestUser()
	return os.Lchown(name, uid, gid)
}

// readIn reads a guest's file by its absolute path.
func readIn(dir, name string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	data, err := root.ReadFile(strings.TrimPrefix(name, "/"))
	return string(data), err
}

// readAll joins the guest's files that match the patterns.
func readAll(dir string, patterns ...string) string {
	var text strings.Builder
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			content, _ := readIn(dir, name)
			text.WriteString(content + "\n")
		}
	}
	return text.String()
}

// systemFiles are those of every simulated operating system.
func systemFiles() tree {
	return tree{
		"etc/os-release":      "ID=ubuntu\nVERSION_ID=\"24.04\"\n",
		"etc/passwd":          "root:x:0:0:root:/root:/bin/bash\n",
		"etc/group":           "root:x:0:\n",
		"etc/ssh/sshd_config": "PermitRootLogin prohibit-password\n",
		"etc/cloud/cloud.cfg": "preserve_hostname: false\n",
	}
}

func imageTar() []byte {
	var out bytes.Buffer
	w, files := tar.NewWriter(&out), systemFiles()
	var err error
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err = errors.Join(err, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}))
		_, writeErr := w.Write([]byte(files[name]))
		err = errors.Join(err, writeErr)
	}
	if err := errors.Join(err, w.Close()); err != nil {
		panic(err) // The input is constant and the output is memory.
	}
	return out.Bytes()
}

// Image returns a .tar.gz that installimage can install, for Fleet.Serve.
func Image() []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(imageTar())
	_ = w.Close()
	return out.Bytes()
}
