package userdata

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/unit"
	ign "github.com/flatcar/ignition/config/v2_3/types"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

func addStorage(config *ign.Config, spec *bootstrapv1.KubeadmConfigSpec) error {
	for i, disk := range spec.DiskSetup.Partitions {
		partitions, err := ignitionPartitions(disk)
		if err != nil {
			return fmt.Errorf("spec.diskSetup.partitions[%d].diskLayout: %w", i, err)
		}
		config.Storage.Disks = append(config.Storage.Disks, ign.Disk{
			Device: disk.Device, WipeTable: ptr.Deref(disk.Overwrite, false), Partitions: partitions,
		})
	}
	for _, fs := range spec.DiskSetup.Filesystems {
		mount := &ign.Mount{Device: fs.Device, Format: fs.Filesystem, Label: nilIfEmpty(fs.Label), WipeFilesystem: ptr.Deref(fs.Overwrite, false)}
		for _, option := range fs.ExtraOpts {
			mount.Options = append(mount.Options, ign.MountOption(option))
		}
		config.Storage.Filesystems = append(config.Storage.Filesystems, ign.Filesystem{Name: fs.Label, Mount: mount})
	}
	for i, mount := range spec.Mounts {
		converted, err := mountUnit(mount, spec.DiskSetup.Filesystems)
		if err != nil {
			return fmt.Errorf("spec.mounts[%d]: %w", i, err)
		}
		config.Systemd.Units = append(config.Systemd.Units, converted)
	}
	return nil
}

func ignitionPartitions(disk bootstrapv1.Partition) ([]ign.Partition, error) {
	if len(disk.DiskLayout) == 0 {
		if ptr.Deref(disk.Layout, false) {
			return []ign.Partition{{}}, nil
		}
		return nil, nil
	}
	only := disk.DiskLayout[0]
	if len(disk.DiskLayout) > 1 || only.Percentage != 100 {
		return nil, errors.New("percentages below 100 are not available with Ignition: give sizes in spec.ignition.containerLinuxConfig.additionalConfig")
	}
	known, named := partitionTypes[only.PartitionType]
	switch {
	case !named:
		return []ign.Partition{{TypeGUID: only.PartitionType}}, nil
	case known.guid == "":
		return nil, fmt.Errorf("partition type %s does not exist in a GPT table", only.PartitionType)
	}
	return []ign.Partition{{TypeGUID: known.guid}}, nil
}

// mountUnit takes a filesystem's label, the mount point, then options.
func mountUnit(mount bootstrapv1.MountPoints, filesystems []bootstrapv1.Filesystem) (ign.Unit, error) {
	if len(mount) < 2 || !path.IsAbs(mount[1]) {
		return ign.Unit{}, errors.New("give a filesystem's label, then an absolute mount point, then any options")
	}
	what, where := mountSource(mount[0], filesystems), path.Clean(mount[1])
	options := strings.Join(mount[2:], ",")
	endsLine := func(s string) bool { return strings.ContainsAny(s, "\r\n\x00") || strings.HasSuffix(s, `\`) }
	if slices.ContainsFunc([]string{mount[0], what, where, options}, endsLine) {
		return ign.Unit{}, errors.New("a systemd unit cannot hold a line break or a final backslash: remove it")
	}
	literal := strings.NewReplacer("%", "%%").Replace
	return ign.Unit{
		// systemd ignores a mount unit whose name is not its escaped mount point.
		Name:    unit.UnitNamePathEscape(where) + ".mount",
		Enabled: ptr.To(true),
		Contents: fmt.Sprintf("[Unit]\nDescription=Mount %s\n[Mount]\nWhat=%s\nWhere=%s\nOptions=%s\n[Install]\nWantedBy=multi-user.target\n",
			literal(mount[0]), literal(what), literal(where), literal(options)),
	}, nil
}

func mountSource(source string, filesystems []bootstrapv1.Filesystem) string {
	for _, fs := range filesystems {
		if fs.Label == strings.TrimPrefix(source, "LABEL=") {
			return fs.Device
		}
	}
	if strings.ContainsAny(source, "/=") {
		return source
	}
	return "LABEL=" + source
}
