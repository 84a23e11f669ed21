package installimage

import (
	"slices"
	"strconv"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// VolumeSize returns how many bytes the partition or volume that holds a path has at least, once the disks are
// installed. It returns zero if the layout does not tell.
func VolumeSize(install infrav1.InstallImage, disks []infrav1.Disk, path string) int64 {
	if install.ImageURLCommand != "" || len(disks) == 0 {
		return 0
	}
	install = Normalize(install)
	byMount, freeInGroup := map[infrav1.LayoutWord]int64{}, map[infrav1.LayoutWord]int64{}
	freeOnDisk := slices.MinFunc(disks, func(a, b infrav1.Disk) int { return int(a.SizeGB - b.SizeGB) }).SizeGB * 1e9
	for _, p := range install.Partitions {
		size := bytesOf(p.Size)
		if freeOnDisk -= size; p.Size == "all" {
			size = freeOnDisk * dataDisks(install, int64(len(disks)))
		}
		if byMount[p.Mount] = size; p.Mount == "lvm" {
			freeInGroup[p.FileSystem] += size
		}
	}
	for _, v := range install.LogicalVolumes {
		size := bytesOf(v.Size)
		if freeInGroup[v.VG] -= size; v.Size == "all" {
			size = freeInGroup[v.VG]
		}
		byMount[v.Mount] = size
	}
	for _, v := range install.Subvolumes {
		byMount[v.Mount] = byMount[v.Volume]
	}
	var longest infrav1.LayoutWord
	for mount := range byMount {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(string(mount), "/")+"/") && len(mount) > len(longest) {
			longest = mount
		}
	}
	return max(byMount[longest], 0)
}

// dataDisks returns how many disks' worth of data an install's RAID holds.
func dataDisks(install infrav1.InstallImage, disks int64) int64 {
	if install.Swraid != 1 {
		return 1
	}
	switch install.SwraidLevel {
	case 0:
		return disks
	case 5:
		return disks - 1
	case 6:
		return disks - 2
	case 10:
		return disks / 2
	default:
		return 1
	}
}

// bytesOf returns zero for all, and for a size that is not valid.
func bytesOf(size infrav1.LayoutSize) int64 {
	text, shift := strings.ToUpper(strings.TrimSuffix(string(size), "iB")), 20
	switch {
	case strings.HasSuffix(text, "G"):
		shift = 30
	case strings.HasSuffix(text, "T"):
		shift = 40
	}
	number, err := strconv.ParseInt(strings.TrimRight(text, "MGT"), 10, 64)
	if err != nil || number > maxBytes>>shift {
		return 0
	}
	return number << shift
}

// maxBytes is more than any server's disks, and keeps sums of sizes from overflowing.
const maxBytes int64 = 1 << 52
