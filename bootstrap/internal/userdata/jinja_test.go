package userdata_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	upstream "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/cloudinit"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/test/cloudinit"
)

func pre(commands ...string) spec { return spec{PreKubeadmCommands: commands} }

func files(contents ...string) spec {
	var s spec
	for i, content := range contents {
		s.Files = append(s.Files, bootstrapv1.File{Path: fmt.Sprint("/f", i), Content: content})
	}
	return s
}

func renderUpstream(t *testing.T, s spec) string {
	data, err := upstream.NewNode(&upstream.NodeInput{BaseUserData: upstream.BaseUserData{
		AdditionalFiles: s.Files, BootCommands: s.BootCommands, PreKubeadmCommands: s.PreKubeadmCommands, PostKubeadmCommands: s.PostKubeadmCommands,
	}})
	require.NoError(t, err)
	return string(data)
}

// userValues is what became of the commands and files in a spec.
type userValues struct{ Boot, Run, Files []string }

func valuesOf(t *testing.T, result cloudinit.Result) userValues {
	config := decode(t, result)
	values := userValues{Boot: config.Boot, Run: config.commands()}
	for _, file := range config.Files[:len(config.Files)-2] {
		// Upstream's provider changes the end of a file.
		values.Files = append(values.Files, file.Path+": "+strings.TrimRight(file.Content, " \n"))
	}
	return values
}

