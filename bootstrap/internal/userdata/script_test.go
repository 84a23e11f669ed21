package userdata_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
	"github.com/werft-capi/werft/test/cloudinit"
)

type outcome struct {
	output  string
	success bool
	failure string
	status  int
}

// boot runs a script in a temporary folder, with a kubeadm that only exits.
func boot(t *testing.T, shell, script, kubeadmStatus string) outcome {
	dir := t.TempDir()
	state := filepath.Join(dir, "state")
	script = strings.NewReplacer("/run/cluster-api", state, "mv /etc/kubeadm.yml /tmp/", "true").Replace(script)
	script = "kubeadm() { echo kubeadm; return " + cmp.Or(kubeadmStatus, "0") + "; }\n" + script
	require.NoError(t, os.WriteFile(filepath.Join(dir, "script"), []byte(script), 0o600))
	command := exec.CommandContext(t.Context(), shell, "script")
	command.Dir = dir
	output, _ := command.Output()
	read := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(state, name))
		return strings.TrimSpace(string(content))
	}
	return outcome{
		output:  strings.Join(strings.Fields(string(output)), " "),
		success: read("bootstrap-success.complete") == "success", failure: read("bootstrap-failure"),
		status: command.ProcessState.ExitCode(),
	}
}

type bootCase struct {
	name      string
	pre, post []string
	stop      userdata.StopOn
	kubeadm   string
	want      outcome
	// ignition is the outcome with Ignition, if the case has one.
	ignition *outcome
}

func runBoots(t *testing.T, cases []bootCase) {
	input := func(tc bootCase, format bootstrapv1.Format) userdata.Input {
		in := worker(spec{Format: format, PreKubeadmCommands: tc.pre, PostKubeadmCommands: tc.post})
		in.StopOn = tc.stop
		return in
	}
	var documents []string
	for _, tc := range cases {
		documents = append(documents, render(t, input(tc, bootstrapv1.CloudConfig)))
	}
	for i, result := range cloudinit.Read(t, documents...) {
		tc := cases[i]
		t.Run(tc.name, func(t *testing.T) {
			require.Empty(t, result.Error)
			for _, shell := range []string{"sh", "bash"} {
				assert.Equal(t, tc.want, boot(t, shell, result.Script, tc.kubeadm), "%s:\n%s", shell, result.Script)
			}
			if tc.ignition != nil {
				_, contents := parseIgnition(t, render(t, input(tc, bootstrapv1.Ignition)))
				assert.Equal(t, *tc.ignition, boot(t, "bash", contents["/etc/kubeadm.sh"], tc.kubeadm), "Ignition")
			}
		})
	}
}

func joined(output string) outcome { return outcome{output: output, success: true} }

