package controller

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	ignition "github.com/flatcar/ignition/config/v2_3"
	ign "github.com/flatcar/ignition/config/v2_3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vincent-petithory/dataurl"
)

// This file reduces user data to what it means. Whatever it overlooks or
// corrects is listed under "Differences in the user data" in docs/bootstrap.md.

// cloudConfig is decoded strictly, so no key escapes the comparison.
type cloudConfig struct {
	Files       []map[string]any          `json:"write_files"`
	Boot        []string                  `json:"bootcmd"`
	Run         []string                  `json:"runcmd"`
	NTP         map[string]any            `json:"ntp"`
	Users       []map[string]any          `json:"users"`
	Disks       map[string]map[string]any `json:"disk_setup"`
	Filesystems []map[string]any          `json:"fs_setup"`
	Mounts      [][]any                   `json:"mounts"`
}

func (c cloudConfig) kubeadmConfig() string { return c.Files[len(c.Files)-2]["content"].(string) }

// markerLines only write the sentinel or the failure marker, or stop the script.
var markerLines = regexp.MustCompile(
	`(?m)^(mkdir -p /run/cluster-api.*|trap .*|werft_step=.*|.*werft_options.*|case \$\? in 0.*|rm -f /run/cluster-api/bootstrap-failure)$| && echo success.*$`)

func meaningOfCloudConfig(t *testing.T, parsed json.RawMessage) cloudConfig {
	var c cloudConfig
	decoder := json.NewDecoder(strings.NewReader(string(parsed)))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&c))
	for _, file := range c.Files {
		// Upstream ends every file with exactly one newline.
		content := strings.TrimRight(file["content"].(string), "\n")
		switch path := file["path"].(string); {
		case path == "/run/cluster-api/placeholder":
			content = ""
		case strings.HasPrefix(path, "/run/kubeadm/"):
			content = kubeadmDocuments(content)
		}
		file["content"] = content
	}
	for i, command := range c.Run {
		if c.Run[i] = markerLines.ReplaceAllString(command, ""); strings.HasPrefix(command, "kubeadm ") {
			assert.Contains(t, command, " && echo success > /run/cluster-api/bootstrap-success.complete")
			c.Run[i] = strings.Join(strings.Fields(c.Run[i]), " ")
		}
	}
	c.Run = slices.DeleteFunc(c.Run, func(command string) bool { return command == "" })
	return c
}

func kubeadmDocuments(s string) string {
	return strings.TrimPrefix(strings.ReplaceAll(s, "\n\n", "\n"), "---\n")
}

// improved turns what upstream wrote into what it was asked for.
func improved(c cloudConfig) cloudConfig {
	if c.NTP["servers"] == nil {
		delete(c.NTP, "servers")
	}
	for _, user := range c.Users {
		if user["inactive"] == true {
			user["expiredate"] = "1970-01-02"
		}
		delete(user, "inactive")
		if user["sudo"] == false {
			delete(user, "sudo")
		}
	}
	for _, disk := range c.Disks {
		partitions, _ := disk["layout"].([]any)
		for _, partition := range partitions {
			if typed, ok := partition.([]any); ok && typed[1] == 7.0 {
				typed[1] = "07"
			}
		}
	}
	for _, mount := range c.Mounts {
		for i := range mount {
			mount[i] = fmt.Sprint(mount[i])
		}
	}
	return c
}

var comment = regexp.MustCompile(`(?m)(^| )# .*$`)

// directives drops comments, blank lines and spacing from a file that the provider wrote.
func directives(s string) string {
	var kept []string
	for line := range strings.Lines(comment.ReplaceAllString(s, "")) {
		if line = strings.Join(strings.Fields(strings.Replace(line, " = ", "=", 1)), " "); line != "" && !strings.HasPrefix(line, "#restrict") {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, "\n")
}

// meaningOfIgnition also checks that Ignition's parser accepts the config.
func meaningOfIgnition(t *testing.T, data string) (config ign.Config, kubeadmConfig string) {
	config, findings, err := ignition.Parse([]byte(data))
	require.NoError(t, err)
	for _, finding := range findings.Entries {
		// The parser says this of every config that its own types encode.
		require.Equal(t, "Config has unrecognized key: tls", finding.Message)
	}
	for i := range config.Storage.Files {
		file := &config.Storage.Files[i]
		decoded, err := dataurl.DecodeString(file.Contents.Source)
		require.NoError(t, err)
		content := strings.TrimRight(string(decoded.Data), "\n")
		switch file.Path {
		case "/etc/kubeadm.yml":
			content = kubeadmDocuments(content)
			kubeadmConfig = content
		case "/etc/kubeadm.sh":
			lines := strings.Split(markerLines.ReplaceAllString(content, ""), "\n")
			content = strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
			content = strings.ReplaceAll(content, ".yml \n", ".yml\n")
		case "/etc/ntp.conf", "/etc/ssh/sshd_config":
			content = directives(content)
		}
		file.Contents.Source = content
	}
	for i := range config.Systemd.Units {
		config.Systemd.Units[i].Contents = directives(config.Systemd.Units[i].Contents)
	}
	return config, kubeadmConfig
}