func TestJinjaMeansTheSameAsUnderUpstream(t *testing.T) {
	t.Parallel()
	specs := []spec{
		pre("{% if v1.local_hostname == 'x' %}", "mkfs", "{% endif %}"),
		pre("{% if v1.local_hostname != 'x' %}", "mkfs", "{% endif %}"),
		pre("a {% if not v1 %}b", "c", "{% elif ds %}d", "e{% else %}", "f", "{% endif %} g"),
		pre("{% for key in ds.meta_data.public_keys %}", "add {{ key }}", "{% if loop.last %}", "last", "{% endif %}", "{% endfor %}"),
		pre("{% set name = local_hostname %}true", "echo {{ name }}"),
		pre("{% raw %}", "{{ v1 }} {% if %}", "{% endraw %}"),
		pre("a {# off:", "mkfs {{ b", "#} c", "d"),
		pre("a{% if v1 %} b{% endif %}\nc {%- if v1 -%} \n d{% endif %}\n{% raw %}{{.Id}}{% endraw %}\ne"),
		pre("{% for key in ds.meta_data.public_keys %}\n{{ loop.index }} {{ key }}\n{% endfor %}\nend"),
		{BootCommands: []string{"{% if not v1 %}", "wipe", "{% endif %}"}},
		{PreKubeadmCommands: []string{"{% if v1 %}a"}, PostKubeadmCommands: []string{"{% else %}", "b", "{% endif %}"}},
		{Files: files("{% macro greet(who) %}hello {{ who }}{% endmacro %}.\n").Files, PostKubeadmCommands: []string{"{{ greet(local_hostname) }}"}},
		files("a{% if not v1 %}b\n", "skipped\n", "c{% endif %}d\n"),
		files("{% for key in ds.meta_data.public_keys %}\n{{ loop.index }} {{ key }}\n{% endfor %}\nend\n"),
		files("a\n{% if v1 -%}\nb\n{% endif -%}\nc\n"),
		files("A={% if v1 %}a{% endif %}\nB=b\n"),
		files("a\n{%- if v1 +%}\nb\n{%- endif +%}\nc\n"),
		files("{{ ds.meta_data.public_keys | join('\\n') | indent(6) }}\n{% if v1 %}a{% endif %}b\n"),
		files("{{ ds.meta_data.public_keys | join('\\n      ') }}\n"),
		files(`{% set quoted %}"a\b" {{ ds.meta_data.awkward }}{% endset %}{{ quoted }} {{ quoted | length }}` + "\n"),
		files("{% filter upper %}a\\n\"b\"\né {{ ds.meta_data.awkward }}{% endfilter %}.\n"),
		files(`{% autoescape true %}<"{{ ds.meta_data.awkward }}">{% endautoescape %}{% print ds.meta_data.awkward %}.` + "\n"),
		files(`{% for a in [[1, 2], 3] recursive %}"{{ loop(a) if a is iterable else a }}"{% endfor %}.` + "\n"),
		files(`{{ {"a": {"b": local_hostname}} | tojson }} {{ "it's" ~ '"' }} {{ ds.meta_data` + "\n  .local_hostname }}\n"),
	}
	for _, s := range []string{
		"{{v1.local_hostname}}.{{ local_hostname }}",
		"{{ ds.meta_data['local-hostname'].split('-')[0] | upper }} {{ local_hostname[:4] ~ '}}' }} {{ local_hostname[::-1] }}",
		"{{ ds.meta_data.zone | default('none', true) if v1 is defined else 'x' }} {{ 'a' if not v1 }}",
		"{% for k in ds.meta_data['public-keys'] if k %}{{ k }} {% else %}none{% endfor %}",
		"{% for a, b in {'x': 1, 'y': 2,}.items() %}{{ a }}={{ b }};{% endfor %}",
		"{{ {'node-1': 'a'}[local_hostname] }} {{{'a':1}['a']}} {{ {} }} {{ (1, 2)[1] }} {{ [] }}",
		"{% set ns = namespace(a=1) %}{% for k in range(3) %}{% set ns.a = ns.a + k %}{% endfor %}{{ ns.a }}",
		"{% set a, b = local_hostname.split('-') %}{{ b }}{{ a }}",
		"{% set keys = [] %}{% do keys.append(1) %}{{ keys }}",
		"{% set a | upper %}b{% endset %}{{ a }} {% with c = 1, d = v1.local_hostname %}{{ c }}{{ d }}{% endwith %}",
		"{% macro a(b, c=2) %}{{ b }}{{ c }}{{ later }}{{ caller(3) }}{% endmacro %}{% set later = 4 %}{% call(d) a(1) %}{{ d }}{% endcall %}",
		"{% block a %}b{% endblock a %} {%if v1:%}c{%endif%} {%+ if v1 +%}d{% endif %}",
		"{{ 1 + 2 }} {{ 'a' 'b' }} {{ 1.5e3 }} {{ 0x1f }} {{ 1_000 }} {{ +1 }} {{--1}} {{ true }} {{ range(2) | list }} {{ 1, 2 }}",
		"{{ 4 is divisibleby 2 }} {{ 1 is in [1] }} {{ v1 is not none and 1 not in [2] }} {{ v1 is sameas v1 }} {{ '%s-%s' | format(*[1, 2]) }}",
		"{{ zone | default('a') }} {% if zone is defined %}b{% endif %}{% set größe = 1 %}{{ größe }}",
		"a {# a remark #} b  {#- another -#}  c  {{- local_hostname -}}  d",
		"{{ '{{' }}.Id}} {% raw %}{{ local_hostname }}{% endraw %} ${{ local_hostname }}",
	} {
		specs = append(specs, pre(s), files("["+s+"]\n"))
	}
	var documents []string
	for _, s := range specs {
		stopping := worker(s)
		stopping.StopOn = userdata.StopOnAnyCommand
		documents = append(documents, renderUpstream(t, s), render(t, worker(s)), render(t, stopping))
		assert.NoError(t, yaml.Unmarshal([]byte(render(t, stopping)), &cloudConfig{}), "a reader without jinja must be able to parse %v", s)
	}
	results := cloudinit.Read(t, documents...)
	for i := range specs {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Log(documents[3*i+1])
			want := valuesOf(t, results[3*i])
			require.NotContains(t, fmt.Sprint(want), "CI_MISSING")
			assert.Equal(t, want, valuesOf(t, results[3*i+1]))
			assert.Equal(t, want, valuesOf(t, results[3*i+2]))
		})
	}
}

// Whatever is accepted must render, and where upstream's data renders too, to the same commands.
func TestRandomJinjaMeansTheSameOrIsRefused(t *testing.T) {
	t.Parallel()
	pieces := []string{
		"{% if v1 %}", "{%- if not ds -%}", "{% else %}", "{% endif %}", "{% endif %}", "{% for k in [1, 2] %}", "{% endfor %}", "{{ k }}",
		"{% set k = 3 %}", "{% raw %}", "{% endraw %}", "{# ", " #}", "{{ local_hostname }}", "{{- 1 -}}", "{{ '{{' }}", "{{.A}}",
		"{% filter trim %}", "{% endfilter %}", "a", " ", "{", "}", "'",
	}
	random := rand.New(rand.NewPCG(3, 4))
	var specs []spec
	var documents []string
	for len(specs) < 200 {
		commands := make([]string, 1+random.IntN(3))
		for i := range commands {
			for range 1 + random.IntN(3) {
				commands[i] += pieces[random.IntN(len(pieces))]
			}
		}
		// Few sequences have blocks that match, and those are the ones of interest.
		if ours, err := userdata.Render(worker(pre(commands...))); err == nil && strings.Contains(strings.Join(commands, ""), "end") {
			specs, documents = append(specs, pre(commands...)), append(documents, string(ours), renderUpstream(t, pre(commands...)))
		}
	}
	results, compared := cloudinit.Read(t, documents...), 0
	for i, s := range specs {
		ours, theirs := results[2*i], results[2*i+1]
		require.Empty(t, ours.Error, "%q", s.PreKubeadmCommands)
		if theirs.Error == "" && !strings.Contains(theirs.Script, "CI_MISSING") {
			compared++
			assert.Equal(t, decode(t, theirs).commands(), decode(t, ours).commands(), "%q", s.PreKubeadmCommands)
		}
	}
	assert.Greater(t, compared, len(specs)/2)
}

