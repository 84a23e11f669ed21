package sshhost

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/werft-capi/werft/test/hetznersim"
)

// diskBytes is how much of a disk exists. Disk.Size is only reported.
const diskBytes = 8192

// Hardware describes a host. The zero value is an x86 machine that boots by BIOS
// and has two blank NVMe disks.
type Hardware struct {
	// Disks are in the order in which the firmware tries to boot them.
	Disks []Disk
	UEFI  bool
	Arm   bool
}

// Disk describes a disk. What is left out gets a default.
type Disk struct {
	Name       string
	WWN        string
	Serial     string
	Vendor     string
	Model      string
	Size       int64
	Rotational bool
	// Failing makes the SMART check fail.
	Failing bool
	// System puts a bootable system on the disk, which lets in AuthorizedKeys.
	System         bool
	AuthorizedKeys []string
	// Array makes a disk without a system a member of the running RAID of that name, such as md0.
	Array string
	// VolumeGroup puts a physical volume of that LVM group on the Array, or else on a disk without a system.
	VolumeGroup string
}

func (hw Hardware) withDefaults(number int64) Hardware {
	hw.Disks = slices.Clone(hw.Disks)
	if len(hw.Disks) == 0 {
		hw.Disks = make([]Disk, 2)
	}
	for i := range hw.Disks {
		d := &hw.Disks[i]
		d.Name = cmp.Or(d.Name, fmt.Sprintf("nvme%dn1", i))
		d.WWN = cmp.Or(d.WWN, fmt.Sprintf("eui.0025ab%08x%02x", number, i))
		d.Serial = cmp.Or(d.Serial, fmt.Sprintf("S%dN%d", number, i))
		d.Model = cmp.Or(d.Model, "SIMULATED MZVL2512HCJQ-00B00")
		d.Size = cmp.Or(d.Size, 512_110_190_592)
	}
	return hw
}

func cloudHardware(s hetznersim.Server) Hardware {
	arm := s.Image.Architecture == "arm"
	return Hardware{Arm: arm, UEFI: arm, Disks: []Disk{{
		Name: "sda", Vendor: "QEMU", Model: "QEMU HARDDISK", Serial: strconv.FormatInt(s.ID, 10), Size: 40_960_000_000,
		System: true, AuthorizedKeys: s.SSHKeys,
	}}}
}

func flag(b bool) string {
	if b {
		return "1"
	}
	return "0"
}

// files lays out /.machine, as guest/lib/machine.sh describes it.
func (hw Hardware) files(ipv4 netip.Addr, ipv6 netip.Prefix) tree {
	files := tree{
		"architecture": "x86_64\n", "meminfo": "MemTotal:       65751044 kB\n", "cloud-init-status": "done",
		"calls": "", "installs": "", "addresses": "", "held/": "", "broken/": "", "sys/firmware/": "",
		"sys/class/net/eth0/address": "02:00:00:00:00:01\n", "sys/class/net/eth0/speed": "1000\n",
	}
	if hw.Arm {
		files["architecture"] = "aarch64\n"
	}
	if hw.UEFI {
		files["sys/firmware/efi/"] = ""
	}
	if ipv4.IsValid() {
		files["addresses"] += fmt.Sprintf("inet %s/32\n", ipv4)
	}
	if ipv6.IsValid() {
		files["addresses"] += fmt.Sprintf("inet6 %s/64\n", ipv6.Addr().Next().Next())
	}
	for i, d := range hw.Disks {
		for name, content := range d.files() {
			files[fmt.Sprintf("disks/%d/%s", i, name)] = content
		}
	}
	return files
}

func (d Disk) files() tree {
	files := tree{
		"wwn": d.WWN, "serial": d.Serial, "vendor": d.Vendor, "model": d.Model,
		"size": strconv.FormatInt(d.Size, 10), "rota": flag(d.Rotational), "failing": flag(d.Failing),
	}
	data := make([]byte, diskBytes)
	copy(data[4096:], "somebody's data on "+d.Serial)
	if d.VolumeGroup != "" {
		copy(data[512:], "EFI PART")
		files["p1"], files["vg"] = "LVM2_member e6d6d379-f507-44c2-a23c-238f2a3df928 "+newUUID()+" -\n", d.VolumeGroup
	}
	if d.Array != "" {
		copy(data[512:], "EFI PART")
		files["p1"], files["array"] = "linux_raid_member a19d880f-05fc-4d3b-a006-743f0f84911e uuid-of-"+d.Array+" -\n", d.Array
	}
	if d.System {
		copy(data[384:], "GRUB")
		copy(data[512:], "EFI PART")
		files["p1"] = "ext4 0fc63daf-8483-4772-8e79-3d69d8477de4 " + newUUID() + " /\n"
		system := systemFiles()
		maps.Copy(system, newHostKeys("etc/ssh"))
		system["etc/hostname"], system["boot/grub/"] = "previous-system\n", ""
		system["root/.ssh/authorized_keys"] = strings.Join(d.AuthorizedKeys, "\n") + "\n"
		for name, content := range system {
			files["fs/"+name] = content
		}
	}
	files["data"] = string(data)
	return files
}
