package userdata

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	transpiler "github.com/flatcar/container-linux-config-transpiler/config"
	ignitionv23 "github.com/flatcar/ignition/config/v2_3"
	ign "github.com/flatcar/ignition/config/v2_3/types"
	"github.com/flatcar/ignition/config/validate/report"
	"github.com/vincent-petithory/dataurl"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/internal/usertext"
)

const (
	ignitionConfigPath = "/etc/kubeadm.yml"
	ignitionScriptPath = "/etc/kubeadm.sh"

	// The script moves the configuration away, so the unit succeeds only once.
	kubeadmUnit = `[Unit]
Description=kubeadm
ConditionPathExists=` + ignitionConfigPath + `
After=network.target
[Service]
Type=oneshot
ExecStart=/bin/bash ` + ignitionScriptPath + `
[Install]
WantedBy=multi-user.target
`
)

func renderIgnition(in Input, files []bootstrapv1.File, kubeadmConfig string) ([]byte, error) {
	config := ign.Config{Ignition: ign.Ignition{Version: ign.MaxVersion.String()}}
	config.Systemd.Units = []ign.Unit{{Name: "kubeadm.service", Enabled: ptr.To(true), Contents: kubeadmUnit}}
	for _, user := range in.Spec.Users {
		config.Passwd.Users = append(config.Passwd.Users, ignitionUser(user))
	}
	files = slices.Concat(accessFiles(in.Spec.Users), files, []bootstrapv1.File{
		{Path: ignitionScriptPath, Permissions: "0700", Content: ignitionScript(in)},
		{Path: ignitionConfigPath, Permissions: "0600", Content: kubeadmConfig},
	})
	if ptr.Deref(in.Spec.NTP.Enabled, false) {
		config.Systemd.Units = append(config.Systemd.Units, ign.Unit{Name: "ntpd.service", Enabled: ptr.To(true)})
		files = append(files, ntpFiles(in.Spec.NTP.Servers)...)
	}
	for _, file := range files {
		converted, err := ignitionFile(file)
		if err != nil {
			return nil, fmt.Errorf("spec.files, path %q: %w", file.Path, err)
		}
		config.Storage.Files = append(config.Storage.Files, converted)
	}
	if err := addStorage(&config, in.Spec); err != nil {
		return nil, err
	}
	if additional := in.Spec.Ignition.ContainerLinuxConfig; additional.AdditionalConfig != "" {
		extra, err := transpile(additional)
		if err != nil {
			return nil, fmt.Errorf("spec.ignition.containerLinuxConfig.additionalConfig: %w", err)
		}
		config = ignitionv23.Append(config, extra)
	}
	data, err := json.Marshal(config)
	if err != nil {
		return nil, fmt.Errorf("encoding the Ignition config: %w", err)
	}
	// A machine with a config that Ignition refuses hangs in its initramfs,
	// where nobody sees why.
	if _, findings, err := ignitionv23.Parse(data); err != nil {
		return nil, fmt.Errorf("the spec gives a config that Ignition refuses: %w", findingsError(findings, false))
	}
	return data, nil
}

func ignitionScript(in Input) string {
	lines := []string{"#!/bin/bash", "set -e"}
	for _, line := range newScript(in, ignitionConfigPath).lines() {
		lines = append(lines, line.value)
	}
	return strings.Join(lines, "\n") + "\n"
}

func ignitionUser(user bootstrapv1.User) ign.PasswdUser {
	converted := ign.PasswdUser{
		Name:         user.Name,
		Gecos:        user.Gecos,
		HomeDir:      user.HomeDir,
		Shell:        user.Shell,
		PrimaryGroup: user.PrimaryGroup,
		PasswordHash: nilIfEmpty(user.Passwd),
	}
	for group := range strings.SplitSeq(user.Groups, ",") {
		if group = strings.TrimSpace(group); group != "" {
			converted.Groups = append(converted.Groups, ign.Group(group))
		}
	}
	for _, key := range user.SSHAuthorizedKeys {
		converted.SSHAuthorizedKeys = append(converted.SSHAuthorizedKeys, ign.SSHAuthorizedKey(key))
	}
	return converted
}