func TestWhatUpstreamCannotRender(t *testing.T) {
	t.Parallel()
	const same = "\x00same"
	cases := [][2]string{
		{`echo "{{ ds.meta_data["local-hostname"] }}"`, `echo "node-1"`},
		{"{{ ds.meta_data.awkward }}", cloudinit.Awkward},
		{"{{ ds.meta_data.awkward }}\r\n", cloudinit.Awkward + "\r\n"},
		{"${{ local_hostname }} ${#a} {{ \"it's\" ~ local_hostname }} {{.A}} {{ b }}", "$node-1 ${#a} it'snode-1 {{.A}} {{ b }}"},
		{"{{{ local_hostname }}}", "{node-1}"},
		{"{{ ds.meta_data\n  .local_hostname }}", "node-1"},
		{`{{ ds.meta_data.public_keys | join('\n') }}`, "one\ntwo"},
		{"{% for item in [1] %}{% set x = 2 %}{% endfor %}{{ item.name }} {{ loop.index }} {{ x }}", "{{ item.name }} {{ loop.index }} {{ x }}"},

		{"echo ${#list[@]} ${#} ${a#}", same},
		{"docker inspect -f '{{.State.Pid}}'", same},
		{`{{range .items}}{{.name}}{{"\n"}}{{end}}`, same},
		{`{{- if not .Values.region }}{{ include "a" . | nindent 4 }}{{ $machine := 1 }}{{ else }}{{/* b */}}{{- end }}`, same},
		{"{{ inventory_hostname }} {{ port | default(80) }} {{ a or b }} {# Ansible's #}", same},
		{"{{ namespace }} ${{ secrets.TOKEN }} {{ lookup('env', 'HOME') }}", same},
		{`printf '{%s} {%d%%}' && date +{%Y-%m-%d}`, same},
		{"{#FSNAME} {# never closed", same},
		{`{"a":{"b":1}} {{}} {%%} {{1,2},{3,4}} {{{1}}} {{"a":1}} {{5m}} {{print $1}}`, same},
		{"use {{ to open a tag in this region", same},
	}
	documents := make([]string, len(cases))
	for i, c := range cases {
		documents[i] = render(t, worker(spec{PreKubeadmCommands: []string{c[0]}, Files: files(c[0]).Files}))
	}
	for i, result := range cloudinit.Read(t, documents...) {
		given, want := cases[i][0], cases[i][1]
		if want == same {
			want = given
		}
		t.Run(given, func(t *testing.T) {
			config := decode(t, result)
			assert.Equal(t, []string{want}, config.commands())
			assert.Equal(t, want, config.Files[0].Content)
		})
	}
}

func TestAmbiguousTextIsRefusedAndTheAdviceWorks(t *testing.T) {
	t.Parallel()
	const syntax, undefined, misplaced = "has a syntax error", "uses a variable that cloud-init does not define", "is not a statement"
	cases := [][2]string{
		{"{% if v1 %} never closed", "has no {% endif %}"},
		{"{% set a %}", "has no {% endset %} in the same string"},
		{"{% endif %}", misplaced},
		{"{% if v1 %}a{% elseif ds %}b{% endif %}", misplaced},
		{"{% if v1 %}{% else %}{% else %}{% endif %}", misplaced},
		{"{% if v1 %}{% endfor %}", misplaced},
		{"{% include 'a' %}", misplaced},
		{"{% if v1.region = 'x' %}{% endif %}", syntax},
		{"{% if v1 }a", syntax},
		{"{{ ds.meta_data.hostname }", syntax},
		{"{{ ds. }}", syntax},
		{"{{ region | quote }}", syntax},
		{"{{ ds.meta_data.local-hostname }}", undefined},
		{"{% for host in groups %}{{ host }}{% endfor %}", undefined},
		{"{% if hunter2 is defined %}{{ hunter2 }}{% endif %}", undefined},
		{"{{ hunter2 or 'a' }}", undefined},
	}
	var escaped []string
	for _, c := range cases {
		given := "first line\n" + c[0]
		_, err := userdata.Render(worker(pre("true", given)))
		require.ErrorContains(t, err, "spec.preKubeadmCommands[1], line 2: the jinja tag "+c[1], c[0])
		assert.ErrorContains(t, err, "{% raw %}")
		assert.NotContains(t, err.Error(), "hunter2")
		escaped = append(escaped, "{% raw %}"+given+"{% endraw %}", strings.NewReplacer("{{", "{{ '{{' }}", "{%", "{{ '{%' }}").Replace(given))
	}
	config := decode(t, cloudinit.Read(t, render(t, worker(spec{PreKubeadmCommands: escaped, Files: files(escaped...).Files})))[0])
	for i := range escaped {
		assert.Equal(t, "first line\n"+cases[i/2][0], config.commands()[i])
		assert.Equal(t, "first line\n"+cases[i/2][0], config.Files[i].Content)
	}
}

