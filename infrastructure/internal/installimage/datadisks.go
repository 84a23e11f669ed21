package installimage

import (
	"fmt"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/rescue"
)

// Endangers says how installimage would harm a disk that its configuration does not name, and how the install
// can avoid that. It returns nothing for a disk that is safe. See make_lvm and make_swraid in
// https://github.com/hetzneronline/installimage/blob/master/functions.sh.
func Endangers(install infrav1.InstallImage, uefi bool, disk rescue.Storage) string {
	if len(install.LogicalVolumes) > 0 {
		const why = "installimage removes every volume group of the server when logicalVolumeDefinitions is set. Use a layout without LVM"
		switch {
		case disk.LVM:
			return "holds an LVM physical volume, and " + why
		case disk.StoppedArray:
			return "is part of a stopped RAID that may hold a volume group, and " + why
		}
	}
	if install.Swraid != 1 {
		return ""
	}
	// It makes an array of each partition, numbered from 0, and formats that device even if creating it failed.
	arrays := len(install.Partitions)
	if lacksESP(Normalize(install), uefi) {
		arrays++
	}
	for number := range arrays {
		if device := fmt.Sprintf("/dev/md%d", number); slices.Contains(disk.Arrays, device) {
			return fmt.Sprintf("is part of the RAID %s, a name that installimage formats with swraid 1. Rename that array, or install without swraid", device)
		}
	}
	return ""
}
