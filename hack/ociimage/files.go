package ociimage

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// File is one entry of an image's file system. All are owned by root.
type File struct {
	path    string
	kind    byte // a tar type flag
	mode    int64
	content []byte
	source  string
	target  string
}

// FromDisk is a copy of the file at source, following symbolic links. Its mode is 0755 if
// the source is executable and else 0644, so that the builder's umask does not show.
func FromDisk(path, source string) File {
	return File{path: path, kind: tar.TypeReg, source: source}
}

// FromBytes is a file with the given content and Unix mode.
func FromBytes(path string, content []byte, mode int64) File {
	return File{path: path, kind: tar.TypeReg, content: content, mode: mode}
}

// Symlink is a symbolic link to target.
func Symlink(path, target string) File {
	return File{path: path, kind: tar.TypeSymlink, target: target, mode: 0o777}
}

// Dir is a folder with a Unix mode, such as 0o1777.
func Dir(path string, mode int64) File {
	return File{path: path, kind: tar.TypeDir, mode: mode}
}

// Tree is a copy of the folder source at dest. Symbolic links inside it stay links.
func Tree(dest, source string) ([]File, error) {
	var files []File
	err := fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		inImage, onDisk := path.Join(dest, name), filepath.Join(source, name)
		switch entry.Type() {
		case fs.ModeDir:
			files = append(files, Dir(inImage, 0o755))
		case fs.ModeSymlink:
			target, err := os.Readlink(onDisk)
			if err != nil {
				return err
			}
			files = append(files, Symlink(inImage, target))
		default:
			files = append(files, FromDisk(inImage, onDisk))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", source, err)
	}
	return files, nil
}

// load returns the file with its source, if it has one, read in.
func (f File) load() (File, error) {
	if f.source == "" {
		return f, nil
	}
	info, err := os.Stat(f.source)
	if err != nil {
		return f, err
	}
	if !info.Mode().IsRegular() {
		return f, fmt.Errorf("%s is not a regular file", f.source)
	}
	f.mode = 0o644
	if info.Mode()&0o100 != 0 {
		f.mode = 0o755
	}
	f.content, err = os.ReadFile(f.source)
	return f, err
}

func (f File) equal(other File) bool {
	return f.kind == other.kind && f.mode == other.mode && f.target == other.target && bytes.Equal(f.content, other.content)
}

// WriteTar writes the files as a tar archive whose bytes depend on nothing else, sorted so that a folder precedes its content.
func WriteTar(to io.Writer, files []File) error {
	byName, err := loadFiles(files)
	if err != nil {
		return err
	}
	if err := addParents(byName); err != nil {
		return err
	}

	archive := tar.NewWriter(to)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		file := byName[name]
		header := &tar.Header{
			Name: name, Typeflag: file.kind, Mode: file.mode, Linkname: file.target, Size: int64(len(file.content)), ModTime: epoch,
		}
		if file.kind == tar.TypeDir {
			header.Name += "/"
		}
		if err := archive.WriteHeader(header); err != nil {
			return fmt.Errorf("adding /%s: %w", name, err)
		}
		if _, err := archive.Write(file.content); err != nil {
			return fmt.Errorf("adding /%s: %w", name, err)
		}
	}
	return archive.Close()
}

// loadFiles keys files by their name in the archive. A file may repeat, as a library that two programs need does.
func loadFiles(files []File) (map[string]File, error) {
	byName := map[string]File{}
	for _, file := range files {
		name := strings.TrimPrefix(path.Clean("/"+file.path), "/")
		if name == "" {
			if file.kind != tar.TypeDir {
				return nil, fmt.Errorf("path %q is the image's root, which must be a folder", file.path)
			}
			continue
		}
		loaded, err := file.load()
		if err != nil {
			return nil, fmt.Errorf("adding /%s: %w", name, err)
		}
		if earlier, ok := byName[name]; ok && !earlier.equal(loaded) {
			return nil, fmt.Errorf("/%s is given twice, and the two differ", name)
		}
		byName[name] = loaded
	}
	return byName, nil
}

func addParents(byName map[string]File) error {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			existing, ok := byName[parent]
			if !ok {
				byName[parent] = Dir(parent, 0o755)
			} else if existing.kind != tar.TypeDir {
				return fmt.Errorf("/%s lies under /%s, which is not a folder", name, parent)
			}
		}
	}
	return nil
}
