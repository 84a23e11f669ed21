// Package installimage turns a machine's installImage into input for Hetzner's installimage.
package installimage

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

const efiMount = "/boot/efi"

// These repeat the CRD's patterns, since an object that CAPH stored has never been checked against them.
var (
	wordPattern = regexp.MustCompile(`^[\pL\pN/@%:=,~._+-]+$`)
	sizePattern = regexp.MustCompile(`^([0-9]+([MGTmgt](iB)?)?|all)$`)
)

// Host is what the configuration needs to know about the host.
type Host struct {
	Hostname string
	Disks    []infrav1.Disk
	UEFI     bool
}

// Render returns installimage's configuration for the image at imagePath.
func Render(install infrav1.InstallImage, host Host, imagePath string) (string, error) {
	install = Normalize(install)
	if err := checkLayout(install); err != nil {
		return "", err
	}
	var config config
	for i, disk := range host.Disks {
		config.line("disk", fmt.Sprintf("DRIVE%d", i+1), "/dev/"+disk.Name)
	}
	config.line("swraid", "SWRAID", fmt.Sprint(install.Swraid))
	if install.Swraid == 1 {
		config.line("swraidLevel", "SWRAIDLEVEL", fmt.Sprint(install.SwraidLevel))
	}
	config.line("hostname", "HOSTNAME", host.Hostname)
	if lacksESP(install, host.UEFI) {
		config.line("partitions", "PART", efiMount, "esp", "256M")
	}
	for i, p := range install.Partitions {
		field := fmt.Sprintf("partitions[%d]", i)
		config.line(field, "PART", string(p.Mount), string(p.FileSystem), config.size(field, p.Size))
	}
	for i, v := range install.LogicalVolumes {
		field := fmt.Sprintf("logicalVolumeDefinitions[%d]", i)
		config.line(field, "LV", string(v.VG), string(v.Name), string(v.Mount), string(v.FileSystem), config.size(field, v.Size))
	}
	for i, v := range install.Subvolumes {
		config.line(fmt.Sprintf("btrfsDefinitions[%d]", i), "SUBVOL", string(v.Volume), string(v.Subvolume), string(v.Mount))
	}
	config.line("image", "IMAGE", imagePath)
	return config.text.String(), config.err
}

func lacksESP(install infrav1.InstallImage, uefi bool) bool {
	return uefi && !slices.ContainsFunc(install.Partitions, func(p infrav1.Partition) bool { return p.Mount == efiMount })
}

// config collects lines, and the first value that may not be in one.
type config struct {
	text strings.Builder
	err  error
}

func (c *config) refuse(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

func (c *config) line(field string, words ...string) {
	for _, word := range words {
		if !wordPattern.MatchString(word) {
			c.refuse("%s: %q may hold only letters, digits and /@%%:=,~._+-", field, word)
		}
		if strings.Contains(word, "PASSWD") {
			c.refuse("%s: %q holds PASSWD, for which installimage would prompt", field, word)
		}
	}
	c.text.WriteString(strings.Join(words, " ") + "\n")
}

func (c *config) size(field string, size infrav1.LayoutSize) string {
	if !sizePattern.MatchString(string(size)) {
		c.refuse("%s: size %q must be such as 512M, 20G or all", field, size)
	}
	if size == "all" {
		return "all"
	}
	return strings.ToUpper(strings.TrimSuffix(string(size), "iB"))
}

// checkLayout finds the commonest mistakes before a host is rebooted for nothing. installimage finds the rest.
func checkLayout(install infrav1.InstallImage) error {
	var mounts, groups []infrav1.LayoutWord
	for i, p := range install.Partitions {
		if p.Size == "all" && i != len(install.Partitions)-1 {
			return fmt.Errorf("partitions[%d]: only the last partition may have size all", i)
		}
		if p.Mount == "lvm" {
			groups = append(groups, p.FileSystem)
		}
		mounts = append(mounts, p.Mount)
	}
	if install.Swraid == 1 && install.SwraidLevel != 1 && !slices.Contains(mounts, "/boot") {
		return fmt.Errorf("partitions: RAID %d needs a partition for /boot", install.SwraidLevel)
	}
	for i, v := range install.LogicalVolumes {
		if !slices.Contains(groups, v.VG) {
			return fmt.Errorf("logicalVolumeDefinitions[%d]: no partition has mount lvm and fileSystem %q", i, v.VG)
		}
		mounts = append(mounts, v.Mount)
	}
	for i, v := range install.Subvolumes {
		if !slices.Contains(mounts, v.Volume) {
			return fmt.Errorf("btrfsDefinitions[%d]: no partition has mount %q", i, v.Volume)
		}
		mounts = append(mounts, v.Mount)
	}
	if !slices.Contains(mounts, "/") {
		return errors.New("partitions: nothing is mounted at /")
	}
	return nil
}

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
