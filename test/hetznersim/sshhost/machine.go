package sshhost

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed guest
var guest embed.FS

// Guest holds what a guest has in /usr/local: the stand-in tools in sbin, and
// what they source in lib. lib/backend.sh is installimage's backend.
var Guest = func() fs.FS {
	files, err := fs.Sub(guest, "guest")
	sure(err)
	return files
}()

// Machine is a host's hardware: the folder that its guest sees as /.machine. The
// lab uses it without a Fleet.
type Machine struct {
	Dir      string
	Hardware Hardware
}

// NewMachine fills in the defaults for the server of that number. It writes nothing.
func NewMachine(dir string, number int64, hw Hardware) Machine {
	return Machine{Dir: dir, Hardware: hw.withDefaults(number)}
}

// Create writes the machine's folder, with its disks as they are delivered.
func (m Machine) Create() error { return m.create(netip.Addr{}, netip.Prefix{}) }

func (m Machine) create(ipv4 netip.Addr, ipv6 netip.Prefix) error {
	if err := os.MkdirAll(m.Dir, 0o755); err != nil {
		return err
	}
	return errors.Join(handOver(m.Dir), m.Hardware.files(ipv4, ipv6).write(m.Dir))
}

func (m Machine) diskDir(i int) string { return filepath.Join(m.Dir, "disks", strconv.Itoa(i)) }

func hasTable(diskDir string) bool {
	data, _ := readIn(diskDir, "data")
	return strings.Contains(data, "EFI PART")
}

// systemOn returns where the files of the disk's system are, or "" if the disk
// cannot be booted.
func (m Machine) systemOn(i int) string {
	dir := m.diskDir(i)
	data, _ := readIn(dir, "data")
	partition, _ := readIn(dir, "p1")
	// On a RAID member, fs is a link to the first member's.
	root, err := filepath.EvalSymlinks(filepath.Join(dir, "fs"))
	home, _ := filepath.EvalSymlinks(m.Dir)
	if err != nil || !strings.HasPrefix(root, home+"/") || !strings.Contains(data, "GRUB") || !hasTable(dir) || partition == "" {
		return ""
	}
	return root
}

// BootDisk returns the folder of the system that the firmware finds first, or ""
// if no disk can be booted.
func (m Machine) BootDisk() string {
	for i := range m.Hardware.Disks {
		if root := m.systemOn(i); root != "" {
			return root
		}
	}
	return ""
}

// PlugIn names the disks and fills the folder dev for a boot.
func (m Machine) PlugIn() error { return m.plugIn(m.diskNames()) }

func (m Machine) diskNames() (names []string) {
	for _, d := range m.Hardware.Disks {
		names = append(names, d.Name)
	}
	return names
}

func (m Machine) plugIn(names []string) error {
	for _, stale := range []string{"dev", "by-name"} {
		if err := os.RemoveAll(filepath.Join(m.Dir, stale)); err != nil {
			return err
		}
	}
	files := tree{"by-name/": "", "dev/null": "", "dev/zero": "", "dev/full": "", "dev/random": "", "dev/urandom": ""}
	if err := files.write(m.Dir); err != nil {
		return err
	}
	links := map[string]string{"dev/fd": "/proc/self/fd", "dev/stdin": "fd/0", "dev/stdout": "fd/1", "dev/stderr": "fd/2"}
	for i, name := range names {
		links["by-name/"+name] = fmt.Sprintf("../disks/%d", i)
		if err := m.linkDevices(m.diskDir(i), name); err != nil {
			return err
		}
	}
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(m.Dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (m Machine) linkDevices(diskDir, name string) error {
	device := filepath.Join(m.Dir, "dev", name)
	if err := os.Link(filepath.Join(diskDir, "data"), device); err != nil || !hasTable(diskDir) {
		return err
	}
	if strings.TrimRight(name, "0123456789") != name {
		device += "p"
	}
	partitions, _ := filepath.Glob(filepath.Join(diskDir, "p[0-9]"))
	for _, p := range partitions {
		if err := os.Link(p, device+p[len(p)-1:]); err != nil {
			return err
		}
	}
	return nil
}
