package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	tests := map[string]struct {
		membership, mounts string
		want               Group
	}{
		"version 2": {
			membership: "0::/user.slice/session-2.scope\n",
			mounts:     "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n",
			want:       Group{{MountPoint: Root, Dir: Root + "/user.slice/session-2.scope"}},
		},
		"hybrid, with joined and unmounted controllers": {
			membership: "4:rdma:/\n3:cpuset:/\n2:cpu,cpuacct:/job\n1:name=systemd:/a:b\n0::/\n",
			mounts: `1 0 0:1 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
2 0 0:2 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
3 0 0:3 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd
4 0 0:4 / /mnt/other rw - cgroup2 cgroup2 rw
5 0 0:4 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
`,
			want: Group{
				{Controllers: []string{"cpuset"}, MountPoint: Root + "/cpuset", Dir: Root + "/cpuset"},
				{Controllers: []string{"cpu", "cpuacct"}, MountPoint: Root + "/cpu,cpuacct", Dir: Root + "/cpu,cpuacct/job"},
				{Controllers: []string{"name=systemd"}, MountPoint: Root + "/systemd", Dir: Root + "/systemd/a:b"},
				{MountPoint: Root + "/unified", Dir: Root + "/unified"},
			},
		},
		"a container that sees only its own part": {
			membership: "1:memory:/docker/abc/job\n",
			mounts:     "1 0 0:1 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n",
			want:       Group{{Controllers: []string{"memory"}, MountPoint: Root + "/memory", Dir: Root + "/memory/job"}},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { assert.Equal(t, test.want, parse(test.membership, test.mounts)) })
	}
}

func TestTheLabIsFoundAndRemovedWhereverItIs(t *testing.T) {
	caller := Group{{MountPoint: t.TempDir()}}
	root := caller[0].MountPoint
	for _, dir := range []string{"other-session/werft-lab/server-1/kubepods", "other-session/neighbour"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	require.NoError(t, FindLab(caller).Remove(t.Context()))
	assert.Equal(t, []string{root, root + "/other-session", root + "/other-session/neighbour"}, subtree(root))
}
