package rescue

import (
	"context"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Storage is the LVM and software RAID on one disk.
type Storage struct {
	// LVM says that the disk, or an array on it, holds a physical volume.
	LVM bool
	// VolumeGroups are the UUIDs of the groups that those belong to.
	VolumeGroups []string
	// Arrays are the running arrays that the disk is part of, such as /dev/md0.
	Arrays []string
	// StoppedArray says that it is also part of one that does not run, whose content is unknown.
	StoppedArray bool
}

// SharesVolumeGroup reports whether a volume group spans both disks.
func (s Storage) SharesVolumeGroup(other Storage) bool {
	return slices.ContainsFunc(s.VolumeGroups, func(uuid string) bool { return slices.Contains(other.VolumeGroups, uuid) })
}

// Storage reads the LVM and RAID of disks, by their names.
func (s *Session) Storage(ctx context.Context, bootID string, disks []infrav1.Disk) (map[string]Storage, error) {
	args := []string{bootID}
	for _, disk := range disks {
		args = append(args, disk.Name)
	}
	reply, err := s.run(ctx, "storage", nil, args...)
	if err != nil {
		return nil, err
	}
	return parseStorage(reply), nil
}

func parseStorage(reply answer) map[string]Storage {
	groupOf := map[string]string{}
	for _, line := range reply["pv"] {
		if field := strings.Fields(line); len(field) == 2 {
			groupOf[field[0]] = field[1]
		}
	}
	found, members := map[string]Storage{}, map[string]int{}
	for _, line := range reply["volume"] {
		name, columns, _ := strings.Cut(line, " ")
		storage, column := found[name], parseColumns(columns)
		if group, inGroup := groupOf[column["NAME"]]; inGroup {
			storage.LVM, storage.VolumeGroups = true, append(storage.VolumeGroups, group)
		}
		switch column["FSTYPE"] {
		case "LVM2_member":
			storage.LVM = true
		case "linux_raid_member":
			members[name]++
		}
		// lsblk lists a running array below each of its members.
		if kind := column["TYPE"]; strings.HasPrefix(kind, "raid") || kind == "linear" {
			storage.Arrays = append(storage.Arrays, column["NAME"])
		}
		storage.StoppedArray = members[name] > len(storage.Arrays)
		found[name] = storage
	}
	return found
}
