package userdata_test

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/test/cloudinit"
)

var update = flag.Bool("update", false, "rewrite the golden files")

type spec = bootstrapv1.KubeadmConfigSpec

func worker(s spec) userdata.Input {
	return userdata.Input{Role: userdata.JoinWorker, Spec: &s, Version: "v1.34.3"}
}

func render(tb testing.TB, in userdata.Input) string {
	tb.Helper()
	data, err := userdata.Render(in)
	require.NoError(tb, err)
	return string(data)
}

type cloudConfig struct {
	Files []struct{ Path, Owner, Permissions, Encoding, Content string } `json:"write_files"`
	Boot  []string                                                       `json:"bootcmd"`
	Run   []string                                                       `json:"runcmd"`
	NTP   struct{ Servers []string }
	Users []struct {
		Name, Gecos, Groups, Homedir, Shell, Passwd, Sudo string
		PrimaryGroup                                      string   `json:"primary_group"`
		Keys                                              []string `json:"ssh_authorized_keys"`
	}
	Disks       map[string]json.RawMessage `json:"disk_setup"`
	Filesystems []struct {
		Device, Filesystem, Label string
		ReplaceFS                 string   `json:"replace_fs"`
		ExtraOpts                 []string `json:"extra_opts"`
	} `json:"fs_setup"`
	Mounts [][]string
}

// commands returns runcmd without the provider's own lines.
func (c cloudConfig) commands() []string {
	return slices.DeleteFunc(slices.Clone(c.Run), func(line string) bool {
		return strings.Contains(line, "/run/cluster-api") || strings.HasPrefix(line, "case $? in 0)") || strings.Contains(line, "werft_options")
	})
}

func decode(t *testing.T, result cloudinit.Result) cloudConfig {
	t.Helper()
	require.Empty(t, result.Error)
	var config cloudConfig
	require.NoError(t, json.Unmarshal(result.Config, &config))
	return config
}

func TestGoldenCloudConfig(t *testing.T) {
	in := worker(spec{
		JoinConfiguration: bootstrapv1.JoinConfiguration{
			NodeRegistration: bootstrapv1.NodeRegistrationOptions{Name: "{{ ds.meta_data.local_hostname }}"},
			Discovery:        bootstrapv1.Discovery{BootstrapToken: bootstrapv1.BootstrapTokenDiscovery{Token: "abcdef.0123456789abcdef"}},
		},
		Files:               []bootstrapv1.File{{Path: "/opt/count.sh", Permissions: "0755", Content: "#!/bin/bash\necho ${#@}\n"}},
		PreKubeadmCommands:  []string{"swapoff -a"},
		PostKubeadmCommands: []string{"echo done"},
	})
	in.StopOn = userdata.StopOnAnyCommand
	const golden = "testdata/worker.cloud-config"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(render(t, in)), 0o644))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), render(t, in))
}

func TestBytesThatAreNotTextAreEncoded(t *testing.T) {
	t.Parallel()
	const binary = "\x1f\x8b\x08\xff"
	config := decode(t, cloudinit.Read(t, render(t, worker(spec{Files: []bootstrapv1.File{
		{Path: "/raw", Content: binary},
		{Path: "/packed", Content: binary, Encoding: bootstrapv1.Gzip},
	}})))[0])
	for i, encoding := range []string{"base64", "gzip+base64"} {
		assert.Equal(t, encoding, config.Files[i].Encoding)
		assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(binary)), config.Files[i].Content)
	}
}

// Without this, a harness that accepted everything would go unnoticed.
func TestTheSchemaCheckCanFail(t *testing.T) {
	t.Parallel()
	result := cloudinit.Validate(t, "## template: jinja\n#cloud-config\nruncmd: [a]\nwrite_files: [{path: /a, permissions: 0644}]\n")[0]
	assert.Contains(t, result.SchemaError, "permissions")
}

func TestRenderLeavesItsInputAlone(t *testing.T) {
	in := worker(spec{Files: []bootstrapv1.File{{Path: "/a", Content: "\xff"}}})
	before := in.Spec.DeepCopy()
	for _, in.Role = range []userdata.Role{userdata.JoinWorker, userdata.JoinControlPlane} {
		render(t, in)
		assert.Equal(t, before, in.Spec)
	}
}

func BenchmarkRenderJoin(b *testing.B) {
	in := worker(spec{PreKubeadmCommands: []string{"hostname {{ ds.meta_data.local_hostname }}"}})
	for b.Loop() {
		render(b, in)
	}
}
