package userdata_test

import (
	"testing"

	ign "github.com/flatcar/ignition/config/v2_3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
)

func TestIgnitionActsOnEveryField(t *testing.T) {
	config, contents := parseIgnition(t, render(t, worker(spec{
		Format: bootstrapv1.Ignition,
		Files: []bootstrapv1.File{
			{Path: "/etc/hosts", Append: new(true), Owner: "1000:adm", Permissions: "644", Encoding: bootstrapv1.Base64, Content: "\uFEFFaGVs\r\nbG8=\n"},
		},
		Users: []bootstrapv1.User{{Name: "ada.l", Groups: "a,b, c", Sudo: "ALL=(ALL) ALL"}, {Name: "eve", Sudo: "false"}},
		NTP:   bootstrapv1.NTP{Enabled: new(false), Servers: []string{"ntp.invalid"}},
		DiskSetup: bootstrapv1.DiskSetup{
			Partitions: []bootstrapv1.Partition{
				{Device: "/dev/sdb", Layout: new(false)},
				{Device: "/dev/sdc", DiskLayout: []bootstrapv1.PartitionSpec{{Percentage: 100, PartitionType: bootstrapv1.PartitionTypeLVM}}},
			},
			Filesystems: []bootstrapv1.Filesystem{{Device: "/dev/sdb", Filesystem: "xfs", Label: "etcd"}},
		},
		Mounts: []bootstrapv1.MountPoints{{"LABEL=etcd", "/var/lib/etcd-data/"}, {"other", "/100%"}},
	})))

	hosts := config.Storage.Files[1]
	assert.True(t, hosts.Append)
	assert.Equal(t, new(0o644), hosts.Mode)
	assert.Equal(t, &ign.NodeUser{ID: new(1000)}, hosts.User)
	assert.Equal(t, &ign.NodeGroup{Name: "adm"}, hosts.Group)
	assert.Equal(t, "hello", contents["/etc/hosts"])

	assert.Equal(t, []ign.Group{"a", "b", "c"}, config.Passwd.Users[0].Groups)
	assert.Equal(t, "ada.l ALL=(ALL) ALL\n", contents["/etc/sudoers.d/ada_l"])
	assert.NotContains(t, contents, "/etc/sudoers.d/eve")
	assert.NotContains(t, contents, "/etc/ntp.conf")

	assert.Empty(t, config.Storage.Disks[0].Partitions)
	assert.Equal(t, []ign.Partition{{TypeGUID: "E6D6D379-F507-44C2-A23C-238F2A3DF928"}}, config.Storage.Disks[1].Partitions)
	require.Len(t, config.Systemd.Units, 3)
	assert.Equal(t, `var-lib-etcd\x2ddata.mount`, config.Systemd.Units[1].Name)
	assert.Contains(t, config.Systemd.Units[1].Contents, "What=/dev/sdb\nWhere=/var/lib/etcd-data\n")
	assert.Contains(t, config.Systemd.Units[2].Contents, "What=LABEL=other\nWhere=/100%%\n")
}

func TestWhatIgnitionCannotDoIsRefusedByName(t *testing.T) {
	additional := func(config string, strict bool) spec {
		return spec{Ignition: bootstrapv1.IgnitionSpec{ContainerLinuxConfig: bootstrapv1.ContainerLinuxConfig{AdditionalConfig: config, Strict: &strict}}}
	}
	layout := func(partitions ...bootstrapv1.PartitionSpec) spec {
		return spec{DiskSetup: bootstrapv1.DiskSetup{Partitions: []bootstrapv1.Partition{{Device: "/dev/sdb", DiskLayout: partitions}}}}
	}
	for says, s := range map[string]spec{
		`path "etc/a": the path must start with /`:  {Files: []bootstrapv1.File{{Path: "etc/a"}}},
		`path "/a": permissions "rw"`:               {Files: []bootstrapv1.File{{Path: "/a", Permissions: "rw"}}},
		`path "/a": the content does not match`:     {Files: []bootstrapv1.File{{Path: "/a", Encoding: bootstrapv1.Base64, Content: "hunter2!"}}},
		`path "/a": encoding gzip`:                  {Files: []bootstrapv1.File{{Path: "/a", Encoding: bootstrapv1.Gzip}}},
		"spec.mounts[0]: give a filesystem's label": {Mounts: []bootstrapv1.MountPoints{{"data"}}},
		"spec.mounts[0]: a systemd unit":            {Mounts: []bootstrapv1.MountPoints{{"data", "/a\nExecStart=x"}}},
		"partitions[0].diskLayout: percentages":     layout(bootstrapv1.PartitionSpec{Percentage: 50}),
		"LinuxExtended does not exist":              layout(bootstrapv1.PartitionSpec{Percentage: 100, PartitionType: "LinuxExtended"}),
		"invalid filesystem format":                 {DiskSetup: bootstrapv1.DiskSetup{Filesystems: []bootstrapv1.Filesystem{{Device: "/a", Filesystem: "zfs", Label: "a"}}}},
		"additionalConfig: ":                        additional("passwd: [hunter2", false),
		"unrecognized key":                          additional("storge: hunter2", true),
	} {
		s.Format = bootstrapv1.Ignition
		_, err := userdata.Render(worker(s))
		if assert.ErrorContains(t, err, says) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
	lenient := additional("storge: a", false)
	lenient.Format = bootstrapv1.Ignition
	render(t, worker(lenient))
}
