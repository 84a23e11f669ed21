package rescue

import (
	"context"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

const efiPartitionType = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"

// Contents is what a disk holds. What it says of a system is empty if no file system with one could be mounted.
type Contents struct {
	// Data says that the disk has a partition or a signature.
	Data bool
	// Bootable says that it has a boot loader or an EFI system partition.
	Bootable bool
	// Volumes are the UUIDs of its volumes.
	Volumes []string

	Hostname string
	// Claim is the ID of the claim for which the system was installed.
	Claim string
	// Node says that the system has a kubelet's credentials.
	Node bool
	// HostKeys are the fingerprints of the system's host keys.
	HostKeys []string
}

// Contents reads a disk from the rescue system, without writing to it.
func (s *Session) Contents(ctx context.Context, disk infrav1.Disk) (Contents, error) {
	reply, err := s.run(ctx, "contents", nil, s.BootID, disk.Name)
	if err != nil {
		return Contents{}, err
	}
	contents := Contents{
		Bootable: reply.has("grub"), Volumes: uuids(reply["volume"]), HostKeys: fingerprints(reply["hostkey"]),
		Hostname: strings.TrimSpace(reply.first("hostname")), Claim: reply.first("claim"), Node: reply.has("node"),
	}
	for _, line := range reply["volume"] {
		column := parseColumns(line)
		contents.Data = contents.Data || column["TYPE"] != "disk" || column["FSTYPE"] != ""
		contents.Bootable = contents.Bootable || column["PARTTYPE"] == efiPartitionType
	}
	return contents, nil
}

// Volumes returns the UUIDs of the volumes on some disks. It mounts nothing.
func (s *Session) Volumes(ctx context.Context, disks []infrav1.Disk) ([]string, error) {
	reply, err := s.run(ctx, "examine", nil, slices.Concat([]string{s.BootID}, diskArgs("volumes:", disks))...)
	return uuids(reply["volume"]), err
}

// diskArgs returns a script's argument for each disk: its name after prefix.
func diskArgs(prefix string, disks []infrav1.Disk) (args []string) {
	for _, disk := range disks {
		args = append(args, prefix+disk.Name)
	}
	return args
}

func uuids(volumes []string) []string {
	var found []string
	for _, line := range volumes {
		if uuid := parseColumns(line)["UUID"]; uuid != "" && !slices.Contains(found, uuid) {
			found = append(found, uuid)
		}
	}
	return found
}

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

// Storage reads the LVM and RAID on disks. The result is keyed by their names.
func (s *Session) Storage(ctx context.Context, disks []infrav1.Disk) (map[string]Storage, error) {
	reply, err := s.run(ctx, "storage", nil, slices.Concat([]string{s.BootID}, diskArgs("", disks))...)
	return parseStorage(reply), err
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
