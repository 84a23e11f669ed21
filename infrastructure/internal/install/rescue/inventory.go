package rescue

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// Inventory is the hardware of a host in one boot.
type Inventory struct {
	infrav1.Hardware
	bootID string
	// facts holds lsblk's line for each disk's name. A job compares it again just before it writes.
	facts map[string]string
}

// Inventory reads the hardware.
func (s *Session) Inventory(ctx context.Context) (Inventory, error) {
	reply, err := s.run(ctx, "inventory", nil)
	inventory := parseInventory(reply)
	inventory.bootID = s.BootID
	return inventory, err
}

var diskName = regexp.MustCompile(`^[a-z][a-z0-9]*$`)

func parseInventory(reply answer) Inventory {
	inventory := Inventory{facts: map[string]string{}, Hardware: infrav1.Hardware{
		Architecture: reply.first("architecture"),
		CPUModel:     reply.first("cpu"),
		CPUThreads:   int32(number(reply.first("threads"))),
		MemoryMiB:    number(reply.first("memory")) / 1024,
		UEFI:         reply.has("uefi"),
		NICs:         parseNICs(reply["nic"]),
	}}
	for _, line := range reply["disk"] {
		column := parseColumns(line)
		// Management controllers show empty virtual drives, and zram calls itself a disk.
		if column["TYPE"] != "disk" || number(column["SIZE"]) == 0 || !diskName.MatchString(column["NAME"]) || strings.HasPrefix(column["NAME"], "zram") {
			continue
		}
		inventory.facts[column["NAME"]] = line
		inventory.Disks = append(inventory.Disks, infrav1.Disk{
			Name:         column["NAME"],
			WWN:          column["WWN"],
			SerialNumber: column["SERIAL"],
			Model:        strings.TrimSpace(column["VENDOR"] + " " + column["MODEL"]),
			SizeGB:       number(column["SIZE"]) / 1e9,
			Rotational:   column["ROTA"] == "1",
		})
	}
	return inventory
}

func parseNICs(lines []string) (nics []infrav1.NIC) {
	for _, line := range lines {
		field := strings.Fields(line)
		if len(field) != 4 {
			continue
		}
		at := slices.IndexFunc(nics, func(nic infrav1.NIC) bool { return nic.Name == field[0] })
		if at < 0 {
			at = len(nics)
			nics = append(nics, infrav1.NIC{Name: field[0], MAC: strings.Trim(field[1], "-"), SpeedMbps: int32(max(0, number(field[2])))})
		}
		nics[at].Addresses = append(nics[at].Addresses, field[3])
	}
	return nics
}

// number reads what is not a number as 0.
func number(text string) int64 {
	value, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return value
}

var columnPattern = regexp.MustCompile(`([A-Z]+)="([^"]*)"`)

// parseColumns reads a line of lsblk -P, which writes quotes and other special characters as \xNN.
func parseColumns(line string) map[string]string {
	columns := map[string]string{}
	for _, match := range columnPattern.FindAllStringSubmatch(line, -1) {
		value, err := strconv.Unquote(`"` + match[2] + `"`)
		if err != nil {
			value = match[2]
		}
		columns[match[1]] = strings.TrimSpace(value)
	}
	return columns
}

// Findings are the reasons against an install that Examine has found.
type Findings struct {
	// Failing names the target disks that report bad health.
	Failing []string
	// Systems says, for each other disk that holds or is part of a system, what was found.
	Systems map[string]string
}

// Examine looks, without writing, for bad health among the disks to install on, and for a system among
// those that are to stay as they are.
func (s *Session) Examine(ctx context.Context, targets, kept []infrav1.Disk, checkHealth bool) (Findings, error) {
	args := slices.Concat([]string{s.BootID}, diskArgs("volumes:", slices.Concat(targets, kept)), diskArgs("system:", kept))
	if checkHealth {
		args = append(args, diskArgs("health:", targets)...)
	}
	reply, err := s.run(ctx, "examine", nil, args...)
	return parseFindings(reply, targets), err
}

func parseFindings(reply answer, targets []infrav1.Disk) Findings {
	findings := Findings{Failing: reply["failing"], Systems: map[string]string{}}
	isTarget := func(name string) bool {
		return slices.ContainsFunc(targets, func(disk infrav1.Disk) bool { return disk.Name == name })
	}
	// The members of a RAID, and the disks under a volume that spans several, show the same UUID.
	holders := map[string][]string{}
	for _, line := range reply["volume"] {
		name, columns, _ := strings.Cut(line, " ")
		if uuid := parseColumns(columns)["UUID"]; uuid != "" {
			holders[uuid] = append(holders[uuid], name)
		}
	}
	for _, names := range holders {
		if slices.ContainsFunc(names, isTarget) {
			for _, name := range slices.DeleteFunc(names, isTarget) {
				findings.Systems[name] = "a RAID or volume that it shares with a disk to install on"
			}
		}
	}
	for _, line := range reply["system"] {
		name, what, _ := strings.Cut(line, " ")
		findings.Systems[name] = what
	}
	return findings
}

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

// DiskContents is a disk and what it holds.
type DiskContents struct {
	infrav1.Disk
	Contents
}

// ReadDisks reads the wanted disks from the rescue system, without writing to them.
func (s *Session) ReadDisks(ctx context.Context, wanted func(infrav1.Disk) bool) (all []DiskContents, _ error) {
	inventory, err := s.Inventory(ctx)
	for _, disk := range inventory.Disks {
		if wanted(disk) {
			reply, err := s.run(ctx, "contents", nil, s.BootID, disk.Name)
			if err != nil {
				return nil, err
			}
			all = append(all, DiskContents{disk, parseContents(reply)})
		}
	}
	return all, err
}

func parseContents(reply answer) Contents {
	contents := Contents{
		Bootable: reply.has("grub"), Volumes: uuids(reply["volume"]), HostKeys: fingerprints(reply["hostkey"]),
		Hostname: strings.TrimSpace(reply.first("hostname")), Claim: reply.first("claim"), Node: reply.has("node"),
	}
	for _, line := range reply["volume"] {
		column := parseColumns(line)
		contents.Data = contents.Data || column["TYPE"] != "disk" || column["FSTYPE"] != ""
		contents.Bootable = contents.Bootable || column["PARTTYPE"] == efiPartitionType
	}
	return contents
}

// Volumes returns the UUIDs of the volumes on the wanted disks. It mounts nothing.
func (s *Session) Volumes(ctx context.Context, wanted func(infrav1.Disk) bool) ([]string, error) {
	inventory, err := s.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	disks := slices.DeleteFunc(inventory.Disks, func(disk infrav1.Disk) bool { return !wanted(disk) })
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

func uuids(volumes []string) (found []string) {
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