func TestHowABootEnds(t *testing.T) {
	t.Parallel()
	const always = userdata.StopOnAnyCommand
	post := []string{"echo post"}
	kubeadmFailed := outcome{output: "kubeadm", failure: "kubeadm: exit status 3", status: 3}
	secondFailed := outcome{failure: "preKubeadmCommands[1]: exit status 7", status: 7}
	postFailed := outcome{output: "kubeadm", success: true, failure: "postKubeadmCommands[0]: exit status 1", status: 1}
	exited := outcome{failure: "preKubeadmCommands: exit status 9", status: 9}
	runBoots(t, []bootCase{
		{name: "no commands", stop: always, want: joined("kubeadm"), ignition: new(joined("kubeadm"))},
		{
			name: "all goes well", stop: always, pre: []string{"set -eu", "A=post # remark"}, post: []string{"echo $A"},
			want: joined("kubeadm post"), ignition: new(joined("kubeadm post")),
		},
		{name: "a pre command fails", stop: always, pre: []string{"true", "(exit 7) && echo no", "echo no"}, want: secondFailed, ignition: &secondFailed},
		{name: "a pre command exits", stop: always, pre: []string{"true", "(exit 7) || exit"}, want: secondFailed, ignition: &secondFailed},
		{name: "kubeadm fails", stop: always, pre: []string{"set +e"}, post: post, kubeadm: "3", want: kubeadmFailed, ignition: &kubeadmFailed},
		{name: "a post command fails", stop: always, post: []string{"false", "echo no"}, want: postFailed, ignition: &postFailed},
		{name: "a post command ends the script well", stop: always, post: []string{"exit 0", "false"}, want: joined("kubeadm")},
		{name: "a pre command skips kubeadm", stop: always, pre: []string{"exit 0"}, want: outcome{failure: "preKubeadmCommands[0]: exit status 0"}},
		{
			name: "a syntax error", stop: always, pre: []string{"echo a", "fi"},
			want: outcome{output: "a", failure: "preKubeadmCommands: exit status 2", status: 2},
		},
		{
			name: "a failure before a syntax error", stop: always, pre: []string{"false", "echo no", "fi"},
			want: outcome{failure: "preKubeadmCommands: exit status 1", status: 1},
		},
		{
			name: "a trap of the user's and a failure", stop: always, pre: []string{"trap 'echo trap' EXIT", "false"},
			want: outcome{output: "trap", failure: "preKubeadmCommands[1]: not finished", status: 1},
		},
		{name: "a trap of the user's and no failure", stop: always, pre: []string{"trap 'echo trap' EXIT"}, post: post, want: joined("kubeadm post trap")},
		{name: "an exec", stop: always, pre: []string{"exec false"}, want: outcome{failure: "preKubeadmCommands[0]: not finished", status: 1}},
		{name: "the shell is killed in kubeadm", pre: []string{"kubeadm() { kill -9 $$; }"}, want: outcome{failure: "kubeadm: not finished", status: -1}},
		{name: "noclobber", stop: always, pre: []string{"set -eC", "true"}, post: post, want: joined("kubeadm post")},

		{
			name: "only pre commands stop, and one fails", stop: userdata.StopOnPreCommand, pre: []string{"true", "(exit 7)"},
			want: secondFailed, ignition: &secondFailed,
		},
		{name: "only pre commands stop, and a first line fails", stop: userdata.StopOnPreCommand, pre: []string{"false\necho a"}, want: joined("a kubeadm")},
		{
			name: "only pre commands stop, and a post command fails", stop: userdata.StopOnPreCommand, post: []string{"false", "echo post"},
			want: joined("kubeadm post"),
		},

		{
			name: "nothing stops, and commands fail", pre: []string{"false", "echo $?"}, post: []string{"false", "echo post"},
			want: joined("1 kubeadm post"), ignition: &outcome{failure: "preKubeadmCommands: exit status 1", status: 1},
		},
		{name: "nothing stops, and a pre command exits", pre: []string{"(exit 9) || exit"}, want: exited, ignition: &exited},
		{name: "nothing stops, and kubeadm fails last", kubeadm: "3", want: kubeadmFailed, ignition: &kubeadmFailed},
		{
			name: "nothing stops, and kubeadm fails", post: []string{"echo $?"}, kubeadm: "3",
			want: outcome{output: "kubeadm 3", failure: "kubeadm: exit status 3"}, ignition: &kubeadmFailed,
		},
		{
			name: "nothing stops, and a post command exits", post: []string{"false || exit"},
			want: outcome{output: "kubeadm", success: true, failure: "postKubeadmCommands: exit status 1", status: 1},
		},
		{name: "nothing stops, and a pre command guards kubeadm", pre: []string{"false &&"}, want: outcome{failure: "kubeadm: exit status 1", status: 1}},
	})
}

