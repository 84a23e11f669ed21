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

func parseNICs(lines []string) []infrav1.NIC {
	var nics []infrav1.NIC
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
