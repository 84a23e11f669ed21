package installimage_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/installimage"
)

func TestVolumeSize(t *testing.T) {
	type parts = []infrav1.Partition
	const gib, disk = int64(1 << 30), int64(500e9)
	boot, root := infrav1.Partition{Mount: "/boot", Size: "1024"}, infrav1.Partition{Mount: "/", Size: "all"}
	for name, test := range map[string]struct {
		install infrav1.InstallImage
		want    int64
	}{
		"the rest of the smallest disk": {infrav1.InstallImage{Partitions: parts{boot, root}, Swraid: 1, SwraidLevel: 1}, disk - gib},
		"RAID 0":                        {infrav1.InstallImage{Partitions: parts{boot, root}, Swraid: 1}, 4 * (disk - gib)},
		"RAID 5":                        {infrav1.InstallImage{Partitions: parts{boot, root}, Swraid: 1, SwraidLevel: 5}, 3 * (disk - gib)},
		"RAID 10":                       {infrav1.InstallImage{Partitions: parts{boot, root}, Swraid: 1, SwraidLevel: 10}, 2 * (disk - gib)},
		"the nearest mount":             {infrav1.InstallImage{Partitions: parts{{Mount: " /var/ ", Size: "20giB"}, {Mount: "/var/li", Size: "1G"}, root}}, 20 * gib},
		"the rest of a volume group": {infrav1.InstallImage{
			Partitions:     parts{boot, {Mount: "lvm", FileSystem: "vg", Size: "all"}},
			LogicalVolumes: []infrav1.LogicalVolume{{VG: "vg", Mount: "/", Size: "10G"}, {VG: "vg", Mount: "/var/lib/kubelet", Size: "all"}},
		}, disk - 11*gib},
		"a subvolume's partition": {infrav1.InstallImage{
			Partitions: parts{{Mount: "btrfs.1", Size: "100G"}}, Subvolumes: []infrav1.Subvolume{{Volume: "btrfs.1", Mount: "/"}},
		}, 100 * gib},
		"a layout that does not fit": {infrav1.InstallImage{Partitions: parts{{Mount: "swap", Size: "1T"}, root}}, 0},
		"a command's own layout":     {infrav1.InstallImage{Partitions: parts{root}, ImageURLCommand: "install"}, 0},
	} {
		disks := []infrav1.Disk{{SizeGB: 1000}, {SizeGB: 500}, {SizeGB: 1000}, {SizeGB: 1000}}
		assert.Equal(t, test.want, installimage.VolumeSize(test.install, disks, "/var/lib/kubelet"), name)
	}
}
