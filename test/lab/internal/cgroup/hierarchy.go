// Package cgroup keeps the lab's processes in control groups, of version 1 or 2.
package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Root is where Linux systems mount control groups.
const Root = "/sys/fs/cgroup"

// Hierarchy is one mounted tree of control groups.
type Hierarchy struct {
	// Controllers are those of a version 1 tree, such as "cpu" or "name=systemd". Version 2 has none.
	Controllers []string
	MountPoint  string
	// Dir is a group's folder in this tree.
	Dir string
}

// V2 tells whether this is a version 2 tree.
func (h Hierarchy) V2() bool { return len(h.Controllers) == 0 }

// Group is one control group in every hierarchy.
type Group []Hierarchy

// Unified tells whether the system has version 2 alone.
func (g Group) Unified() bool { return len(g) == 1 && g[0].V2() }

// Current returns the calling process's group.
func Current() (Group, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	group := parse(string(membership), string(mounts))
	if len(group) == 0 {
		return nil, errors.New("no control groups are mounted under " + Root)
	}
	return group, nil
}

func parse(membership, mountinfo string) Group {
	var group Group
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		var h Hierarchy
		if fields[1] != "" {
			h.Controllers = strings.Split(fields[1], ",")
		}
		root, point, found := findMount(mountinfo, h)
		if !found {
			continue
		}
		h.MountPoint = point
		h.Dir = filepath.Join(point, strings.TrimPrefix(fields[2], root))
		group = append(group, h)
	}
	return group
}

func findMount(mountinfo string, h Hierarchy) (root, point string, found bool) {
	for line := range strings.Lines(mountinfo) {
		left, right, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(left), strings.Fields(right)
		if len(mount) < 5 || len(source) < 3 || !strings.HasPrefix(mount[4], Root) {
			continue
		}
		switch {
		case h.V2() && source[0] == "cgroup2",
			!h.V2() && source[0] == "cgroup" && slices.Contains(strings.Split(source[2], ","), h.Controllers[0]):
			return mount[3], mount[4], true
		}
	}
	return "", "", false
}