func TestConstructsThatSpanEntries(t *testing.T) {
	t.Parallel()
	var cases []bootCase
	works := func(name, output string, entries ...string) {
		cases = append(cases,
			bootCase{name: name, stop: userdata.StopOnAnyCommand, pre: entries, want: joined(output + " kubeadm")},
			bootCase{name: name + " after kubeadm", stop: userdata.StopOnAnyCommand, post: entries, want: joined("kubeadm " + output)})
	}
	stopsAt := func(name, index string, entries ...string) {
		want := outcome{failure: "preKubeadmCommands[" + index + "]: exit status 1", status: 1}
		cases = append(cases, bootCase{name: "a failure in " + name, stop: userdata.StopOnAnyCommand, pre: entries, want: want})
	}
	works("if", "b", "if", "false", "then", "echo a", "elif true", "false", "then :", "else", "echo b", "fi")
	works("for", "1 2", "for i in 1 2", "do", "echo $i", "done")
	works("a retry", "1 2", "for i in 1 2 3; do", "echo $i", "[ $i = 2 ] && break", "done")
	works("a skipped turn", "2", "for i in 1 2; do", "[ $i = 1 ] && { true; continue; }", "echo $i", "done")
	works("several lines", "a b", "[ -e missing ] && echo no\necho a\n", "false; echo b")
	works("several lines that test a status", "a", "false\nif [ $? != 0 ]; then echo a; fi")
	works("several lines that turn the check off", "a", "set +e\nfalse\necho a")
	works("while", "a", "echo a |", "while read -r line; do", "echo $line", "done")
	works("case", "b", "case b in", "a)", "echo a", ";;", "b) echo b ;;", "*)", "false", "esac")
	works("a function", "a", "f() {", "false", "echo a", "}", "f")
	works("a here-document", "a # b c", "cat <<EOF | cat", "a", "# b", "EOF", "cat <<-'END'", "END", "cat <<EOF\nc\nEOF\n")
	works("a quote", "a b", `echo "a`, `b"`)
	works("a substitution", "a", "A=$(", "false", "echo a", ")", "echo $A")
	works("a continued line", "a b", `echo a \`, "b")
	works("lists", "a", "false ||", "# remark", "", "true &&", "echo a")
	works("a handled group", "a", "{", "false", "false", "} || echo a")
	works("a tested status", "a", "false", "if [ $? != 0 ]; then echo a; fi", "false", "status=$?", "[ $status = 1 ]")
	works("a background job", "a", "false &", "wait", "echo a")
	works("jinja that is false", "b", "{% if not v1 %}", "false", "{% else %}", "echo b", "{% endif %}")
	works("jinja in a here-document", "one two", "cat <<EOF", "{% for k in ds.meta_data.public_keys %}", "{{ k }}", "{% endfor %}", "EOF")

	stopsAt("if", "1", "if true; then", "false", "echo no", "fi")
	stopsAt("else", "3", "if false; then", "echo no", "else", "false && true", "echo no", "fi")
	stopsAt("a loop", "1", "for i in 1 2; do", "[ $i = 2 ]", "done")
	stopsAt("a list in a loop", "1", "for disk in a b; do", "[ $disk = b ] && echo no", "done")
	stopsAt("the first of several lines", "1", "true", "false\necho no\n")
	stopsAt("a loop in one entry", "0", "for i in 1 2; do\n  [ $i = 2 ]\ndone")
	stopsAt("a line after the user's set -e", "2", "set -e", "true\ntrue", "false; echo no")
	stopsAt("case", "2", "case a in", "a)", "false", "echo no ;;", "esac")
	stopsAt("a group", "1", "true && {", "false", "echo no", "}")
	stopsAt("a subshell", "0", "(", "false", "echo no", ")")
	stopsAt("a here-document's command", "0", "grep b <<EOF", "a", "EOF", "echo no")
	stopsAt("a continued line", "0", `false \`, "a", "echo no")
	stopsAt("jinja that is true", "1", "{% if v1 %}", "false", "echo no", "{% endif %}")
	stopsAt("jinja with two openings", "1", "{% if v1 %}if true; then{% else %}if false; then{% endif %}", "false && true", "echo no", "fi")
	runBoots(t, cases)
}

// Some infrastructure providers run each entry of runcmd in a shell of its own.
func TestOurLinesWorkOneByOne(t *testing.T) {
	t.Parallel()
	in := worker(spec{PreKubeadmCommands: []string{"true"}, PostKubeadmCommands: []string{"true"}})
	in.StopOn = userdata.StopOnAnyCommand
	config := decode(t, cloudinit.Read(t, render(t, in))[0])
	assert.Equal(t, joined("kubeadm"), boot(t, "sh", "("+strings.Join(config.Run, ") &&\n(")+")", "0"))
}
