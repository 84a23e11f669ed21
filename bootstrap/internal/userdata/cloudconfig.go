package userdata

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/bootstrap/internal/jinja"
	"github.com/werft-capi/werft/internal/usertext"
)

const (
	cloudConfigHeader = "## template: jinja\n#cloud-config\n"

	initConfigPath = "/run/kubeadm/kubeadm.yaml"
	joinConfigPath = "/run/kubeadm/kubeadm-join-config.yaml"
)

func renderCloudConfig(in Input, files []bootstrapv1.File, kubeadmConfig string) []byte {
	configPath := joinConfigPath
	if in.Role == Init {
		configPath = initConfigPath
	}
	files = append(files,
		rootFile(configPath, "0640", requotePlaceholders(kubeadmConfig)),
		// Writing a file is the one way to make a directory that Windows shares.
		rootFile(stateDir+"/placeholder", "0640", "Keeps this directory for the bootstrap result.\n"),
	)
	pre := in.Spec.PreKubeadmCommands
	if in.StopOnPreCommandFailure {
		pre = watchedPreCommands(in)
	}

	var doc mapping
	doc.list("write_files", each(files, cloudFile))
	doc.list("bootcmd", texts(in.Spec.BootCommands))
	doc.list("runcmd", texts(slices.Concat(pre, []string{kubeadmCommand(in, configPath)}, in.Spec.PostKubeadmCommands)))
	doc.mapping("ntp", cloudNTP(in.Spec.NTP))
	doc.list("users", each(in.Spec.Users, cloudUser))
	doc.mapping("disk_setup", cloudDisks(in.Spec.DiskSetup.Partitions))
	doc.list("fs_setup", each(in.Spec.DiskSetup.Filesystems, cloudFilesystem))
	doc.list("mounts", each(in.Spec.Mounts, func(m bootstrapv1.MountPoints) node { return texts(m) }))
	return encodeYAML(cloudConfigHeader, doc)
}

var doubledQuotes = regexp.MustCompile(`\{\{[^{}"]*''[^{}"]*\}\}`)

// requotePlaceholders repairs {{ ds.meta_data['name'] }} in kubeadm's file,
// whose YAML has doubled the quotes. jinja runs before that YAML is read.
func requotePlaceholders(kubeadmConfig string) string {
	if !strings.Contains(kubeadmConfig, "''") {
		return kubeadmConfig
	}
	return doubledQuotes.ReplaceAllStringFunc(kubeadmConfig, func(tag string) string {
		requoted := strings.ReplaceAll(tag, "''", `"`)
		if parts := new(jinja.Scope).Split(requoted); len(parts) == 1 && parts[0].Kind == jinja.Expression {
			return requoted
		}
		return tag
	})
}

func cloudFile(file bootstrapv1.File) node {
	// YAML carries only text, and a Secret can hold any bytes.
	switch {
	case file.Encoding == bootstrapv1.Gzip:
		file.Encoding, file.Content = bootstrapv1.GzipBase64, base64.StdEncoding.EncodeToString([]byte(file.Content))
	case file.Encoding != "":
		file.Content = usertext.TrimBOM(file.Content)
	case !utf8.ValidString(file.Content):
		file.Encoding, file.Content = bootstrapv1.Base64, base64.StdEncoding.EncodeToString([]byte(file.Content))
	}
	var m mapping
	m.text("path", file.Path)
	m.text("owner", file.Owner)
	m.text("permissions", file.Permissions)
	m.text("encoding", string(file.Encoding))
	m.flag("append", file.Append)
	m.add("content", text(file.Content))
	return m
}

func cloudNTP(ntp bootstrapv1.NTP) mapping {
	var m mapping
	m.flag("enabled", ntp.Enabled)
	m.list("servers", texts(ntp.Servers))
	return m
}

func cloudUser(user bootstrapv1.User) node {
	var m mapping
	m.text("name", user.Name)
	m.text("gecos", user.Gecos)
	m.text("groups", user.Groups)
	m.text("primary_group", user.PrimaryGroup)
	m.text("homedir", user.HomeDir)
	m.text("shell", user.Shell)
	m.text("passwd", user.Passwd)
	m.flag("lock_passwd", user.LockPassword)
	m.text("sudo", sudoRule(user))
	m.list("ssh_authorized_keys", texts(user.SSHAuthorizedKeys))
	if ptr.Deref(user.Inactive, false) {
		// cloud-init's own "inactive" is a number of days and ignores true.
		m.text("expiredate", "1970-01-02")
	}
	return m
}

// sudoRule follows cloud-init, where false means no rule. As a rule the word
// would make the sudoers file invalid.
func sudoRule(user bootstrapv1.User) string {
	if strings.EqualFold(user.Sudo, "false") {
		return ""
	}
	return user.Sudo
}

func cloudDisks(disks []bootstrapv1.Partition) mapping {
	var all mapping
	for _, disk := range disks {
		var m mapping
		m.text("table_type", disk.TableType)
		if len(disk.DiskLayout) > 0 {
			m.list("layout", each(disk.DiskLayout, cloudPartition))
		} else {
			m.flag("layout", ptr.To(ptr.Deref(disk.Layout, false)))
		}
		m.flag("overwrite", disk.Overwrite)
		all.add(disk.Device, m)
	}
	return all
}

func cloudPartition(partition bootstrapv1.PartitionSpec) node {
	share := word(strconv.Itoa(int(partition.Percentage)))
	if partition.PartitionType == "" {
		return share
	}
	if known, ok := partitionTypes[partition.PartitionType]; ok {
		return list{share, numberOrText(known.code)}
	}
	return list{share, text(partition.PartitionType)}
}

// partitionTypes has the MBR code, which cloud-init takes for either kind of
// table, and the GPT GUID of each named type.
var partitionTypes = map[string]struct{ code, guid string }{
	bootstrapv1.PartitionTypeLinux:         {"83", "0FC63DAF-8483-4772-8E79-3D69D8477DE4"},
	bootstrapv1.PartitionTypeLinuxSwap:     {"82", "0657FD6D-A4AB-43C4-84E5-0933C84B4F4F"},
	bootstrapv1.PartitionTypeLinuxRAID:     {"fd", "A19D880F-05FC-4D3B-A006-743F0F84911E"},
	bootstrapv1.PartitionTypeLVM:           {"8e", "E6D6D379-F507-44C2-A23C-238F2A3DF928"},
	bootstrapv1.PartitionTypeFat32:         {"0c", "EBD0A0A2-B9E5-4433-87C0-68B6B72699C7"},
	bootstrapv1.PartitionTypeNTFS:          {"07", "EBD0A0A2-B9E5-4433-87C0-68B6B72699C7"},
	bootstrapv1.PartitionTypeLinuxExtended: {"85", ""},
}

func cloudFilesystem(fs bootstrapv1.Filesystem) node {
	var m mapping
	m.text("device", fs.Device)
	m.text("filesystem", fs.Filesystem)
	m.text("label", fs.Label)
	if fs.Partition != "" {
		m.add("partition", numberOrText(fs.Partition))
	}
	m.flag("overwrite", fs.Overwrite)
	m.text("replace_fs", fs.ReplaceFS)
	m.list("extra_opts", texts(fs.ExtraOpts))
	return m
}

// numberOrText is for the fields where cloud-init takes a number or a name.
func numberOrText(s string) node {
	if n, err := strconv.Atoi(s); err == nil && strconv.Itoa(n) == s {
		return word(s)
	}
	return text(s)
}