// accessFiles grants sudo and password logins, for which Ignition has no fields.
func accessFiles(users []bootstrapv1.User) []bootstrapv1.File {
	var files []bootstrapv1.File
	var withPassword []string
	for _, user := range users {
		if rule := sudoRule(user); rule != "" {
			// sudo skips the files in this directory that have a dot in their name.
			name := strings.NewReplacer(".", "_", "/", "_").Replace(user.Name)
			files = append(files, bootstrapv1.File{Path: "/etc/sudoers.d/" + name, Permissions: "0600", Content: user.Name + " " + rule + "\n"})
		}
		if !ptr.Deref(user.LockPassword, true) {
			withPassword = append(withPassword, user.Name)
		}
	}
	if len(withPassword) == 0 {
		return files
	}
	// This replaces Flatcar's file, so it repeats Flatcar's settings.
	settings := []string{
		"Subsystem sftp internal-sftp", "ClientAliveInterval 180", "UseDNS no", "UsePAM yes", "PrintLastLog no", "PrintMotd no",
		"Match User " + strings.Join(withPassword, ","), "  PasswordAuthentication yes",
	}
	return append(files, bootstrapv1.File{Path: "/etc/ssh/sshd_config", Permissions: "0600", Content: strings.Join(settings, "\n") + "\n"})
}

func ntpFiles(servers []string) []bootstrapv1.File {
	if len(servers) == 0 {
		return nil
	}
	var conf strings.Builder
	for _, server := range servers {
		conf.WriteString("server " + server + "\n")
	}
	conf.WriteString("restrict default nomodify nopeer noquery notrap limited kod\nrestrict 127.0.0.1\nrestrict [::1]\n")
	return []bootstrapv1.File{{Path: "/etc/ntp.conf", Permissions: "0644", Content: conf.String()}}
}

func ignitionFile(file bootstrapv1.File) (ign.File, error) {
	converted := ign.File{Node: ign.Node{Filesystem: "root", Path: file.Path}}
	if !strings.HasPrefix(file.Path, "/") {
		return converted, errors.New("the path must start with / for Ignition")
	}
	content := []byte(file.Content)
	switch file.Encoding {
	case bootstrapv1.Base64:
		var err error
		compact := strings.Join(strings.Fields(usertext.TrimBOM(file.Content)), "")
		if content, err = base64.StdEncoding.DecodeString(compact); err != nil {
			return converted, fmt.Errorf("the content does not match its encoding: %w", err)
		}
	case bootstrapv1.Gzip, bootstrapv1.GzipBase64:
		return converted, fmt.Errorf("encoding %s is not available with Ignition: use base64", file.Encoding)
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(ptr.Deref(nilIfEmpty(file.Permissions), "0644"), "0o"), 8, 12)
	if err != nil {
		return converted, fmt.Errorf("permissions %q are not an octal mode such as 0640", file.Permissions)
	}
	converted.Mode = ptr.To(int(mode))
	converted.Append = ptr.Deref(file.Append, false)
	converted.Contents.Source = "data:," + dataurl.Escape(content)

	user, group, _ := strings.Cut(file.Owner, ":")
	if id, name := idOrName(user); id != nil || name != "" {
		converted.User = &ign.NodeUser{ID: id, Name: name}
	}
	if id, name := idOrName(group); id != nil || name != "" {
		converted.Group = &ign.NodeGroup{ID: id, Name: name}
	}
	return converted, nil
}

func idOrName(s string) (*int, string) {
	s = strings.TrimSpace(s)
	if id, err := strconv.Atoi(s); err == nil && id >= 0 {
		return &id, ""
	}
	return nil, s
}

func transpile(source bootstrapv1.ContainerLinuxConfig) (ign.Config, error) {
	strict := ptr.Deref(source.Strict, false)
	refused := func(r report.Report) bool { return r.IsFatal() || strict && len(r.Entries) > 0 }
	parsed, ast, findings := transpiler.Parse([]byte(source.AdditionalConfig))
	if refused(findings) {
		return ign.Config{}, findingsError(findings, strict)
	}
	config, findings := transpiler.Convert(parsed, "", ast)
	if refused(findings) {
		return ign.Config{}, findingsError(findings, strict)
	}
	return config, nil
}

// findingsError turns a report into an error, without the source lines that the report's own text quotes.
func findingsError(findings report.Report, withWarnings bool) error {
	var messages []string
	for _, finding := range findings.Entries {
		if finding.Kind != report.EntryError && !withWarnings {
			continue
		}
		message := finding.Message
		if finding.Line > 1 {
			message = fmt.Sprintf("line %d: %s", finding.Line, message)
		}
		messages = append(messages, message)
	}
	slices.Sort(messages) // the order of findings varies, and a condition must not
	return errors.New(strings.Join(slices.Compact(messages), "; "))
}
