package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// labName is the group that holds every process of the lab.
const labName = "werft-lab"

// CreateLab makes the lab's group. With version 1 it is a child of the caller's, whose limits thus
// go on applying. With version 2 a group that has processes cannot pass controllers on, so it sits
// at the top.
func CreateLab(caller Group) (Group, error) {
	parent := slices.Clone(caller)
	if parent.Unified() {
		parent[0].Dir = parent[0].MountPoint
		// The kubelet needs these. Until a group passes them on, systemd may turn off those that it has no use for.
		if err := write(parent[0].Dir, "cgroup.subtree_control", "+cpu +cpuset +memory +pids"); err != nil {
			return nil, fmt.Errorf("enabling the cgroup controllers: %w", err)
		}
	}
	lab, err := parent.Child(labName)
	if err != nil {
		return nil, err
	}
	// By default all nodes together would get as much CPU as one busy compiler.
	if !lab.Unified() {
		return lab, lab.write("cpu", "cpu.shares", "8192")
	}
	controllers, err := os.ReadFile(filepath.Join(lab[0].Dir, "cgroup.controllers"))
	if err != nil {
		return nil, err
	}
	enable := "+" + strings.Join(strings.Fields(string(controllers)), " +")
	return lab, errors.Join(write(lab[0].Dir, "cgroup.subtree_control", enable), write(lab[0].Dir, "cpu.weight", "800"))
}

// FindLab returns the lab's group wherever it is, without a record that a crash could have lost.
func FindLab(caller Group) Group {
	var lab Group
	for _, h := range caller {
		for _, dir := range subtree(h.MountPoint) {
			if filepath.Base(dir) == labName {
				h.Dir = dir
				lab = append(lab, h)
			}
		}
	}
	return lab
}

// Child makes a group below g.
func (g Group) Child(name string) (Group, error) {
	child := slices.Clone(g)
	for i, h := range g {
		child[i].Dir = filepath.Join(h.Dir, name)
		if err := os.Mkdir(child[i].Dir, 0o755); err != nil {
			return nil, fmt.Errorf("creating a control group: %w", err)
		}
		if !slices.Contains(h.Controllers, "cpuset") {
			continue
		}
		// A new version 1 cpuset is empty and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(h.Dir, file))
			if err != nil {
				return nil, err
			}
			if err := write(child[i].Dir, file, string(value)); err != nil {
				return nil, err
			}
		}
	}
	return child, nil
}

// Join moves the calling process into g.
func (g Group) Join() error {
	for _, h := range g {
		if err := write(h.Dir, "cgroup.procs", "0"); err != nil {
			return err
		}
	}
	return nil
}

// Freeze stops every process of g until the group is removed.
func (g Group) Freeze() error {
	if g.Unified() {
		return write(g[0].Dir, "cgroup.freeze", "1")
	}
	return g.write("freezer", "freezer.state", "FROZEN")
}

// Remove kills the processes of g and of the groups below it, and deletes them all.
func (g Group) Remove(ctx context.Context) error {
	for {
		var busy error
		for _, h := range g {
			for _, dir := range slices.Backward(subtree(h.Dir)) {
				kill(dir)
				if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
					busy = fmt.Errorf("removing control group %s: %w", dir, err)
				}
			}
		}
		if busy == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return busy
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// kill ignores errors: processes and groups vanish under it, and Remove sees what is left.
func kill(dir string) {
	procs, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(procs)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	// With version 1 a frozen process does not die until it is thawed.
	_ = write(dir, "freezer.state", "THAWED")
}

// subtree lists dir and the folders below it, parents first.
func subtree(dir string) []string {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil
	}
	dirs := []string{dir}
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, subtree(filepath.Join(dir, entry.Name()))...)
		}
	}
	return dirs
}

func (g Group) write(controller, file, value string) error {
	for _, h := range g {
		if slices.Contains(h.Controllers, controller) {
			return write(h.Dir, file, value)
		}
	}
	return fmt.Errorf("the %s cgroup controller is not mounted", controller)
}

func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
