package sshhost

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// Commands returns every command line that was sent after a login.
func (h *Host) Commands() (commands []string) {
	h.locked(func() { commands = slices.Clone(h.commands) })
	return commands
}

// Calls returns every call of a stand-in tool, such as "wipefs -a /dev/sda".
func (h *Host) Calls() []string { return h.lines("calls") }

// Installs is how often drives have been laid out for a new system.
func (h *Host) Installs() int { return len(h.lines("installs")) }

func (h *Host) lines(name string) []string {
	text, err := readIn(h.machine.Dir, name)
	h.fleet.report(err)
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// DiskDigest changes with any byte or file on the disk of that index in Disks.
func (h *Host) DiskDigest(disk int) string {
	files, err := readTree(os.DirFS(h.machine.diskDir(disk)), "")
	h.fleet.report(err)
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(digest, "%q %q\n", name, files[name])
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// DiskHasSystem reports whether the disk could be booted.
func (h *Host) DiskHasSystem(disk int) bool { return h.machine.systemOn(disk) != "" }

// DiskIsErased reports whether the disk's data is gone, and not only its signatures.
func (h *Host) DiskIsErased(disk int) bool {
	data, err := readIn(h.machine.diskDir(disk), "data")
	h.fleet.report(err)
	return strings.Trim(data, "\x00") == ""
}

// ReadFile reads from the system that the host would boot from disk, whatever it
// is running now. Without such a system the error is fs.ErrNotExist.
func (h *Host) ReadFile(path string) (string, error) {
	h.fleet.converge()
	root := h.machine.BootDisk()
	if root == "" {
		return "", fmt.Errorf("no disk has a system: %w", fs.ErrNotExist)
	}
	return readIn(root, path)
}

// WriteFile writes into the system that ReadFile reads.
func (h *Host) WriteFile(path, content string) error {
	root := h.machine.BootDisk()
	if root == "" {
		return fmt.Errorf("no disk has a system: %w", fs.ErrNotExist)
	}
	return tree{strings.TrimPrefix(path, "/"): content}.write(root)
}
