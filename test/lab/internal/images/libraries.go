package images

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"runtime"
	"slices"
)

// libraryDir is where Debian keeps shared libraries.
var libraryDir = "/usr/lib/" + map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + "-linux-gnu"

// neededLibraries finds, in a Debian root file system, all that the programs need to start. It maps
// each path in an image to the file on disk.
func neededLibraries(debian string, programs []string) (map[string]string, error) {
	found := map[string]string{}
	for queue := slices.Clone(programs); len(queue) > 0; queue = queue[1:] {
		needed, err := directNeeds(queue[0])
		if err != nil {
			return nil, fmt.Errorf("reading which libraries %s needs: %w", queue[0], err)
		}
		for _, library := range needed {
			if found[library] == "" {
				found[library] = filepath.Join(debian, libraryDir, path.Base(library))
				queue = append(queue, found[library])
			}
		}
	}
	return found, nil
}

// directNeeds includes the loader, which even a position-independent program without libraries needs.
func directNeeds(program string) ([]string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// conda-forge's patching leaves rubbish in the first section header, which is defined to be null.
	if len(file.Sections) > 0 {
		file.Sections[0].Type = elf.SHT_NULL
	}
	needed, err := file.ImportedLibraries()
	if err != nil {
		return nil, err
	}
	for i, library := range needed {
		needed[i] = path.Join(libraryDir, library)
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			if err != nil {
				return nil, err
			}
			needed = append(needed, string(bytes.TrimRight(loader, "\x00")))
		}
	}
	return needed, nil
}
