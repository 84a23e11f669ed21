package userdata_test

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/yaml"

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
	in.StopOnPreCommandFailure = true
	const golden = "testdata/worker.cloud-config"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(render(t, in)), 0o644))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), render(t, in))
}

func TestPlaceholdersWorkAndOtherTextStaysText(t *testing.T) {
	t.Parallel()
	const same = "\x00same"
	cases := [][2]string{
		{"{{ ds.meta_data.local_hostname }}", "node-1"},
		{"{{v1.local_hostname}}.{{ local_hostname }}", "node-1.node-1"},
		{`echo "{{ ds.meta_data["local-hostname"] }}"`, `echo "node-1"`},
		{"{{ ds.meta_data['local-hostname'].split('-')[0] | upper }}", "NODE"},
		{"{{ ds.meta_data.instance_id + 1 }}", "43"},
		{"{{ local_hostname[:4] ~ '}}' }}", "node}}"},
		{"{{ ds.meta_data.zone | default('none', true) if v1 is defined else 'x' }}", "none"},
		{"{{ ds.meta_data.awkward }}", cloudinit.Awkward},
		{"{{ ds.meta_data.awkward }}\r\n", cloudinit.Awkward + "\r\n"},
		{"${{ local_hostname }} ${#a} {{ \"it's\" ~ local_hostname }}", "$node-1 ${#a} it'snode-1"},
		{"{{{ local_hostname }}}", "{node-1}"},
		{"a  {{- local_hostname -}}\n b", "anode-1b"},
		{"{{ ds.meta_data\n  .local_hostname }}", "node-1"},
		{"{% for key in ds.meta_data.public_keys %}\n{{ loop.index }} {{ key }}\n{% endfor %}\nend", "1 one\n2 two\nend"},
		{`{% if local_hostname == "node-2" %}a{% elif v1 %}b{% else %}c{% endif %}`, "b"},
		{"{% set short = local_hostname[-1] %}{{ short }}", "1"},
		{"{% raw %}{{ local_hostname }}{% endraw %}", "{{ local_hostname }}"},
		{`{{ ds.meta_data.public_keys | join('\n') }}`, "one\ntwo"},
		{"{% for item in [1] %}{% set x = 2 %}{% endfor %}{{ item.name }} {{ loop.index }} {{ x }}", "{{ item.name }} {{ loop.index }} {{ x }}"},
		{"{{ '{{' }}.Id}}", "{{.Id}}"},

		{"echo ${#list[@]}", same},
		{"docker inspect -f '{{.State.Pid}}'", same},
		{"{{ range .items }}{{ .name }}{{ end }}", same},
		{"{{ inventory_hostname }}", same},
		{"{{ region | quote }}", same},
		{"{% for host in groups %}{{ host }}{% endfor %}", same},
		{"{% if v1 %} never closed", same},
		{"{% endif %}", same},
		{"{# a remark #}", same},
		{"{{ ds. }} {{ ds ds }} {{ ds[] }} {{ (ds }} {{ ds", same},
		{`{"a":{"b":1}} {{}} {%%} {{ "text" }}`, same},
	}
	documents := make([]string, len(cases))
	for i, c := range cases {
		documents[i] = render(t, worker(spec{PreKubeadmCommands: []string{c[0]}, Files: []bootstrapv1.File{{Path: "/f", Content: c[0]}}}))
		assert.NoError(t, yaml.Unmarshal([]byte(documents[i]), &cloudConfig{}), "a reader without jinja must be able to parse %q", c[0])
	}
	for i, result := range cloudinit.Read(t, documents...) {
		given, want := cases[i][0], cases[i][1]
		if want == same {
			want = given
		}
		t.Run(given, func(t *testing.T) {
			config := decode(t, result)
			assert.Equal(t, want, config.Run[0])
			assert.Equal(t, want, config.Files[0].Content)
		})
	}
}

func TestPlaceholdersAcrossStrings(t *testing.T) {
	t.Parallel()
	config := decode(t, cloudinit.Read(t, render(t, worker(spec{
		JoinConfiguration:  bootstrapv1.JoinConfiguration{NodeRegistration: bootstrapv1.NodeRegistrationOptions{Name: "{{ ds.meta_data['local-hostname'] }}"}},
		PreKubeadmCommands: []string{"{% set name = local_hostname %}true", "echo {{ name }}", "{% for item in [1] %}true{% endfor %}", "{{ item.name }}"},
	})))[0])
	assert.Contains(t, config.Files[0].Content, "name: 'node-1'")
	assert.Equal(t, []string{"true", "echo node-1", "true", "{{ item.name }}"}, config.Run[:4])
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

func TestExpandTemplate(t *testing.T) {
	const either = "{{ if .machine }}{{ .machine.version }}{{ else if .controlPlane }}{{ .controlPlane.version }}{{ end }}"
	for want, versions := range map[string]userdata.Versions{
		"v1.33.4": {ControlPlane: "v1.34.3", Machine: "v1.33.4"},
		"v1.35.0": {ControlPlane: "1.35"},
		"":        {},
	} {
		got, err := userdata.ExpandTemplate(either, versions)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := userdata.ExpandTemplate("{{ range 2000000 }}x{{ end }}", userdata.Versions{})
	assert.ErrorIs(t, err, userdata.ErrTooLarge)
}

func BenchmarkRenderJoin(b *testing.B) {
	in := worker(spec{PreKubeadmCommands: []string{"hostname {{ ds.meta_data.local_hostname }}"}})
	for b.Loop() {
		render(b, in)
	}
}
