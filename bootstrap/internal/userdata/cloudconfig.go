package userdata

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/internal/usertext"
)

const (
	cloudConfigHeader = "## template: jinja\n#cloud-config\n"

	initConfigPath = "/run/kubeadm/kubeadm.yaml"
	joinConfigPath = "/run/kubeadm/kubeadm-join-config.yaml"
)

func renderCloudConfig(in Input, discovery []bootstrapv1.File, kubeadmConfig string) ([]byte, error) {
	spec := field.NewPath("spec")
	configPath, configField := joinConfigPath, spec.Child("joinConfiguration")
	if in.Role == Init {
		configPath, configField = initConfigPath, field.NewPath("spec.clusterConfiguration or spec.initConfiguration")
	}
	files := slices.Concat(
		each(field.NewPath("certificates"), in.Certificates, cloudFile),
		each(spec.Child("files"), in.Spec.Files, cloudFile),
	)
	for _, file := range discovery {
		files = append(files, generatedFile(configField.Child("discovery", "file"), file))
	}
	files = append(files,
		generatedFile(configField, rootFile(configPath, "0640", requoteTags(kubeadmConfig))),
		// Writing a file is the one way to make a directory that Windows shares.
		generatedFile(spec, rootFile(stateDir+"/placeholder", "0640", "Keeps this directory for the bootstrap result.\n")),
	)
	commands := newScript(in, configPath)

	var doc mapping
	doc.list("write_files", files)
	doc.list("bootcmd", texts(spec.Child("bootCommands"), in.Spec.BootCommands))
	doc.add("runcmd", commands)
	doc.mapping("ntp", cloudNTP(spec.Child("ntp"), in.Spec.NTP))
	doc.list("users", each(spec.Child("users"), in.Spec.Users, cloudUser))
	doc.mapping("disk_setup", cloudDisks(spec.Child("diskSetup", "partitions"), in.Spec.DiskSetup.Partitions))
	doc.list("fs_setup", each(spec.Child("diskSetup", "filesystems"), in.Spec.DiskSetup.Filesystems, cloudFilesystem))
	doc.list("mounts", each(spec.Child("mounts"), in.Spec.Mounts, func(at *field.Path, m bootstrapv1.MountPoints) node { return texts(at, m) }))
	if err := parseJinja(doc); err != nil {
		return nil, err
	}
	return encodeYAML(cloudConfigHeader, doc), nil
}

func (s *script) encode(e *encoder, indent int) {
	var lines list
	for _, line := range s.lines() {
		lines = append(lines, line)
	}
	lines.encode(e, indent)
}

// generatedFile is a file whose content we have made from a field.
func generatedFile(from *field.Path, file bootstrapv1.File) node {
	var m mapping
	m.text("path", from, file.Path)
	m.add("owner", literal(file.Owner))
	m.add("permissions", literal(file.Permissions))
	m.add("content", &text{field: from, value: file.Content, file: true})
	return m
}

func cloudFile(at *field.Path, file bootstrapv1.File) node {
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
	m.text("path", at.Child("path"), file.Path)
	m.text("owner", at.Child("owner"), file.Owner)
	m.text("permissions", at.Child("permissions"), file.Permissions)
	m.text("encoding", at.Child("encoding"), string(file.Encoding))
	m.flag("append", file.Append)
	source := at.Child("content")
	if file.ContentFrom.IsDefined() {
		source = at.Child("contentFrom")
	}
	m.add("content", &text{field: source, value: file.Content, file: true})
	return m
}

func cloudNTP(at *field.Path, ntp bootstrapv1.NTP) mapping {
	var m mapping
	m.flag("enabled", ntp.Enabled)
	m.list("servers", texts(at.Child("servers"), ntp.Servers))
	return m
}

func cloudUser(at *field.Path, user bootstrapv1.User) node {
	var m mapping
	m.text("name", at.Child("name"), user.Name)
	m.text("gecos", at.Child("gecos"), user.Gecos)
	m.text("groups", at.Child("groups"), user.Groups)
	m.text("primary_group", at.Child("primaryGroup"), user.PrimaryGroup)
	m.text("homedir", at.Child("homeDir"), user.HomeDir)
	m.text("shell", at.Child("shell"), user.Shell)
	m.text("passwd", at.Child("passwd"), user.Passwd)
	m.flag("lock_passwd", user.LockPassword)
	m.text("sudo", at.Child("sudo"), sudoRule(user))
	m.list("ssh_authorized_keys", texts(at.Child("sshAuthorizedKeys"), user.SSHAuthorizedKeys))
	if ptr.Deref(user.Inactive, false) {
		// cloud-init's own "inactive" is a number of days and ignores true.
		m.add("expiredate", literal("1970-01-02"))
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

func cloudDisks(partitions *field.Path, disks []bootstrapv1.Partition) mapping {
	var all mapping
	for i, disk := range disks {
		at := partitions.Index(i)
		var m mapping
		m.text("table_type", at.Child("tableType"), disk.TableType)
		if len(disk.DiskLayout) > 0 {
			m.list("layout", each(at.Child("diskLayout"), disk.DiskLayout, cloudPartition))
		} else {
			m.flag("layout", ptr.To(ptr.Deref(disk.Layout, false)))
		}
		m.flag("overwrite", disk.Overwrite)
		all = append(all, entry{userText(at.Child("device"), disk.Device), m})
	}
	return all
}

func cloudPartition(at *field.Path, partition bootstrapv1.PartitionSpec) node {
	share := word(strconv.Itoa(int(partition.Percentage)))
	if partition.PartitionType == "" {
		return share
	}
	if known, ok := partitionTypes[partition.PartitionType]; ok {
		return list{share, numberOrText(at, known.code)}
	}
	return list{share, userText(at.Child("partitionType"), partition.PartitionType)}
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

func cloudFilesystem(at *field.Path, fs bootstrapv1.Filesystem) node {
	var m mapping
	m.text("device", at.Child("device"), fs.Device)
	m.text("filesystem", at.Child("filesystem"), fs.Filesystem)
	m.text("label", at.Child("label"), fs.Label)
	if fs.Partition != "" {
		m.add("partition", numberOrText(at.Child("partition"), fs.Partition))
	}
	m.flag("overwrite", fs.Overwrite)
	m.text("replace_fs", at.Child("replaceFS"), fs.ReplaceFS)
	m.list("extra_opts", texts(at.Child("extraOpts"), fs.ExtraOpts))
	return m
}

// numberOrText is for the fields where cloud-init takes a number or a name.
func numberOrText(at *field.Path, s string) node {
	if n, err := strconv.Atoi(s); err == nil && strconv.Itoa(n) == s {
		return word(s)
	}
	return userText(at, s)
}