func TestARefusalNamesTheField(t *testing.T) {
	const open, end = "{% if v1 %}", "{% endif %}"
	for want, s := range map[string]spec{
		"spec.files[1].content":                   files("a", "{% raw %}"),
		"spec.files[0].path":                      {Files: []bootstrapv1.File{{Path: open, Content: end}}},
		"spec.bootCommands[0]":                    {BootCommands: []string{open}, PreKubeadmCommands: []string{end}},
		"spec.bootCommands[1]":                    {BootCommands: []string{"a", "{# "}, PreKubeadmCommands: []string{" #}"}},
		"spec.postKubeadmCommands[0]":             {PostKubeadmCommands: []string{"{% macro a() %}", "{% endmacro %}"}},
		"spec.users[0].sshAuthorizedKeys[0]":      {Users: []bootstrapv1.User{{Name: "a", SSHAuthorizedKeys: []string{end}}}},
		"spec.mounts[0][1]":                       {Mounts: []bootstrapv1.MountPoints{{"a", end}}},
		"spec.diskSetup.partitions[0].device":     {DiskSetup: bootstrapv1.DiskSetup{Partitions: []bootstrapv1.Partition{{Device: end}}}},
		"spec.diskSetup.filesystems[0].replaceFS": {DiskSetup: bootstrapv1.DiskSetup{Filesystems: []bootstrapv1.Filesystem{{ReplaceFS: end}}}},
		"spec.joinConfiguration":                  {JoinConfiguration: bootstrapv1.JoinConfiguration{CACertPath: end}},
	} {
		_, err := userdata.Render(worker(s))
		assert.ErrorContains(t, err, want+", line ")
	}
}

func TestJinjaInKubeadmsConfiguration(t *testing.T) {
	t.Parallel()
	config := decode(t, cloudinit.Read(t, render(t, worker(spec{JoinConfiguration: bootstrapv1.JoinConfiguration{
		CACertPath: "{% if v1.local_hostname == 'node-1' %}/a{% else %}/b{% endif %}",
		NodeRegistration: bootstrapv1.NodeRegistrationOptions{
			Name: "{{ ds.meta_data['local-hostname'] }}", CRISocket: "{{ .a 'b' }}",
			IgnorePreflightErrors: []string{"x{{ local_hostname|replace('-','')|default('') }}"},
		},
	}})))[0])
	for _, want := range []string{"name: 'node-1'", "caCertPath: '/a'", "- xnode1\n", "criSocket: '{{ .a ''b'' }}'"} {
		assert.Contains(t, config.Files[0].Content, want)
	}
}

// No commands or files cause a panic, and those without a brace arrive unchanged.
func FuzzRender(f *testing.F) {
	f.Add("{% if v1 %}if a; then", "b; fi{% endif %}")
	f.Add("cat <<EOF\n\t\"a\": \\", "EOF\r\n")
	f.Add("{% macro a() %}\"\x00{% endmacro %}{# ", "#}{{ a() }}")
	f.Fuzz(func(t *testing.T, first, second string) {
		if !utf8.ValidString(first) || !utf8.ValidString(second) {
			return // the API server stores none
		}
		in := worker(spec{PreKubeadmCommands: []string{first, second}, Files: files(first, second).Files})
		in.StopOn = userdata.StopOnAnyCommand
		data, err := userdata.Render(in)
		if strings.Contains(first+second, "{") {
			assert.NotEqual(t, err == nil, len(data) == 0)
			return
		}
		require.NoError(t, err)
		var config cloudConfig
		require.NoError(t, yaml.Unmarshal(data, &config))
		assert.Equal(t, []string{first, second}, []string{config.Files[0].Content, config.Files[1].Content})
		assert.Subset(t, config.Run, in.Spec.PreKubeadmCommands)
	})
}
